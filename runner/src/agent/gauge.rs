//! How busy the agent's machine is.

use watchpot_proto::v1::Load;

#[derive(Default)]
pub struct Gauge {
    /// The busy and the idle ticks of all cores, at the last reading.
    ticks: Option<(u64, u64)>,
}

impl Gauge {
    /// Nothing the first time, as the CPU's share is that since the last call.
    #[cfg(target_os = "linux")]
    pub fn read(&mut self) -> Option<Load> {
        use procfs::{Current, CurrentSI, KernelStats, LoadAverage};
        let (stats, average) = (KernelStats::current().ok()?, LoadAverage::current().ok()?);
        let (total, cores) = (stats.total, stats.cpu_time.len().max(1) as f64);
        let interrupts: u64 = [total.irq, total.softirq, total.steal].into_iter().flatten().sum();
        let now = (total.user + total.nice + total.system + interrupts, total.idle + total.iowait.unwrap_or(0));
        let before = self.ticks.replace(now)?;
        let (busy, idle) = (now.0.saturating_sub(before.0), now.1.saturating_sub(before.1));
        Some(Load {
            cpu: busy as f64 / (busy + idle).max(1) as f64,
            load1: f64::from(average.one) / cores,
            // This thread is one of them.
            run_queue: f64::from(average.cur.saturating_sub(1)) / cores,
            time: None,
        })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn read(&mut self) -> Option<Load> {
        self.ticks.and(None)
    }
}
