//! One round: look, decide, commit, and only then act. Whoever takes over finds the order in the store, and gives it
//! again if the replicas are not as it says.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Context;
use futures::future::join_all;
use tonic::Status;
use watchpot_model::{Time, group::Mode};
use watchpot_proto::v1;

use super::{Handle, Tools, books::Books, sight::Sight};
use crate::{
    actuators::{self, Actuator, Order, TIMEOUT},
    api::wire,
    policy::{Action, Approval, Decision, Headcount, Observation, Placement, Scaler},
    scheduler::Scheduler,
    store::Record,
};

pub struct Control {
    pub(super) handle: Arc<Handle>,
    pub(super) tools: Arc<Tools>,
    pub(super) scheduler: Arc<Scheduler>,
    pub(super) scaler: Scaler,
    /// Its `state` is the scaler's as of the last commit.
    pub(super) record: Record,
    pub(super) books: Books,
    /// The scheduler has been told that there is no trouble.
    pub(super) is_known_clear: bool,
    /// What went wrong in the last round: with the actuator, and otherwise.
    pub(super) failure: Option<String>,
    pub(super) problems: Vec<String>,
}

impl Control {
    pub(super) async fn load(
        handle: Arc<Handle>,
        tools: Arc<Tools>,
        scheduler: Arc<Scheduler>,
    ) -> Result<Control, Status> {
        let (group, mut record) = (&handle.group, tools.store.record(&handle.key).await?);
        let target = format!("{} {:?}", wire::settings(group).actuator, group.zones());
        if record.target != target {
            (record.target, record.state.size, record.placement, record.failures) =
                (target, None, Placement::default(), 0);
        }
        let (books, scaler) = Books::open(&tools, &handle, record.state.clone()).await?;
        Ok(Control {
            handle,
            tools,
            scheduler,
            scaler,
            record,
            books,
            is_known_clear: false,
            failure: None,
            problems: Vec::new(),
        })
    }

    pub(super) fn failures(&self) -> u32 {
        self.record.failures
    }

    pub(super) fn actuator(&self) -> anyhow::Result<Box<dyn Actuator>> {
        actuators::of(&self.handle.key, &self.scaler.group, &self.tools)
    }

    /// Returns its decision, if it saw enough for one.
    pub(super) async fn round(&mut self, due: Time, approval: Option<&Approval>) -> Result<Option<Decision>, Status> {
        (self.failure, self.problems) = (None, Vec::new());
        let (sight, mut decision) = (self.look(due).await, None);
        if let Some(sight) = &sight {
            self.check_last_order(sight);
            decision = Some(self.decide(sight, approval).await);
        }
        let shown = decision.as_ref().map(|decision| self.books.enter(decision, &mut self.record.sequence));

        (self.record.state, self.record.step) =
            (self.scaler.state.clone(), Time::now().max(self.record.step.just_after()));
        self.tools.store.commit(&self.handle.key, &self.record, self.books.take_additions()).await?;

        if let Some(sight) = &sight {
            self.act(sight).await;
        }
        self.raise_alarms().await;
        self.publish(sight, shown);
        Ok(decision)
    }

    async fn decide(&mut self, sight: &Sight, approval: Option<&Approval>) -> Decision {
        let zones: Vec<Headcount> = sight.zones.iter().map(|zone| zone.headcount).collect();
        let (replicas, ready) =
            (zones.iter().map(|zone| zone.replicas).sum(), zones.iter().map(|zone| zone.ready).sum());
        let readings = &self.read(ready).await;
        self.tune_if_due().await;

        let (now, scaler) = (Time::now(), &mut self.scaler);
        self.books.add(scaler.observe(now, Observation { replicas, ready, readings, work: sight.work }));
        let decision = scaler.decide(now, approval);
        scaler.adopt(&decision);
        match scaler.state.size.filter(|_| scaler.group.mode != Mode::Observe) {
            Some(size) => self.record.placement.update(now, size, scaler.group.max, &zones, &sight.runners),
            None => self.record.placement = Placement::default(),
        }
        if let Decision { action: Action::Expanded | Action::Contracted, from, to, reason, .. } = &decision {
            tracing::info!(
                namespace = self.handle.key.namespace,
                "scaling {} from {from} to {to}: {reason}",
                scaler.group.name
            );
        }
        decision
    }

    async fn act(&mut self, Sight { zones, runners, .. }: &Sight) {
        let (placement, step) = (&self.record.placement, self.record.step);
        let retired: BTreeSet<_> = runners.iter().filter(|own| own.is_retired).map(|own| own.name.clone()).collect();
        if retired != placement.retired()
            && let Err(error) = self.scheduler.retire(&self.handle.key.name, placement.retired()).await
        {
            self.problems.push(format!("can't drain runners: {}", error.message()));
        }

        let names = self.scaler.group.zones();
        let orders = placement.counts.iter().zip(zones).enumerate().filter_map(|(zone, (&replicas, &found))| {
            let leaving = placement.leaving.iter().filter(|(_, (own, _))| *own == zone);
            let remove: Vec<String> = leaving.map(|(name, _)| name.clone()).collect();
            (replicas != found.headcount.replicas || !remove.is_empty() || found.is_outdated).then(|| {
                let keep = runners.iter().filter(|own| own.zone == zone).map(|own| own.name.clone()).collect();
                Order { zone: names[zone].to_owned(), replicas, remove, keep, step, found }
            })
        });
        let give = async |order| {
            tokio::time::timeout(TIMEOUT, self.actuator()?.set(order)).await.ok().context("it does not answer")?
        };
        if let Some(error) = join_all(orders.map(give)).await.into_iter().find_map(Result::err) {
            self.failure = Some(format!("{error:#}"));
        }
    }

    fn publish(&self, sight: Option<Sight>, decision: Option<v1::Decision>) {
        let zone = |(name, found): (&str, &actuators::Found)| {
            let Headcount { replicas, ready } = found.headcount;
            v1::Zone { name: name.to_owned(), replicas, ready }
        };
        self.handle.status.send_modify(|status| {
            if let Some(Sight { zones, .. }) = sight {
                (status.zones, status.decision) =
                    (self.scaler.group.zones().into_iter().zip(&zones).map(zone).collect(), decision);
            }
            wire::fill_in_state(status, &self.scaler);
            status.draining = self.record.placement.draining.keys().cloned().collect();
            let troubles = self.troubles().into_iter().map(|(_, summary)| summary);
            status.problems = troubles.chain(self.problems.iter().cloned()).collect();
        });
    }
}
