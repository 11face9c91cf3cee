//! Periods as sorted, merged ranges. Years of history are a few ranges, and a question is a binary search.

use serde::{Deserialize, Serialize};
use watchpot_model::{Period, Time};

use super::State;

/// Periods in a row that are in the same state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Range {
    pub span: Period,
    pub state: State,
}

#[derive(Clone, Debug, Default)]
pub struct Ranges(Vec<Range>);

impl Ranges {
    pub fn all(&self) -> &[Range] {
        &self.0
    }

    /// The ranges that end after `time`.
    pub fn from(&self, time: Time) -> &[Range] {
        &self.0[self.0.partition_point(|range| range.span.end <= time)..]
    }

    pub fn at(&self, time: Time) -> Option<Range> {
        self.from(time).first().copied().filter(|range| range.span.start <= time)
    }

    /// Cuts `span` into its ranges and the gaps between them, which are idle.
    pub fn pieces(&self, span: Period) -> impl Iterator<Item = Range> {
        let (mut ranges, mut start) = (self.from(span.start).iter().peekable(), span.start);
        std::iter::from_fn(move || {
            let (end, state) = match ranges.next_if(|range| range.span.start <= start) {
                Some(range) => (range.span.end, range.state),
                None => (ranges.peek().map_or(span.end, |next| next.span.start), State::Idle),
            };
            let piece = Period { start: std::mem::replace(&mut start, end), end: end.min(span.end) };
            (!piece.is_empty()).then_some(Range { span: piece, state })
        })
    }

    pub fn gaps(&self, span: Period) -> impl Iterator<Item = Period> {
        self.pieces(span).filter(|piece| piece.state == State::Idle).map(|piece| piece.span)
    }

    /// Puts `span` in `state`; idle leaves a gap. Calls `changed` with the start of each range that came or went.
    pub fn set(&mut self, span: Period, state: State, mut changed: impl FnMut(Time)) {
        let touching = self.0.partition_point(|range| range.span.end < span.start)
            ..self.0.partition_point(|range| range.span.start <= span.end);
        let old = &self.0[touching.clone()];
        let before = old.first().map(|range| Range { span: Period { end: span.start, ..range.span }, ..*range });
        let after = old.last().map(|range| Range { span: Period { start: span.end, ..range.span }, ..*range });

        let mut new: Vec<Range> = Vec::new();
        for range in [before, Some(Range { span, state }), after].into_iter().flatten() {
            match new.last_mut() {
                _ if range.span.is_empty() || range.state == State::Idle => {}
                Some(last) if last.state == range.state && last.span.end == range.span.start => {
                    last.span.end = range.span.end;
                }
                _ => new.push(range),
            }
        }
        let gone = old.iter().filter(|range| new.iter().all(|kept| kept.span.start != range.span.start));
        gone.chain(new.iter().filter(|range| !old.contains(range))).for_each(|range| changed(range.span.start));
        self.0.splice(touching, new);
    }
}
