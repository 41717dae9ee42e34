//! `cargo xtask peers`

use anyhow::Result;

use crate::support::{Node, Python, peers_dir};

pub fn run() -> Result<()> {
    Node::install()?;
    Python::install()?;
    println!("MCP_INTEROP_DIR={}", peers_dir().display());
    Ok(())
}
