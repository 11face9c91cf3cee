//! Groups of replicas for the autoscaler to size. `docs/autoscaling.md` describes each key.

mod check;
mod metric;

use std::{collections::BTreeMap, fmt, time::Duration};

pub use metric::Metric;

use crate::{Action, Labels, Task, task::NOOP};

/// The labels that tell a runner's group, and its zone there.
pub const GROUP_LABEL: &str = "group";
pub const ZONE_LABEL: &str = "zone";

/// By the name of a [`Metric`]. Times are in seconds.
pub type Thresholds = BTreeMap<String, f64>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    pub name: String,
    pub owner: Option<String>,
    pub actuator: Option<Actuator>,
    /// What one replica offers, if they are runners.
    pub runners: Option<Runners>,
    pub min: Option<u32>,
    pub max: u32,
    pub mode: Mode,
    pub startup: Option<Duration>,
    pub interval: Option<Duration>,

    /// `None` means all.
    pub strategies: Option<Vec<Strategy>>,
    pub thresholds: Thresholds,
    pub lower_thresholds: Thresholds,
    /// The thresholds of single services, over those of the group.
    pub services: BTreeMap<String, Thresholds>,
    pub quorum: Option<f64>,
    pub windows: Vec<TimeWindow>,
    pub prometheus: Option<Prometheus>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Actuator {
    Processes(Processes),
    Kubernetes(Kubernetes),
    Webhook(Webhook),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Processes {
    /// `None` starts an agent.
    pub run: Option<Action>,
    pub env: BTreeMap<String, String>,
    pub dir: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kubernetes {
    pub namespace: Option<String>,
    pub deployment: Option<String>,
    /// The Deployment of each zone.
    pub zones: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Webhook {
    pub secret: String,
    pub signing_secret: String,
    pub zones: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Runners {
    pub slots: u32,
    pub labels: Labels,
    /// Workers run these and no commands. Without any, the runners are agents.
    pub handlers: Vec<String>,
    pub spare: Option<u32>,
}

/// A floor from each slot of a schedule on, for a while.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TimeWindow {
    pub schedule: String,
    pub timezone: Option<String>,
    pub length: Duration,
    pub min: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prometheus {
    pub url: String,
    pub token_secret: Option<String>,
    /// By the name of a [`Metric`].
    pub queries: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Auto,
    Approve,
    Observe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    ResourceSafety,
    ResourceOptimisation,
    ServiceSafety,
    Time,
    Forecast,
    Schedule,
}

impl Mode {
    pub const NAMES: [(&str, Mode); 3] = [("auto", Mode::Auto), ("approve", Mode::Approve), ("observe", Mode::Observe)];
}

impl Strategy {
    pub const NAMES: [(&str, Strategy); 6] = [
        ("resource_safety", Strategy::ResourceSafety),
        ("resource_optimisation", Strategy::ResourceOptimisation),
        ("service_safety", Strategy::ServiceSafety),
        ("time", Strategy::Time),
        ("forecast", Strategy::Forecast),
        ("schedule", Strategy::Schedule),
    ];

    pub fn name(self) -> &'static str {
        Strategy::NAMES[self as usize].0
    }
}

impl Group {
    pub fn min(&self) -> u32 {
        self.min.unwrap_or(if self.runners.is_some() { 0 } else { 1 })
    }

    /// How long a new replica takes until it serves.
    pub fn startup(&self) -> Duration {
        let is_local = matches!(self.actuator, Some(Actuator::Processes(_)));
        self.startup.unwrap_or(Duration::from_secs(if is_local { 5 } else { 120 }))
    }

    /// The time between decisions.
    pub fn interval(&self) -> Duration {
        self.interval.unwrap_or(Duration::from_secs(15))
    }

    pub fn uses(&self, strategy: Strategy) -> bool {
        self.strategies.as_ref().is_none_or(|strategies| strategies.contains(&strategy))
    }

    /// It has runners, and starts more of them for the work ahead.
    pub fn follows_work(&self) -> bool {
        self.runners.is_some() && self.uses(Strategy::Schedule)
    }

    /// It is a service, and goes by its samples.
    pub fn follows_load(&self) -> bool {
        self.runners.is_none() && !self.is_fixed()
    }

    /// Its size follows the clock and nothing else.
    pub fn is_fixed(&self) -> bool {
        self.strategies.as_ref().is_some_and(|strategies| strategies.iter().all(|&own| own == Strategy::Time))
    }

    /// A group that names no zones has one, whose name is empty.
    pub fn zones(&self) -> Vec<&str> {
        match &self.actuator {
            Some(Actuator::Kubernetes(kubernetes)) => kubernetes.deployments().map(|(zone, _)| zone).collect(),
            Some(Actuator::Webhook(Webhook { zones, .. })) if !zones.is_empty() => {
                zones.iter().map(String::as_str).collect()
            }
            _ => vec![""],
        }
    }

    /// Whether its replicas are runners that can run `task`.
    pub fn suits(&self, task: &Task) -> bool {
        let Some(Runners { labels, handlers, .. }) = &self.runners else { return false };
        let has = |(key, value): (&String, &String)| match key.as_str() {
            GROUP_LABEL => *value == self.name,
            ZONE_LABEL => !value.is_empty() && self.zones().contains(&value.as_str()),
            _ => labels.get(key) == Some(value),
        };
        let runs = match task.handler() {
            Some(handler) if !handlers.is_empty() => handlers.iter().any(|own| own == handler),
            handler => handlers.is_empty() && handler.is_none_or(|handler| handler == NOOP),
        };
        runs && task.runner.iter().all(has)
    }
}

impl Kubernetes {
    /// Each zone with its Deployment.
    pub fn deployments(&self) -> impl Iterator<Item = (&str, &str)> {
        let zones = self.zones.iter().map(|(zone, deployment)| (zone.as_str(), deployment.as_str()));
        self.deployment.as_deref().map(|deployment| ("", deployment)).into_iter().chain(zones)
    }
}

/// Names what is scaled: two that read the same hold the same replicas.
impl fmt::Display for Actuator {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Actuator::Processes(_) => f.write_str("processes"),
            Actuator::Webhook(webhook) => write!(f, "webhook {}", webhook.secret),
            Actuator::Kubernetes(kubernetes) => {
                let namespace = kubernetes.namespace.as_ref().map(|name| format!("{name}/")).unwrap_or_default();
                let names: Vec<&str> = kubernetes.deployments().map(|(_, deployment)| deployment).collect();
                write!(f, "kubernetes {namespace}{}", names.join(","))
            }
        }
    }
}
