//! `backfill`, `rerun` and `repairs`.

use std::{io, time::Instant};

use anyhow::ensure;
use clap::{Args, value_parser};
use serde_json::{Value, json};
use watchpot_chassis::random_id;
use watchpot_proto::v1::{
    self, State, change_service_client::ChangeServiceClient, repair_service_client::RepairServiceClient,
};

use super::{Global, change, options::Which, progress::Runners, run};
use crate::{
    Usage,
    client::{Client, call, list},
    output::{self, count, json_time},
    table::Table,
};

/// On a terminal, a repair of more instances than this asks first.
const LARGE: u64 = 100;
const SHOWN_WHEN_ASKING: usize = 20;

#[derive(Args)]
#[command(mut_arg("unfinished", |unfinished| unfinished.hide(true)))]
pub struct Backfill {
    /// Names or globs
    #[arg(value_name = "TASK", required = true)]
    tasks: Vec<String>,
    #[command(flatten)]
    which: Which,
    /// Leave the ancestors out. A period whose parents are missing then waits for them
    #[arg(long)]
    only: bool,
    /// Also run the named periods that were skipped, as by `apply --adopt`
    #[arg(long)]
    skipped: bool,
    #[command(flatten)]
    manner: Manner,
}

#[derive(Args)]
pub struct Rerun {
    /// Names or globs
    #[arg(value_name = "TASK", required = true)]
    tasks: Vec<String>,
    #[command(flatten)]
    which: Which,
    /// Only what has failed or was cancelled; without a period, in every period
    #[arg(long)]
    failed: bool,
    /// Leave the descendants as they are
    #[arg(long)]
    only: bool,
    /// Leave these tasks as they are, and what only they lead to. Repeat it for more
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    #[command(flatten)]
    manner: Manner,
}

#[derive(Args)]
pub struct Repairs {
    /// Show this one alone, such as backfill:3
    id: Option<String>,
    /// Wait until it is done, or blocked by a failure
    #[arg(long, requires = "id")]
    wait: bool,
}

#[derive(Args)]
struct Manner {
    /// How many of its attempts may run at once [default: no limit]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_parallel: Option<u32>,
    /// Show what would run, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Don't ask before running more than 100 instances
    #[arg(long, short)]
    yes: bool,
    /// Wait until it is done, or blocked by a failure
    #[arg(long, conflicts_with = "dry_run")]
    wait: bool,
}

impl Backfill {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let (Backfill { tasks, which, only, skipped, manner }, json) = (self, global.json);
        let selection = which.of(tasks);
        ensure!(
            !selection.from.is_empty() || !selection.period.is_empty(),
            Usage("name the periods with --from and --to, or with --period".to_owned())
        );
        let (client, max_parallel) = (global.client()?, manner.max_parallel.unwrap_or(0));
        let mut request = v1::BackfillRequest {
            selection: Some(selection),
            only,
            skipped,
            max_parallel,
            dry_run: true,
            request_id: random_id(),
        };
        if manner.previews(json) {
            let response = call!(client, RepairServiceClient::backfill, request)?;
            if manner.dry_run {
                print_omissions(&response, json)?;
            }
            if !manner.goes_on(&response.preview.unwrap_or_default(), json)? {
                return Ok(());
            }
        }
        request.dry_run = false;
        let (began, response) = (Instant::now(), call!(client, RepairServiceClient::backfill, request)?);
        print_omissions(&response, json)?;
        let (id, preview) = (response.repair, response.preview.unwrap_or_default());
        match preview.instances {
            _ if json => output::line(json!({ "id": id, "instances": preview.instances, "tasks": preview.task_count })),
            0 => output::line(format_args!("Started {id}, which finds nothing to make due.")),
            _ => output::line(format_args!("Started {id}: {}. `watchpot cancel {id}` stops it.", size(&preview))),
        }?;
        if manner.wait { follow(&client, id, None, began, json).await } else { Ok(()) }
    }
}

impl Rerun {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let (Rerun { tasks, which, failed, only, exclude, manner }, json) = (self, global.json);
        let (client, mut selection, max_parallel) =
            (global.client()?, which.of(tasks), manner.max_parallel.unwrap_or(0));
        if failed {
            selection.states = vec![State::Failed.into(), State::Cancelled.into()];
        }
        let mut request = v1::RerunRequest {
            selection: Some(selection.clone()),
            only,
            exclude,
            max_parallel,
            dry_run: true,
            request_id: random_id(),
        };
        if manner.previews(json) {
            let v1::RerunResponse { preview, as_of, .. } = call!(client, ChangeServiceClient::rerun, request)?;
            if !manner.goes_on(&preview.unwrap_or_default(), json)? {
                return Ok(());
            }
            // A slot may pass while the question is open.
            request.selection = Some(v1::Selection { as_of, ..selection.clone() });
        }
        request.dry_run = false;
        let began = Instant::now();
        let v1::RerunResponse { revision, made_due, made_idle, as_of, repair, .. } =
            call!(client, ChangeServiceClient::rerun, request)?;
        if repair.is_empty() {
            let object = json!({ "revision": revision, "made_due": 0, "made_idle": 0, "id": null });
            return Ok(output::result(json, object, "Nothing matches, so nothing runs again.")?);
        }
        change::print(json, v1::ChangeResponse { revision, made_due, made_idle }, Some(&repair))?;
        let shown = (!failed).then_some(v1::Selection { as_of, ..selection });
        if manner.wait { follow(&client, repair, shown, began, json).await } else { Ok(()) }
    }
}

impl Repairs {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let client = global.client()?;
        if let Some(id) = self.id.clone().filter(|_| self.wait) {
            return follow(&client, id, None, Instant::now(), global.json).await;
        }
        let mut repairs = list!(client, RepairServiceClient::list_repairs, v1::ListRepairsRequest::default(), repairs);
        if let Some(id) = self.id {
            repairs.retain(|repair| repair.id == id);
            ensure!(!repairs.is_empty(), "no backfill or rerun has the id `{id}`");
        }
        let heading = ["ID", "STATE", "DONE", "FAILED", "RUNNING", "STARTED", "BY", "OF"];
        Ok(output::listing(global.json, &repairs, json_repair, heading, |repair| {
            let limit = if repair.max_parallel > 0 { format!(" of {}", repair.max_parallel) } else { String::new() };
            [
                repair.id.clone(),
                state(repair).to_owned(),
                format!("{}/{}", repair.done, repair.total),
                repair.failed.to_string(),
                format!("{}{limit}", repair.running),
                output::short_time(repair.start_time),
                repair.by.clone(),
                repair.title.clone(),
            ]
        })?)
    }
}

impl Manner {
    fn previews(&self, json: bool) -> bool {
        self.dry_run || (!self.yes && !json && output::can_ask())
    }

    /// Shows the preview of a dry run, or of a large repair, which it then asks about.
    fn goes_on(&self, preview: &v1::Preview, json: bool) -> anyhow::Result<bool> {
        if self.dry_run {
            print_preview(preview, usize::MAX, json)?;
        } else if preview.instances > LARGE {
            print_preview(preview, SHOWN_WHEN_ASKING, json)?;
            output::confirm("Go on?")?;
        }
        Ok(!self.dry_run)
    }
}

async fn follow(
    client: &Client,
    id: String,
    shown: Option<v1::Selection>,
    began: Instant,
    json: bool,
) -> anyhow::Result<()> {
    let followed = v1::WatchProgressRequest { repair: id, ..Default::default() };
    run::see_through(client, followed, shown, (0, began), Runners::MayJoin, json).await
}

fn print_omissions(response: &v1::BackfillResponse, json: bool) -> io::Result<()> {
    run::print_left_out(&response.left_out, json)?;
    let v1::BackfillResponse { skipped, due_already, .. } = *response;
    if skipped > 0 {
        output::result(
            json,
            json!({ "skipped": skipped }),
            format_args!("Left out {}: --skipped runs those too.", count(skipped, "skipped period")),
        )?;
    }
    if due_already > 0 {
        output::result(
            json,
            json!({ "due_already": due_already }),
            format_args!("Found {} due already.", count(due_already, "period")),
        )?;
    }
    Ok(())
}

fn print_preview(preview: &v1::Preview, most: usize, json: bool) -> io::Result<()> {
    let tasks = &preview.tasks[..preview.tasks.len().min(most)];
    if json {
        for v1::TaskPreview { task, scenario, instances, first, last } in tasks {
            let (first, last) = (output::json_text(first), output::json_text(last));
            output::line(
                json!({ "task": task, "scenario": scenario, "instances": instances, "first": first, "last": last }),
            )?;
        }
        return output::line(json!({ "instances": preview.instances, "tasks": preview.task_count }));
    }
    let row = |v1::TaskPreview { task, scenario, instances, first, last }: &v1::TaskPreview| {
        let periods = if first == last { first.clone() } else { format!("{first} to {last}") };
        vec![task.clone(), scenario.clone(), instances.to_string(), periods]
    };
    if !tasks.is_empty() {
        Table::new(["TASK", "SCENARIO", "INSTANCES", "PERIODS"]).print(tasks.iter().map(row))?;
    }
    if let more @ 1.. = preview.task_count as usize - tasks.len() {
        output::line(format_args!("({} more)", count(more, "task")))?;
    }
    output::line(format_args!("This would run {}.", size(preview)))
}

fn size(preview: &v1::Preview) -> String {
    format!("{} of {}", count(preview.instances, "instance"), count(preview.task_count, "task"))
}

fn state(repair: &v1::Repair) -> &'static str {
    match (repair.cancelled, repair.end_time) {
        (true, _) => "cancelled",
        (false, Some(_)) => "finished",
        (false, None) => "open",
    }
}

fn json_repair(repair: &v1::Repair) -> Value {
    json!({
        "id": repair.id, "state": state(repair), "title": repair.title, "by": repair.by,
        "started": json_time(repair.start_time), "finished": json_time(repair.end_time),
        "total": repair.total, "done": repair.done, "failed": repair.failed, "running": repair.running,
        "max_parallel": (repair.max_parallel > 0).then_some(repair.max_parallel),
    })
}
