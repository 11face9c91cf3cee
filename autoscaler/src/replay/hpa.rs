//! The Kubernetes HorizontalPodAutoscaler, with its default behaviour.

use std::collections::VecDeque;

use super::plant::Gauges;

const TARGET: f64 = 0.6;
const TOLERANCE: f64 = 0.1;
/// Five minutes of ticks.
const SCALE_DOWN_WINDOW: usize = 20;

#[derive(Default)]
pub struct Hpa {
    /// Newest first.
    recommendations: VecDeque<u32>,
}

impl Hpa {
    pub fn decide(&mut self, Gauges { replicas, ready, cpu, .. }: Gauges) -> u32 {
        let (ratio, needed) = (cpu / TARGET, cpu / TARGET * f64::from(ready));
        // When it scales up, replicas that are starting count as idle.
        let is_off = ratio < 1.0 - TOLERANCE || needed / f64::from(replicas) > 1.0 + TOLERANCE;
        let wanted = if is_off { needed.ceil() as u32 } else { replicas };
        self.recommendations.push_front(wanted);
        self.recommendations.truncate(SCALE_DOWN_WINDOW);
        if wanted > replicas {
            wanted.min((2 * replicas).max(replicas + 4))
        } else {
            self.recommendations.iter().copied().fold(wanted, u32::max).min(replicas)
        }
    }
}
