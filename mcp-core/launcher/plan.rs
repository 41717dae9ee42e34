//! What the registry asks for. `connect/policy/confine` writes these arguments.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    ffi::{OsStr, OsString},
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Command,
};

use nix::unistd::Pid;

use super::Result;

/// The command's variables come under this prefix, so that `LD_PRELOAD` does not act on us.
const VARIABLE_PREFIX: &[u8] = b"COMMAND_";
/// How the supervisor names the temporary folder that it has made.
pub const TEMP_VARIABLE: &str = "PRIVATE_TEMP";

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Means {
    Namespaces,
    Landlock,
    #[default]
    None,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Hidden,
    Read,
    Write,
}

#[derive(Default)]
pub struct Plan {
    pub means: Means,
    pub landlock_version: u8,
    pub registry: Option<Pid>,
    /// By canonical path. The nearest rule at or above a file decides, and no rule means hidden.
    pub rules: BTreeMap<PathBuf, Access>,
    /// Symbolic links that must exist, each with its target.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// The user's home, if another folder must stand in for it.
    user_home: Option<PathBuf>,
    /// That folder. Without one, the temporary folder does.
    home: Option<PathBuf>,
    /// Where to make a temporary folder for the command alone.
    pub temp_parent: Option<PathBuf>,
    pub denies_network: bool,
    /// Whether some local socket must be out of reach.
    pub guards_sockets: bool,
    pub directory: PathBuf,
    /// Empty when the registry only wants to know whether the means works here.
    words: Vec<OsString>,
}

impl Plan {
    pub fn from_arguments() -> Result<Self> {
        let mut plan = Self::default();
        let mut arguments = env::args_os().skip(2);
        while let Some(flag) = arguments.next() {
            let mut value = || arguments.next().map(PathBuf::from).ok_or("a flag lacks its value");
            match flag.to_str().unwrap_or_default() {
                "--namespaces" => plan.means = Means::Namespaces,
                "--landlock" => {
                    plan.means = Means::Landlock;
                    plan.landlock_version = value()?.to_string_lossy().parse()?;
                }
                "--registry" => {
                    plan.registry = Some(Pid::from_raw(value()?.to_string_lossy().parse()?));
                }
                "--hide" => plan.rules.extend([(value()?, Access::Hidden)]),
                "--read" => plan.rules.extend([(value()?, Access::Read)]),
                "--write" => plan.rules.extend([(value()?, Access::Write)]),
                "--link" => plan.links.push((value()?, value()?)),
                "--user-home" => plan.user_home = Some(value()?),
                "--home" => plan.home = Some(value()?),
                "--temp-in" => plan.temp_parent = Some(value()?),
                "--no-network" => plan.denies_network = true,
                "--guard-sockets" => plan.guards_sockets = true,
                "--directory" => plan.directory = value()?,
                "--" => plan.words = arguments.by_ref().collect(),
                other => return Err(format!("unknown flag `{other}`").into()),
            }
        }
        if let Some(temp) = env::var_os(TEMP_VARIABLE).map(PathBuf::from) {
            plan.home.get_or_insert_with(|| temp.join("home"));
            plan.rules.insert(temp, Access::Write);
        }
        Ok(plan)
    }

    /// The user's home, and the folder that stands in for it.
    pub fn homes(&self) -> Option<(&Path, &Path)> {
        self.user_home.as_deref().zip(self.home.as_deref())
    }

    /// Whether the command gets named paths, as opposed to everything but some.
    pub fn is_narrowed(&self) -> bool {
        self.rules.get(Path::new("/")) != Some(&Access::Write)
    }

    pub fn access(&self, path: &Path) -> Option<Access> {
        path.ancestors().find_map(|above| self.rules.get(above)).copied()
    }

    /// The rules for what lies inside `folder`.
    pub fn rules_inside(&self, folder: &Path) -> impl Iterator<Item = (&PathBuf, &Access)> {
        self.rules.iter().filter(move |(path, _)| path.starts_with(folder) && *path != folder)
    }

    /// What `folder` holds. If it cannot be listed, that is at least what the rules lead through.
    pub fn entries(&self, folder: &Path) -> BTreeSet<PathBuf> {
        let listed = fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
        let ruled = self.rules_inside(folder).flat_map(|(path, _)| path.ancestors());
        listed.chain(ruled.filter(|it| it.parent() == Some(folder)).map(Path::to_owned)).collect()
    }

    pub fn command(&self) -> Option<Command> {
        let (program, arguments) = self.words.split_first()?;
        let mut command = Command::new(program);
        command.args(arguments).env_clear();
        for (name, value) in env::vars_os() {
            if let Some(name) = name.as_bytes().strip_prefix(VARIABLE_PREFIX) {
                command.env(OsStr::from_bytes(name), value);
            }
        }
        command.envs(self.homes().map(|(_, private)| ("HOME", private)));
        command.envs(env::var_os(TEMP_VARIABLE).map(|temp| ("TMPDIR", temp)));
        Some(command)
    }
}
