//! What a round sees: the actuator's replicas, the scheduler's runners and work, and the samples.

use futures::future::join_all;
use watchpot_model::{
    Time,
    group::{Metric, ZONE_LABEL},
};
use watchpot_proto::{
    time,
    v1::{self, RunnerState},
};

use super::round::Control;
use crate::{
    actuators::{Found, in_time},
    policy::{Headcount, Reading, Runner, Work},
    samples::{Queries, Sample},
};

#[derive(Default)]
pub struct Sight {
    /// `None` for one that does not answer. The others go on without it.
    pub zones: Vec<Option<Found>>,
    /// Of each zone, as last seen. A runner is ready once the scheduler can give it work, whatever its actuator thinks.
    pub headcounts: Vec<Headcount>,
    /// Nothing, for a service.
    pub runners: Vec<Runner>,
    pub may_lack_some: bool,
    pub work: Option<Work>,
}

impl Control {
    /// `None` if there is nothing to decide on, in which case a problem says why.
    pub(super) async fn look(&mut self, due: Time) -> Option<Sight> {
        let zones = self.find().await?;
        let known = |(zone, found): (usize, &Option<Found>)| {
            found.map(|own| own.headcount).or(self.record.seen.get(zone).copied())
        };
        self.record.seen = zones.iter().enumerate().map(known).collect::<Option<_>>()?;
        let mut headcounts = self.record.seen.clone();
        if self.scaler.group.runners.is_none() {
            return Some(Sight { zones, headcounts, ..Sight::default() });
        }
        let prospect = self.scheduler.prospect(&self.handle.key.name, due).await;
        let prospect = prospect.map_err(|error| self.problems.push(format!("no survey: {}", error.message()))).ok()?;
        let runners: Vec<Runner> = prospect.runners.iter().filter_map(|runner| self.meet(runner)).collect();
        for (zone, headcount) in headcounts.iter_mut().enumerate() {
            headcount.ready = (self.record.placement.working(zone, &runners).count() as u32).min(headcount.replicas);
        }
        let work = Some(Work { peak: prospect.slots, unforeseen: prospect.unforeseen });
        Some(Sight { zones, headcounts, runners, may_lack_some: prospect.may_lack_some, work })
    }

    /// Where Prometheus gives a metric too, its value counts.
    pub(super) async fn read(&mut self, ready: u32) -> Vec<Reading> {
        let mut readings = self.handle.inbox.lock().unwrap().readings(Time::now(), ready);
        let Some(source) = self.scaler.group.prometheus.clone() else { return readings };
        let (queried, problems) = Queries { http: self.tools.http.clone(), source }.readings(ready).await;
        readings
            .retain(|own| !queried.iter().any(|other| (&other.service, other.metric) == (&own.service, own.metric)));
        // A rate is usually over the last minute.
        readings
            .extend(queried.into_iter().map(|reading| Reading { age: 2 * self.scaler.group.interval(), ..reading }));
        // A query that has never worked leaves no gap in any series, and must keep the group from contracting too.
        readings.iter_mut().for_each(|reading| reading.is_whole &= problems.is_empty());
        self.blindness = problems;
        readings
    }

    /// `None` if no zone answers.
    async fn find(&mut self) -> Option<Vec<Option<Found>>> {
        let actuator = self.actuator.as_ref().map_err(|cause| self.failure = Some(cause.clone())).ok()?;
        let answers =
            join_all(self.scaler.group.zones().into_iter().map(|zone| in_time(zone, actuator.find(zone)))).await;
        self.failure = answers.iter().find_map(|answer| Some(format!("{:#}", answer.as_ref().err()?)));
        answers.iter().any(Result::is_ok).then(|| answers.into_iter().map(Result::ok).collect())
    }

    /// Takes the load of its last heartbeat as samples.
    fn meet(&mut self, runner: &v1::Runner) -> Option<Runner> {
        if let Some(v1::Load { cpu, load1, run_queue, time: Some(arrival) }) = runner.load.filter(|_| !runner.retired) {
            for (metric, value) in Metric::RESOURCES.into_iter().zip([cpu, load1, run_queue]) {
                let sample = Sample { replica: &runner.name, service: "", metric, time: time(arrival), value };
                self.handle.inbox.lock().unwrap().take(Time::now(), sample);
            }
        }
        let (zones, is_connected) = (self.scaler.group.zones(), runner.state() != RunnerState::Disconnected);
        let zone = zones
            .iter()
            .position(|zone| zone.is_empty() || runner.labels.get(ZONE_LABEL).is_some_and(|own| own == zone));
        if zone.is_none() && is_connected {
            self.problems.push(format!(
                "the runner {} needs a label `zone` that is one of {}",
                runner.name,
                zones.join(", ")
            ));
            return None;
        }
        Some(Runner {
            name: runner.name.clone(),
            zone: zone.unwrap_or(0),
            running: runner.running,
            is_connected,
            takes_work: matches!(runner.state(), RunnerState::Active | RunnerState::Canary),
            is_retired: runner.retired,
        })
    }
}
