//! The rules that groups must keep.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Actuator, GROUP_LABEL, Group, Kubernetes, Metric, Processes, Prometheus, Runners, Strategy, TimeWindow, ZONE_LABEL,
};
use crate::{
    Mistake, Place, Rounding, Schedule, Section, Task, check_name, limits,
    validate::{Checked, check_plain_name, check_secret_name, check_task, require},
};

impl Group {
    pub(crate) fn check_all(groups: &[Group]) -> Result<(), Mistake> {
        let (mut names, mut deployments) = (BTreeSet::new(), BTreeMap::<&str, Vec<_>>::new());
        groups.iter().enumerate().try_for_each(|(index, group)| {
            let mut check = || {
                let (name, limit) = (&group.name, limits::GROUPS);
                require(index < limit, Place::Name, &format!("a namespace holds up to {limit} groups"))?;
                require(names.insert(name), Place::Name, &format!("duplicate group: `{name}` is already defined"))?;
                group.check()?;
                let Some(Actuator::Kubernetes(kubernetes)) = &group.actuator else { return Ok(()) };
                kubernetes.deployments().try_for_each(|(_, deployment)| {
                    let message = format!("the Deployment `{deployment}` is in another group or zone already");
                    // A namespace that is left out may be any.
                    let (own, others) = (kubernetes.namespace.as_ref(), deployments.entry(deployment).or_default());
                    let is_apart = others.iter().all(|&other| own.zip(other).is_some_and(|(own, other)| own != other));
                    others.push(own);
                    require(is_apart, Place::Key("kubernetes"), &message)
                })
            };
            check().map_err(|(place, message)| Mistake { section: Section::Groups, index, place, message })
        })
    }

    fn check(&self) -> Checked {
        check_plain_name("group", &self.name).map_err(|why| (Place::Name, why))?;
        self.check_actuator()?;
        let place = if self.max == 0 { Place::Name } else { Place::Key("max") };
        let message = format!("a group needs a `max`, from 1 to {}", limits::REPLICAS);
        require((1..=limits::REPLICAS).contains(&self.max), place, &message)?;
        require(self.min() <= self.max, Place::Key("min"), "`min` is above `max`")?;
        let can_wake = self.min() > 0 || self.follows_work() || self.is_fixed();
        let message =
            "with no replica there is no load to wake it: `min` must be at least 1, except for runners with `schedule`";
        require(can_wake, Place::Key("min"), message)?;
        let (other, kind) =
            if self.runners.is_some() { (Strategy::Forecast, "services") } else { (Strategy::Schedule, "runners") };
        let is_misplaced = self.strategies.as_ref().is_some_and(|named| named.contains(&other));
        require(!is_misplaced, Place::Key("strategies"), &format!("`{}` is only for {kind}", other.name()))?;
        let message = "`windows` need `time` among the `strategies`";
        require(self.windows.is_empty() || self.uses(Strategy::Time), Place::Key("windows"), message)?;

        require(self.startup() <= limits::STARTUP, Place::Key("startup"), "`startup` goes up to 1h")?;
        require(
            (50..=60_000).contains(&self.interval().as_millis()),
            Place::Key("interval"),
            "`interval` goes from 50ms to 1m",
        )?;
        let is_share = self.quorum.is_none_or(|quorum| (0.0..=1.0).contains(&quorum));
        require(is_share, Place::Key("quorum"), "`quorum` is a share of the services, from 0 to 1")?;
        self.check_thresholds()?;

        let parts = [("zones", self.zones().len()), ("services", self.services.len()), ("windows", self.windows.len())];
        parts.into_iter().try_for_each(|(key, count)| {
            let limit = limits::GROUP_PARTS;
            require(count <= limit, Place::Key(key), &format!("a group has up to {limit} {key}"))
        })?;
        for (index, window) in self.windows.iter().enumerate() {
            window.check(self.max).map_err(|why| (Place::Item("windows", index), why))?;
        }
        self.runners.iter().try_for_each(Runners::check)?;
        self.prometheus.iter().try_for_each(Prometheus::check)
    }

    fn check_actuator(&self) -> Checked {
        let key = match &self.actuator {
            None => return Err((Place::Name, "a group needs one of `processes`, `kubernetes` and `webhook`".into())),
            Some(Actuator::Processes(processes)) => return processes.check(self.runners.as_ref()),
            Some(Actuator::Kubernetes(kubernetes)) => kubernetes.check().map(|()| "kubernetes")?,
            Some(Actuator::Webhook(webhook)) => {
                for (key, name) in [("secret", &webhook.secret), ("signing_secret", &webhook.signing_secret)] {
                    require(!name.is_empty(), Place::Key("webhook"), &format!("`webhook` needs a `{key}`"))?;
                    check_secret_name(key, name, Place::Entry("webhook", key.into()))?;
                }
                "webhook"
            }
        };
        let (zones, place) = (self.zones(), || Place::Entry(key, "zones".into()));
        require(BTreeSet::from_iter(&zones).len() == zones.len(), place(), "a zone is named twice")?;
        let mut named = zones.iter().filter(|_| zones != [""]);
        named.try_for_each(|zone| check_plain_name("zone", zone).map_err(|why| (place(), why)))
    }

    fn check_thresholds(&self) -> Checked {
        let check = |known: &[Metric], name: &str, value: f64| match Metric::among(known.iter().copied(), name)? {
            metric if metric.is_share() && !(value > 0.0 && value < 1.0) => {
                Err(format!("`{name}` is a share, above 0 and below 1: write 70% as 0.7"))
            }
            _ if !(value > 0.0 && value.is_finite()) => Err(format!("`{name}` must be a number above 0")),
            _ => Ok(()),
        };
        for (name, &value) in &self.thresholds {
            let known = [Metric::RESOURCES, Metric::OBJECTIVES].concat();
            check(&known, name, value).map_err(|why| (Place::Entry("thresholds", name.clone()), why))?;
        }
        for (name, &value) in &self.lower_thresholds {
            let place = Place::Entry("lower_thresholds", name.clone());
            check(&Metric::RESOURCES, name, value).map_err(|why| (place.clone(), why))?;
            let message = format!("`{name}` needs a higher value in `thresholds` too");
            require(self.thresholds.get(name).is_some_and(|&upper| value < upper), place, &message)?;
        }
        self.services.iter().try_for_each(|(service, thresholds)| {
            let each = |()| thresholds.iter().try_for_each(|(name, &value)| check(&Metric::OBJECTIVES, name, value));
            check_name(service).and_then(each).map_err(|why| (Place::Entry("services", service.clone()), why))
        })
    }
}

impl Processes {
    /// It starts as a task's command does, and keeps the same rules.
    pub fn as_task(&self) -> Task {
        let Processes { run, env, dir } = self.clone();
        Task { name: "replica".into(), action: run, env, dir, ..Task::default() }
    }

    fn check(&self, runners: Option<&Runners>) -> Checked {
        let is_agent = runners.is_some_and(|runners| runners.handlers.is_empty());
        let message = "`processes` needs a command to `run`, unless the replicas are agents: `runners: {slots: N}`";
        require(self.run.is_some() || is_agent, Place::Key("processes"), message)?;
        let mut task = self.as_task();
        task.action.get_or_insert(crate::Action::Source);
        check_task(&task, &Default::default()).map_err(|(place, why)| match place {
            Place::Key(key) | Place::Entry(key, _) => (Place::Entry("processes", key.into()), why),
            _ => (Place::Key("processes"), why),
        })
    }
}

impl Kubernetes {
    /// Whether an object can be named so.
    pub fn is_name(name: &str) -> bool {
        let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'));
        is_plain && name.len() <= 253 && name.starts_with(char::is_alphanumeric)
    }

    fn check(&self) -> Checked {
        let place = || Place::Key("kubernetes");
        let message = "`kubernetes` needs either a `deployment` or `zones`";
        require(self.deployment.is_some() == self.zones.is_empty(), place(), message)?;
        // They become parts of a URL.
        self.deployments().map(|(_, name)| name).chain(self.namespace.as_deref()).try_for_each(|name| {
            require(
                Kubernetes::is_name(name),
                place(),
                &format!("`{name}` is no Kubernetes name: use a to z, digits, `-` and `.`"),
            )
        })
    }
}

impl Runners {
    fn check(&self) -> Checked {
        let place = |key: &str| Place::Entry("runners", key.into());
        let message = format!("`runners` needs the `slots` of one runner, from 1 to {}", limits::SLOTS);
        require((1..=limits::SLOTS).contains(&self.slots), Place::Key("runners"), &message)?;
        let is_reserved =
            |key: &String| key.is_empty() || key.contains('=') || [GROUP_LABEL, ZONE_LABEL].contains(&&**key);
        let message = "a label's key is not empty, has no `=`, and is neither `group` nor `zone`";
        require(!self.labels.keys().any(is_reserved), place("labels"), message)?;
        self.handlers.iter().try_for_each(|name| check_name(name).map_err(|why| (place("handlers"), why)))
    }
}

impl TimeWindow {
    /// Each of its periods begins where a window does.
    pub fn schedule(&self) -> Result<Schedule, String> {
        Schedule::new(&self.schedule, self.timezone.as_deref(), Some(Rounding::Exact)).map_err(|bad| bad.message)
    }

    fn check(&self, max: u32) -> Result<(), String> {
        if self.schedule.is_empty() || self.length.is_zero() || self.length > limits::DURATION || self.min == 0 {
            Err("a window needs a `schedule`, a length in `for`, and a `min`".to_owned())
        } else if self.min > max {
            Err("this window's `min` is above the group's `max`".to_owned())
        } else {
            self.schedule().map(drop)
        }
    }
}

impl Prometheus {
    /// The query for the number of ready replicas, with which past CPU becomes past demand.
    pub const REPLICAS: &str = "replicas";

    fn check(&self) -> Checked {
        let place = |key: &str| Place::Entry("prometheus", key.into());
        let host = self.url.strip_prefix("http://").or(self.url.strip_prefix("https://"));
        let host = host.and_then(|rest| rest.split('/').next()).filter(|host| !host.is_empty());
        let is_plain = host.is_some() && !self.url.contains(['?', '#']);
        require(is_plain, Place::Key("prometheus"), "`prometheus` needs a `url`, such as http://prometheus:9090")?;
        let message = "every viewer can read this URL; put credentials in `token_secret`";
        require(host.is_some_and(|host| !host.contains('@')), place("url"), message)?;
        self.token_secret.iter().try_for_each(|name| check_secret_name("token_secret", name, place("token_secret")))?;
        require(!self.queries.is_empty(), Place::Key("prometheus"), "`prometheus` needs a query, such as `cpu`")?;
        self.queries.iter().try_for_each(|(name, query)| {
            if name != Prometheus::REPLICAS {
                Metric::among(Metric::all(), name).map_err(|why| (place(name), why))?;
            }
            require(!query.trim().is_empty(), place(name), "this query is empty")
        })
    }
}
