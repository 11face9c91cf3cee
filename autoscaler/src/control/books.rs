//! What a loop adds to the store beside its record, and what it learns from there: the forecast, and tuning.

use std::{collections::BTreeMap, mem, time::Duration};

use tokio::task::spawn_blocking;
use tonic::Status;
use watchpot_model::Time;
use watchpot_proto::v1;

use super::{Handle, Tools, round::Control};
use crate::{
    api::wire,
    policy::{Action, Decision, Minute, Scaler, State, Vote},
    store::{Additions, HOUR, Key},
};

/// One of a row of like decisions is stored this often.
const REMINDER: Duration = Duration::from_secs(300);
/// Intervals between tunings: an hour by default.
const TUNING: u32 = 240;

/// What makes two decisions alike.
type Gist = (Action, u32, u32, Vec<mem::Discriminant<Vote>>);

#[derive(Default)]
pub struct Books {
    /// The minutes of the latest hour that has any.
    hour: Vec<Minute>,
    last_stored: Option<(Time, Gist)>,
    /// What tuning has changed since the last decision.
    tuned: Vec<String>,
    additions: Additions,
}

impl Tools {
    /// Has `work` read the history that a forecast or a tuning goes by.
    pub async fn study<T: Send + 'static>(
        &self,
        key: &Key,
        work: impl FnOnce(Vec<Minute>) -> T + Send + 'static,
    ) -> Result<T, Status> {
        let _turn = self.readers.acquire().await;
        let history = self.store.history(key, Time::now() - Scaler::MEMORY, usize::from(u16::MAX)).await?;
        spawn_blocking(|| work(history)).await.map_err(|error| Status::internal(error.to_string()))
    }
}

impl Books {
    pub async fn open(
        tools: &Tools,
        Handle { key, group, .. }: &Handle,
        state: State,
    ) -> Result<(Books, Scaler), Status> {
        let group = group.clone();
        let open = move |history: Vec<Minute>| {
            let hour = by_hour(&history).last().unwrap_or_default().to_vec();
            (Books { hour, ..Books::default() }, Scaler::new(group, state, &history))
        };
        tools.study(key, open).await
    }

    pub fn add(&mut self, minute: Option<Minute>) {
        // After a clock was set back, what is stored stands.
        let Some(minute) = minute.filter(|minute| self.hour.last().is_none_or(|last| last.time < minute.time)) else {
            return;
        };
        self.hour.retain(|own| own.time.floor(HOUR) == minute.time.floor(HOUR));
        self.hour.push(minute);
        self.additions.hours = vec![self.hour.clone()];
    }

    /// Returns it as users see it, and counts it in `sequence` if it is to be stored.
    pub fn enter(&mut self, decision: &Decision, sequence: &mut i64) -> v1::Decision {
        let votes = decision.ballots.iter().map(|ballot| mem::discriminant(&ballot.vote)).collect();
        let gist = (decision.action, decision.from, decision.to, votes);
        let shown = v1::Decision { tuned: mem::take(&mut self.tuned), ..wire::decision(decision) };
        let is_known = |(time, last): &(Time, Gist)| *last == gist && decision.time.since(*time) < REMINDER;
        if !shown.tuned.is_empty() || !self.last_stored.as_ref().is_some_and(is_known) {
            (self.last_stored, self.additions.decision) = (Some((decision.time, gist)), Some(shown.clone()));
            *sequence += 1;
        }
        shown
    }

    pub fn take_additions(&mut self) -> Additions {
        mem::take(&mut self.additions)
    }
}

impl Control {
    /// One that fails is tried again in the next round.
    pub(super) async fn tune_if_due(&mut self) {
        let (now, key) = (Time::now(), &self.handle.key);
        if (self.record.tuned..self.record.tuned + self.scaler.group.interval() * TUNING).contains(&now) {
            return;
        }
        let mut copy = Scaler::new(self.scaler.group.clone(), self.scaler.state.clone(), &[]);
        if let Ok((changes, state)) = self.tools.study(key, move |history| (copy.tune(&history), copy.state)).await {
            self.books.tuned.extend(changes);
            (self.scaler.state, self.record.tuned, self.books.additions.tidy) = (state, now, Some(now));
        }
    }

    /// Fills the gaps in the history from `past`, learns from it all again, and tunes.
    pub(super) async fn import(&mut self, past: Vec<Minute>) -> Result<(), Status> {
        let (Control { tools, handle, record, .. }, state) = (&*self, self.scaler.state.clone());
        let merge = |history: Vec<Minute>| {
            let all: BTreeMap<Time, Minute> =
                past.into_iter().chain(history).map(|minute| (minute.time, minute)).collect();
            by_hour(&Vec::from_iter(all.into_values())).map(<[Minute]>::to_vec).collect()
        };
        let hours = tools.study(&handle.key, merge).await?;
        tools.store.commit(&handle.key, record, Additions { hours, ..Additions::default() }).await?;
        (self.books, self.scaler) = Books::open(tools, handle, state).await?;
        self.record.tuned = Time::default();
        self.tune_if_due().await;
        Ok(())
    }
}

fn by_hour(minutes: &[Minute]) -> impl Iterator<Item = &[Minute]> {
    minutes.chunk_by(|a, b| a.time.floor(HOUR) == b.time.floor(HOUR))
}
