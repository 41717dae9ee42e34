//! Builds the launcher that confines a registry's commands, for the `confine` feature.
//!
//! Entering namespaces takes a process with one thread, and so a program of its own. An application
//! that embeds the registry has none to offer, and Cargo cannot make a library depend on one. So
//! this build script is that program too: run by Cargo, it copies itself to where the library
//! includes it from. Run with arguments, it is the launcher.

use std::process::ExitCode;

#[cfg(all(feature = "confine", target_os = "linux"))]
mod launcher;

fn main() -> std::io::Result<ExitCode> {
    #[cfg(all(feature = "confine", target_os = "linux"))]
    if let Some(role) = std::env::args_os().nth(1) {
        return Ok(launcher::run(&role.to_string_lossy()));
    }
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "confine")]
    provide_launcher()?;
    Ok(ExitCode::SUCCESS)
}

#[cfg(feature = "confine")]
fn provide_launcher() -> std::io::Result<()> {
    use std::env::{consts, current_exe, var};

    let setting = |name| var(name).map_err(std::io::Error::other);
    if setting("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    let launcher = format!("{}/launcher", setting("OUT_DIR")?);
    if consts::OS == "linux" && setting("CARGO_CFG_TARGET_ARCH")? == consts::ARCH {
        return std::fs::copy(current_exe()?, launcher).map(drop);
    }
    println!("cargo::warning=a registry that is cross-compiled cannot confine its commands");
    std::fs::write(launcher, "")
}
