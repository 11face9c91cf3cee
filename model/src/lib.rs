//! What users define, and what it means: tasks, schedules, periods and the graph between them.
//!
//! This crate does no I/O, and knows nothing of YAML, gRPC or SQL.

mod calendar;
mod count;
mod cron;
mod cycle;
mod graph;
pub mod group;
pub mod limits;
mod mistake;
mod moment;
mod patterns;
mod rules;
mod schedule;
mod task;
mod time;
mod validate;

pub use calendar::Calendar;
pub use count::PeriodCounter;
pub use graph::{Edge, Graph, NoSuchTask, Timing};
pub use mistake::{Mistake, Place, Section, did_you_mean};
pub use moment::Moment;
pub use patterns::Patterns;
pub use rules::{AlertRule, Destination, Trouble, ZOMBIE_AFTER, ZombieAction, ZombieKind, ZombiePolicy};
pub use schedule::{Rounding, Schedule};
pub use task::{Action, CatchUp, Definitions, Labels, NOOP, Parent, Reach, Task};
pub use time::{Period, Time, format_duration, parse_duration};
pub use validate::{check_name, check_plain_name};

/// The scenario that schedules fire in.
pub const BASE_SCENARIO: &str = "base";
