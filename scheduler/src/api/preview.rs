//! Counts what a run or a repair would run. That can take a while, so it is done away from the leader.

use std::sync::Arc;

use watchpot_model::{Calendar, Period, PeriodCounter};
use watchpot_proto::v1;

use super::{LISTED, wire};
use crate::engine::{Engine, Target};

/// Twenty years of hours.
const COUNTED_EXACTLY: usize = 200_000;

/// Some instances, with all that is needed to count them and to name the first tracks.
pub struct Tally {
    /// In the order of definition.
    targets: Vec<(Target, Option<Arc<Calendar>>)>,
    listed: Vec<v1::TaskPreview>,
}

impl Tally {
    pub fn new(engine: &Engine, mut targets: Vec<Target>) -> Tally {
        targets.sort_by_cached_key(|target| (engine.position(target.track), target.track.scenario, target.span.start));
        let name = |own: &[Target]| v1::TaskPreview {
            task: engine.task(own[0].track).name.to_string(),
            scenario: wire::scenario(engine, own[0].track),
            ..Default::default()
        };
        let listed = targets.chunk_by(|one, next| one.track == next.track).take(LISTED).map(name).collect();
        // Neighbours mostly have the same calendar, and share a copy.
        let mut last: Option<Arc<Calendar>> = None;
        let with_calendar = |target: Target| {
            if last.as_deref() != engine.calendar(target.track) {
                last = engine.calendar(target.track).cloned().map(Arc::new);
            }
            (target, last.clone())
        };
        Tally { targets: targets.into_iter().map(with_calendar).collect(), listed }
    }

    pub fn preview(self) -> v1::Preview {
        let mut counter = PeriodCounter::new(COUNTED_EXACTLY);
        let mut preview = v1::Preview { tasks: self.listed, ..Default::default() };
        for own in self.targets.chunk_by(|one, next| one.0.track == next.0.track) {
            let calendar = own[0].1.as_deref();
            let rows = own.chunk_by(|one, next| one.0.span.end == next.0.span.start).map(hull);
            let instances = calendar.map_or(1, |calendar| rows.map(|span| counter.count(calendar, span)).sum());
            if let Some(task) = preview.tasks.get_mut(preview.task_count as usize) {
                let Period { start, end } = hull(own);
                let names = calendar.map(|own| (own.name(own.starting(start)), own.name(own.ending(end))));
                (task.instances, (task.first, task.last)) = (instances, names.unwrap_or_default());
            }
            preview.instances += instances;
            preview.task_count += 1;
        }
        preview
    }
}

fn hull<T>(targets: &[(Target, T)]) -> Period {
    targets.iter().map(|(target, _)| target.span).fold(targets[0].0.span, Period::hull)
}
