use std::{fmt, path::Path, str::FromStr};

/// An MCP client that keeps a server list. Each has its own variable syntax.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Client {
    /// Expands nothing.
    ClaudeDesktop,
    /// `${X}` and `${X:-default}`.
    ClaudeCode,
    /// `${env:X}`, `${workspaceFolder}` and `${userHome}`.
    Cursor,
    /// As Cursor, and `${input:id}`.
    VsCode,
    /// `${env:X}` and `${file:path}`. It is now called Devin Desktop.
    Windsurf,
    /// `$X`, `${X}` and `${X:-default}`.
    Gemini,
    /// Expands nothing.
    Zed,
    /// Expands nothing; keys such as `bearer_token_env_var` name variables.
    Codex,
    /// `{env:X}` and `{file:path}`.
    OpenCode,
}

/// The text names no [`Client`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("unknown client; use one of {}", Client::ALL.map(Client::id).join(", "))]
#[non_exhaustive]
pub struct UnknownClient;

impl Client {
    /// Every client.
    pub const ALL: [Self; 9] = [
        Self::ClaudeDesktop,
        Self::ClaudeCode,
        Self::Cursor,
        Self::VsCode,
        Self::Windsurf,
        Self::Gemini,
        Self::Zed,
        Self::Codex,
        Self::OpenCode,
    ];

    /// Its name on a command line, such as `claude-code`. `Display` gives the product's name.
    pub fn id(self) -> &'static str {
        self.id_name_and_file().0
    }

    /// Where its server list usually is.
    pub fn file(self) -> &'static str {
        self.id_name_and_file().2
    }

    /// Whether its file can refer to an environment variable in place of a key.
    pub fn has_variables(self) -> bool {
        !matches!(self, Self::ClaudeDesktop | Self::Zed)
    }

    fn id_name_and_file(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::ClaudeDesktop => {
                ("claude-desktop", "Claude Desktop", "claude_desktop_config.json")
            }
            Self::ClaudeCode => ("claude-code", "Claude Code", ".mcp.json"),
            Self::Cursor => ("cursor", "Cursor", ".cursor/mcp.json"),
            Self::VsCode => ("vscode", "VS Code", ".vscode/mcp.json"),
            Self::Windsurf => ("windsurf", "Devin (Windsurf)", "~/.config/devin/mcp_config.json"),
            Self::Gemini => ("gemini", "Gemini CLI", ".gemini/settings.json"),
            Self::Zed => ("zed", "Zed", "~/.config/zed/settings.json"),
            Self::Codex => ("codex", "Codex", "~/.codex/config.toml"),
            Self::OpenCode => ("opencode", "OpenCode", "opencode.json"),
        }
    }

    /// The client that a file's name, or else its folder, points to.
    pub fn from_path(path: &Path) -> Option<Self> {
        let file = path.file_name()?.to_str()?.to_ascii_lowercase();
        if matches!(&*file, ".mcp.json" | ".claude.json") {
            return Some(Self::ClaudeCode);
        }
        let folder = path.parent().and_then(Path::file_name).and_then(|name| name.to_str());
        let words: Vec<_> = file.split(|c: char| !c.is_ascii_alphanumeric()).collect();
        let pairs = words.windows(2).map(<[_]>::concat);
        pairs
            .chain(words.iter().map(|&word| word.to_owned()))
            .chain(folder.map(str::to_owned))
            .filter_map(|name| name.parse().ok())
            // Their own files are told by their content, so here the word means something else.
            .find(|client| !matches!(client, Self::Zed | Self::Codex | Self::OpenCode))
    }
}

impl FromStr for Client {
    type Err = UnknownClient;

    fn from_str(text: &str) -> Result<Self, UnknownClient> {
        let wanted = super::document::letters(text);
        if matches!(&*wanted, "devin" | "devindesktop" | "codeium") {
            return Ok(Self::Windsurf);
        }
        let is_named = |client: &Self| {
            [client.id(), client.id_name_and_file().1]
                .map(super::document::letters)
                .contains(&wanted)
        };
        Self::ALL.into_iter().find(is_named).ok_or(UnknownClient)
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id_name_and_file().1)
    }
}
