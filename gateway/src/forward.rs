//! Passes a call on as HTTP/2 frames, streams included, so that no method needs a proxy of its own.

use std::convert::Infallible;

use axum::{extract::Request, response::Response};
use futures::{StreamExt, stream};
use http::HeaderMap;
use http_body::{Body as _, Frame};
use http_body_util::{BodyStream, StreamBody};
use tonic::{Status, body::Body};
use tower::ServiceExt;
use watchpot_chassis::Peer;
use watchpot_proto::v1::ErrorReason;

/// The call ends early, with its status, if `revoked` resolves.
pub async fn forward(
    owner: Peer,
    request: Request,
    revoked: impl Future<Output = Status> + Send + 'static,
) -> Result<Response, Status> {
    let mut revoked = Box::pin(revoked);
    let response = tokio::select! {
        biased;
        response = owner.oneshot(request.map(Body::new)) => response?,
        status = &mut revoked => return Err(status),
    };
    Ok(response.map(|body| {
        // An error in the headers must stay without a body, or clients wait for trailers.
        if body.is_end_stream() {
            return axum::body::Body::empty();
        }
        // A service that dies in mid-stream would reach the client as a reset, which reads as INTERNAL.
        let broken = |_| trailers(ErrorReason::Unavailable.status("the connection to the service broke"));
        let mut frames = BodyStream::new(body).map(move |frame| frame.unwrap_or_else(broken)).take_until(revoked);
        let frames = stream::poll_fn(move |context| {
            frames.poll_next_unpin(context).map(|frame| frame.or_else(|| frames.take_result().map(trailers)))
        });
        axum::body::Body::new(StreamBody::new(frames.map(Ok::<_, Infallible>)))
    }))
}

fn trailers<T>(status: Status) -> Frame<T> {
    let mut trailers = HeaderMap::new();
    _ = status.add_header(&mut trailers);
    Frame::trailers(trailers)
}
