//! `NamespaceService`.

use tonic::{Request, Response, Status};
use watchpot_chassis::db::unavailable;
use watchpot_model::{check_plain_name, limits};
use watchpot_proto::{
    DEFAULT_NAMESPACE, namespace, spans_namespaces, timestamp,
    v1::{self, ErrorReason, namespace_service_server::NamespaceService},
};

use super::Api;

#[tonic::async_trait]
impl NamespaceService for Api {
    async fn create_namespace(
        &self,
        request: Request<v1::CreateNamespaceRequest>,
    ) -> Result<Response<v1::CreateNamespaceResponse>, Status> {
        require_all_namespaces(&request)?;
        let name = &request.get_ref().name;
        check_plain_name("namespace", name).map_err(|why| ErrorReason::BadRequest.status(why))?;
        let all = self.leadership.namespaces().all().await.map_err(unavailable)?;
        let existing = all.iter().find(|namespace| namespace.name == *name);
        if existing.is_some_and(|namespace| namespace.is_deleted) {
            return Err(
                ErrorReason::BadRequest.status(format!("`{name}` was deleted, and its name can't be used again"))
            );
        } else if existing.is_none()
            && all.iter().filter(|namespace| !namespace.is_deleted).count() >= limits::NAMESPACES
        {
            return Err(ErrorReason::TooLarge.status(format!("there can be up to {} namespaces", limits::NAMESPACES)));
        }
        self.leadership.namespaces().create(name).await.map_err(unavailable)?;
        self.catch_up().await?;
        Ok(Response::new(v1::CreateNamespaceResponse { created: existing.is_none() }))
    }

    async fn list_namespaces(
        &self,
        request: Request<v1::ListNamespacesRequest>,
    ) -> Result<Response<v1::ListNamespacesResponse>, Status> {
        let all = self.leadership.namespaces().all().await.map_err(unavailable)?.into_iter();
        let visible =
            all.filter(|own| !own.is_deleted && (spans_namespaces(&request) || own.name == namespace(&request)));
        let namespaces =
            visible.map(|own| v1::Namespace { name: own.name, create_time: Some(timestamp(own.created)) }).collect();
        Ok(Response::new(v1::ListNamespacesResponse { namespaces }))
    }

    async fn delete_namespace(
        &self,
        request: Request<v1::DeleteNamespaceRequest>,
    ) -> Result<Response<v1::DeleteNamespaceResponse>, Status> {
        require_all_namespaces(&request)?;
        let (name, (leader, _)) = (namespace(&request).to_owned(), self.leadership.admit(request)?);
        if name == DEFAULT_NAMESPACE {
            return Err(ErrorReason::BadRequest.status(format!("`{DEFAULT_NAMESPACE}` can't be deleted")));
        }
        let graph = leader.read(|leader| Ok(leader.engine.graph().clone())).await?;
        if !graph.is_empty() || !graph.definitions().groups.is_empty() {
            return Err(ErrorReason::WouldRemove
                .status(format!("`{name}` has tasks or groups; first apply an empty file with --prune")));
        }
        self.leadership.namespaces().delete(&name).await.map_err(unavailable)?;
        self.catch_up().await?;
        Ok(Response::new(v1::DeleteNamespaceResponse {}))
    }
}

impl Api {
    /// In a task of its own, so that a caller who leaves can't leave a campaign half begun.
    async fn catch_up(&self) -> Result<(), Status> {
        let leadership = self.leadership.clone();
        tokio::spawn(async move { leadership.catch_up().await }).await.map_err(unavailable)?.map_err(unavailable)
    }
}

fn require_all_namespaces<T>(request: &Request<T>) -> Result<(), Status> {
    spans_namespaces(request)
        .then_some(())
        .ok_or_else(|| ErrorReason::Forbidden.status("this needs a token for all namespaces"))
}
