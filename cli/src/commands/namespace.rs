use clap::Subcommand;
use serde_json::json;
use watchpot_proto::v1::{self, namespace_service_client::NamespaceServiceClient};

use super::Global;
use crate::{
    client::{Client, call},
    output,
};

#[derive(Subcommand)]
pub enum Namespace {
    /// Create a namespace, unless it exists
    Create { name: String },
    /// List the namespaces that this token is valid in
    List,
    /// Delete a namespace that has no tasks. Its name can't be used again
    Delete { name: String },
}

impl Namespace {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let (client, json) = (global.client()?, global.json);
        match self {
            Namespace::Create { name } => {
                let request = v1::CreateNamespaceRequest { name: name.clone() };
                let created = call!(client, NamespaceServiceClient::create_namespace, request)?.created;
                let text = if created {
                    format!("Created the namespace {name}.")
                } else {
                    format!("The namespace {name} exists already.")
                };
                output::result(json, json!({ "name": name, "created": created }), text)?;
            }
            Namespace::List => {
                let namespaces =
                    call!(client, NamespaceServiceClient::list_namespaces, v1::ListNamespacesRequest {})?.namespaces;
                let object =
                    |own: &v1::Namespace| json!({ "name": own.name, "created": output::json_time(own.create_time) });
                output::listing(json, &namespaces, object, ["NAMESPACE", "CREATED"], |own| {
                    [own.name.clone(), output::short_time(own.create_time)]
                })?;
            }
            Namespace::Delete { name } => {
                let client = Client::find(&global.data(), Some(&name))?;
                call!(client, NamespaceServiceClient::delete_namespace, v1::DeleteNamespaceRequest {})?;
                output::result(json, json!({ "deleted": name }), format_args!("Deleted the namespace {name}."))?;
            }
        }
        Ok(())
    }
}
