//! The unit of a group's history.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use watchpot_model::{Time, group::Metric};

use super::series::{highest, mean};

pub const MINUTE: Duration = Duration::from_secs(60);

/// The means of one minute of the clock. Stored field by field: add fields at the end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Minute {
    pub time: Time,
    pub ready: Option<f32>,
    /// In busy replicas or, for runners, in slots.
    pub demand: Option<f32>,
    pub peak: Option<f32>,
    /// The peak that the forecast saw ahead, at its end.
    pub expected: Option<f32>,
    /// By service and metric.
    pub values: Vec<(String, Metric, f32)>,
}

impl Minute {
    pub fn value(&self, service: &str, metric: Metric) -> Option<f64> {
        self.values.iter().find(|own| own.1 == metric && own.0 == service).map(|own| own.2.into())
    }

    /// One that stands for them all.
    pub fn merge(time: Time, minutes: &[Minute]) -> Minute {
        let all = |field: fn(&Minute) -> Option<f32>| minutes.iter().filter_map(field).map(f64::from);
        let mut values: BTreeMap<(&str, Metric), Vec<f64>> = BTreeMap::new();
        for (service, metric, value) in minutes.iter().flat_map(|minute| &minute.values) {
            values.entry((service, *metric)).or_default().push((*value).into());
        }
        let average =
            |((service, metric), all): ((&str, _), Vec<f64>)| Some((service.to_owned(), metric, mean(all)? as f32));
        Minute {
            time,
            ready: mean(all(|minute| minute.ready)).map(|value| value as f32),
            demand: mean(all(|minute| minute.demand)).map(|value| value as f32),
            peak: highest(all(|minute| minute.peak)).map(|value| value as f32),
            expected: highest(all(|minute| minute.expected)).map(|value| value as f32),
            values: values.into_iter().filter_map(average).collect(),
        }
    }
}
