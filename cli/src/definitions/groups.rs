//! The keys of a group.

use std::collections::BTreeMap;

use watchpot_model::group::{
    Actuator, Group, Kubernetes, Metric, Mode, Processes, Prometheus, Runners, Strategy, Thresholds, TimeWindow,
    Webhook,
};

use super::{
    keys::{choice, duration, number, run, text, texts},
    yaml::{Node, Read},
};

pub fn group(name: &Node, node: &Node) -> Read<Group> {
    let mut group = Group { name: text(name)?, ..Group::default() };
    for (key, value) in node.entries()? {
        let mut actuate = |actuator| match group.actuator.replace(actuator) {
            Some(_) => Err(key.problem("a group has only one of `processes`, `kubernetes` and `webhook`")),
            None => Ok(()),
        };
        read_key!(key, value, {
            "processes" => actuate(Actuator::Processes(processes(value)?))?,
            "kubernetes" => actuate(Actuator::Kubernetes(kubernetes(value)?))?,
            "webhook" => actuate(Actuator::Webhook(webhook(value)?))?,
            "runners" => group.runners = Some(runners(value)?),
            "owner" => group.owner = Some(text(value)?),
            "min" => group.min = Some(number(value)?),
            "max" => group.max = number(value)?,
            "mode" => group.mode = choice(value, "mode", &Mode::NAMES)?,
            "startup" => group.startup = Some(duration(value)?),
            "interval" => group.interval = Some(duration(value)?),
            "strategies" => group.strategies = Some(each(value, |item| choice(item, "strategy", &Strategy::NAMES))?),
            "thresholds" => group.thresholds = thresholds(value)?,
            "lower_thresholds" => group.lower_thresholds = thresholds(value)?,
            "services" => group.services = map(value, thresholds)?,
            "quorum" => group.quorum = Some(decimal(value)?),
            "windows" => group.windows = each(value, window)?,
            "prometheus" => group.prometheus = Some(prometheus(value)?),
        });
    }
    // Agents need no keys.
    if group.actuator.is_none() && node.get("processes").is_some() {
        group.actuator = Some(Actuator::Processes(Processes::default()));
    }
    Ok(group)
}

fn processes(node: &Node) -> Read<Processes> {
    let mut processes = Processes::default();
    for (key, value) in node.entries()? {
        read_key!(key, value, {
            "run" => processes.run = run(value)?,
            "env" => processes.env = map(value, text)?,
            "dir" => processes.dir = Some(text(value)?),
        });
    }
    Ok(processes)
}

fn kubernetes(node: &Node) -> Read<Kubernetes> {
    let mut kubernetes = Kubernetes::default();
    for (key, value) in node.entries()? {
        read_key!(key, value, {
            "namespace" => kubernetes.namespace = Some(text(value)?),
            "deployment" => kubernetes.deployment = Some(text(value)?),
            "zones" => kubernetes.zones = map(value, text)?,
        });
    }
    Ok(kubernetes)
}

fn webhook(node: &Node) -> Read<Webhook> {
    let mut webhook = Webhook::default();
    for (key, value) in node.entries()? {
        read_key!(key, value, {
            "secret" => webhook.secret = text(value)?,
            "signing_secret" => webhook.signing_secret = text(value)?,
            "zones" => webhook.zones = texts(value)?,
        });
    }
    Ok(webhook)
}

fn runners(node: &Node) -> Read<Runners> {
    let mut runners = Runners::default();
    for (key, value) in node.entries()? {
        read_key!(key, value, {
            "slots" => runners.slots = number(value)?,
            "labels" => runners.labels = map(value, text)?,
            "handlers" => runners.handlers = texts(value)?,
            "spare" => runners.spare = Some(number(value)?),
        });
    }
    Ok(runners)
}

fn window(node: &Node) -> Read<TimeWindow> {
    let mut window = TimeWindow::default();
    for (key, value) in node.entries()? {
        read_key!(key, value, {
            "schedule" => window.schedule = text(value)?,
            "timezone" => window.timezone = Some(text(value)?),
            "for" => window.length = duration(value)?,
            "min" => window.min = number(value)?,
        });
    }
    Ok(window)
}

fn prometheus(node: &Node) -> Read<Prometheus> {
    let mut prometheus = Prometheus::default();
    let known = || ["url", "token_secret", Prometheus::REPLICAS].into_iter().chain(Metric::all().map(Metric::name));
    for (key, value) in node.entries()?.iter().filter(|(_, value)| !value.is_null()) {
        match key.text()? {
            "url" => prometheus.url = value.text()?.trim().to_owned(),
            "token_secret" => prometheus.token_secret = Some(text(value)?),
            name if known().any(|own| own == name) => _ = prometheus.queries.insert(name.to_owned(), text(value)?),
            _ => return Err(key.unknown("key", known())),
        }
    }
    Ok(prometheus)
}

fn thresholds(node: &Node) -> Read<Thresholds> {
    let read = |(key, value): &(Node, Node)| {
        let metric = choice(key, "metric", &Metric::NAMES)?;
        Ok((metric.name().to_owned(), if metric.is_time() { duration(value)?.as_secs_f64() } else { decimal(value)? }))
    };
    node.entries()?.iter().filter(|(_, value)| !value.is_null()).map(read).collect()
}

/// `0.7`, or `70%`.
fn decimal(node: &Node) -> Read<f64> {
    let text = node.text()?.trim();
    let number = text.strip_suffix('%').map_or(text.parse(), |percent| format!("{}e-2", percent.trim()).parse());
    number.map_err(|_| node.problem(format!("`{text}` is not a number such as 0.7 or 70%")))
}

fn each<T>(node: &Node, read: impl Fn(&Node) -> Read<T>) -> Read<Vec<T>> {
    node.items().iter().map(read).collect()
}

fn map<T>(node: &Node, read: impl Fn(&Node) -> Read<T>) -> Read<BTreeMap<String, T>> {
    node.entries()?.iter().map(|(key, value)| Ok((text(key)?, read(value)?))).collect()
}
