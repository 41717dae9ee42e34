//! Reads an audit log that `apply` has filled, with one event for each server that it changed.

use anyhow::Result;

use super::team::{apply_file, project_file, time_command, time_page};
use crate::{Bench, registry::Registry};

const SERVERS: usize = 10_000;

pub fn run(bench: &Bench) -> Result<()> {
    let registry = Registry::new(None)?;
    registry.add("oldest", &[&bench.upstream.stateless(20)])?;
    for rounds in [0..10, 10..100] {
        let count = rounds.end * SERVERS;
        for round in rounds {
            apply_file(&registry, &project_file(bench, SERVERS, &round.to_string())?)?;
        }
        let title = |what| format!("{count} events: {what}");
        time_command(bench, &title("`audit`"), &registry, &["audit"], "server.update")?;
        time_page(bench, &title("console"), &registry, "/audit", "server.update")?;
        // Its one event is at the far end, so the whole log is read.
        let one = ["audit", "--server", "oldest", "--since", "7d"];
        time_command(bench, &title("`audit --server`"), &registry, &one, "server.create")?;
        let page = "/audit?server=oldest";
        time_page(bench, &title("console, one server"), &registry, page, "server.create")?;
    }
    Ok(())
}
