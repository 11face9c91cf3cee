//! The secret with which services authenticate each other.

use anyhow::{Context, ensure};
use http::{HeaderMap, HeaderValue};
use sha2::{Digest, Sha256};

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

    pub(crate) fn has_signed(&self, headers: &HeaderMap) -> bool {
        // Comparing digests keeps the time taken from telling how much of a guess was right.
        headers.get(HEADER).is_some_and(|given| Sha256::digest(given) == Sha256::digest(&self.0))
    }
}
