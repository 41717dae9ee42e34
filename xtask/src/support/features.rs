//! Which of the workspace's features a command builds.

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Run, cargo, is_ci};

/// Its SDK is large, and it changes the features of tokio. Building both with and without it would
/// compile nearly everything twice, so each command makes one choice for all its builds.
const TEMPORAL: &str = "mcp-capability/temporal";

/// Each package's name, and its features as `PACKAGE/FEATURE`.
pub struct Features(pub Vec<(String, Vec<String>)>);

impl Features {
    /// All but `temporal`. CI has that one too, since it goes on to the interop tests.
    pub fn usual() -> Result<Self> {
        let mut features = Self::all()?;
        if !is_ci() {
            features.0.iter_mut().for_each(|(_, names)| names.retain(|name| name != TEMPORAL));
        }
        Ok(features)
    }

    pub fn all() -> Result<Self> {
        let metadata: Value =
            serde_json::from_str(&cargo("metadata --no-deps --format-version 1").text()?)?;
        let mut packages = Vec::new();
        for package in metadata["packages"].as_array().context("cargo lists packages")? {
            let name = package["name"].as_str().context("a package has a name")?;
            let features = package["features"].as_object().context("a package has features")?;
            let features = features.keys().filter(|feature| *feature != "default");
            packages.push((name.into(), features.map(|it| format!("{name}/{it}")).collect()));
        }
        Ok(Self(packages))
    }

    /// Selects the whole workspace, with these features.
    pub fn flags(&self) -> String {
        let names: Vec<_> = self.0.iter().flat_map(|(_, names)| names.clone()).collect();
        format!("--workspace --features={}", names.join(","))
    }

    /// Flags that give every dependency the features that it has in the tests, so that none is
    /// compiled again. Cargo counts the features of dev-dependencies only if a test or an example
    /// is selected.
    pub fn as_the_tests(&self) -> String {
        format!("{} --example conformance_client", self.flags())
    }
}
