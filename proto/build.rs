//! Compiles the `.proto` files with protox, so that building needs no protoc.

use std::{env, error::Error, fs, path::PathBuf};

const PACKAGES: [&str; 2] = ["watchpot/v1", "watchpot/internal/v1"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=watchpot");
    let mut files = Vec::new();
    for package in PACKAGES {
        for file in fs::read_dir(package)? {
            files.push(file?.path());
        }
    }
    files.retain(|file| file.extension().is_some_and(|extension| extension == "proto"));
    files.sort();
    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_imports(true).include_source_info(true).open_files(files)?;
    // Encoded by protox, which keeps the `role` option that prost's own descriptor types would drop.
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), compiler.encode_file_descriptor_set())?;
    tonic_prost_build::configure().build_transport(false).btree_map(".").compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
