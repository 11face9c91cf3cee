//! Passes a call on as HTTP/2 frames, streams included, so that no method needs a proxy of its own.

use std::convert::Infallible;

use axum::{extract::Request, response::Response};
use futures::StreamExt;
use http::HeaderMap;
use http_body::{Body as _, Frame};
use http_body_util::{BodyStream, StreamBody};
use tonic::{Status, body::Body};
use tower::ServiceExt;
use watchpot_chassis::Peer;
use watchpot_proto::v1::ErrorReason;

pub async fn forward(owner: Peer, request: Request) -> Result<Response, Status> {
    let response = owner.oneshot(request.map(Body::new)).await?;
    Ok(response.map(|body| {
        // An error in the headers must stay without a body, or clients wait for trailers.
        if body.is_end_stream() {
            return axum::body::Body::empty();
        }
        // A service that dies in mid-stream would reach the client as a reset, which reads as INTERNAL.
        let frames =
            BodyStream::new(body).map(|frame| Ok::<_, Infallible>(frame.unwrap_or_else(|_| Frame::trailers(broken()))));
        axum::body::Body::new(StreamBody::new(frames))
    }))
}

fn broken() -> HeaderMap {
    let mut trailers = HeaderMap::new();
    _ = ErrorReason::Unavailable.status("the connection to the service broke").add_header(&mut trailers);
    trailers
}
