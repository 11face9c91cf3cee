//! How instances look: as a table, as a line of news, or as JSON.

use std::io::{self, Write, stdout};

use serde_json::{Value, json};
use watchpot_model::{Period, Time, format_duration};
use watchpot_proto::{
    time,
    v1::{self, State},
};

use crate::{
    output::{json_period, json_text as text, json_time, pairs, short_time, tame},
    table::Table,
};

/// A table, or an object for each instance.
pub struct Listing(Option<Table>);

impl Listing {
    pub fn new(json: bool) -> Listing {
        Listing((!json).then(|| Table::new(["TASK", "PERIOD", "STATE", "TIER", "ATTEMPT", "TOOK", "DETAIL"])))
    }

    pub fn print(&mut self, instances: &[v1::Instance]) -> io::Result<()> {
        let Some(table) = &mut self.0 else {
            let mut out = io::BufWriter::new(stdout().lock());
            instances.iter().try_for_each(|instance| writeln!(out, "{}", json(instance)))?;
            return out.flush();
        };
        table.print(instances.iter().flat_map(|instance| earlier_rows(instance).chain([row(instance)])))
    }
}

pub fn json(instance: &v1::Instance) -> Value {
    let (attempt, result) = (instance.attempt.clone().unwrap_or_default(), instance.result.as_ref());
    let mut object = json_period(&instance.task, instance.period.map(Period::from));
    object["scenario"] = json!(instance.scenario);
    object["state"] = json!(instance.state().to_string());
    object["tier"] = json!((instance.tier > 0).then_some(instance.tier));
    object["waiting_for"] = text(&instance.waiting_for);
    object["obstacle"] = text(&instance.obstacle);
    object["paused"] = json!(instance.paused);
    object["late"] = json!(instance.late);
    add_attempt(&mut object, &attempt);
    object["params"] = json!(instance.params);
    object["outputs"] = json!(result.map_or(&attempt.outputs, |result| &result.outputs));
    object["revision"] = json!(result.map(|result| result.revision));
    object["stale"] = json!(result.is_some_and(|result| result.stale));
    if !instance.earlier_attempts.is_empty() {
        let earlier = |attempt: &v1::Attempt| {
            let mut object = json!({ "outcome": attempt.outcome().to_string() });
            add_attempt(&mut object, attempt);
            object
        };
        object["earlier_attempts"] = instance.earlier_attempts.iter().map(earlier).collect();
    }
    object
}

fn add_attempt(object: &mut Value, attempt: &v1::Attempt) {
    object["attempt"] = json!(attempt.id.map_or(0, |id| id.number));
    object["version"] = json!(attempt.id.map(|_| attempt.version));
    object["runner"] = text(&attempt.runner);
    object["started"] = json_time(attempt.start_time);
    object["finished"] = json_time(attempt.end_time);
    object["error"] = text(&attempt.error);
    object["note"] = text(&attempt.note);
}

/// What a watcher is told. It differs whenever there is news.
pub fn update(instance: &v1::Instance) -> String {
    let attempt = instance.attempt_id().map(|id| format!(", attempt {}", id.number)).unwrap_or_default();
    let result = instance.result.as_ref().map(|result| {
        let age = if result.stale { "stale, as of" } else { "as of" };
        format!("{age} revision {}: {}", result.revision, pairs(&result.outputs))
    });
    let parts = [
        format!("{} {}{attempt}", instance.name(), instance.state()),
        result.unwrap_or_default(),
        instance.obstacle.clone(),
    ];
    tame(&joined(&parts))
}

fn row(instance: &v1::Instance) -> Vec<String> {
    let attempt = instance.attempt.clone().unwrap_or_default();
    let activity = match instance.state() {
        State::Waiting | State::Ready => format!("for {}", instance.waiting_for),
        State::Running => format!("on {}", attempt.runner),
        State::Failed => attempt.error.clone(),
        State::Succeeded => attempt.note.clone(),
        _ => String::new(),
    };
    let result = instance.result.as_ref().map(|result| match result.stale {
        true => format!("stale, as of revision {}: {}", result.revision, pairs(&result.outputs)),
        false => pairs(&result.outputs),
    });
    let flag = |is_set: bool, word: &str| if is_set { word.to_owned() } else { String::new() };
    let detail = [flag(instance.late, "late"), flag(instance.paused, "paused"), activity, result.unwrap_or_default()];
    cells(instance, instance.state().to_string(), instance.tier, &attempt, &detail)
}

fn earlier_rows(instance: &v1::Instance) -> impl Iterator<Item = Vec<String>> {
    instance.earlier_attempts.iter().map(|attempt| {
        let place = if attempt.runner.is_empty() { String::new() } else { format!("on {}", attempt.runner) };
        let detail =
            [format!("at {} {place}", short_time(attempt.start_time)), attempt.error.clone(), attempt.note.clone()];
        cells(instance, format!("({})", attempt.outcome()), 0, attempt, &detail)
    })
}

fn cells(instance: &v1::Instance, state: String, tier: u32, attempt: &v1::Attempt, detail: &[String]) -> Vec<String> {
    let took = attempt.start_time.map(|start| attempt.end_time.map_or_else(Time::now, time).since(time(start)));
    let or_dash = |text: Option<String>| text.filter(|text| !text.is_empty()).unwrap_or_else(|| "-".to_owned());
    vec![
        instance.task.clone(),
        or_dash(Some(instance.period_name.clone())),
        state,
        or_dash((tier > 0).then(|| tier.to_string())),
        or_dash(attempt.id.map(|id| id.number.to_string())),
        or_dash(took.map(format_duration)),
        joined(detail),
    ]
}

fn joined(parts: &[String]) -> String {
    let parts = parts.iter().map(|part| part.trim_end().trim_end_matches(':'));
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ")
}
