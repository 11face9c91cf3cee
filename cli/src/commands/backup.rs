use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::{self, PathBuf},
};

use anyhow::{Context, ensure};
use clap::Args;
use serde_json::json;
use watchpot_chassis::Database;

use super::Global;
use crate::{
    data::{DataFolder, ID, TOKEN},
    output,
    suite::SCHEMAS,
};

#[derive(Args)]
pub struct Backup {
    /// A folder that does not exist yet. It becomes a data folder of its own
    #[arg(value_name = "DIR")]
    to: PathBuf,
}

impl Backup {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let (data, to) = (global.data(), path::absolute(&self.to)?);
        let (from, shown) = (data.path().display(), self.to.display());
        ensure!(
            data.path().join("scheduler.db").is_file(),
            "{from} holds no SQLite data; pass --data, or back Postgres up with pg_dump"
        );
        ensure!(!to.exists(), "{shown} exists already");

        // It gets its name last, so that one which was cut short never passes for a backup.
        let parent = to.parent().context("a backup needs a name")?;
        let draft = tempfile::Builder::new()
            .prefix(".watchpot-backup-")
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir_in(parent);
        let draft = draft.with_context(|| format!("can't write in {}", parent.display()))?;
        let copy = DataFolder(draft.path().join("data")).claim()?;
        for schema in SCHEMAS {
            let copied = Database::Sqlite(data.path().to_owned()).copy(schema, copy.folder().path()).await;
            copied.with_context(|| format!("can't copy the {}'s database", schema.service))?;
        }
        [ID, TOKEN].into_iter().try_for_each(|name| data.read(name).map_or(Ok(()), |text| copy.write(name, &text)))?;
        fs::rename(copy.folder().path(), &to)?;
        [&*to, parent].into_iter().try_for_each(|folder| File::open(folder)?.sync_all())?;
        Ok(output::result(
            global.json,
            json!({ "backup": to.to_string_lossy() }),
            format_args!("Copied {from} to {shown}."),
        )?)
    }
}
