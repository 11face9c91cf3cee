//! `touch`, `set`, `unset` and `rerun`.

use std::time::Instant;

use clap::Args;
use serde_json::json;
use watchpot_chassis::random_id;
use watchpot_proto::v1::{self, change_service_client::ChangeServiceClient, edit::Kind};

use super::{
    Global,
    options::{Which, key_value},
    progress::Runners,
    run,
};
use crate::output;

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

#[derive(Args)]
pub struct Rerun {
    /// Names or globs
    #[arg(value_name = "TASK", required = true)]
    tasks: Vec<String>,
    #[command(flatten)]
    which: Which,
    /// Wait until they and their descendants have succeeded, or nothing more can run
    #[arg(long)]
    wait: bool,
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

impl Rerun {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let (client, selection, began) = (global.client()?, self.which.of(self.tasks), Instant::now());
        let request = v1::RerunRequest { selection: Some(selection.clone()), request_id: random_id() };
        let v1::RerunResponse { revision, made_due, made_idle, as_of } =
            client.call(async |server| ChangeServiceClient::new(server).rerun(request.clone()).await).await?;
        print(global.json, v1::ChangeResponse { revision, made_due, made_idle })?;
        if !self.wait {
            return Ok(());
        }
        let selection = Some(v1::Selection { as_of, ..selection });
        let followed = v1::WatchProgressRequest { selection, descendants: true, revision: Some(revision) };
        run::see_through(&client, followed, (made_due, began), Runners::MayJoin, global.json).await
    }
}

async fn edit(global: &Global, selection: v1::Selection, kind: Kind) -> anyhow::Result<()> {
    let edits = vec![v1::Edit { selection: Some(selection), kind: Some(kind) }];
    let request = v1::ChangeRequest { edits, request_id: random_id() };
    let changed =
        global.client()?.call(async |server| ChangeServiceClient::new(server).change(request.clone()).await).await?;
    Ok(print(global.json, changed)?)
}

fn print(json: bool, v1::ChangeResponse { revision, made_due, made_idle }: v1::ChangeResponse) -> std::io::Result<()> {
    if json {
        return output::line(json!({ "revision": revision, "made_due": made_due, "made_idle": made_idle }));
    }
    let due = (made_due > 0).then(|| format!(" Made {} due.", output::count(made_due, "instance")));
    let idle = (made_idle > 0)
        .then(|| format!(" Left {} idle, at or below a manual task.", output::count(made_idle, "instance")));
    output::line(format_args!("Revision {revision}.{}{}", due.unwrap_or_default(), idle.unwrap_or_default()))
}
