//! Servers as most are: behind TLS, and far away.

use std::{thread, time::Duration};

use anyhow::Result;

use super::{CONNECTIONS, agent};
use crate::{
    Bench,
    agents::RIG,
    gateways::Gateways,
    measure::{Figures, OURS},
    report::Goal::AtMost,
    upstream::{Link, ROUND_TRIP, Script, Shape},
};

/// About what a model takes between two calls.
const PAUSE: Duration = Duration::from_secs(6);

pub fn run(bench: &Bench) -> Result<()> {
    for (name, link) in Link::ALL {
        let url = bench.upstream.over(link);
        let title = format!("Agent, one call, {name}");
        let all = agent::case(bench, &title, &[OURS, RIG], &[&url], Script::ONE_CALL, 1)?;
        if link == Link::SlowHttp2 {
            // The call itself takes one.
            let trips = |it: &Figures, _: &_| (it.p50 / ROUND_TRIP.as_secs_f64()).floor() - 1.0;
            let what = "Agent: round trips before the first model request";
            bench.report.goal(what, AtMost(1.0), (&all, OURS), trips);
            let title = format!("`mcp-agent`, first contact, {name}");
            let all = bench.compare(&title, 0.3, [agent::from_the_shell(bench, &url)?])?;
            let trips = |it: &Figures, _: &_| (it.p50 / ROUND_TRIP.as_secs_f64()).floor() - 3.0;
            let what = "The same on first contact, besides the handshakes of TCP and TLS";
            bench.report.goal(what, AtMost(1.0), (&all, OURS), trips);
        }

        let gateways = Gateways::start(bench, &url)?;
        let title = format!("Gateway, 100 bytes, {name}");
        bench.compare(&title, 0.6, gateways.all(CONNECTIONS, Shape::default())?)?;
        let title = format!("Gateway, 5 MiB of text, {name}");
        bench.compare(&title, 0.4, gateways.all(1, Shape::text(5 << 20))?)?;
        if matches!(link, Link::SlowHttp1 | Link::SlowHttp2) {
            after_a_pause(bench, &format!("Gateway, one call after 6 s, {name}"), &gateways)?;
        }
    }
    Ok(())
}

/// It is timed once, since each round takes a pause.
fn after_a_pause(bench: &Bench, title: &str, gateways: &Gateways) -> Result<()> {
    if bench.wants(title) {
        let mut all = gateways.all(1, Shape::default())?;
        let mut call =
            || all.iter_mut().map(|it| it.measure(Duration::ZERO)).collect::<Result<Vec<_>>>();
        call()?;
        thread::sleep(PAUSE);
        bench.report.print_case(title, &call()?);
    }
    Ok(())
}
