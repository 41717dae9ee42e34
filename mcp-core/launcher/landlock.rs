//! Restricts the command with Landlock, which needs no privilege.

use std::path::Path;

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetStatus, Scope,
};

use super::{
    Result,
    plan::{Access, Plan},
};

/// The versions of Landlock from which it covers more of what we need.
pub const COVERS_TRUNCATION: u8 = 3;
pub const COVERS_SIGNALS: u8 = 6;
pub const COVERS_SOCKETS: u8 = 9;

/// The newest version that matters to us and that the kernel has, or 0.
///
/// Version 1 does not count: it lets no file move between folders, which package managers need.
pub fn version() -> u8 {
    let strict = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let has = |access| strict().handle_access(access).is_ok();
    let versions = [
        (COVERS_SOCKETS, has(AccessFs::ResolveUnix)),
        (COVERS_SIGNALS, strict().scope(Scope::Signal).is_ok()),
        (COVERS_TRUNCATION, has(AccessFs::Truncate)),
        (2, has(AccessFs::Refer)),
    ];
    versions.iter().find(|(_, is_there)| *is_there).map_or(0, |(version, _)| *version)
}

pub fn restrict(plan: &Plan) -> Result<()> {
    let abi = ABI::from(i32::from(plan.landlock_version));
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(abi))?;
    if plan.landlock_version >= COVERS_SIGNALS {
        ruleset = ruleset.scope(Scope::Signal)?;
        if plan.is_narrowed() || plan.denies_network {
            ruleset = ruleset.scope(Scope::AbstractUnixSocket)?;
        }
    }
    let mut ruleset = ruleset.create()?;
    for (path, access) in plan.rules.iter().filter(|(_, access)| **access > Access::Hidden) {
        allow(&mut ruleset, plan, abi, path, *access)?;
    }
    match ruleset.restrict_self()?.ruleset {
        RulesetStatus::NotEnforced => Err("the kernel does not enforce Landlock".into()),
        _ => Ok(()),
    }
}

/// Landlock only allows, and always a whole tree. So a folder with a stricter rule somewhere inside
/// gets only what that rule leaves, and each of its other entries is allowed by itself.
fn allow(
    ruleset: &mut RulesetCreated,
    plan: &Plan,
    abi: ABI,
    path: &Path,
    access: Access,
) -> Result<()> {
    // An entry may be gone by now, and a link is judged by where it leads.
    let Some(opened) = PathFd::new(path).ok().filter(|_| !path.is_symlink()) else { return Ok(()) };
    let strictest = plan.rules_inside(path).map(|(_, access)| *access).fold(access, Access::min);
    let rights: BitFlags<AccessFs> = match strictest {
        // Without this, a server that is given the home folder could not list it.
        Access::Hidden => AccessFs::ReadDir.into(),
        Access::Read => AccessFs::from_read(abi),
        Access::Write => AccessFs::from_all(abi),
    };
    (&mut *ruleset).add_rule(PathBeneath::new(opened, rights))?;
    if strictest < access {
        for entry in plan.entries(path).iter().filter(|entry| !plan.rules.contains_key(*entry)) {
            allow(ruleset, plan, abi, entry, access)?;
        }
    }
    Ok(())
}

/// Abstract sockets, such as X11's, have no path that a mount could hide. Older kernels ignore this.
pub fn close_abstract_sockets() -> Result<()> {
    if version() >= COVERS_SIGNALS {
        Ruleset::default().scope(Scope::AbstractUnixSocket)?.create()?.restrict_self()?;
    }
    Ok(())
}
