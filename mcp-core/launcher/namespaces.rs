//! Gives the command a view of its own: of the files, of the processes and, if asked, of the network.

use std::{
    collections::BTreeSet,
    env,
    ffi::OsString,
    fs,
    os::unix::{ffi::OsStringExt, fs::symlink},
    path::{Path, PathBuf},
};

use caps::{CapSet, Capability};
use nix::{
    mount::{MntFlags, MsFlags, mount, umount2},
    sched::{CloneFlags, unshare},
    sys::statvfs::{FsFlags, statvfs},
    unistd::{getegid, geteuid, pivot_root},
};

use super::{
    During, Result,
    plan::{Access, Plan},
};

/// Where the new root is put together. It exists everywhere, and no rule takes its files from it.
const STAGE: &str = "/proc";
/// Through these, root can have the kernel run a program or stop the machine, with no capability.
const KERNEL_CONTROLS: [&str; 4] = ["/proc/bus", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"];
const DESCRIPTOR_LINKS: [(&str, &str); 4] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
];
const NOTHING: Option<&str> = None;

/// Makes our next child the first process of a new namespace, with the right to mount.
pub fn prepare() -> Result<()> {
    // In a user namespace, root would lose its rights to the files of other users.
    if !caps::has_cap(None, CapSet::Effective, Capability::CAP_SYS_ADMIN)? {
        let (user, group) = (geteuid(), getegid());
        unshare(CloneFlags::CLONE_NEWUSER).during("make a user namespace")?;
        let maps = [
            ("setgroups", "deny".into()),
            ("uid_map", format!("{user} {user} 1")),
            ("gid_map", format!("{group} {group} 1")),
        ];
        for (file, text) in maps {
            fs::write(format!("/proc/self/{file}"), text).during("set up a user namespace")?;
        }
        for set in [CapSet::Inheritable, CapSet::Ambient] {
            caps::raise(None, set, Capability::CAP_SYS_ADMIN)?;
        }
    }
    unshare(CloneFlags::CLONE_NEWPID).during("make a process namespace")
}

pub fn enter(plan: &Plan) -> Result<()> {
    let mut kinds = CloneFlags::CLONE_NEWNS;
    kinds.set(CloneFlags::CLONE_NEWNET, plan.denies_network);
    unshare(kinds).during("make a mount namespace")?;
    // A disk that is mounted later would appear writable, even inside a read-only path.
    let propagation = if plan.is_narrowed() { MsFlags::MS_PRIVATE } else { MsFlags::MS_SLAVE };
    mount(NOTHING, "/", NOTHING, MsFlags::MS_REC | propagation, NOTHING).during("change mounts")?;

    let mount_points = mount_points()?;
    let mut empty_folders = vec![PathBuf::from("/")];
    mount_empty(Path::new(STAGE), "mode=755")?;
    for (path, access) in &plan.rules {
        let target = staged(path);
        match access {
            _ if path.starts_with("/proc") || !path.exists() => {}
            Access::Hidden if path.is_dir() => {
                mount_empty(&target, "mode=311")?;
                empty_folders.push(path.clone());
            }
            Access::Hidden => {
                // A device that may not be opened.
                bind(Path::new("/dev/null"), &target)?;
                make_read_only(&target, MsFlags::MS_NODEV)?;
            }
            _ if path == Path::new("/dev/shm") => mount_empty(&target, "mode=1777")?,
            Access::Write => bind(path, &target)?,
            Access::Read => {
                bind(path, &target)?;
                make_read_only(&target, MsFlags::empty())?;
                let inside = mount_points.iter().filter(|point| point.starts_with(path));
                for point in inside.map(|it| staged(it)).filter(|it| statvfs(it).is_ok()) {
                    make_read_only(&point, MsFlags::empty())?;
                }
            }
        }
    }
    let proc = staged(Path::new("/proc"));
    fs::create_dir_all(&proc)?;
    pin_ancestors(plan, &proc)?;
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    mount(Some("proc"), &proc, Some("proc"), flags, NOTHING).during("mount /proc")?;

    env::set_current_dir(STAGE)?;
    pivot_root(".", ".").during("change the root")?;
    umount2(".", MntFlags::MNT_DETACH).during("let go of the old root")?;
    env::set_current_dir("/")?;
    finish_root(plan, &empty_folders)
}

fn finish_root(plan: &Plan, empty_folders: &[PathBuf]) -> Result<()> {
    let descriptors = DESCRIPTOR_LINKS.map(|(link, target)| (link.into(), target.into()));
    // Each fails where the path is visible already, which is as good.
    for (link, target) in plan.links.iter().chain(&descriptors).filter(|_| plan.is_narrowed()) {
        let _ = link.parent().map(fs::create_dir_all);
        let _ = symlink(target, link);
    }
    let _ = fs::create_dir_all(&plan.directory);

    let root_is_bound = plan.rules.contains_key(Path::new("/"));
    for folder in &empty_folders[usize::from(root_is_bound)..] {
        make_read_only(folder, MsFlags::empty())?;
    }
    let controls = KERNEL_CONTROLS.iter().map(Path::new);
    for control in controls.filter(|control| geteuid().is_root() && control.exists()) {
        bind(control, control)?;
        make_read_only(control, MsFlags::empty())?;
    }
    Ok(())
}

/// Keeps the folders above a protected path from being renamed. Otherwise a command could move
/// `~/.config` aside, and find the login unprotected at its next start.
///
/// The kernel refuses to rename a mount point. Mounting on the folder where the command sees it
/// would make moves into it fail too. So we mount on it in a second view, which `/proc` then covers.
fn pin_ancestors(plan: &Plan, cover: &Path) -> Result<()> {
    let protected = plan.rules.iter().filter(|(_, access)| **access < Access::Write);
    let ancestors: BTreeSet<_> = protected.flat_map(|(path, _)| path.ancestors().skip(1)).collect();
    let mut in_view = None;
    let mut by_parent: Vec<_> =
        ancestors.iter().filter_map(|it| Some((it.parent()?, it.file_name()?))).collect();
    // The root comes first, and so is copied before it holds any of these views.
    by_parent.sort();
    for (parent, name) in by_parent {
        if plan.access(parent) == Some(Access::Write) && staged(parent).join(name).is_dir() {
            if in_view.replace(parent) != Some(parent) {
                bind(&staged(parent), cover)?;
            }
            mount_empty(&cover.join(name), "mode=0")?;
        }
    }
    Ok(())
}

fn staged(path: &Path) -> PathBuf {
    Path::new(STAGE).join(path.strip_prefix("/").unwrap_or(path))
}

fn mount_empty(target: &Path, options: &str) -> Result<()> {
    fs::create_dir_all(target)?;
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    mount(Some("tmpfs"), target, Some("tmpfs"), flags, Some(options))
        .during(format!("cover {}", target.display()))
}

fn bind(source: &Path, target: &Path) -> Result<()> {
    if source.is_dir() {
        fs::create_dir_all(target)?;
    } else if !target.exists() {
        target.parent().map(fs::create_dir_all).transpose()?;
        fs::File::create_new(target)?;
    }
    mount(Some(source), target, NOTHING, MsFlags::MS_BIND | MsFlags::MS_REC, NOTHING)
        .during(format!("mount {}", source.display()))
}

fn make_read_only(target: &Path, mut flags: MsFlags) -> Result<()> {
    // In a user namespace, a remount that would lift one of these is refused.
    let present = statvfs(target)?.flags();
    let kept = [
        (FsFlags::ST_NOSUID, MsFlags::MS_NOSUID),
        (FsFlags::ST_NODEV, MsFlags::MS_NODEV),
        (FsFlags::ST_NOEXEC, MsFlags::MS_NOEXEC),
    ];
    flags.extend(kept.iter().filter(|(flag, _)| present.contains(*flag)).map(|(_, flag)| *flag));
    flags |= MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY;
    match mount(NOTHING, target, NOTHING, flags, NOTHING) {
        // It is listed as a mount point, but lies under a later mount.
        Err(nix::Error::EINVAL) => Ok(()),
        outcome => outcome.during(format!("make {} read-only", target.display())),
    }
}

fn mount_points() -> Result<Vec<PathBuf>> {
    let table = fs::read("/proc/self/mounts")?;
    let fields = table.split(|it| *it == b'\n').filter_map(|it| it.split(|it| *it == b' ').nth(1));
    Ok(fields.map(unescape).filter(|point| !point.starts_with("/proc")).collect())
}

/// The table writes a space as `\040`, and a backslash as `\134`.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut path = parts.next().unwrap_or_default().to_vec();
    for (octal, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        path.push(octal.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}
