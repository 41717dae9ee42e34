//! The files in which Claude Code denies the tools of servers that another file lists.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{
    Error,
    document::{self, Node},
};

/// The path and text of each such file.
#[derive(Default)]
pub(super) struct ClaudeSettings(Vec<(PathBuf, String)>);

impl ClaudeSettings {
    /// Those that apply to a list in `file`. `project` is the one under which the file has that list.
    pub fn read(
        file: Option<&Path>,
        project: Option<&str>,
        home: Option<&Path>,
        limit: usize,
    ) -> Result<Self, Error> {
        let is_claudes =
            |file: &&Path| file.ends_with(".mcp.json") || file.ends_with(".claude.json");
        let Some(file) = file.filter(is_claudes) else { return Ok(Self::default()) };
        let folders = [file.parent(), project.map(Path::new), home].into_iter().flatten();
        let folders = BTreeSet::from_iter(folders).into_iter();
        let names = [".claude/settings.json", ".claude/settings.local.json"];
        let paths = folders.flat_map(|folder| names.map(|name| folder.join(name)));
        let read = |path: PathBuf| {
            let text = in_file(&path, document::read_text(&path, limit))?;
            Ok((path, text))
        };
        let present = paths.filter(|path| path.metadata().is_ok_and(|it| it.len() > 0));
        present.map(read).collect::<Result<_, _>>().map(Self)
    }

    pub fn parse(&self) -> Result<Vec<Node<'_>>, Error> {
        self.0.iter().map(|(path, text)| in_file(path, document::parse(text))).collect()
    }
}

fn in_file<T>(path: &Path, outcome: Result<T, Error>) -> Result<T, Error> {
    outcome.map_err(|cause| Error::Settings { path: path.into(), cause: cause.into() })
}
