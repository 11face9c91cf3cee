//! What a token allows.

use http::{HeaderMap, HeaderName, HeaderValue, header::AUTHORIZATION};
use tonic::Status;
use watchpot_proto::{
    DEFAULT_NAMESPACE, NAMESPACE_HEADER,
    v1::{ErrorReason, Role},
};

use crate::tokens::Grant;

pub fn authorize(grant: &Grant, needed: Option<Role>) -> Result<(), Status> {
    match (grant.role, needed) {
        (Role::Admin, _) | (_, None) | (Role::Operator, Some(Role::Viewer)) => Ok(()),
        (role, Some(needed)) if role == needed => Ok(()),
        (role, Some(needed)) => {
            Err(ErrorReason::Forbidden.status(format!("this needs the role {needed}, and the token has {role}")))
        }
    }
}

/// Replaces what the client says of itself with what its token proves. Services trust these headers.
pub fn set_identity(headers: &mut HeaderMap, grant: &Grant) -> Result<(), Status> {
    let namespace = match (headers.get(NAMESPACE_HEADER), grant.namespace.as_deref()) {
        (Some(asked), Some(own)) if asked != own => {
            return Err(ErrorReason::Forbidden.status(format!("the token is for the namespace `{own}` alone")));
        }
        (Some(asked), _) => asked.to_str().ok(),
        (None, own) => Some(own.unwrap_or(DEFAULT_NAMESPACE)),
    };
    let namespace = namespace.and_then(|name| HeaderValue::from_str(name).ok());
    let namespace = namespace.ok_or_else(|| ErrorReason::BadRequest.status("the name of a namespace is ASCII"))?;

    let claimed: Vec<HeaderName> =
        headers.keys().filter(|name| name.as_str().starts_with("watchpot-")).cloned().collect();
    for name in claimed.into_iter().chain([AUTHORIZATION]) {
        headers.remove(name);
    }
    headers.insert(NAMESPACE_HEADER, namespace);
    Ok(())
}
