//! What a token allows.

use http::{HeaderMap, HeaderName, HeaderValue, header::AUTHORIZATION};
use tonic::{Code, Status};
use watchpot_chassis::{Peer, call_in};
use watchpot_model::limits;
use watchpot_proto::{
    ALL_NAMESPACES_HEADER, CALLER_HEADER, DEFAULT_NAMESPACE, NAMESPACE_HEADER,
    v1::{ErrorReason, ListNamespacesRequest, Role, namespace_service_client::NamespaceServiceClient},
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

/// Refuses a namespace that does not exist. With no scheduler to ask it passes, so that a token can always be revoked.
pub async fn check_namespace(scheduler: &Peer, namespace: &str) -> Result<(), Status> {
    if namespace == DEFAULT_NAMESPACE {
        return Ok(());
    }
    let listed = NamespaceServiceClient::new(scheduler.clone())
        .list_namespaces(call_in(namespace, ListNamespacesRequest {}))
        .await;
    let is_missing =
        listed.map_or_else(|error| error.code() == Code::NotFound, |listed| listed.get_ref().namespaces.is_empty());
    if is_missing {
        Err(ErrorReason::NoSuchNamespace.status(format!("no namespace is named `{namespace}`")))
    } else {
        Ok(())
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
    let namespace = namespace.filter(|name| name.len() <= limits::PLAIN_NAME).map(str::to_owned);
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
