use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::until;

/// A command that has ended.
#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A command in the background, with all that it prints in one file. Dropping it kills it.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Finished {
    pub fn of(command: &mut Command) -> Finished {
        let output = command.output().unwrap_or_else(|error| panic!("can't run {command:?}: {error}"));
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Finished { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Standard output, of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Standard error, of a command that must have exited with `code`.
    #[track_caller]
    pub fn failure(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self.stderr
    }

    #[track_caller]
    pub fn json_lines(self) -> Vec<Value> {
        self.success().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Process {
    pub fn start(command: &mut Command, log: PathBuf) -> Process {
        let file = File::create(&log).unwrap();
        Process {
            child: command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap(),
            log,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Waits until it has printed `text`, and returns the rest of that line.
    #[track_caller]
    pub fn await_log(&mut self, text: &str) -> String {
        until(text, || {
            let has_ended = !self.is_running();
            let found = self.log().split_once(text).and_then(|(_, rest)| Some(rest.split_once('\n')?.0.to_owned()));
            assert!(found.is_some() || !has_ended, "it ended without printing {text:?}");
            found
        })
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Signals it, and then its children.
    pub fn signal_family(&self, signal: Signal) {
        let children = Finished::of(Command::new("pgrep").args(["-P", &self.id().to_string()])).stdout;
        self.signal(signal);
        children.lines().filter_map(|id| Pid::from_raw(id.parse().ok()?)).for_each(|id| _ = kill_process(id, signal));
    }

    /// The memory that it holds, in MiB.
    pub fn memory(&self) -> u64 {
        self.kibibytes("VmRSS:") >> 10
    }

    /// The most memory that it has held, in MiB.
    pub fn peak_memory(&self) -> u64 {
        self.kibibytes("VmHWM:") >> 10
    }

    /// What the threads that it has now have used. Their own counts are exact, where the process's is in ticks.
    pub fn cpu_time(&self) -> Duration {
        let threads = fs::read_dir(format!("/proc/{}/task", self.id())).unwrap();
        let counts = threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
        Duration::from_nanos(counts.map(|counts| counts.split(' ').next().unwrap().parse::<u64>().unwrap()).sum())
    }

    fn kibibytes(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        line.trim_end_matches("kB").trim().parse().unwrap()
    }

    /// Waits for its end, and returns its exit code.
    #[track_caller]
    pub fn wait(&mut self) -> Option<i32> {
        until("a process to end", || self.child.try_wait().unwrap()).code()
    }

    pub fn kill(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("--- {}\n{}", self.log.display(), self.log());
        }
    }
}

/// Whether a process exists and is more than a zombie.
pub fn is_alive(id: &str) -> bool {
    let state = Finished::of(Command::new("ps").args(["-o", "stat=", "-p", id.trim()])).stdout;
    !state.trim().is_empty() && !state.trim().starts_with('Z')
}
