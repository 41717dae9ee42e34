use std::time::Instant;

use anyhow::{Result, ensure};
use serde::de::IgnoredAny;
use tempfile::TempDir;

use super::CONNECTIONS;
use crate::{
    Bench,
    contextforge::{Installation, NAME as FORGE},
    load,
    measure::{Contender, Figures, OURS},
    process::Process,
    registry::{PAGE_SIZE, Registry},
    report::Goal::{AtLeast, AtMost},
};

pub fn beside_peer(bench: &Bench) -> Result<()> {
    let home = TempDir::new()?;
    let installation = bench.options.contextforge.as_deref().map(Installation::new).transpose()?;
    let lists = list(bench, &Registry::start(home.path(), None)?, installation.as_ref())?;

    // Both have made their databases by now, and Python has compiled its modules.
    let (title, mut ours, mut theirs) = ("Start to ready", Vec::new(), Vec::new());
    for _ in (0..bench.options.rounds).filter(|_| bench.wants(title)) {
        ours.push(time_start(OURS, || Ok(Registry::start(home.path(), None)?.process))?);
        if let Some(installation) = &installation {
            theirs.push(time_start(FORGE, || Ok(installation.start()?.process))?);
        }
    }
    let starts = [ours, theirs].into_iter().filter(|rounds| !rounds.is_empty());
    let starts: Vec<_> = starts.map(|rounds| Figures::median(&rounds)).collect();
    bench.report.print_case(title, &starts);

    let report = &bench.report;
    let what = "Registry list: our requests a second ÷ those of ContextForge";
    report.goal(what, AtLeast(50.0), (&lists, FORGE), |ours, it| ours.per_second / it.per_second);
    let what = "Start to ready: time of ContextForge ÷ ours";
    report.goal(what, AtLeast(50.0), (&starts, FORGE), |ours, it| it.p50 / ours.p50);
    let what = "Our memory under the list load, in MiB";
    report.goal(what, AtMost(64.0), (&lists, OURS), |ours, _| ours.mebibytes.unwrap_or(f64::NAN));
    Ok(())
}

/// Our page is full. That of ContextForge holds one row, which is its best case.
fn list(bench: &Bench, registry: &Registry, peer: Option<&Installation>) -> Result<Vec<Figures>> {
    let upstream = bench.upstream.stateless(20);
    for index in 0..PAGE_SIZE {
        registry.add(&format!("server{index}"), &[&upstream])?;
    }
    let ours = |length| registry.list(1, CONNECTIONS, length);
    let mut contenders = vec![Contender::new(OURS, registry.process.meter(), ours)];

    let forge = peer.map(Installation::start).transpose()?;
    if let Some((installation, forge)) = peer.zip(forge.as_ref()) {
        let (key, url) = (installation.key()?, format!("{}/gateways", forge.url));
        forge.add(&key, "echo", &upstream)?;
        contenders.push(Contender::new(FORGE, forge.process.meter(), move |length| {
            load::run(CONNECTIONS, length, async |client, _, _| {
                let response = load::send(client.get(&url).bearer_auth(&key)).await?;
                let rows = response.json::<Vec<IgnoredAny>>().await?.len();
                ensure!(rows == 1, "the page has {rows} rows");
                Ok(())
            })
        }));
    }
    bench.compare("List, 32 connections", 2.0, contenders)
}

fn time_start(name: &'static str, start: impl FnOnce() -> Result<Process>) -> Result<Figures> {
    let begun = Instant::now();
    let process = start()?;
    let (seconds, meter) = (begun.elapsed().as_secs_f64(), process.meter());
    let (cpu, mebibytes) = (meter.cpu()?.as_secs_f64(), meter.take_peak_mebibytes()?);
    Ok(Figures { name, cpu, p50: seconds, p99: seconds, per_second: 1.0 / seconds, mebibytes })
}
