//! The things that a toolset can be made from.

use std::path::{Path, PathBuf};

use mcp_core::{HttpTransport, HttpUrl, ServerEntry, StdioTransport, Transport, connect::Target};

use super::McpToolset;
use crate::ConfigError;

macro_rules! from_target {
    ($($source:ty),*) => {$(
        impl From<$source> for McpToolset {
            fn from(source: $source) -> Self {
                Self::of(Ok(source.into()))
            }
        }
    )*};
}

from_target!(Target, Transport, HttpTransport, StdioTransport, HttpUrl);

impl From<&str> for McpToolset {
    fn from(url: &str) -> Self {
        let setting = "a local server given as text (give a script as a `Path`, and a command to `Mcp::command`)";
        Self::of(url.parse::<HttpUrl>().map(Target::from).map_err(ConfigError::invalid(setting)))
    }
}

impl From<&String> for McpToolset {
    fn from(url: &String) -> Self {
        url.as_str().into()
    }
}

impl From<String> for McpToolset {
    fn from(url: String) -> Self {
        url.as_str().into()
    }
}

impl From<&Path> for McpToolset {
    fn from(script: &Path) -> Self {
        let failed = |cause| ConfigError::File { path: script.into(), cause };
        Self::of(launch(script).map(Target::from).map_err(failed))
    }
}

impl From<PathBuf> for McpToolset {
    fn from(script: PathBuf) -> Self {
        script.as_path().into()
    }
}

fn launch(script: &Path) -> Result<StdioTransport, String> {
    let extension = script.extension().unwrap_or_default().to_ascii_lowercase();
    let interpreter = match extension.to_str() {
        Some("py") if cfg!(windows) => "python",
        Some("py") => "python3",
        Some("js" | "mjs" | "cjs") => "node",
        _ => return Err("it is not a Python or JavaScript file; use `Mcp::command`".into()),
    };
    // An absolute path cannot be taken for one of the interpreter's options.
    let path = script.metadata().and_then(|_| std::path::absolute(script));
    let path = path.map_err(|error| error.to_string())?;
    Ok(StdioTransport::new(interpreter).args([path.to_str().ok_or("its path is not UTF-8")?]))
}

impl From<ServerEntry> for McpToolset {
    fn from(entry: ServerEntry) -> Self {
        Self::from(entry.transport).edit(|config| {
            config.id_and_filter.set_id(entry.name);
            config.id_and_filter.narrow(&entry.tools);
            config.is_gateway = entry.is_gateway;
            config.connect_timeout = entry.connect_timeout;
            config.call_timeout = entry.call_timeout;
        })
    }
}

impl From<&McpToolset> for McpToolset {
    fn from(toolset: &McpToolset) -> Self {
        toolset.clone()
    }
}
