//! Where work runs. None of this knows the task graph.
//!
//! The [`registry`] is the service that runners connect to. The [`agent`] is Watchpot's own runner. It starts a
//! [`supervisor`] process for each slot, which runs one command at a time and sees that nothing outlives it.

pub mod agent;
pub mod registry;
pub mod supervisor;

fn outputs_too_large() -> String {
    format!("its outputs are larger than {} KiB", watchpot_model::limits::OUTPUTS >> 10)
}
