//! The keys of a task, and what each accepts.

use std::{collections::BTreeMap, str::FromStr, time::Duration};

use watchpot_model::{Action, CatchUp, Parent, Rounding, Task, parse_duration};

use super::yaml::{Node, Read, Value};

/// Sets a key from its value. `None` is a null, which takes a default back.
type Setter = fn(&mut Task, Option<&Node>) -> Read<()>;

/// A setter that reads the value with `$read`, and resets the field for a null.
macro_rules! key {
    ($field:ident, $read:expr) => {
        (stringify!($field), |task, node| {
            task.$field = node.map($read).transpose()?.map(Into::into).unwrap_or_default();
            Ok(())
        })
    };
}

const KEYS: [(&str, Setter); 34] = [
    ("run", |task, node| set_action(task, node, run)),
    ("handler", |task, node| set_action(task, node, |node| Ok(Some(Action::Handler(text(node)?))))),
    ("source", |task, node| set_action(task, node, |node| Ok(boolean(node)?.then_some(Action::Source)))),
    key!(shell, shell),
    key!(after, |node| node.items().iter().map(parent).collect::<Read<Vec<_>>>()),
    key!(schedule, text),
    key!(timezone, text),
    key!(period, |node| choice(node, "period", &Rounding::NAMES)),
    key!(start, text),
    key!(end, text),
    key!(catch_up, |node| choice(node, "catch_up", &[("all", CatchUp::All), ("latest", CatchUp::Latest)])),
    key!(after_previous, boolean),
    key!(retries, number::<u32>),
    key!(retry_delay, duration),
    key!(timeout, duration),
    key!(kill_grace, duration),
    key!(deadline, duration),
    key!(max_parallel, number::<u32>),
    key!(pool, |node| node.text().map(std::sync::Arc::<str>::from)),
    ("runner", |task, node| merge(&mut task.runner, node)),
    key!(priority, number::<i32>),
    key!(core, boolean),
    key!(atomic, boolean),
    key!(scenarios, boolean),
    key!(manual, boolean),
    ("params", |task, node| merge(&mut task.params, node)),
    ("env", |task, node| merge(&mut task.env, node)),
    key!(secrets, texts),
    key!(dir, text),
    key!(description, text),
    key!(owner, text),
    key!(tags, texts),
    key!(retention, duration),
    key!(renamed_from, text),
];

/// Lays the keys of `node` over `task`, which holds the defaults.
pub fn read(mut task: Task, node: &Node) -> Read<Task> {
    if let Value::Text(text) = &node.value {
        return Err(node.problem(format!("expected the keys of a task, as in {{run: {text:?}}}")));
    }
    let inherited = task.action.take();
    for (key, value) in node.entries()? {
        let name = key.text()?;
        let Some((_, set)) = KEYS.iter().find(|(known, _)| *known == name) else {
            return Err(key.unknown("key", KEYS.map(|(known, _)| known)));
        };
        set(&mut task, Some(value).filter(|value| !value.is_null()))?;
    }
    task.action = task.action.or(inherited);
    Ok(task)
}

/// Drops the defaults that can't apply to this task. The same keys on the task itself are mistakes.
pub fn drop_inapplicable(task: &mut Task, node: &Node) -> Read<()> {
    let periodic: &[&str] =
        if task.schedule.is_none() { &["period", "start", "end", "catch_up", "after_previous"] } else { &[] };
    let parents = task.is_source().then_some(&"after");
    let inapplicable = |name| periodic.iter().chain(parents).any(|&key| key == name) && node.get(name).is_none();
    KEYS.iter().filter(|&&(name, _)| inapplicable(name)).try_for_each(|(_, set)| set(task, None))
}

pub fn number<T: FromStr>(node: &Node) -> Read<T> {
    let text = node.text()?;
    // Programs that write JSON often give a whole number a point.
    let digits = text.trim().trim_end_matches(".0");
    digits.parse().map_err(|_| node.problem(format!("`{text}` is not a whole number, or is out of range")))
}

fn set_action(task: &mut Task, node: Option<&Node>, read: fn(&Node) -> Read<Option<Action>>) -> Read<()> {
    let Some(node) = node else { return Ok(()) };
    match read(node)? {
        Some(_) if task.action.is_some() => Err(node.problem("a task has only one of `run`, `handler` and `source`")),
        action => {
            task.action = action.or(task.action.take());
            Ok(())
        }
    }
}

pub fn run(node: &Node) -> Read<Option<Action>> {
    Ok(Some(if matches!(node.value, Value::List(_)) {
        Action::Argv(texts(node)?)
    } else {
        Action::Script(text(node)?)
    }))
}

fn shell(node: &Node) -> Read<Vec<String>> {
    match node.value {
        Value::List(_) => texts(node),
        _ => Ok(node.text()?.split_whitespace().map(str::to_owned).collect()),
    }
}

fn parent(node: &Node) -> Read<Parent> {
    if !matches!(node.value, Value::Map(_)) {
        return Ok(Parent { task: text(node)?, ..Parent::default() });
    }
    let mut parent = Parent::default();
    for (key, value) in node.entries()? {
        match key.text()? {
            "task" => parent.task = text(value)?,
            "last" | "lag" | "allow_failure" if value.is_null() => {}
            "last" => parent.reach.last = Some(number(value)?),
            "lag" => parent.reach.lag = number(value)?,
            "allow_failure" => parent.reach.allow_failure = boolean(value)?,
            _ => return Err(key.unknown("key", ["task", "last", "lag", "allow_failure"])),
        }
    }
    if parent.task.is_empty() { Err(node.problem("this parent has no `task`")) } else { Ok(parent) }
}

/// A task's entries add to those of the defaults.
fn merge(map: &mut BTreeMap<String, String>, node: Option<&Node>) -> Read<()> {
    let Some(node) = node else {
        map.clear();
        return Ok(());
    };
    for (key, value) in node.entries()? {
        map.insert(text(key)?, text(value)?);
    }
    Ok(())
}

pub fn text(node: &Node) -> Read<String> {
    node.text().map(str::to_owned)
}

pub fn texts(node: &Node) -> Read<Vec<String>> {
    node.items().iter().map(text).collect()
}

pub fn duration(node: &Node) -> Read<Duration> {
    parse_duration(node.text()?).map_err(|why| node.problem(why))
}

fn boolean(node: &Node) -> Read<bool> {
    choice(
        node,
        "value",
        &[("true", true), ("false", false), ("yes", true), ("no", false), ("on", true), ("off", false)],
    )
}

pub fn choice<T: Copy>(node: &Node, what: &str, choices: &[(&'static str, T)]) -> Read<T> {
    let text = node.text()?.trim();
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    chosen.map(|&(_, value)| value).ok_or_else(|| node.unknown(what, choices.iter().map(|&(name, _)| name)))
}
