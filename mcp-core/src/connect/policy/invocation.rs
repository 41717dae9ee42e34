//! The program, variables and directory that a command is started with.

use std::{collections::BTreeMap, env, ffi::OsString, path::PathBuf};

use crate::StdioTransport;

/// What a child inherits: where things are, but nothing that grants access.
const INHERITED: &[&str] = &[
    "HOME",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "LOGNAME",
    "PATH",
    "SHELL",
    "TERM",
    "TMPDIR",
    "TZ",
    "USER",
    // Windows.
    "APPDATA",
    "COMSPEC",
    "HOMEDRIVE",
    "HOMEPATH",
    "LOCALAPPDATA",
    "PATHEXT",
    "PROCESSOR_ARCHITECTURE",
    "PROGRAMFILES",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "TEMP",
    "TMP",
    "USERNAME",
    "USERPROFILE",
];
/// It inherits these too. Without them, package runners fail behind a company's proxy.
pub(super) const CERTIFICATE_VARIABLES: [&str; 4] =
    ["NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR", "SSL_CERT_FILE"];

/// A process that is ready to start.
pub(super) struct Invocation {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    pub variables: BTreeMap<String, OsString>,
    pub directory: PathBuf,
    /// Whether `program` is our launcher, which runs the command in its turn.
    pub is_launcher: bool,
}

impl Invocation {
    pub fn of(
        stdio: &StdioTransport,
        pass_env: &[String],
    ) -> Result<Self, Box<dyn std::error::Error>> {
        let names = INHERITED.iter().copied().chain(CERTIFICATE_VARIABLES);
        let names = names.chain(pass_env.iter().map(String::as_str));
        let mut variables: BTreeMap<String, OsString> =
            names.filter_map(|name| Some((name.to_owned(), env::var_os(name)?))).collect();
        variables
            .extend(stdio.env.iter().map(|(name, value)| (name.clone(), value.expose().into())));

        let directory = std::path::absolute(stdio.cwd.as_deref().unwrap_or(".".as_ref()))?;
        if !directory.is_dir() {
            return Err(format!("its directory `{}` does not exist", directory.display()).into());
        }
        // Looked up here so that `npx` finds `npx.cmd` on Windows.
        let program =
            which::which_in(&stdio.command, variables.get("PATH"), &directory).map_err(|_| {
                if stdio.command.contains(' ') {
                    "no such program; no shell reads the command, so give its arguments separately"
                } else {
                    "no such program in PATH, or it is not executable"
                }
            })?;

        let arguments = stdio.args.iter().map(|arg| arg.expose().into()).collect();
        Ok(Self { program, arguments, variables, directory, is_launcher: false })
    }
}
