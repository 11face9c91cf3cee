//! The replicas on this machine. They outlive the autoscaler, so all that it knows of them is in files.
//!
//! A group's folder holds the last `step`, and for each replica `INDEX.log` and a file `INDEX-ID.runner` or
//! `INDEX-ID.service`. That is locked while the replica lives, and has its process id, followed by `stopping` once it
//! has been told to.

use std::{
    collections::BTreeSet,
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Command;

use watchpot_model::Time;

const KEEPER: &str = include_str!("replica.sh");
/// Seconds from TERM to KILL, for a service. A runner may finish its attempts.
const GRACE: &str = "30";
const STOPPING: &str = "stopping";
/// A log this large becomes `INDEX.old`.
const LOG_BYTES: u64 = 8 << 20;

/// Where groups with `processes` have their replicas.
#[derive(Clone)]
pub struct Host {
    /// What they run under.
    pub dir: PathBuf,
    /// Where their files are kept.
    pub state: PathBuf,
    /// The `watchpot` program, and the variables with which its agents find the server.
    pub program: PathBuf,
    pub server: Vec<(String, String)>,
}

/// One group's files, which no other process changes while this exists.
pub struct Folder {
    path: PathBuf,
    _lock: File,
}

pub struct Replica {
    pub index: u32,
    /// Unlike the index, no later replica has it.
    pub id: String,
    pub age: Duration,
    pub is_stopping: bool,
    /// `None` in its first moment.
    keeper: Option<Pid>,
    file: PathBuf,
}

impl Host {
    pub(super) fn folder(&self, namespace: &str, group: &str) -> PathBuf {
        self.state.join(namespace).join(group)
    }

    /// Stops the replicas of a namespace's other groups or, where they have ended, deletes their logs.
    pub(crate) fn keep_only(&self, namespace: &str, kept: &BTreeSet<String>) {
        for path in entries(&self.state.join(namespace)).filter(|path| !kept.contains(&name(path))) {
            let stopped = Folder::open(&path).and_then(|folder| {
                folder.admits(Time::now())?;
                let replicas = folder.replicas()?;
                entries(&path)
                    .filter(|file| replicas.is_empty() && file.extension().is_some())
                    .try_for_each(fs::remove_file)?;
                replicas.iter().try_for_each(Replica::stop)
            });
            stopped.unwrap_or_else(|error| tracing::warn!("can't stop the replicas in {}: {error}", path.display()));
        }
    }

    /// Ends every replica, and the attempts of those that are agents. Call it once the autoscaler has stopped.
    pub async fn stop_all(&self) -> io::Result<()> {
        for turn in 0.. {
            let mut replicas = Vec::new();
            for path in entries(&self.state).flat_map(|namespace| entries(&namespace)) {
                replicas.extend(Folder::open(&path)?.replicas()?);
            }
            if replicas.is_empty() {
                break;
            }
            replicas.iter().try_for_each(Replica::stop)?;
            // An agent drains on its first TERM and stops on its second, unless they come so close as to count as one.
            let runners =
                replicas.iter().filter(|replica| turn == 4 && replica.file.extension() == Some("runner".as_ref()));
            runners
                .filter_map(|replica| replica.keeper)
                .for_each(|keeper| _ = kill_process_group(keeper, Signal::TERM));
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }
}

impl Folder {
    pub fn open(path: &Path) -> io::Result<Folder> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let lock = File::create(path.join("lock"))?;
        lock.lock()?;
        Ok(Folder { path: path.to_owned(), _lock: lock })
    }

    /// Whether no later step has been taken. From now on, no earlier one is admitted.
    pub fn admits(&self, step: Time) -> io::Result<bool> {
        let path = self.path.join("step");
        let last = fs::read_to_string(&path).ok().and_then(|text| text.parse().ok()).unwrap_or(0);
        fs::write(path, step.0.max(last).to_string())?;
        Ok(step.0 >= last)
    }

    /// Those that live, by index. It removes the files of the others, and cuts long logs.
    pub fn replicas(&self) -> io::Result<Vec<Replica>> {
        let mut replicas = Vec::new();
        for file in entries(&self.path) {
            let id = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let Some(index) = id.split_once('-').and_then(|(index, _)| index.parse().ok()) else { continue };
            let opened = File::open(&file)?;
            if opened.try_lock_shared().is_ok() {
                fs::remove_file(file)?;
                continue;
            }
            let (text, age) =
                (io::read_to_string(&opened)?, opened.metadata()?.modified()?.elapsed().unwrap_or_default());
            let keeper = text.lines().find_map(|line| Pid::from_raw(line.parse().ok()?));
            replicas.push(Replica { index, id, age, is_stopping: text.contains(STOPPING), keeper, file });
            self.cut_log(index)?;
        }
        replicas.sort_by_key(|replica| replica.index);
        Ok(replicas)
    }

    /// `id` begins with the index and a dash. `prepare` adds the command.
    pub fn start(&self, index: u32, id: &str, is_runner: bool, prepare: impl FnOnce(&mut Command)) -> io::Result<()> {
        let (kind, grace) = if is_runner { ("runner", "0") } else { ("service", GRACE) };
        let file =
            File::options().read(true).append(true).create_new(true).open(self.path.join(format!("{id}.{kind}")))?;
        file.lock()?;
        let log = File::options().append(true).create(true).open(self.cut_log(index)?)?;
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", KEEPER, "replica", grace])
            .stdin(file.try_clone()?)
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(0);
        prepare(&mut command);
        // The keeper writes its id too, in case this process is killed first.
        let id = command.spawn()?.id().expect("nobody has waited for it");
        (&file).write_all(format!("{id}\n").as_bytes())
    }

    fn cut_log(&self, index: u32) -> io::Result<PathBuf> {
        let log = self.path.join(format!("{index}.log"));
        if fs::metadata(&log).is_ok_and(|log| log.len() > LOG_BYTES) {
            fs::copy(&log, log.with_extension("old"))?;
            File::create(&log)?;
        }
        Ok(log)
    }
}

impl Replica {
    pub fn stop(&self) -> io::Result<()> {
        let Some(keeper) = self.keeper.filter(|_| !self.is_stopping) else { return Ok(()) };
        _ = kill_process_group(keeper, Signal::TERM);
        File::options().append(true).open(&self.file)?.write_all(format!("{STOPPING}\n").as_bytes())
    }
}

/// None if there is no such folder.
fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
