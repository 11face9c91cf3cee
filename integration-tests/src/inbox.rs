//! Where alerts arrive: a webhook and a mail server, each on a loopback port.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

use crate::until;

pub struct Inbox {
    pub address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    received: Mutex<Vec<Received>>,
    is_down: AtomicBool,
}

#[derive(Clone, Debug)]
pub struct Received {
    pub headers: String,
    pub body: String,
}

impl Inbox {
    pub fn webhook() -> Inbox {
        Inbox::listen(|stream, shared| {
            let mut reader = BufReader::new(stream);
            let headers = lines_until(&mut reader, "")?;
            let length = headers.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let body = io::read_to_string(reader.take(length.unwrap_or(0)))?;
            let is_down = shared.is_down.load(SeqCst);
            shared.received.lock().unwrap().extend((!is_down).then_some(Received { headers, body }));
            write!(&*stream, "HTTP/1.1 {} -\r\nconnection: close\r\n\r\n", if is_down { 503 } else { 200 })
        })
    }

    pub fn mail_server() -> Inbox {
        Inbox::listen(|mut stream, shared| {
            let (mut reader, mut command) = (BufReader::new(stream), String::new());
            write!(stream, "220 ready\r\n")?;
            while reader.read_line(&mut command)? > 0 {
                if std::mem::take(&mut command).starts_with("DATA") {
                    write!(stream, "354 go on\r\n")?;
                    let (headers, body) = (lines_until(&mut reader, "")?, lines_until(&mut reader, ".")?);
                    shared.received.lock().unwrap().push(Received { headers, body });
                }
                write!(stream, "250 ok\r\n")?;
            }
            Ok(())
        })
    }

    /// While it is down, a webhook refuses what it is sent.
    pub fn set_down(&self, is_down: bool) {
        self.shared.is_down.store(is_down, SeqCst);
    }

    /// All that it has received, once that is at least `count`.
    #[track_caller]
    pub fn await_messages(&self, count: usize) -> Vec<Received> {
        until("a message", || Some(self.shared.received.lock().unwrap().clone()).filter(|all| all.len() >= count))
    }

    fn listen(serve: fn(&TcpStream, &Shared) -> io::Result<()>) -> Inbox {
        let (listener, shared) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Shared>::default());
        let inbox = Inbox { address: listener.local_addr().unwrap(), shared: shared.clone() };
        // A sender may be killed in mid-message.
        thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = serve(&stream, &shared)));
        inbox
    }
}

fn lines_until(reader: &mut impl BufRead, end: &str) -> io::Result<String> {
    let lines = reader.lines().take_while(|line| line.as_ref().is_ok_and(|line| line != end));
    Ok(lines.collect::<io::Result<Vec<_>>>()?.join("\n"))
}
