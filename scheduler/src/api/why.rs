//! Puts the root cause of an instance into one sentence, with the command that would move it on.

use watchpot_model::{NOOP, Period, format_duration};
use watchpot_proto::{
    DEFAULT_NAMESPACE,
    v1::{self, Cause},
};

use super::wire;
use crate::engine::{Engine, Key, Reason, State};

const LISTED_HOLDERS: usize = 10;
const NAMED_HOLDERS: usize = 3;

/// What can be said of the instance at the root.
struct Finding {
    cause: Cause,
    /// Goes on from the instance's name: `failed on attempt 2`.
    predicate: String,
    fix: Vec<String>,
}

pub fn why(engine: &Engine, namespace: &str, key: Key) -> v1::WhyResponse {
    let root = engine.root_cause(key);
    let reason = engine.reason(root);
    let holders: Vec<Key> = engine.holders(root, reason).take(LISTED_HOLDERS).collect();
    let position = if reason == Reason::InLine { engine.position_in_line(root) } else { 0 };
    let Finding { cause, predicate, fix } = finding(engine, key, root, position);
    v1::WhyResponse {
        instance: Some(wire::instance(engine, key)),
        root: Some(wire::instance(engine, root)),
        cause: cause.into(),
        explanation: match key == root {
            true => format!("{} {predicate}.", engine.describe(key)),
            false => format!("{} waits for {}, which {predicate}.", engine.describe(key), engine.describe(root)),
        },
        fix: command_line(namespace, fix),
        position: position as u32,
        holders: holders.into_iter().map(|holder| wire::instance(engine, holder)).collect(),
        others_unfinished: 0,
    }
}

/// Quoted for a shell. Empty without arguments.
fn command_line(namespace: &str, mut arguments: Vec<String>) -> String {
    if arguments.is_empty() {
        return String::new();
    }
    if namespace != DEFAULT_NAMESPACE {
        arguments.splice(1..1, ["--namespace".to_owned(), namespace.to_owned()]);
    }
    let words = std::iter::once("watchpot").chain(arguments.iter().map(String::as_str));
    shlex::Quoter::new().allow_nul(true).join(words).expect("any text is allowed")
}

fn finding(engine: &Engine, asked: Key, root: Key, position: usize) -> Finding {
    let (task, view, reason) = (engine.task(root.track), engine.view(root), engine.reason(root));
    let error = view.attempt.and_then(|attempt| attempt.ending.as_ref()).map_or("", |ending| &ending.error);
    let (cause, predicate, fix) = match reason {
        Reason::Done if view.state == State::Skipped => (Cause::Done, "was skipped".to_owned(), Vec::new()),
        Reason::Done => (Cause::Done, "has succeeded".to_owned(), Vec::new()),
        Reason::Running => {
            let attempt = view.attempt.expect("it is running");
            let time = format_duration(engine.now().since(attempt.started));
            let is_connected =
                engine.runners().any(|runner| runner.identity == attempt.runner && runner.offer.is_some());
            let doubt = if is_connected {
                ""
            } else {
                "; that runner has disconnected, and if it stays away for its lease this is retried"
            };
            (Cause::Running, format!("has been running on {} for {time}{doubt}", attempt.runner.name), Vec::new())
        }
        Reason::Failed => {
            let (how, (others, fix)) =
                (view.attempt.map(|attempt| format!(" on attempt {}: {error}", attempt.number)), retry(engine, root));
            (Cause::Failed, format!("failed{}{others}", how.unwrap_or_default()), fix)
        }
        Reason::Cancelled => {
            let (others, fix) = retry(engine, root);
            (Cause::Cancelled, format!("was cancelled{others}"), fix)
        }
        Reason::Idle => return idle(engine, asked, root),
        Reason::AwaitsSlot(slot) => (Cause::Slot, format!("is not due until its slot, at {slot}"), Vec::new()),
        Reason::AwaitsBackfill(id) => (
            Cause::Backfill,
            format!("is among the periods that {} has yet to get to", engine.repair_name(id)),
            Vec::new(),
        ),
        Reason::Paused => {
            let pause = engine.pause_of(root.track.task).expect("it is paused");
            let reason = if pause.reason.is_empty() { String::new() } else { format!(": {}", pause.reason) };
            let predicate = format!("was paused by {} at {}{reason}", pause.by, pause.since);
            (Cause::Paused, predicate, on_task(engine, "resume", root, []))
        }
        Reason::AwaitsTouch => {
            (Cause::Touch, "is a source, and has not been touched".to_owned(), on_instance(engine, "touch", root))
        }
        Reason::AwaitsRetry(time) => {
            (Cause::Retry, format!("failed ({error}), and is retried at {time}"), on_instance(engine, "rerun", root))
        }
        Reason::AwaitsRecall | Reason::AwaitsInstance => {
            (Cause::Loading, "waits for its earlier attempts to be read from the database".to_owned(), Vec::new())
        }
        Reason::MaxParallel => {
            let predicate = format!("has `max_parallel: {}`, {}", task.max_parallel(), held_by(engine, root, reason));
            (Cause::MaxParallel, predicate, on_instance(engine, "expedite", asked))
        }
        Reason::RepairFull(id) => {
            let predicate = format!("belongs to {}, which runs as many as it may", engine.repair_name(id));
            (Cause::RepairFull, predicate, on_instance(engine, "expedite", asked))
        }
        Reason::PoolFull => {
            let pool = task.pool.as_deref().unwrap_or_default();
            let predicate = format!("needs a place in the full pool {pool}, {}", held_by(engine, root, reason));
            (Cause::PoolFull, predicate, on_instance(engine, "expedite", asked))
        }
        Reason::NoRunner => return no_runner(engine, root),
        Reason::InLine => {
            let tier = engine.tier(root).map_or(0, |tier| tier as u32);
            let predicate = format!("is number {position} in line for a free slot, in tier {tier}");
            (Cause::InLine, predicate, if position > 1 { on_instance(engine, "expedite", asked) } else { Vec::new() })
        }
    };
    Finding { cause, predicate, fix }
}

/// A remark on the periods in a row that have ended as `root` has, and the command that retries them all.
fn retry(engine: &Engine, root: Key) -> (String, Vec<String>) {
    let row = engine.finished_alike(root).filter(|&row| row != engine.period(root)).zip(engine.calendar(root.track));
    let Some((row, calendar)) = row else { return (String::new(), on_instance(engine, "run", root)) };
    let (first, last) = (calendar.name(calendar.starting(row.start)), calendar.name(calendar.ending(row.end)));
    let remark = format!(" (so it is with every period from {first} to {last})");
    (
        remark,
        on_task(
            engine,
            "run",
            root,
            [("--from", first), ("--to", last)].into_iter().chain(scenario_option(engine, root)),
        ),
    )
}

fn idle(engine: &Engine, asked: Key, root: Key) -> Finding {
    // That makes all that it needs due, and not only the first.
    let fix = on_instance(engine, "run", asked);
    let Some((missing, calendar)) = engine.missing_from(root).zip(engine.calendar(root.track)) else {
        let predicate = match engine.task(root.track).manual {
            true => "is manual, and has no current result",
            false => "has no current result, and is not due",
        };
        return Finding { cause: Cause::Idle, predicate: predicate.to_owned(), fix };
    };
    let last: Period = calendar.ending(missing.end);
    let others = (last.start > root.start).then(|| format!(", as are its periods up to {}", calendar.name(last)));
    let adoption = " (`watchpot apply --adopt` would record missing periods as done elsewhere)";
    let predicate = format!("is missing{}{}", others.unwrap_or_default(), if asked == root { "" } else { adoption });
    Finding { cause: Cause::Missing, predicate, fix }
}

fn no_runner(engine: &Engine, root: Key) -> Finding {
    let task = engine.task(root.track);
    let labels: Vec<String> = task.runner.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let handler = task.handler().map(|handler| format!("the handler {handler}"));
    let needs: Vec<String> =
        handler.into_iter().chain(labels.iter().map(|label| format!("the label {label}"))).collect();
    let predicate = match needs.is_empty() {
        true => "needs an agent, and none is connected".to_owned(),
        false => format!("needs a runner with {}, and none is connected", needs.join(" and ")),
    };
    if let Some(group) = engine.group_for(task) {
        let predicate = format!("waits for the group {} to start a runner", group.name);
        return Finding {
            cause: Cause::NoRunner,
            predicate,
            fix: ["scale", "explain", &group.name].map(String::from).into(),
        };
    }
    if let Some(barred) = engine.runners().find(|runner| runner.offer.as_ref().is_some_and(|offer| offer.suits(task))) {
        let predicate =
            format!("suits only runners that are cordoned, draining or a canary's, such as {}", barred.identity.name);
        return Finding { cause: Cause::NoRunner, predicate, fix: vec!["runners".to_owned()] };
    }
    let is_for_agents = task.handler().is_none_or(|handler| handler == NOOP);
    let options = labels.into_iter().flat_map(|label| ["--label".to_owned(), label]);
    let fix = match is_for_agents {
        true => std::iter::once("agent".to_owned()).chain(options).collect(),
        false => vec!["runners".to_owned()],
    };
    Finding { cause: Cause::NoRunner, predicate, fix }
}

fn held_by(engine: &Engine, root: Key, reason: Reason) -> String {
    let mut holders = engine.holders(root, reason);
    let names: Vec<String> = holders.by_ref().take(NAMED_HOLDERS).map(|holder| engine.describe(holder)).collect();
    match holders.count() {
        _ if names.is_empty() => "held by attempts that are being stopped".to_owned(),
        0 => format!("held by {}", names.join(", ")),
        more => format!("held by {} and {more} more", names.join(", ")),
    }
}

fn on_instance(engine: &Engine, command: &str, key: Key) -> Vec<String> {
    let period = engine.period_name(key).map(|period| ("--period", period));
    on_task(engine, command, key, period.into_iter().chain(scenario_option(engine, key)))
}

fn scenario_option(engine: &Engine, key: Key) -> Option<(&'static str, String)> {
    (!key.track.is_base()).then(|| ("--scenario", wire::scenario(engine, key.track)))
}

fn on_task(
    engine: &Engine,
    command: &str,
    key: Key,
    options: impl IntoIterator<Item = (&'static str, String)>,
) -> Vec<String> {
    let name = engine.task(key.track).name.to_string();
    let mut words: Vec<String> = options.into_iter().flat_map(|(option, value)| [option.to_owned(), value]).collect();
    // A name may look like an option.
    if name.starts_with('-') {
        words.extend(["--".to_owned(), name])
    } else {
        words.insert(0, name)
    }
    words.insert(0, command.to_owned());
    words
}
