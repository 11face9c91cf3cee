//! Finds every process that a command started. Only Linux can: other systems make do with its process group.

pub use system::*;

#[cfg(target_os = "linux")]
mod system {
    use std::{collections::HashMap, io, path::PathBuf};

    use procfs::process::{Stat, all_processes};
    use rustix::{
        process::{Pid, Signal, getpid, kill_process, set_child_subreaper},
        time::ClockId,
    };

    /// Goes on while the machine sleeps, as the scheduler's clock does.
    pub const UPTIME: ClockId = ClockId::Boottime;

    /// This program, even if an upgrade has replaced its file.
    pub fn own_program() -> io::Result<PathBuf> {
        Ok("/proc/self/exe".into())
    }

    pub fn adopt_orphans() -> io::Result<()> {
        Ok(set_child_subreaper(Some(getpid()))?)
    }

    pub fn signal_descendants(_command: Pid, signal: Signal) {
        let own = getpid().as_raw_pid();
        signal_trees(|process| process.ppid == own, signal);
    }

    /// Orphans are adopted, so a supervisor without children has no descendants.
    pub fn kill_unadopted(_command: Pid) {}

    /// Kills what a dead supervisor left. Returns whether there was anything.
    pub fn kill_session(supervisor: Pid) -> bool {
        signal_trees(|process| process.session == supervisor.as_raw_pid(), Signal::KILL)
    }

    fn signal_trees(is_root: impl Fn(&Stat) -> bool, signal: Signal) -> bool {
        let (mut stack, mut children) = (Vec::new(), HashMap::<i32, Vec<Stat>>::new());
        for process in all_processes().into_iter().flatten().filter_map(|process| process.ok()?.stat().ok()) {
            if is_root(&process) { &mut stack } else { children.entry(process.ppid).or_default() }.push(process);
        }
        let mut any = false;
        while let Some(process) = stack.pop() {
            any |=
                Pid::from_raw(process.pid).is_some_and(|pid| kill_process(pid, signal).is_ok()) && process.state != 'Z';
            stack.extend(children.remove(&process.pid).unwrap_or_default());
        }
        any
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::{io, path::PathBuf};

    use rustix::{
        process::{Pid, Signal, kill_process_group},
        time::ClockId,
    };

    pub const UPTIME: ClockId = ClockId::Monotonic;

    pub fn own_program() -> io::Result<PathBuf> {
        std::env::current_exe()
    }

    pub fn adopt_orphans() -> io::Result<()> {
        Ok(())
    }

    pub fn signal_descendants(command: Pid, signal: Signal) {
        _ = kill_process_group(command, signal);
    }

    pub fn kill_unadopted(command: Pid) {
        signal_descendants(command, Signal::KILL);
    }

    pub fn kill_session(_supervisor: Pid) -> bool {
        false
    }
}
