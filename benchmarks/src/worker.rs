//! A worker in the benchmark's own process, which passes its assignments on and reports when it is told to.

use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use watchpot_chassis::Peer;
use watchpot_proto::{
    duration,
    v1::{self, runner_service_client::RunnerServiceClient},
};

#[derive(Clone)]
pub struct Worker(mpsc::UnboundedSender<v1::ConnectRequest>);

impl Worker {
    pub async fn connect(
        name: &str,
        server: Peer,
        handler: &str,
        slots: u32,
    ) -> anyhow::Result<(Worker, mpsc::UnboundedReceiver<v1::Assignment>)> {
        let ((requests, sent), (assigned, assignments)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let mut responses =
            RunnerServiceClient::new(server).connect(UnboundedReceiverStream::new(sent)).await?.into_inner();
        let welcome = responses.message().await?.and_then(|first| first.welcome).unwrap_or_default();
        let registration = v1::Registration {
            name: name.into(),
            session: 1,
            slots,
            handlers: vec![handler.into()],
            ..Default::default()
        };
        requests.send(v1::ConnectRequest { registration: Some(registration), ..Default::default() })?;

        let (worker, mut beats) =
            (Worker(requests.clone()), tokio::time::interval(duration(welcome.heartbeat_interval.unwrap_or_default())));
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    _ = beats.tick() => drop(requests.send(v1::ConnectRequest { heartbeat: 1, ..Default::default() })),
                    response = responses.message() => match response {
                        Ok(Some(response)) if !response.drained => response.assignments.into_iter().for_each(|assignment| _ = assigned.send(assignment)),
                        _ => return,
                    },
                }
            }
        });
        Ok((worker, assignments))
    }

    /// Works until its server goes.
    pub async fn succeed_at_once(name: &str, server: Peer, handler: &str, slots: u32) -> anyhow::Result<()> {
        let ((worker, mut assignments), mut batch) = (Worker::connect(name, server, handler, slots).await?, Vec::new());
        tokio::spawn(async move {
            while assignments.recv_many(&mut batch, slots as usize).await > 0 {
                worker.succeed(&batch);
                batch.clear();
            }
        });
        Ok(())
    }

    /// Returns once the scheduler has stored all its reports.
    pub async fn leave(self, mut assignments: mpsc::UnboundedReceiver<v1::Assignment>) {
        _ = self.0.send(v1::ConnectRequest { drain: true, ..Default::default() });
        while assignments.recv().await.is_some() {}
    }

    pub fn succeed<'a>(&self, assignments: impl IntoIterator<Item = &'a v1::Assignment>) {
        let report = |assignment: &v1::Assignment| v1::Report {
            attempt: assignment.attempt,
            outcome: v1::Outcome::Succeeded.into(),
            ..Default::default()
        };
        _ = self
            .0
            .send(v1::ConnectRequest { reports: assignments.into_iter().map(report).collect(), ..Default::default() });
    }
}
