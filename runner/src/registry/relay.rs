//! `RunnerService`. The registry checks what runners say, and holds no state: only the leader renews a lease, so a
//! registry that has lost the leader can't keep tasks alive that are about to be reassigned.

use async_stream::stream;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::oneshot;
use tonic::{Code, Request, Response, Status, Streaming};
use watchpot_chassis::{Responses, call_in};
use watchpot_model::{check_name, limits};
use watchpot_proto::{
    internal::{self, RelayRequest, dispatch_service_client::DispatchServiceClient},
    is_transient, namespace,
    v1::{self, ErrorReason, Outcome, runner_service_server::RunnerService},
};

use super::Registry;

#[tonic::async_trait]
impl RunnerService for Registry {
    type ConnectStream = Responses<v1::ConnectResponse>;

    async fn connect(
        &self,
        request: Request<Streaming<v1::ConnectRequest>>,
    ) -> Result<Response<Self::ConnectStream>, Status> {
        let namespace = namespace(&request).to_owned();
        let (mut requests, (refuse, mut refusal)) = (request.into_inner().enumerate(), oneshot::channel());
        let checked = stream! {
            while let Some((index, request)) = requests.next().await {
                match request.and_then(|request| check(request, index == 0)) {
                    Ok(request) => yield RelayRequest { request: Some(request) },
                    Err(error) => {
                        _ = refuse.send(error);
                        return;
                    }
                }
            }
        };
        let mut scheduler = DispatchServiceClient::new(self.scheduler.clone());
        let relayed = scheduler.relay(call_in(&namespace, checked)).await?.into_inner();

        // A refusal ends the relayed stream too. The runner must hear of the cause, not of that.
        let responses = relayed.map(move |relayed| match relayed {
            Ok(relayed) => Ok(relayed.response.unwrap_or_default()),
            Err(error) => Err(refusal.try_recv().unwrap_or_else(|_| blame_link(error))),
        });
        Ok(Response::new(responses.boxed()))
    }

    type ReadInputsStream = Responses<v1::ReadInputsResponse>;

    async fn read_inputs(
        &self,
        request: Request<v1::ReadInputsRequest>,
    ) -> Result<Response<Self::ReadInputsStream>, Status> {
        let call = call_in(namespace(&request), internal::ReadInputsRequest { request: Some(*request.get_ref()) });
        let inputs = DispatchServiceClient::new(self.scheduler.clone()).read_inputs(call).await?.into_inner();
        Ok(Response::new(inputs.map_ok(|relayed| relayed.response.unwrap_or_default()).map_err(blame_link).boxed()))
    }
}

/// A broken connection to the scheduler shows up under several codes. Runners see the one that means "try again".
fn blame_link(error: Status) -> Status {
    if is_transient(&error) && error.code() != Code::Unavailable {
        ErrorReason::Unavailable.status("the connection to the scheduler broke")
    } else {
        error
    }
}

fn check(mut request: v1::ConnectRequest, is_first: bool) -> Result<v1::ConnectRequest, Status> {
    let refuse = |message: String| ErrorReason::BadRequest.status(message);
    if request.registration.is_some() != is_first {
        return Err(refuse("a `registration` belongs in the first message of a stream, and in no other".to_owned()));
    }
    if let Some(registration) = &request.registration {
        std::iter::once(&registration.name)
            .chain(&registration.handlers)
            .try_for_each(|name| check_name(name))
            .map_err(refuse)?;
        if !(1..=limits::SLOTS).contains(&registration.slots) {
            return Err(refuse(format!("a runner has 1 to {} slots, not {}", limits::SLOTS, registration.slots)));
        }
    }
    for report in &mut request.reports {
        if report.attempt.is_none() || report.outcome() == Outcome::Unspecified {
            return Err(refuse("a report needs an `attempt` and an `outcome`".to_owned()));
        }
        bound(report);
    }
    Ok(request)
}

/// Refusing a large report would only make the runner send it again, so it fails its attempt instead.
fn bound(report: &mut v1::Report) {
    if report.outputs.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > limits::OUTPUTS {
        report.set_outcome(Outcome::Failed);
        report.outputs.clear();
        report.error = crate::outputs_too_large();
    }
    if report.error.is_empty() && report.outcome() != Outcome::Succeeded {
        report.error = format!("its runner reported it as {}", report.outcome());
    }
    report.error.truncate(report.error.floor_char_boundary(limits::ERROR));
}
