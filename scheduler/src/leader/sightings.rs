//! Subscriptions that the priority service has yet to hear of. With none following, they take bounded room.

use std::collections::BTreeMap;

use tokio::sync::watch;
use watchpot_model::limits;
use watchpot_proto::{internal, take_batch};

use crate::engine::{Engine, TrackId};

#[derive(Default)]
pub struct Sightings {
    /// How many were opened on each task in each scenario, as the subscribers named it.
    opened: BTreeMap<TrackId, u32>,
    news: watch::Sender<()>,
}

impl Sightings {
    pub fn add(&mut self, target: TrackId, opened: u32) {
        if self.opened.is_empty() {
            self.news.send_replace(());
        }
        if self.opened.len() < limits::WINDOW || self.opened.contains_key(&target) {
            let count = self.opened.entry(target).or_default();
            *count = count.saturating_add(opened);
        }
    }

    /// Changes whenever there is something to take.
    pub fn follow(&self) -> watch::Receiver<()> {
        let mut news = self.news.subscribe();
        news.mark_changed();
        news
    }

    pub fn take(&mut self, engine: &Engine) -> Vec<internal::Sighting> {
        let sighting = |(TrackId { task, scenario }, opened): (TrackId, u32)| {
            let (task, scenario) = (engine.task_name(task)?.to_string(), engine.scenario_name(scenario)?.to_string());
            Some(internal::Sighting { target: Some(internal::Target { task, scenario }), opened })
        };
        let batch = take_batch(&mut std::iter::from_fn(|| self.opened.pop_first()).filter_map(sighting));
        if !self.opened.is_empty() {
            self.news.send_replace(());
        }
        batch
    }
}
