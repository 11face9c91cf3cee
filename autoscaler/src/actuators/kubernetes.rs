//! Scales Deployments through their `scale` subresource.

use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tokio::sync::OnceCell;
use watchpot_model::group;

use super::{Actuator, Found, Order};
use crate::policy::Headcount;

/// Of the pods that are ready, a ReplicaSet deletes those with the lowest first. A pod without one has 0.
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
const TRIES: usize = 3;

/// The one that the kubeconfig names, or else the one that this process runs in.
#[derive(Clone, Default)]
pub struct Cluster(Arc<OnceCell<Client>>);

pub struct Kubernetes {
    pub cluster: Cluster,
    pub settings: group::Kubernetes,
}

#[tonic::async_trait]
impl Actuator for Kubernetes {
    async fn find(&self, zone: &str) -> anyhow::Result<Found> {
        let (client, namespace) = self.connect().await?;
        let deployment: Deployment =
            Api::namespaced(client, &namespace).get(self.deployment(zone)).await.map_err(plain)?;
        let replicas = deployment.spec.and_then(|spec| spec.replicas).unwrap_or(1) as u32;
        let ready = deployment.status.and_then(|status| status.ready_replicas).unwrap_or(0) as u32;
        Ok(Found {
            headcount: Headcount { replicas, ready: ready.min(replicas) },
            generation: deployment.metadata.generation,
            ..Found::default()
        })
    }

    async fn set(&self, Order { zone, replicas, remove, step, found, .. }: Order) -> anyhow::Result<()> {
        let ((client, namespace), options) = (self.connect().await?, PatchParams::default());
        // It falls with time, as a pod that was passed over keeps its mark.
        let mark =
            Patch::Merge(json!({ "metadata": { "annotations": { DELETION_COST: (-step.0 / 60_000).to_string() } } }));
        let pods: Api<Pod> = Api::namespaced(client.clone(), &namespace);
        // A runner's name is its own choice, and becomes part of a URL.
        for pod in remove
            .iter()
            .filter(|runner| runner.starts_with(self.deployment(&zone)) && group::Kubernetes::is_name(runner))
        {
            match pods.patch(pod, &options, &mark).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => {}
                marked => drop(marked.map_err(plain)?),
            }
        }

        let (deployments, name) = (Api::<Deployment>::namespaced(client, &namespace), self.deployment(&zone));
        for _ in 0..TRIES {
            // The version changes with the status too, and the generation only with the spec.
            let seen = deployments.get(name).await.map_err(plain)?.metadata;
            if seen.generation != found.generation || replicas == found.headcount.replicas {
                return Ok(());
            }
            let scale =
                json!({ "metadata": { "resourceVersion": seen.resource_version }, "spec": { "replicas": replicas } });
            match deployments.patch_scale(name, &options, &Patch::Merge(scale)).await {
                Err(kube::Error::Api(status)) if status.is_conflict() => {}
                scaled => return scaled.map(drop).map_err(plain),
            }
        }
        bail!("the Deployment {name} keeps changing")
    }

    fn advice(&self) -> String {
        "see the pods' events, and whether an HPA or a GitOps tool sets `replicas` too".to_owned()
    }
}

impl Kubernetes {
    async fn connect(&self) -> anyhow::Result<(Client, String)> {
        let client = self.cluster.0.get_or_try_init(Client::try_default).await.ok();
        let client = client.context("found no usable kubeconfig, and no service account: set KUBECONFIG")?;
        Ok((client.clone(), self.settings.namespace.clone().unwrap_or_else(|| client.default_namespace().to_owned())))
    }

    fn deployment(&self, zone: &str) -> &str {
        self.settings.deployments().find(|&(own, _)| own == zone).expect("the zone is the group's").1
    }
}

/// The server's own words, or the root cause of not reaching it.
fn plain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{}", status.message),
        other => anyhow!("can't reach the API server: {}", anyhow::Error::from(other).root_cause()),
    }
}
