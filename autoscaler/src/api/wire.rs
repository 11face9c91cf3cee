//! The policy's types as users see them.

use watchpot_model::group::Group;
use watchpot_proto::{Twin, timestamp, v1};

use crate::policy::{Action, Ballot, Decision, Minute, Scaler, Source, Vote};

/// A group's status, as far as its definition tells.
pub fn settings(group: &Group) -> v1::GroupStatus {
    v1::GroupStatus {
        name: group.name.clone(),
        actuator: group.actuator.as_ref().map(ToString::to_string).unwrap_or_default(),
        mode: group.mode.to_wire(),
        min: group.min(),
        max: group.max,
        ..Default::default()
    }
}

pub fn fill_in_state(status: &mut v1::GroupStatus, scaler: &Scaler) {
    let pin = scaler.state.pin.clone();
    status.pin = pin.map(|pin| v1::Pin { replicas: pin.replicas, end_time: Some(timestamp(pin.end)), by: pin.by });
    let plans = scaler.state.plans.clone().into_iter().map(|(name, plan)| v1::EventPlan {
        name,
        start_time: Some(timestamp(plan.period.start)),
        end_time: Some(timestamp(plan.period.end)),
        replicas: plan.replicas,
        approve_expansion: plan.approve_expansion,
        by: plan.by,
    });
    status.plans = plans.collect();
    status.thresholds = thresholds(scaler);
}

pub fn thresholds(scaler: &Scaler) -> Vec<v1::Threshold> {
    let all = scaler.thresholds().map(|(service, metric, threshold)| {
        let source = match threshold.source {
            Source::Default => v1::ThresholdSource::Default,
            Source::Tuned => v1::ThresholdSource::Tuned,
            Source::File => v1::ThresholdSource::File,
        };
        v1::Threshold {
            service: service.to_owned(),
            metric: metric.name().to_owned(),
            value: threshold.value,
            source: source.into(),
        }
    });
    all.collect()
}

pub fn decision(decision: &Decision) -> v1::Decision {
    let &Decision { time, from, ready, to, .. } = decision;
    let action = match decision.action {
        Action::Kept => v1::Action::Kept,
        Action::Expanded => v1::Action::Expanded,
        Action::Contracted => v1::Action::Contracted,
        Action::Proposed => v1::Action::Proposed,
        Action::Observed => v1::Action::Observed,
    };
    let (reason, votes) = (decision.reason.clone(), decision.ballots.iter().map(vote).collect());
    v1::Decision {
        time: Some(timestamp(time)),
        action: action.into(),
        from,
        ready,
        to,
        reason,
        votes,
        tuned: Vec::new(),
    }
}

pub fn reading(Minute { time, ready, demand, expected, values, .. }: Minute) -> v1::Reading {
    let values = values.into_iter().map(|(service, metric, value)| (metric.of(&service).to_string(), value.into()));
    let [ready, demand, expected] = [ready, demand, expected].map(|value| value.map(f64::from));
    v1::Reading { time: Some(timestamp(time)), ready, demand, expected, values: values.collect() }
}

fn vote(Ballot { strategy, vote, reason }: &Ballot) -> v1::Vote {
    let (choice, replicas) = match *vote {
        Vote::Abstain => (v1::Choice::Abstain, 0),
        Vote::Hold => (v1::Choice::Hold, 0),
        Vote::Expand(to) => (v1::Choice::Expand, to),
        Vote::Contract(to) => (v1::Choice::Contract, to),
        Vote::Floor(to) => (v1::Choice::Floor, to),
    };
    v1::Vote { strategy: strategy.to_wire(), choice: choice.into(), replicas, reason: reason.clone() }
}
