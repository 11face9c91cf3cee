//! The values that have been set on a track, and the parameters that follow from them.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use watchpot_model::{Period, Time};

use super::{Engine, Key};

/// The key under which a source keeps a mark of its last touch, which no other touch has. No parameter can have it.
pub const TOUCH: &str = "";

/// For each key, the spans that have a value, in order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overrides(BTreeMap<Arc<str>, Vec<(Period, Arc<str>)>>);

impl Overrides {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Period, &str)> {
        self.0.iter().flat_map(|(key, spans)| spans.iter().map(move |(span, value)| (&**key, *span, &**value)))
    }

    pub fn get(&self, key: &str, start: Time) -> Option<&str> {
        let spans = self.0.get(key)?;
        let (span, value) = spans.get(spans.partition_point(|(span, _)| span.end <= start))?;
        (span.start <= start).then_some(value)
    }

    /// Gives `span` a value, or takes it away. Returns whether any of it had one.
    pub(super) fn set(&mut self, key: &Arc<str>, span: Period, value: Option<Arc<str>>) -> bool {
        let old = self.0.remove(key).unwrap_or_default();
        let had_one = old.iter().any(|(own, _)| own.overlaps(span));
        let cut = |keep: Period| old.iter().map(move |(own, value)| (own.intersection(keep), value.clone()));
        let before = cut(Period { start: Time(i64::MIN), end: span.start });
        let after = cut(Period { start: span.end, end: Time(i64::MAX) });
        let new: Vec<_> =
            before.chain(value.map(|value| (span, value))).chain(after).filter(|(own, _)| !own.is_empty()).collect();
        if !new.is_empty() {
            self.0.insert(key.clone(), new);
        }
        had_one
    }

    /// Returns whether it has dropped any.
    pub(super) fn retain(&mut self, keeps: impl Fn(&str, Period) -> bool) -> bool {
        let count = self.iter().count();
        self.0.retain(|key, spans| {
            spans.retain(|&(span, _)| keeps(key, span));
            !spans.is_empty()
        });
        self.iter().count() < count
    }

    /// The most bytes that they can add to one instance's parameters.
    pub(super) fn largest(&self) -> usize {
        self.0.values().filter_map(|spans| spans.iter().map(|(_, value)| value.len()).max()).sum()
    }
}

impl Engine {
    /// What an instance would run with now: its scenario's values, or else those of `base`, or else the defaults.
    pub fn params(&self, key: Key) -> impl Iterator<Item = (&str, &str)> {
        let defaults = self.task(key.track).params.iter();
        defaults.map(move |(name, default)| (name.as_str(), self.overridden(key, name).unwrap_or(default)))
    }

    /// What tells one state of a source from another.
    pub(super) fn source_values(&self, key: Key) -> impl Iterator<Item = (&str, &str)> {
        self.params(key).chain(self.overridden(key, TOUCH).map(|revision| (TOUCH, revision)))
    }

    fn overridden(&self, Key { track, start }: Key, name: &str) -> Option<&str> {
        [track, track.task.base()].into_iter().find_map(|track| self.tracks[track].overrides.get(name, start))
    }
}
