//! Definitions on the wire.

use watchpot_model::{Action, CatchUp, Definitions, Parent, Reach, Rounding, Task};

use crate::{duration, v1, wire_duration};

const ROUNDINGS: [(Rounding, v1::Rounding); 5] = [
    (Rounding::Month, v1::Rounding::Month),
    (Rounding::Week, v1::Rounding::Week),
    (Rounding::Day, v1::Rounding::Day),
    (Rounding::Hour, v1::Rounding::Hour),
    (Rounding::Exact, v1::Rounding::Exact),
];

impl From<v1::Definitions> for Definitions {
    fn from(wire: v1::Definitions) -> Definitions {
        Definitions {
            tasks: each(wire.tasks),
            pools: wire.pools,
            alerts: each(wire.alerts),
            zombies: each(wire.zombies),
            groups: each(wire.groups),
        }
    }
}

impl From<Definitions> for v1::Definitions {
    fn from(Definitions { tasks, pools, alerts, zombies, groups }: Definitions) -> v1::Definitions {
        v1::Definitions {
            tasks: each(tasks),
            pools,
            alerts: each(alerts),
            zombies: each(zombies),
            groups: each(groups),
        }
    }
}

impl v1::Definitions {
    /// All but the tasks, which may be too many to copy at once.
    pub fn without_tasks(Definitions { pools, alerts, zombies, groups, .. }: &Definitions) -> v1::Definitions {
        let (pools, alerts, zombies, groups) = (pools.clone(), alerts.clone(), zombies.clone(), groups.clone());
        Definitions { tasks: Vec::new(), pools, alerts, zombies, groups }.into()
    }
}

fn each<T, U: From<T>>(items: Vec<T>) -> Vec<U> {
    items.into_iter().map(U::from).collect()
}

/// Builds `$target` from the fields given, and moves over those that are the same on both sides.
macro_rules! task_with {
    ($target:path, $from:ident, $convert_duration:ident, { $($field:ident: $value:expr,)* }) => {{
        use $target as Target;
        Target {
            $($field: $value,)*
            retry_delay: $from.retry_delay.map($convert_duration),
            timeout: $from.timeout.map($convert_duration),
            kill_grace: $from.kill_grace.map($convert_duration),
            deadline: $from.deadline.map($convert_duration),
            retention: $from.retention.map($convert_duration),
            shell: $from.shell,
            schedule: $from.schedule,
            timezone: $from.timezone,
            start: $from.start,
            end: $from.end,
            after_previous: $from.after_previous,
            retries: $from.retries,
            max_parallel: $from.max_parallel,
            runner: $from.runner,
            priority: $from.priority,
            core: $from.core,
            atomic: $from.atomic,
            scenarios: $from.scenarios,
            manual: $from.manual,
            params: $from.params,
            env: $from.env,
            secrets: $from.secrets,
            dir: $from.dir,
            description: $from.description,
            owner: $from.owner,
            tags: $from.tags,
            renamed_from: $from.renamed_from,
        }
    }};
}

impl From<v1::Task> for Task {
    fn from(task: v1::Task) -> Task {
        let parent =
            |v1::Parent { task, last, lag, allow_failure }| Parent { task, reach: Reach { last, lag, allow_failure } };
        task_with!(Task, task, duration, {
            period: ROUNDINGS.iter().find(|(_, wire)| *wire == task.period()).map(|&(rounding, _)| rounding),
            catch_up: if task.catch_up() == v1::CatchUp::Latest { CatchUp::Latest } else { CatchUp::All },
            name: task.name.into(),
            action: task.action.and_then(|action| match action {
                v1::task::Action::Run(script) => Some(Action::Script(script)),
                v1::task::Action::Argv(argv) => Some(Action::Argv(argv.args)),
                v1::task::Action::Handler(name) => Some(Action::Handler(name)),
                v1::task::Action::Source(is_source) => is_source.then_some(Action::Source),
            }),
            after: task.after.into_iter().map(parent).collect(),
            pool: task.pool.map(Into::into),
        })
    }
}

impl From<Task> for v1::Task {
    fn from(task: Task) -> v1::Task {
        let parent =
            |Parent { task, reach: Reach { last, lag, allow_failure } }| v1::Parent { task, last, lag, allow_failure };
        task_with!(v1::Task, task, wire_duration, {
            period: ROUNDINGS.iter().find(|(rounding, _)| Some(*rounding) == task.period).map_or(0, |&(_, wire)| wire.into()),
            catch_up: if task.catch_up == CatchUp::Latest { v1::CatchUp::Latest.into() } else { 0 },
            name: task.name.to_string(),
            action: task.action.map(|action| match action {
                Action::Script(script) => v1::task::Action::Run(script),
                Action::Argv(args) => v1::task::Action::Argv(v1::Argv { args }),
                Action::Handler(name) => v1::task::Action::Handler(name),
                Action::Source => v1::task::Action::Source(true),
            }),
            after: task.after.into_iter().map(parent).collect(),
            pool: task.pool.map(|pool| pool.to_string()),
        })
    }
}
