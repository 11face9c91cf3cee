use clap::{
    Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use serde_json::json;
use watchpot_proto::v1::{CreateTokenRequest, Role, token_service_client::TokenServiceClient};

use super::Global;
use crate::output;

#[derive(Subcommand)]
pub enum Token {
    /// Make a token, and print it. It can't be shown again
    Create {
        #[arg(long, ignore_case = true, value_parser = role())]
        role: Role,
        /// Valid in every namespace, not only this one
        #[arg(long)]
        all_namespaces: bool,
    },
}

impl Token {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let Token::Create { role, all_namespaces } = self;
        let request = CreateTokenRequest { role: role.into(), all_namespaces };
        // If an answer is lost, the retry leaves behind a token that nobody knows.
        let token = global
            .client()?
            .call(async |server| TokenServiceClient::new(server).create_token(request).await)
            .await?
            .token;
        Ok(if global.json { output::line(json!({ "token": token })) } else { output::line(token) }?)
    }
}

fn role() -> impl TypedValueParser<Value = Role> {
    let named = |name: String| Role::from_str_name(&format!("ROLE_{}", name.to_uppercase())).unwrap_or_default();
    PossibleValuesParser::new(["viewer", "operator", "admin", "runner"]).map(named)
}
