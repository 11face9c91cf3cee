//! The one door. It checks each call's token against the role that its method declares, and forwards it undecoded,
//! by path, to the service that owns it. It knows nothing of scheduling.

mod access;
mod forward;
mod methods;
mod tokens;

use std::sync::Arc;

use axum::{Router, extract::Request, response::Response};
use tonic::{Status, service::Routes};
use tonic_reflection::server::Builder;
use watchpot_chassis::{Database, Peer, health};
use watchpot_proto::{
    DESCRIPTORS,
    v1::{ErrorReason, Role, token_service_server::TokenServiceServer},
};

use self::{
    methods::{Methods, Owner},
    tokens::{Grant, Tokens},
};

pub struct Config {
    pub database: Database,
    pub scheduler: Peer,
    pub registry: Peer,
    pub priority: Peer,
    /// The admin token from an earlier start, if the caller has kept it.
    pub admin_token: Option<String>,
}

pub struct Started {
    pub routes: Routes,
    /// The one from [`Config`] if that is still valid, or else a new one. Whoever can open the database may have it.
    pub admin_token: String,
}

struct Gateway {
    methods: Methods,
    tokens: Tokens,
    scheduler: Peer,
    registry: Peer,
    priority: Peer,
    own: Peer,
}

pub async fn start(Config { database, scheduler, registry, priority, admin_token }: Config) -> anyhow::Result<Started> {
    let tokens = Tokens::open(&database).await?;
    let admin = Grant { role: Role::Admin, namespace: None };
    let admin_token = match admin_token {
        Some(token) if tokens.find(&token).await?.as_ref() == Some(&admin) => token,
        _ => tokens.create(&admin).await?,
    };

    let methods = Methods::new()?;
    let reflection = || {
        // With the types of error details, a client such as grpcurl can show an error's reason.
        let files = [DESCRIPTORS, tonic_health::pb::FILE_DESCRIPTOR_SET, tonic_types::pb::FILE_DESCRIPTOR_SET];
        let builder = files.into_iter().fold(Builder::configure(), Builder::register_encoded_file_descriptor_set);
        methods.services().fold(builder, Builder::with_service_name)
    };
    let own = Routes::new(TokenServiceServer::new(tokens.clone()))
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?);

    let gateway = Arc::new(Gateway { methods, tokens, scheduler, registry, priority, own: Peer::local(own) });
    let door =
        Router::new().fallback(async move |request| gateway.call(request).await.unwrap_or_else(Status::into_http));
    // Health is routed before the door, and is all that answers without a token.
    Ok(Started { routes: health().into_axum_router().fallback_service(door).into(), admin_token })
}

impl Gateway {
    async fn call(&self, mut request: Request) -> Result<Response, Status> {
        // The token comes first, so that a stranger can't even tell which methods exist.
        let grant = self.tokens.authenticate(request.headers()).await?;
        let path = request.uri().path();
        let method = self
            .methods
            .get(path)
            .ok_or_else(|| ErrorReason::NoSuchMethod.status(format!("no method is at {path}")))?;
        access::authorize(&grant, method.role)?;
        access::set_identity(request.headers_mut(), &grant)?;
        request.extensions_mut().insert(grant);
        let owner = match method.owner {
            Owner::Scheduler => &self.scheduler,
            Owner::Registry => &self.registry,
            Owner::Priority => &self.priority,
            Owner::Gateway => &self.own,
        };
        forward::forward(owner.clone(), request).await
    }
}
