//! A project's servers and groups as one TOML file, for keeping in version control.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{FieldChange, exposed::exposed};
use crate::Secret;

/// A project's servers and groups as they are now.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ProjectDump {
    /// TOML, with `${NAME}` in place of each secret.
    pub text: String,
    /// Those names.
    pub variables: Vec<String>,
}

/// A file that a project should be made to match, all or nothing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct ApplyRequest {
    /// TOML, as a dump gives it.
    #[serde(serialize_with = "exposed")]
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub text: Secret,
    /// The value of each `${NAME}` in it.
    #[serde(default, serialize_with = "exposed")]
    #[cfg_attr(feature = "openapi", schema(value_type = IndexMap<String, String>))]
    pub variables: IndexMap<String, Secret>,
    /// Where a variable has no value, keep the stored secret that a dump would give its name to.
    #[serde(default)]
    pub keep_secrets: bool,
    /// Also remove the servers and groups that the file lacks.
    #[serde(default)]
    pub prune: bool,
    /// Make the plan, and change nothing.
    #[serde(default)]
    pub dry_run: bool,
    /// Change nothing unless the plan still has this `digest`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
}

impl ApplyRequest {
    /// A request with no variables, which removes nothing.
    pub fn new(text: impl Into<Secret>) -> Self {
        let (text, variables) = (text.into(), IndexMap::new());
        Self { text, variables, keep_secrets: false, prune: false, dry_run: false, plan: None }
    }

    /// Takes the variables that the text names, and no others, from this process's environment.
    pub fn variables_from_env(mut self) -> Self {
        let lines = self.text.expose().lines().filter(|line| !line.trim_start().starts_with('#'));
        for piece in lines.flat_map(Piece::split) {
            if let Piece::Variable(name) = piece
                && let Ok(value) = std::env::var(name)
            {
                self.variables.insert(name.into(), value.into());
            }
        }
        self
    }

    /// Gives `${name}` a value.
    pub fn variable(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// Also removes the servers and groups that the file lacks.
    pub fn prune(self) -> Self {
        Self { prune: true, ..self }
    }

    /// Makes the plan, and changes nothing.
    pub fn dry_run(self) -> Self {
        Self { dry_run: true, ..self }
    }
}

/// What applying a file has changed, or would change.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Plan {
    /// Empty if the project matches the file.
    pub steps: Vec<PlanStep>,
    /// The servers and groups that only the project has, and that stay because `prune` is off.
    pub unlisted: Vec<String>,
    /// Stands for these steps in a later request.
    pub digest: String,
}

/// One server or group that is created, updated or deleted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PlanStep {
    /// As in the audit log, such as `server.create` or `group.update`.
    pub action: String,
    /// The server's or group's name.
    pub name: String,
    /// Each field that changes, with secrets masked.
    pub changes: Vec<FieldChange>,
}

/// A part of a string in a project's file.
///
/// `${NAME}` is a variable. Right before `{`, each `$$` is one plain `$`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Piece<'a> {
    /// Text that stands for itself.
    Text(&'a str),
    /// The name of a variable.
    Variable(&'a str),
    /// A `${` that no name and `}` follow.
    Unfinished,
}

impl<'a> Piece<'a> {
    /// The parts of `text`, in order.
    pub fn split(mut text: &'a str) -> Vec<Self> {
        let mut pieces = Vec::new();
        while let Some((before, after)) = text.split_once("${") {
            let dollars = before.len() - before.trim_end_matches('$').len() + 1;
            pieces.push(Self::Text(&text[..before.len() + 1 - dollars.div_ceil(2)]));
            let rest = after.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
            let name = &after[..after.len() - rest.len()];
            let piece;
            (piece, text) = match rest.strip_prefix('}') {
                _ if dollars % 2 == 0 => (Self::Text("{"), after),
                Some(rest) if !name.is_empty() => (Self::Variable(name), rest),
                _ => (Self::Unfinished, after),
            };
            pieces.push(piece);
        }
        pieces.push(Self::Text(text));
        pieces
    }

    /// The text that [`Self::split`] reads as `pieces`.
    pub fn join(pieces: impl IntoIterator<Item = Self>) -> String {
        fn double_last_dollars(text: &mut String) {
            let dollars = text.len() - text.trim_end_matches('$').len();
            text.extend(std::iter::repeat_n('$', dollars));
        }
        let mut joined = String::new();
        for piece in pieces {
            match piece {
                Self::Text(text) => text.chars().for_each(|c| {
                    if c == '{' {
                        double_last_dollars(&mut joined);
                    }
                    joined.push(c);
                }),
                Self::Variable(name) => {
                    double_last_dollars(&mut joined);
                    joined.extend(["${", name, "}"]);
                }
                Self::Unfinished => joined.push_str("${"),
            }
        }
        joined
    }
}
