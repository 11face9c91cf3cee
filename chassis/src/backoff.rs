use std::time::Duration;

const FIRST: Duration = Duration::from_millis(20);
const LONGEST: Duration = Duration::from_secs(1);

/// Pauses between tries, which double up to a second. Jitter keeps a fleet from returning all at once.
#[derive(Default)]
pub struct Backoff {
    last: Duration,
}

impl Backoff {
    /// Whether there has been no pause yet: the time to log a failure, once.
    pub fn is_fresh(&self) -> bool {
        self.last.is_zero()
    }

    pub async fn pause(&mut self) {
        self.last = (self.last * 2).clamp(FIRST, LONGEST);
        tokio::time::sleep(self.last.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
    }
}
