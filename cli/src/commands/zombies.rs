use clap::{Args, Subcommand, value_parser};
use serde_json::{Value, json};
use watchpot_chassis::random_id;
use watchpot_model::{format_duration, limits};
use watchpot_proto::{
    duration,
    v1::{self, ZombieAction, ZombieKind, zombie_service_client::ZombieServiceClient},
};

use super::{Global, options::variant};
use crate::{
    client::{call, list},
    output::{self, count},
};

const KINDS: &[&str] = &["empty", "failing", "stuck", "orphan"];

#[derive(Args)]
pub struct Zombies {
    #[command(subcommand)]
    action: Option<Action>,
    /// Only these kinds, separated by commas
    #[arg(long = "kind", global = true, value_name = "KIND", value_delimiter = ',', ignore_case = true, value_parser = variant("ZOMBIE_KIND", KINDS, ZombieKind::from_str_name))]
    kinds: Vec<ZombieKind>,
    /// A name or a glob. Repeat it for more [default: all]
    #[arg(long = "task", global = true, value_name = "TASK")]
    tasks: Vec<String>,
    /// How many runs or periods in a row make a zombie [default: 5]
    #[arg(long, global = true, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(limits::ZOMBIE_AFTER)))]
    after: Option<u32>,
}

#[derive(Subcommand)]
enum Action {
    /// List them, with the evidence and the runner time wasted. This is the default
    List,
    /// Pause them, except core tasks and their ancestors
    Pause(Consent),
    /// Mark the failed instances of failing tasks, and the overdue ones of stuck tasks, as succeeded
    Succeed(Consent),
}

#[derive(Args)]
struct Consent {
    /// Why [default: the evidence]
    #[arg(long)]
    reason: Option<String>,
    /// Show the preview, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Act without asking. Without this and a terminal, there is only the preview
    #[arg(long, short, conflicts_with = "dry_run")]
    yes: bool,
}

impl Zombies {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let (client, json) = (global.client()?, global.json);
        let kinds = self.kinds.into_iter().map(Into::into).collect();
        let mut filter = v1::ZombieFilter { kinds, tasks: self.tasks, after: self.after.unwrap_or(0) };
        let request = v1::ListZombiesRequest { filter: Some(filter.clone()), ..Default::default() };
        let zombies = list!(client, ZombieServiceClient::list_zombies, request, zombies);
        if zombies.is_empty() && !json {
            return Ok(output::line("There are no zombies.")?);
        }
        output::listing(json, &zombies, object, ["TASK", "KIND", "WASTED", "OWNER", "EVIDENCE"], row)?;

        let (action, Consent { reason, dry_run, yes }) = match self.action {
            None | Some(Action::List) => return Ok(()),
            Some(Action::Pause(consent)) => (ZombieAction::Pause, consent),
            Some(Action::Succeed(consent)) => (ZombieAction::Succeed, consent),
        };
        if !yes && !dry_run && output::can_ask() && !zombies.is_empty() {
            // One that turns up while the question is open was not in the preview.
            filter.tasks = zombies.into_iter().map(|zombie| zombie.task).collect();
        }
        let (filter, reason) = (Some(filter), reason.unwrap_or_default());
        let mut request =
            v1::ClearZombiesRequest { filter, action: action.into(), reason, dry_run: !yes, request_id: random_id() };
        loop {
            let v1::ClearZombiesResponse { tasks, instances } =
                call!(client, ZombieServiceClient::clear_zombies, request)?;
            let marked = format!("{} of {} as succeeded", count(instances, "instance"), count(tasks, "task"));
            let text = match (action, request.dry_run) {
                (ZombieAction::Pause, true) => format!("This would pause {}.", count(tasks, "task")),
                (ZombieAction::Pause, false) => format!("Paused {}.", count(tasks, "task")),
                (_, true) => format!("This would mark {marked}."),
                (_, false) => format!("Marked {marked}."),
            };
            output::result(json, json!({ "dry_run": request.dry_run, "tasks": tasks, "instances": instances }), text)?;
            if !request.dry_run || dry_run || tasks == 0 {
                return Ok(());
            }
            anyhow::ensure!(output::can_ask(), "nothing was changed; pass --yes to go on");
            output::confirm("Go on?")?;
            request.dry_run = false;
        }
    }
}

fn row(zombie: &v1::Zombie) -> [String; 5] {
    let notes = [(zombie.paused, "; paused"), (zombie.core, "; core work needs it, so it is spared")];
    let evidence =
        notes.into_iter().filter(|&(holds, _)| holds).fold(zombie.evidence.clone(), |text, (_, note)| text + note);
    let wasted = format_duration(duration(zombie.wasted.unwrap_or_default()));
    [zombie.task.clone(), zombie.kind().to_string(), wasted, zombie.owner.clone(), evidence]
}

fn object(zombie: &v1::Zombie) -> Value {
    json!({
        "task": zombie.task, "kind": zombie.kind().to_string(), "owner": output::json_text(&zombie.owner),
        "evidence": zombie.evidence, "count": zombie.count, "core": zombie.core, "paused": zombie.paused,
        "wasted_seconds": duration(zombie.wasted.unwrap_or_default()).as_secs_f64(),
    })
}
