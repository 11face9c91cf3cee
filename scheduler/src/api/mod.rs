//! The scheduler's gRPC services.

mod definitions;
mod dispatch;
mod instances;
mod page;
pub mod selection;
pub mod wire;

use tonic::{Status, service::Routes};
use watchpot_model::limits;
use watchpot_proto::{
    internal::dispatch_service_server::DispatchServiceServer,
    v1::{
        ErrorReason, definition_service_server::DefinitionServiceServer, instance_service_server::InstanceServiceServer,
    },
};

use crate::{engine::TooMany, leader::Leadership};

/// The length at which lists in an answer are cut.
const LISTED: usize = 1000;

#[derive(Clone)]
struct Api {
    leadership: Leadership,
}

pub fn routes(leadership: Leadership) -> Routes {
    let api = Api { leadership };
    Routes::new(DefinitionServiceServer::new(api.clone()).max_decoding_message_size(limits::DEFINITIONS))
        .add_service(InstanceServiceServer::new(api.clone()))
        // The registry has checked the size already.
        .add_service(DispatchServiceServer::new(api).max_decoding_message_size(usize::MAX))
}

impl From<TooMany> for Status {
    fn from(error: TooMany) -> Status {
        ErrorReason::TooLarge.status(error)
    }
}
