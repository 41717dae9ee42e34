//! `cargo xtask peers`

use anyhow::Result;

use crate::support::{Node, Python, install_temporal, peers_dir};

pub fn run() -> Result<()> {
    Node::install()?;
    Python::install()?;
    install_temporal()?;
    println!("MCP_INTEROP_DIR={}", peers_dir().display());
    Ok(())
}
