//! The rules that one task must keep, whatever the others say.

use std::{
    collections::BTreeMap,
    path::{Component, Path},
    time::Duration,
};

use foldhash::HashSet;

use crate::{Action, CatchUp, Place, Task, did_you_mean, limits, schedule::find_zone};

pub type Checked<T = ()> = Result<T, (Place, String)>;

pub fn require(holds: bool, place: Place, message: &str) -> Checked {
    if holds { Ok(()) } else { Err((place, message.to_owned())) }
}

/// Checks the name of a task, pool, handler or runner.
pub fn check_name(name: &str) -> Result<(), String> {
    // Many scripts write letters with combining marks, which identifiers allow.
    let allowed = |c: char| c.is_alphanumeric() || matches!(c, '.' | '-') || unicode_ident::is_xid_continue(c);
    if !(1..=limits::NAME).contains(&name.chars().count()) {
        return Err(format!("a name has 1 to {} characters, not {}", limits::NAME, name.chars().count()));
    }
    match name.chars().find(|&c| !allowed(c)) {
        Some(c) => Err(format!("the name {name:?} contains {c:?}; use letters, digits, `_`, `.` and `-`")),
        None => Ok(()),
    }
}

/// Checks a name that travels in headers, URLs and paths.
pub fn check_plain_name(kind: &str, name: &str) -> Result<(), String> {
    let (is_plain, limit) = (|byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte), limits::PLAIN_NAME);
    let is_valid = name.bytes().all(is_plain) && name.len() <= limit && name.starts_with(char::is_alphanumeric);
    is_valid.then_some(()).ok_or_else(|| {
        format!("a {kind}'s name has 1 to {limit} ASCII letters, digits, `_`, `.` and `-`, and starts with a letter or digit")
    })
}

/// A URL or a key that was pasted in its place must not be repeated in the message.
pub fn check_secret_name(key: &str, name: &str, place: Place) -> Checked {
    let message = format!("`{key}` is the name of a secret, in letters, digits and `_`, and not its value");
    require(check_word(name, Place::Name).is_ok(), place, &message)
}

pub fn check_word(name: &str, place: Place) -> Checked {
    let is_word = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    require(is_word, place, &format!("`{name}` becomes part of a variable's name; use letters, digits and `_`"))
}

pub fn check_task(task: &Task, pools: &BTreeMap<String, u32>) -> Checked {
    check_name(&task.name).map_err(|message| (Place::Name, message))?;
    check_action(task)?;
    check_text(task)?;
    check_variables(task)?;
    check_placement(task, pools)?;
    check_durations(task)?;
    if task.schedule.is_none() { check_unscheduled(task) } else { Ok(()) }
}

fn check_action(task: &Task) -> Checked {
    match &task.action {
        None => Err((Place::Name, format!("`{}` needs one of `run`, `handler` and `source`", task.name))),
        Some(Action::Script(script)) => require(!script.trim().is_empty(), Place::Key("run"), "`run` is empty"),
        Some(Action::Argv(argv)) => require(
            argv.first().is_some_and(|program| !program.is_empty()),
            Place::Key("run"),
            "`run` names no program",
        ),
        Some(Action::Handler(name)) => check_name(name).map_err(|message| (Place::Key("handler"), message)),
        Some(Action::Source) => {
            require(task.after.is_empty(), Place::Key("after"), "a source runs nothing, so it can have no parents")
        }
    }
}

/// The text that an agent hands to the operating system.
fn check_text(task: &Task) -> Checked {
    let run = match &task.action {
        Some(Action::Script(script)) => std::slice::from_ref(script),
        Some(Action::Argv(argv)) => argv,
        _ => &[],
    };
    let texts = (run.iter().map(|text| ("run", text)))
        .chain(task.shell.iter().map(|text| ("shell", text)))
        .chain(task.env.iter().flat_map(|(name, value)| [("env", name), ("env", value)]))
        .chain(task.params.iter().flat_map(|(name, value)| [("params", name), ("params", value)]))
        .chain(task.secrets.iter().map(|text| ("secrets", text)))
        .chain(task.dir.iter().map(|text| ("dir", text)));
    let mut size = 0;
    for (key, text) in texts {
        size += text.len() + 1;
        require(!text.contains('\0'), Place::Key(key), "a process can't be given a NUL character")?;
        if size > limits::TASK_TEXT {
            let limit = limits::TASK_TEXT >> 10;
            return Err((Place::Key(key), format!("a task's command and variables may take up to {limit} KiB")));
        }
    }
    Ok(())
}

fn check_variables(task: &Task) -> Checked {
    let variable = |name: &str, place: Place| {
        if name.is_empty() || name.contains(['=', ' ']) {
            Err((place, format!("`{name}` can't be the name of a variable")))
        } else if name.starts_with("WATCHPOT_") {
            Err((place, format!("`{name}`: Watchpot sets the variables that start with WATCHPOT_")))
        } else {
            Ok(())
        }
    };
    for name in task.env.keys() {
        variable(name, Place::Entry("env", name.clone()))?;
    }
    for (index, name) in task.secrets.iter().enumerate() {
        check_word(name, Place::Item("secrets", index))?;
        variable(name, Place::Item("secrets", index))?;
    }
    let mut seen = HashSet::default();
    for key in task.params.keys() {
        check_word(key, Place::Entry("params", key.clone()))?;
        let message = format!("two parameters would both become WATCHPOT_PARAM_{}", key.to_uppercase());
        require(seen.insert(key.to_uppercase()), Place::Entry("params", key.clone()), &message)?;
    }
    Ok(())
}

fn check_placement(task: &Task, pools: &BTreeMap<String, u32>) -> Checked {
    if let Some(pool) = task.pool.as_deref().filter(|&pool| !pools.contains_key(pool)) {
        let hint = did_you_mean(pool, pools.keys().map(String::as_str));
        return Err((Place::Key("pool"), format!("`pools` has no `{pool}`{hint}")));
    }
    if let Some(pool) = task.pool.as_deref() {
        check_name(pool).map_err(|message| (Place::Key("pool"), message))?;
        require(pools[pool] > 0, Place::Key("pool"), "this pool has the size 0, so the task would never run")?;
    }
    require(task.max_parallel != Some(0), Place::Key("max_parallel"), "`max_parallel` must be at least 1")?;
    let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    let stays_inside = task.dir.iter().flat_map(|dir| Path::new(dir).components()).all(descends);
    require(stays_inside, Place::Key("dir"), "`dir` must be a relative path without `..`, under the agent's folder")
}

fn check_durations(task: &Task) -> Checked {
    let durations = [
        ("retry_delay", task.retry_delay),
        ("timeout", task.timeout),
        ("kill_grace", task.kill_grace),
        ("deadline", task.deadline),
        ("retention", task.retention),
    ];
    for (key, duration) in durations {
        require(duration <= Some(limits::DURATION), Place::Key(key), "a duration goes from zero to 100 years")?;
    }
    let message = "a `timeout` of zero would stop every attempt; leave it out for no timeout";
    require(task.timeout != Some(Duration::ZERO), Place::Key("timeout"), message)
}

fn check_unscheduled(task: &Task) -> Checked {
    if let Some(zone) = &task.timezone {
        find_zone(zone).map_err(|message| (Place::Key("timezone"), message))?;
    }
    let periodic_keys = [
        ("period", task.period.is_some()),
        ("start", task.start.is_some()),
        ("end", task.end.is_some()),
        ("catch_up", task.catch_up != CatchUp::All),
        ("after_previous", task.after_previous),
    ];
    match periodic_keys.into_iter().find(|&(_, is_set)| is_set) {
        Some((key, _)) => Err((Place::Key(key), format!("`{key}` needs a `schedule`"))),
        None => Ok(()),
    }
}
