//! Runs the launcher that `build.rs` has built, and finds out what it can do on this system.

use std::{
    ffi::OsString,
    fs::File,
    io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use super::Invocation;
use crate::registry::Means;

/// The first version of Landlock that lets a file move between folders.
const MIN_LANDLOCK_VERSION: u8 = 2;
/// Under this prefix, the command's variables have no effect on the launcher itself.
const VARIABLE_PREFIX: &str = "COMMAND_";

#[derive(Debug)]
pub(super) struct Launcher {
    /// A sealed file in memory, which no command can replace. `path` leads to it.
    _program: File,
    path: PathBuf,
    pub means: Means,
    /// 0 unless Landlock is the means.
    pub landlock_version: u8,
    pub refusals: Vec<String>,
}

impl Launcher {
    pub fn load(tries_namespaces: bool, max_landlock_version: u8) -> Result<Self, String> {
        let unusable = |error: io::Error| format!("the launcher cannot run: {error}");
        let (_program, path) = system::load_program().map_err(unusable)?;
        let asked = Command::new(&path).arg("landlock-version").stdin(Stdio::null()).output();
        let version = String::from_utf8_lossy(&asked.map_err(unusable)?.stdout).trim().parse();
        // The launcher of a cross-compiled build is an empty file.
        let version = max_landlock_version.min(version.map_err(|_| "this build has no launcher")?);

        let (means, refusals) = (Means::None, Vec::new());
        let mut launcher = Self { _program, path, means, landlock_version: 0, refusals };
        let candidates = [
            (Means::Namespaces, 0, (!tries_namespaces).then_some("turned off")),
            (Means::Landlock, version, (version < MIN_LANDLOCK_VERSION).then_some("not available")),
        ];
        for (means, version, ruled_out) in candidates {
            (launcher.means, launcher.landlock_version) = (means, version);
            match ruled_out.map_or_else(|| launcher.try_out(), |why| Err(why.into())) {
                Ok(()) => return Ok(launcher),
                Err(why) => launcher.refusals.push(format!("{means}: {why}")),
            }
        }
        Ok(Self { means: Means::None, landlock_version: 0, ..launcher })
    }

    /// Goes through every step but the command, since a system may allow the first and refuse a later.
    fn try_out(&self) -> Result<(), String> {
        let flags = ["--write", "/", "--read", "/sys", "--no-network"].map(OsString::from);
        let mut trial = Command::new(&self.path);
        trial.args(self.arguments("/".as_ref(), flags.into())).env_clear().stdin(Stdio::null());
        let output = trial.output().map_err(|error| error.to_string())?;
        match String::from_utf8_lossy(&output.stderr).trim() {
            _ if output.status.success() => Ok(()),
            "" => Err(output.status.to_string()),
            complaint => Err(complaint.into()),
        }
    }

    /// The launcher's `plan.rs` reads these.
    fn arguments(&self, directory: &Path, flags: Vec<OsString>) -> Vec<OsString> {
        let (registry, version) =
            (std::process::id().to_string(), self.landlock_version.to_string());
        let mut words = vec!["supervise", "--registry", &registry];
        match self.means {
            Means::Namespaces => words.push("--namespaces"),
            Means::Landlock => words.extend(["--landlock", &version]),
            _ => {}
        }
        let directory = ["--directory".into(), directory.into()];
        words.into_iter().map(OsString::from).chain(directory).chain(flags).collect()
    }

    pub fn wrap(&self, command: Invocation, flags: Vec<OsString>) -> Invocation {
        let mut arguments = self.arguments(&command.directory, flags);
        arguments.extend(["--".into(), command.program.into()]);
        arguments.extend(command.arguments);
        let variables = command.variables.into_iter();
        Invocation {
            program: self.path.clone(),
            arguments,
            variables: variables
                .map(|(name, it)| (format!("{VARIABLE_PREFIX}{name}"), it))
                .collect(),
            directory: "/".into(),
            is_launcher: true,
        }
    }
}

pub(super) use system::{is_root, may_write, readable_disks};

#[cfg(target_os = "linux")]
mod system {
    use std::{
        fs,
        io::Write,
        os::{fd::AsRawFd, unix::fs::FileTypeExt},
    };

    use nix::{
        fcntl::{FcntlArg, SealFlag, fcntl},
        sys::memfd::{MFdFlags, memfd_create},
        unistd::{AccessFlags, access},
    };

    use super::*;

    const PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/launcher"));

    pub fn load_program() -> io::Result<(File, PathBuf)> {
        let create = |more| {
            memfd_create("mcp-launcher", MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING | more)
        };
        // Since Linux 6.3 a system may insist on this flag, which older kernels refuse.
        let executable = MFdFlags::from_bits_retain(nix::libc::MFD_EXEC);
        let mut file = File::from(create(executable).or_else(|_| create(MFdFlags::empty()))?);
        file.write_all(PROGRAM)?;
        let seals = SealFlag::F_SEAL_WRITE | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SHRINK;
        fcntl(&file, FcntlArg::F_ADD_SEALS(seals))?;
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        Ok((file, path.into()))
    }

    pub fn is_root() -> bool {
        fs::metadata("/proc/self").is_ok_and(|it| std::os::unix::fs::MetadataExt::uid(&it) == 0)
    }

    pub fn may_write(path: &Path) -> bool {
        access(path, AccessFlags::W_OK).is_ok()
    }

    /// Whoever can read a disk's device can read every file on it.
    pub fn readable_disks() -> Vec<PathBuf> {
        let entries =
            ["/dev", "/dev/mapper"].into_iter().flat_map(fs::read_dir).flatten().flatten();
        let disks = entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_block_device()));
        disks.map(|it| it.path()).filter(|disk| access(disk, AccessFlags::R_OK).is_ok()).collect()
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::*;

    pub fn load_program() -> io::Result<(File, PathBuf)> {
        Err(io::Error::other("it needs Linux"))
    }

    pub fn is_root() -> bool {
        false
    }

    pub fn may_write(_: &Path) -> bool {
        false
    }

    pub fn readable_disks() -> Vec<PathBuf> {
        Vec::new()
    }
}
