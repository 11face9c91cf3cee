//! `plan`, `apply` and `rollback`.

use std::{io, path::PathBuf};

use clap::Args;
use serde_json::json;
use tonic::Status;
use watchpot_chassis::random_id;
use watchpot_model::{Graph, Period};
use watchpot_proto::{
    reason,
    v1::{self, ErrorReason, definition_service_client::DefinitionServiceClient},
};

use super::Global;
use crate::{
    client::{Client, call},
    definitions, output,
};

/// An apply lists this many names of each kind; a plan lists all that the server sends.
const LISTED_BY_APPLY: usize = 20;

#[derive(Args)]
#[command(mut_arg("recompute", |recompute| recompute.hide(true)))]
pub struct Plan {
    /// A YAML file, or a folder of them
    path: PathBuf,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Args)]
pub struct Apply {
    /// A YAML file, or a folder of them
    path: PathBuf,
    #[command(flatten)]
    consent: Consent,
    /// Apply only on top of this version
    #[arg(long, value_name = "N")]
    if_version: Option<u64>,
}

#[derive(Args)]
pub struct Rollback {
    /// The version to go back to [default: the one before the current]
    version: Option<u64>,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Remove the tasks and pools that it lacks, with their history
    #[arg(long)]
    prune: bool,
    /// Run the tasks with no schedule that lack a current result, except manual ones
    #[arg(long)]
    recompute: bool,
    /// Roll back only from this version
    #[arg(long, value_name = "N")]
    if_version: Option<u64>,
}

/// What an apply does only when asked to.
#[derive(Args, Default)]
pub struct Consent {
    /// Remove the tasks and pools that the definitions lack
    #[arg(long)]
    prune: bool,
    /// Record all missing earlier periods as done elsewhere
    #[arg(long)]
    adopt: bool,
    /// Run the tasks with no schedule that lack a current result, except manual ones
    #[arg(long)]
    recompute: bool,
}

impl Plan {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let definitions = Some(definitions::load(&self.path)?.graph.into_definitions().into());
        let request = v1::PlanRequest { definitions, adopt: self.consent.adopt };
        let v1::PlanResponse { version, changes } = call!(global.client()?, DefinitionServiceClient::plan, request)?;
        Ok(print_plan(global.json, "apply", self.consent.prune, version, &changes.unwrap_or_default())?)
    }
}

impl Rollback {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let Rollback { version, dry_run, prune, recompute, if_version } = self;
        let request = v1::RollbackRequest { version, dry_run, prune, recompute, if_version, request_id: random_id() };
        let v1::RollbackResponse { version, changes, made_due, restored } =
            call!(global.client()?, DefinitionServiceClient::rollback, request).map_err(suggest_prune)?;
        if dry_run {
            return Ok(print_plan(global.json, "rollback", prune, version, &changes.unwrap_or_default())?);
        }
        if !global.json {
            output::line(format_args!("Rolled back to the definitions of version {restored}."))?;
        }
        Ok(print(
            global.json,
            &Consent { prune, recompute, adopt: false },
            &v1::ApplyResponse { version, changes, made_due },
        )?)
    }
}

impl Apply {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let graph = definitions::load(&self.path)?.graph;
        Ok(print(global.json, &self.consent, &apply(&global.client()?, graph, &self.consent, self.if_version).await?)?)
    }
}

pub async fn apply(
    client: &Client,
    graph: Graph,
    consent: &Consent,
    if_version: Option<u64>,
) -> anyhow::Result<v1::ApplyResponse> {
    let (definitions, &Consent { prune, adopt, recompute }) = (Some(graph.into_definitions().into()), consent);
    let request = v1::ApplyRequest { definitions, prune, adopt, recompute, if_version, request_id: random_id() };
    Ok(call!(client, DefinitionServiceClient::apply, request).map_err(suggest_prune)?)
}

fn suggest_prune(error: Status) -> Status {
    match reason(&error) {
        Some(reason @ ErrorReason::WouldRemove) => {
            reason.status(format!("{}; pass --prune to allow that", error.message()))
        }
        _ => error,
    }
}

fn print_plan(json: bool, command: &str, prune: bool, version: u64, changes: &v1::Changes) -> io::Result<()> {
    if json {
        return output::line(json_changes(version, changes));
    }
    print_changes(changes, usize::MAX)?;
    let removes = [&changes.removed, &changes.removed_pools, &changes.removed_groups]
        .into_iter()
        .flatten()
        .any(|names| names.count > 0);
    let advice = if removes && !prune { format!(" Removing needs `{command} --prune`.") } else { String::new() };
    output::line(format_args!("Against version {version}: {}.{advice}", summary(changes)))
}

pub fn print(
    json: bool,
    consent: &Consent,
    v1::ApplyResponse { version, changes, made_due }: &v1::ApplyResponse,
) -> io::Result<()> {
    let changes = &changes.clone().unwrap_or_default();
    if json {
        let mut object = json_changes(*version, changes);
        object["made_due"] = json!(made_due);
        return output::line(object);
    }
    print_changes(changes, LISTED_BY_APPLY)?;
    let adopted = if consent.adopt { " All missing earlier periods now count as skipped." } else { "" };
    let due =
        if consent.recompute { format!(" Made {} due.", output::count(*made_due, "instance")) } else { String::new() };
    output::line(format_args!("Version {version}: {}.{adopted}{due}", summary(changes)))
}

/// Each kind of change, with its key in JSON, its mark in a list, and its words in a summary.
fn kinds(
    changes: &v1::Changes,
) -> impl Iterator<Item = (&'static str, &'static str, (&'static str, &'static str), &v1::Names)> {
    let kinds = [
        ("added", "+", ("task", "added"), &changes.added),
        ("changed", "~", ("task", "changed"), &changes.changed),
        ("removed", "-", ("task", "removed"), &changes.removed),
        ("changed_pools", "~ pool", ("pool", "set"), &changes.changed_pools),
        ("removed_pools", "- pool", ("pool", "removed"), &changes.removed_pools),
        ("changed_groups", "~ group", ("group", "set"), &changes.changed_groups),
        ("removed_groups", "- group", ("group", "removed"), &changes.removed_groups),
        ("changed_sections", "~ section", ("section", "changed"), &changes.changed_sections),
    ];
    kinds.into_iter().filter_map(|(key, mark, words, names)| Some((key, mark, words, names.as_ref()?)))
}

fn summary(changes: &v1::Changes) -> String {
    let parts = kinds(changes).filter(|(.., names)| names.count > 0);
    let parts: Vec<String> =
        parts.map(|(_, _, (noun, verb), names)| format!("{} {verb}", output::count(names.count, noun))).collect();
    if parts.is_empty() { "no changes".to_owned() } else { parts.join(", ") }
}

fn print_changes(changes: &v1::Changes, most: usize) -> io::Result<()> {
    for (_, mark, _, v1::Names { count, names }) in kinds(changes) {
        names.iter().take(most).try_for_each(|name| output::line(format_args!("{mark} {name}")))?;
        if let more @ 1.. = *count as usize - names.len().min(most) {
            output::line(format_args!("{mark} ({more} more)"))?;
        }
    }
    for (new, former) in changes.renamed.iter().take(most) {
        output::line(format_args!("{former} becomes {new}, and keeps its history."))?;
    }
    for v1::Rescheduling { task, first_period } in changes.rescheduled.iter().take(most) {
        let Period { start, end } = first_period.unwrap_or_default().into();
        output::line(format_args!("The first period of {task} on its new schedule is {start} to {end}."))?;
    }
    for v1::MissingHistory { task, parent } in changes.missing_history.iter().take(most) {
        output::line(format_args!(
            "{task} will wait: it needs periods of {parent} from before that task's first slot."
        ))?;
    }
    if !changes.missing_history.is_empty() {
        output::line(
            "Once such a task is due, `watchpot run TASK` computes those periods. `watchpot apply --adopt` records them as done elsewhere.",
        )?;
    }
    Ok(())
}

fn json_changes(version: u64, changes: &v1::Changes) -> serde_json::Value {
    let mut object = json!({ "version": version });
    for (key, _, _, names) in kinds(changes) {
        object[key] = json!({ "count": names.count, "names": names.names });
    }
    let rescheduled =
        changes.rescheduled.iter().map(|new| output::json_period(&new.task, new.first_period.map(Period::from)));
    object["renamed"] = json!(changes.renamed);
    object["rescheduled"] = rescheduled.collect();
    object["missing_history"] =
        changes.missing_history.iter().map(|lack| json!({ "task": lack.task, "parent": lack.parent })).collect();
    object
}
