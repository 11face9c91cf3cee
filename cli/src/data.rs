//! The data folder: where `up` keeps its databases, and where clients find its address and token.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use tempfile::NamedTempFile;

pub const ID: &str = "id";
pub const TOKEN: &str = "token";
pub const ADDRESS: &str = "address";

pub struct DataFolder(pub PathBuf);

/// The right to serve from a data folder. Dropping it withdraws the address.
pub struct Claim {
    folder: DataFolder,
    _lock: File,
}

impl DataFolder {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.0.join(name)).ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub fn claim(self) -> anyhow::Result<Claim> {
        let path = self.0.display();
        let open = || {
            if !self.0.exists() {
                DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
                // It usually lies in a repository, and holds a token.
                fs::write(self.0.join(".gitignore"), "*\n")?;
            }
            File::create(self.0.join("lock"))
        };
        let lock = open().with_context(|| format!("can't use {path} as the data folder"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another Watchpot is using the data folder {path}"),
            other => other.with_context(|| format!("can't lock {path}"))?,
        }
        // One that was killed has left its address.
        _ = fs::remove_file(self.0.join(ADDRESS));
        Ok(Claim { folder: self, _lock: lock })
    }
}

impl Claim {
    pub fn folder(&self) -> &DataFolder {
        &self.folder
    }

    /// Writes a file that only this user can read, and that no reader sees half of.
    pub fn write(&self, name: &str, text: &str) -> anyhow::Result<()> {
        let write = || {
            let mut file = NamedTempFile::new_in(self.folder.path())?;
            file.write_all(text.as_bytes())?;
            anyhow::Ok(file.persist(self.folder.path().join(name))?)
        };
        write().map(drop).with_context(|| format!("can't write {}", self.folder.path().join(name).display()))
    }

    /// A random name that this folder keeps for life.
    pub fn id(&self) -> anyhow::Result<String> {
        if let Some(id) = self.folder.read(ID) {
            return Ok(id);
        }
        let id = watchpot_chassis::random_id();
        self.write(ID, &id)?;
        Ok(id)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        _ = fs::remove_file(self.folder.path().join(ADDRESS));
    }
}
