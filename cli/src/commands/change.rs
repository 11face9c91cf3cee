//! `touch`, `set` and `unset`.

use clap::Args;
use serde_json::json;
use watchpot_chassis::random_id;
use watchpot_proto::v1::{self, change_service_client::ChangeServiceClient, edit::Kind};

use super::{
    Global,
    options::{Which, key_value},
};
use crate::{client::call, output};

#[derive(Args)]
pub struct Touch {
    /// Names or globs
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<String>,
    #[command(flatten)]
    which: Which,
}

#[derive(Args)]
#[command(mut_arg("unfinished", |unfinished| unfinished.hide(true)), mut_arg("period", |period| period.help(PERIOD)))]
pub struct Set {
    /// A name or a glob
    task: String,
    /// Each key must be among the task's `params`
    #[arg(value_name = "KEY=VALUE", required = true, value_parser = key_value)]
    params: Vec<(String, String)>,
    #[command(flatten)]
    which: Which,
}

#[derive(Args)]
#[command(mut_arg("unfinished", |unfinished| unfinished.hide(true)), mut_arg("period", |period| period.help(PERIOD)))]
pub struct Unset {
    /// A name or a glob
    task: String,
    #[arg(value_name = "KEY", required_unless_present = "all")]
    keys: Vec<String>,
    /// Every parameter. In a scenario also a source's touches and, without --period, those of past periods
    #[arg(long, conflicts_with = "keys")]
    all: bool,
    #[command(flatten)]
    which: Which,
}

const PERIOD: &str =
    "A month, a date or a time: 2026-03, 2026-03-01, 2026-03-01T09:00 [default: every period whose slot is to come]";

impl Touch {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        edit(global, self.which.of(self.sources), Kind::Touch(v1::Touch {})).await
    }
}

impl Set {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let set = v1::SetParams { params: self.params.into_iter().collect() };
        edit(global, self.which.of(vec![self.task]), Kind::Set(set)).await
    }
}

impl Unset {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        edit(global, self.which.of(vec![self.task]), Kind::Unset(v1::UnsetParams { keys: self.keys, all: self.all }))
            .await
    }
}

async fn edit(global: &Global, selection: v1::Selection, kind: Kind) -> anyhow::Result<()> {
    let edits = vec![v1::Edit { selection: Some(selection), kind: Some(kind) }];
    let request = v1::ChangeRequest { edits, request_id: random_id() };
    let changed = call!(global.client()?, ChangeServiceClient::change, request)?;
    Ok(print(global.json, changed, None)?)
}

pub fn print(json: bool, changed: v1::ChangeResponse, repair: Option<&str>) -> std::io::Result<()> {
    let v1::ChangeResponse { revision, made_due, made_idle } = changed;
    let mut object = json!({ "revision": revision, "made_due": made_due, "made_idle": made_idle });
    let mut text = format!("Revision {revision}.");
    if made_due > 0 {
        text += &format!(" Made {} due.", output::count(made_due, "instance"));
    }
    if made_idle > 0 {
        text += &format!(" Left {} idle, at or below a manual task.", output::count(made_idle, "instance"));
    }
    if let Some(id) = repair {
        object["id"] = json!(id);
        text.extend((made_due > 0).then(|| format!(" `watchpot cancel {id}` stops it.")));
    }
    output::result(json, object, text)
}
