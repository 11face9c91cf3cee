use std::io::{self, IsTerminal, stderr};

use futures::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// TERM, Ctrl-C and a terminal that closes. From the moment this is made, they no longer end the process by themselves.
pub struct Signals(Vec<Signal>);

impl Signals {
    pub fn catch() -> io::Result<Signals> {
        // Catching a hangup would undo `nohup`, which also takes standard error off the terminal.
        let hangup = stderr().is_terminal().then(SignalKind::hangup);
        [SignalKind::terminate(), SignalKind::interrupt()]
            .into_iter()
            .chain(hangup)
            .map(signal)
            .collect::<Result<_, _>>()
            .map(Signals)
    }

    pub async fn next(&mut self) {
        select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}
