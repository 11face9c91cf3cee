//! Definitions as users write them, before [`Graph::new`](crate::Graph::new) has checked them.
//! `docs/definitions.md` describes each key.

use std::{collections::BTreeMap, hash::Hash, sync::Arc, time::Duration};

use crate::{AlertRule, Rounding, ZombiePolicy, group::Group};

/// The handler that every agent has.
pub const NOOP: &str = "noop";

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definitions {
    pub tasks: Vec<Task>,
    /// How many attempts each pool admits at once.
    pub pools: BTreeMap<String, u32>,
    pub alerts: Vec<AlertRule>,
    pub zombies: Vec<ZombiePolicy>,
    pub groups: Vec<Group>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Task {
    pub name: Arc<str>,
    pub action: Option<Action>,
    pub shell: Vec<String>,
    pub after: Vec<Parent>,

    pub schedule: Option<String>,
    pub timezone: Option<String>,
    pub period: Option<Rounding>,
    pub start: Option<String>,
    pub end: Option<String>,
    pub catch_up: CatchUp,
    pub after_previous: bool,

    pub retries: u32,
    pub retry_delay: Option<Duration>,
    pub timeout: Option<Duration>,
    pub kill_grace: Option<Duration>,
    pub deadline: Option<Duration>,

    pub max_parallel: Option<u32>,
    pub pool: Option<Arc<str>>,
    pub runner: Labels,
    pub priority: i32,
    pub core: bool,
    pub atomic: bool,
    pub scenarios: bool,
    pub manual: bool,

    pub params: BTreeMap<String, String>,
    pub env: BTreeMap<String, String>,
    pub secrets: Vec<String>,
    pub dir: Option<String>,

    pub description: Option<String>,
    pub owner: Option<String>,
    pub tags: Vec<String>,
    pub retention: Option<Duration>,
    pub renamed_from: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// Text for a shell.
    Script(String),
    /// A program and its arguments.
    Argv(Vec<String>),
    Handler(String),
    /// Runs nothing: stands for data that arrives from outside.
    Source,
}

/// Which of several missing periods run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CatchUp {
    #[default]
    All,
    Latest,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parent {
    pub task: String,
    pub reach: Reach,
}

/// Which periods of a parent a child needs, and in what state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Reach {
    /// This many of the parent's latest periods, instead of those that match the child's.
    pub last: Option<u32>,
    /// What the child needed this many periods ago.
    pub lag: u32,
    pub allow_failure: bool,
}

impl Task {
    pub fn is_source(&self) -> bool {
        self.action == Some(Action::Source)
    }

    pub fn handler(&self) -> Option<&str> {
        match &self.action {
            Some(Action::Handler(name)) => Some(name),
            _ => None,
        }
    }

    /// The program and arguments to start, if this task is a command.
    pub fn argv(&self) -> Option<Vec<String>> {
        match self.action.as_ref()? {
            Action::Argv(argv) => Some(argv.clone()),
            Action::Script(script) => {
                let shell: Vec<&str> = match &self.shell[..] {
                    [] => vec!["bash", "-eo", "pipefail", "-c"],
                    [program] => vec![program, "-c"],
                    words => words.iter().map(String::as_str).collect(),
                };
                Some(shell.into_iter().chain([script.as_str()]).map(str::to_owned).collect())
            }
            Action::Handler(_) | Action::Source => None,
        }
    }

    pub fn retry_delay(&self) -> Duration {
        self.retry_delay.unwrap_or(Duration::from_secs(30))
    }

    pub fn kill_grace(&self) -> Duration {
        self.kill_grace.unwrap_or(Duration::from_secs(10))
    }

    pub fn max_parallel(&self) -> u32 {
        self.max_parallel.unwrap_or(1)
    }

    /// The part of the definition that its result depends on. A new owner or timeout outdates nothing.
    pub fn computation(&self) -> impl Eq + Hash {
        (&self.action, &self.shell, &self.params, &self.env, &self.secrets, &self.dir)
    }
}
