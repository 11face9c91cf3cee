//! What happens to each call, in order.

use std::sync::Arc;

use axum::{body::Body, extract::Request, response::Response};
use tonic::{Code, Status};
use watchpot_chassis::Peer;
use watchpot_model::limits;
use watchpot_proto::{
    DEFAULT_NAMESPACE,
    v1::{AuditEntry, ErrorReason, Role},
};

use crate::{
    access,
    audit::{Audit, summarize},
    forward::forward,
    methods::{Method, Methods, Owner},
    tokens::{Grant, Tokens},
};

pub struct Door {
    pub methods: Methods,
    pub tokens: Tokens,
    pub audit: Audit,
    pub scheduler: Peer,
    pub registry: Peer,
    pub priority: Peer,
    pub autoscaler: Peer,
    pub own: Peer,
}

impl Door {
    pub async fn call(self: Arc<Self>, mut request: Request) -> Result<Response, Status> {
        // The token comes first, so that a stranger can't even tell which methods exist.
        let grant = self.tokens.authenticate(request.headers()).await?;
        let path = request.uri().path();
        let method = self
            .methods
            .get(path)
            .ok_or_else(|| ErrorReason::NoSuchMethod.status(format!("no method is at {path}")))?;
        let admitted = access::authorize(&grant, method.role).and(access::set_identity(request.headers_mut(), &grant));
        request.extensions_mut().insert(grant.clone());
        let owner = match method.owner {
            Owner::Scheduler => self.scheduler.clone(),
            Owner::Registry => self.registry.clone(),
            Owner::Priority => self.priority.clone(),
            Owner::Autoscaler => self.autoscaler.clone(),
            Owner::Gateway => self.own.clone(),
        };
        match (admitted, &method.audited) {
            (Ok(_), None) => forward(owner, request, self.tokens.revoked(&grant)).await,
            (Ok(namespace), Some(_)) => {
                let (door, method) = (self.clone(), method.clone());
                // A caller who leaves must not take the outcome along.
                let call =
                    tokio::spawn(async move { door.forward_audited(namespace, grant, method, owner, request).await });
                call.await.map_err(|error| Status::internal(error.to_string()))?
            }
            (Err(refusal), _) => {
                let namespace = grant.namespace.clone().unwrap_or(DEFAULT_NAMESPACE.to_owned());
                let record = self.audit.record(namespace, entry(&grant, method, String::new()), true);
                self.audit.conclude(record, Some(&refusal)).await;
                Err(refusal)
            }
        }
    }

    async fn forward_audited(
        &self,
        namespace: String,
        grant: Grant,
        method: Method,
        owner: Peer,
        request: Request,
    ) -> Result<Response, Status> {
        let (head, body) = request.into_parts();
        let limit = if method.role == Some(Role::Admin) { limits::DEFINITIONS } else { limits::REQUEST };
        let unread =
            |error| ErrorReason::TooLarge.status(format!("can't read a request of up to {} MiB: {error}", limit >> 20));
        let body = axum::body::to_bytes(body, limit).await.map_err(unread)?;
        let summary = method.audited.as_ref().map(|input| summarize(input, &body)).unwrap_or_default();
        let record = self.audit.record(namespace, entry(&grant, &method, summary), false);
        self.audit.write(Some(record.clone())).await?;

        let response = forward(owner, Request::from_parts(head, Body::from(body)), std::future::pending()).await;
        // The error of a unary call comes in its headers.
        let error = response
            .as_ref()
            .map_or_else(|error| Some(error.clone()), |response| Status::from_header_map(response.headers()));
        self.audit.conclude(record, error.filter(|status| status.code() != Code::Ok).as_ref()).await;
        response
    }
}

fn entry(grant: &Grant, method: &Method, request: String) -> AuditEntry {
    let (token_id, token_name, role) = (grant.id(), grant.name.clone(), grant.role.into());
    AuditEntry { token_id, token_name, role, method: method.name.clone(), request, ..AuditEntry::default() }
}
