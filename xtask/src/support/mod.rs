//! What the commands share.

mod command;
mod features;
mod peers;
mod postgres;
mod report;
mod server;

use std::{
    env,
    path::{Path, PathBuf},
};

pub use self::{
    command::{Run, build, build_binary, cargo, git},
    features::Features,
    peers::{Node, Python, conda_forge, install_temporal, peers_dir},
    postgres::Postgres,
    report::Report,
    server::{Server, free_port},
};

/// The repository's root.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is a folder of the workspace")
}

pub fn target_dir() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

pub fn is_ci() -> bool {
    env::var("CI").is_ok_and(|value| value == "true")
}
