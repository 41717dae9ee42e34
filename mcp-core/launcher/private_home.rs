//! Fills a command's own home with links to what it may use of the user's.
//!
//! This runs inside the sandbox, because the command may have left links of its own there.

use std::{fs, os::unix::fs::symlink, path::Path};

use super::plan::{Access, Plan};

pub fn furnish(plan: &Plan) {
    if let Some((real, private)) = plan.homes() {
        mirror(plan, private, real, private);
    }
}

/// Errors are passed over: they mean that the command has put something of its own in that place.
fn mirror(plan: &Plan, private_home: &Path, real: &Path, private: &Path) {
    let _ = fs::create_dir(private);
    for entry in fs::read_dir(private).into_iter().flatten().flatten() {
        let original = real.join(entry.file_name());
        if fs::read_link(entry.path()).is_ok_and(|target| target == original) && !original.exists()
        {
            let _ = fs::remove_file(entry.path());
        }
    }
    for entry in plan.entries(real) {
        let Some(name) = entry.file_name() else { continue };
        if plan.access(&entry) == Some(Access::Hidden) || entry == private_home {
            continue;
        }
        // A folder such as `~/.config` must take new entries, so it is mirrored in its turn.
        if plan.rules_inside(&entry).next().is_some() {
            mirror(plan, private_home, &entry, &private.join(name));
        } else {
            let _ = symlink(&entry, private.join(name));
        }
    }
}
