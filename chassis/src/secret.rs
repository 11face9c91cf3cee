//! The secret with which services authenticate each other.

use anyhow::{Context, ensure};
use axum::{
    extract::Request,
    middleware::{Next, from_fn},
};
use http::{HeaderMap, HeaderValue};
use sha2::{Digest, Sha256};
use tonic::service::Routes;
use watchpot_proto::v1::ErrorReason;

use crate::health;

const HEADER: &str = "watchpot-service-secret";

#[derive(Clone)]
pub struct Secret(HeaderValue);

impl Secret {
    pub fn new(text: &str) -> anyhow::Result<Secret> {
        ensure!(text.trim().len() >= 16, "the service secret must have at least 16 characters");
        let mut value = HeaderValue::from_str(text.trim()).context("the service secret must be one line of text")?;
        value.set_sensitive(true);
        Ok(Secret(value))
    }

    pub(crate) fn sign(&self, headers: &mut HeaderMap) {
        headers.insert(HEADER, self.0.clone());
    }

    /// Refuses every call to `routes` that lacks this secret, and adds the health service, which needs none.
    pub fn guard(&self, routes: Routes) -> Routes {
        let secret = self.clone();
        let guard = from_fn(move |request: Request, next: Next| {
            let is_signed = secret.has_signed(request.headers());
            let message = "this port is for Watchpot's own services, which share WATCHPOT_SERVICE_SECRET";
            async move {
                if is_signed { next.run(request).await } else { ErrorReason::BadToken.status(message).into_http() }
            }
        });
        health().into_axum_router().fallback_service(routes.into_axum_router().layer(guard)).into()
    }

    fn has_signed(&self, headers: &HeaderMap) -> bool {
        // Comparing digests keeps the time taken from telling how much of a guess was right.
        headers.get(HEADER).is_some_and(|given| Sha256::digest(given) == Sha256::digest(&self.0))
    }
}
