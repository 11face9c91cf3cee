//! A walk down the graph that meets each instance once, a layer at a time.

use std::ops::ControlFlow;

use foldhash::HashSet;
use watchpot_model::Period;

use super::{Engine, Key, Target, TooMany, TrackId};

pub struct Descent<'a> {
    engine: &'a Engine,
    seen: HashSet<Key>,
    /// The next layer.
    met: Vec<Target>,
    room: usize,
}

impl<'a> Descent<'a> {
    pub fn new(engine: &'a Engine, room: usize) -> Descent<'a> {
        Descent { engine, seen: HashSet::default(), met: Vec::new(), room }
    }

    /// Calls `goes_on` with each instance of `targets`, and with the readers of those for which it says so.
    pub fn run(mut self, targets: &[Target], mut goes_on: impl FnMut(Target) -> bool) -> Result<(), TooMany> {
        let engine = self.engine;
        for &Target { track, span } in targets {
            engine.tracks[track]
                .periods(span)
                .take(self.room.saturating_add(1))
                .for_each(|span| self.meet(Target { track, span }));
            self.check_room()?;
        }
        while !self.met.is_empty() {
            // In order, periods in a row are found together, and memory is read from front to back.
            let mut layer = std::mem::take(&mut self.met);
            layer.sort_unstable_by_key(|target| target.key());
            layer.retain(|&target| goes_on(target));
            for row in layer.chunk_by(|a, b| a.track == b.track && a.span.end == b.span.start) {
                let parent = Target { span: Period { end: row[row.len() - 1].span.end, ..row[0].span }, ..row[0] };
                engine.children(parent.track, 0).for_each(|child| self.meet_readers(parent, child));
                self.check_room()?;
            }
        }
        Ok(())
    }

    fn meet_readers(&mut self, parent: Target, child @ (_, track): (usize, TrackId)) {
        // In a dense graph most edges lead to what has been met.
        if self.seen.contains(&Key::unscheduled(track)) {
            return;
        }
        let engine = self.engine;
        _ = engine.readers_in(parent, child, |span| {
            let target = Target { track, span };
            let is_closed = !parent.key().is_period()
                && target.key().is_period()
                && engine.tracks[target.key()].is_closed_to_unscheduled_parents();
            if !is_closed {
                self.meet(target);
            }
            if self.check_room().is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
    }

    fn meet(&mut self, target: Target) {
        if self.seen.insert(target.key()) {
            self.met.push(target);
        }
    }

    fn check_room(&self) -> Result<(), TooMany> {
        if self.seen.len() > self.room { Err(TooMany) } else { Ok(()) }
    }
}
