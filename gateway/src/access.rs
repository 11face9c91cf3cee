//! What a token allows.

use http::{HeaderMap, HeaderName, HeaderValue, header::AUTHORIZATION};
use tonic::Status;
use watchpot_model::limits;
use watchpot_proto::{
    ALL_NAMESPACES_HEADER, CALLER_HEADER, DEFAULT_NAMESPACE, NAMESPACE_HEADER,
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
/// Returns the namespace of the call.
pub fn set_identity(headers: &mut HeaderMap, grant: &Grant) -> Result<String, Status> {
    let namespace = match (headers.get(NAMESPACE_HEADER), grant.namespace.as_deref()) {
        (Some(asked), Some(own)) if asked != own => {
            return Err(ErrorReason::Forbidden.status(format!("the token is for the namespace `{own}` alone")));
        }
        (Some(asked), _) => asked.to_str().ok(),
        (None, own) => Some(own.unwrap_or(DEFAULT_NAMESPACE)),
    };
    let namespace = namespace.filter(|name| name.len() <= limits::NAMESPACE_NAME).map(str::to_owned);
    let namespace = namespace.ok_or_else(|| ErrorReason::NoSuchNamespace.status("no namespace can have that name"))?;

    let claimed: Vec<HeaderName> =
        headers.keys().filter(|name| name.as_str().starts_with("watchpot-")).cloned().collect();
    for name in claimed.into_iter().chain([AUTHORIZATION]) {
        headers.remove(name);
    }
    let value = |text: &str| HeaderValue::from_bytes(text.as_bytes()).expect("a name has no control characters");
    headers.insert(NAMESPACE_HEADER, value(&namespace));
    headers.insert(CALLER_HEADER, value(&grant.name));
    if grant.namespace.is_none() {
        headers.insert(ALL_NAMESPACES_HEADER, 1.into());
    }
    Ok(namespace)
}
