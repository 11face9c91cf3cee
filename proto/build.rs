//! Compiles the `.proto` files with protox, so that building needs no protoc.

use std::{env, error::Error, fs, path::PathBuf};

const FILES: [&str; 12] = [
    "watchpot/v1/change.proto",
    "watchpot/v1/definition.proto",
    "watchpot/v1/error.proto",
    "watchpot/v1/instance.proto",
    "watchpot/v1/log.proto",
    "watchpot/v1/priority.proto",
    "watchpot/v1/runner.proto",
    "watchpot/v1/scenario.proto",
    "watchpot/v1/subscription.proto",
    "watchpot/v1/token.proto",
    "watchpot/internal/v1/dispatch.proto",
    "watchpot/internal/v1/ranking.proto",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=watchpot");
    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_imports(true).include_source_info(true).open_files(FILES)?;
    // Encoded by protox, which keeps the `role` option that prost's own descriptor types would drop.
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), compiler.encode_file_descriptor_set())?;
    tonic_prost_build::configure().build_transport(false).btree_map(".").compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
