//! What a round sees: the actuator's replicas, the scheduler's runners and work, and the samples.

use anyhow::Context;
use futures::future::try_join_all;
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
    actuators::{Found, TIMEOUT},
    policy::{Reading, Runner, Work},
    samples::{Queries, Sample},
};

pub struct Sight {
    pub zones: Vec<Found>,
    /// Nothing, for a service.
    pub runners: Vec<Runner>,
    pub work: Option<Work>,
}

impl Control {
    /// `None` if there is nothing to decide on, in which case a problem says why.
    pub(super) async fn look(&mut self, due: Time) -> Option<Sight> {
        let mut zones = self.find().await.map_err(|error| self.failure = Some(format!("{error:#}"))).ok()?;
        if self.scaler.group.runners.is_none() {
            return Some(Sight { zones, runners: Vec::new(), work: None });
        }
        let prospect = self.scheduler.prospect(&self.handle.key.name, due).await;
        let prospect = prospect.map_err(|error| self.problems.push(format!("no survey: {}", error.message()))).ok()?;
        let runners: Vec<Runner> = prospect.runners.iter().filter_map(|runner| self.meet(runner)).collect();
        // A runner is ready once the scheduler can give it work, whatever its actuator thinks.
        for (zone, Found { headcount, .. }) in zones.iter_mut().enumerate() {
            headcount.ready = (self.record.placement.working(zone, &runners).count() as u32).min(headcount.replicas);
        }
        Some(Sight { zones, runners, work: Some(Work { peak: prospect.slots, unforeseen: prospect.unforeseen }) })
    }

    /// Where Prometheus gives a metric too, its value counts.
    pub(super) async fn read(&mut self, ready: u32) -> Vec<Reading> {
        let mut readings = self.handle.inbox.lock().unwrap().readings(Time::now(), ready);
        let Some(source) = self.scaler.group.prometheus.clone() else { return readings };
        let (queried, problems) = match self.tools.check_trust(&self.handle.key) {
            Ok(()) => Queries { http: self.tools.http.clone(), source }.readings(ready).await,
            Err(error) => (Vec::new(), vec![format!("prometheus: {error}")]),
        };
        self.problems.extend(problems);
        readings
            .retain(|own| !queried.iter().any(|other| (&other.service, other.metric) == (&own.service, own.metric)));
        [readings, queried].concat()
    }

    async fn find(&self) -> anyhow::Result<Vec<Found>> {
        let actuator = self.actuator()?;
        let all = try_join_all(self.scaler.group.zones().into_iter().map(|zone| actuator.find(zone)));
        tokio::time::timeout(TIMEOUT, all).await.ok().context("it does not answer")?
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
