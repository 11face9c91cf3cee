//! A slot's inputs and output files. They are reused, because making files costs more than a short command.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read, Write},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use tempfile::TempDir;
use watchpot_model::limits;

#[derive(Default)]
pub struct Files {
    /// Made on first use, and again if a command or a cleaner has spoilt it.
    folder: Option<TempDir>,
}

impl Files {
    /// Returns the variables that name the files.
    pub fn prepare(&mut self, inputs: &[u8]) -> io::Result<[(&'static str, PathBuf); 2]> {
        self.write(inputs).or_else(|_| {
            self.folder = Some(
                tempfile::Builder::new()
                    .prefix("watchpot-slot-")
                    .permissions(PermissionsExt::from_mode(0o700))
                    .tempdir()?,
            );
            self.write(inputs)
        })
    }

    /// What the command appended to its output file.
    pub fn take_outputs(&mut self) -> Result<Vec<u8>, String> {
        let mut outputs = Vec::new();
        let read = |outputs: &mut Vec<u8>| {
            let path = self.path("output")?;
            let size = File::open(&path)?.take(limits::OUTPUTS as u64 + 1).read_to_end(outputs)?;
            if size > 0 { fs::remove_file(path) } else { Ok(()) }
        };
        match read(&mut outputs) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                self.folder = None;
                Err(format!("can't read its output file: {error}"))
            }
            _ if outputs.len() > limits::OUTPUTS => Err(crate::outputs_too_large()),
            _ => Ok(outputs),
        }
    }

    fn write(&self, inputs: &[u8]) -> io::Result<[(&'static str, PathBuf); 2]> {
        let (inputs_path, output_path) = (self.path("inputs.json")?, self.path("output")?);
        // Truncating a file to nothing makes ext4 flush it on close.
        let open = |path| File::options().write(true).create(true).truncate(false).open(path);
        let mut file = open(&inputs_path)?;
        file.write_all(inputs)?;
        file.set_len(inputs.len() as u64)?;
        open(&output_path)?;
        Ok([("WATCHPOT_INPUTS", inputs_path), ("WATCHPOT_OUTPUT", output_path)])
    }

    fn path(&self, name: &str) -> io::Result<PathBuf> {
        Ok(self.folder.as_ref().ok_or(ErrorKind::NotFound)?.path().join(name))
    }
}
