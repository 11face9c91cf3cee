//! Groups on the wire.

use watchpot_model::{
    Action,
    group::{Actuator, Group, Kubernetes, Processes, Prometheus, Runners, TimeWindow, Webhook},
};

use crate::{Twin, duration, v1, wire_duration};

impl From<v1::Group> for Group {
    fn from(group: v1::Group) -> Group {
        let runners = |v1::RunnerOffer { slots, labels, handlers, spare }| Runners { slots, labels, handlers, spare };
        let window = |v1::TimeWindow { schedule, timezone, length, min }| {
            let length = duration(length.unwrap_or_default());
            TimeWindow { schedule, timezone, length, min }
        };
        let prometheus =
            |v1::PrometheusSource { url, token_secret, queries }| Prometheus { url, token_secret, queries };
        Group {
            name: group.name,
            owner: group.owner,
            actuator: group.actuator.map(Actuator::from),
            runners: group.runners.map(runners),
            min: group.min,
            max: group.max,
            mode: Twin::from_wire(group.mode).unwrap_or_default(),
            startup: group.startup.map(duration),
            interval: group.interval.map(duration),
            strategies: group.strategies.map(|own| own.strategies.into_iter().filter_map(Twin::from_wire).collect()),
            thresholds: group.thresholds,
            lower_thresholds: group.lower_thresholds,
            services: group.services.into_iter().map(|(name, thresholds)| (name, thresholds.values)).collect(),
            quorum: group.quorum,
            windows: group.windows.into_iter().map(window).collect(),
            prometheus: group.prometheus.map(prometheus),
        }
    }
}

impl From<Group> for v1::Group {
    fn from(group: Group) -> v1::Group {
        let runners = |Runners { slots, labels, handlers, spare }| v1::RunnerOffer { slots, labels, handlers, spare };
        let strategies = |own: Vec<_>| v1::Strategies { strategies: own.into_iter().map(Twin::to_wire).collect() };
        let window = |TimeWindow { schedule, timezone, length, min }| {
            let length = Some(wire_duration(length));
            v1::TimeWindow { schedule, timezone, length, min }
        };
        let prometheus =
            |Prometheus { url, token_secret, queries }| v1::PrometheusSource { url, token_secret, queries };
        v1::Group {
            name: group.name,
            owner: group.owner,
            actuator: group.actuator.map(Into::into),
            runners: group.runners.map(runners),
            min: group.min,
            max: group.max,
            mode: group.mode.to_wire(),
            startup: group.startup.map(wire_duration),
            interval: group.interval.map(wire_duration),
            strategies: group.strategies.map(strategies),
            thresholds: group.thresholds,
            lower_thresholds: group.lower_thresholds,
            services: group.services.into_iter().map(|(name, values)| (name, v1::Thresholds { values })).collect(),
            quorum: group.quorum,
            windows: group.windows.into_iter().map(window).collect(),
            prometheus: group.prometheus.map(prometheus),
        }
    }
}

impl From<v1::group::Actuator> for Actuator {
    fn from(actuator: v1::group::Actuator) -> Actuator {
        match actuator {
            v1::group::Actuator::Processes(v1::ProcessesActuator { run, argv, env, dir }) => {
                let run = run.map(Action::Script).or((!argv.is_empty()).then_some(Action::Argv(argv)));
                Actuator::Processes(Processes { run, env, dir })
            }
            v1::group::Actuator::Kubernetes(v1::KubernetesActuator { namespace, deployment, zones }) => {
                Actuator::Kubernetes(Kubernetes { namespace, deployment, zones })
            }
            v1::group::Actuator::Webhook(v1::WebhookActuator { secret, signing_secret, zones }) => {
                Actuator::Webhook(Webhook { secret, signing_secret, zones })
            }
        }
    }
}

impl From<Actuator> for v1::group::Actuator {
    fn from(actuator: Actuator) -> v1::group::Actuator {
        match actuator {
            Actuator::Processes(Processes { run, env, dir }) => {
                let (run, argv) = match run {
                    Some(Action::Script(script)) => (Some(script), Vec::new()),
                    Some(Action::Argv(argv)) => (None, argv),
                    _ => (None, Vec::new()),
                };
                v1::group::Actuator::Processes(v1::ProcessesActuator { run, argv, env, dir })
            }
            Actuator::Kubernetes(Kubernetes { namespace, deployment, zones }) => {
                v1::group::Actuator::Kubernetes(v1::KubernetesActuator { namespace, deployment, zones })
            }
            Actuator::Webhook(Webhook { secret, signing_secret, zones }) => {
                v1::group::Actuator::Webhook(v1::WebhookActuator { secret, signing_secret, zones })
            }
        }
    }
}
