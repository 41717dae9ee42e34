//! The side of `agents.rs` that the Rust agents share.

use std::{
    cell::Cell,
    io,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use futures_util::{TryStreamExt, stream::FuturesUnordered};

/// Makes a token as long as a real one, which an agent must keep from the model.
const SIGNATURE: &str = "4f9c2b7e1d8a4c3f9b6e5d2a7c1f8e3b";

/// Carries out orders until the input ends. `run` takes a token and a prompt, and gives the answer.
pub async fn obey(run: impl AsyncFn(String, String) -> Result<String>) -> Result<()> {
    let users = Cell::new(0);
    // Waits on another thread, so that the pools notice connections that close meanwhile.
    while let Some(order) = tokio::task::spawn_blocking(|| io::stdin().lines().next()).await? {
        let order = order?;
        let [length, concurrency, script] = order.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            bail!("a bad order: {order}");
        };
        let end = Instant::now() + Duration::from_millis(length.parse()?);
        let lane = async |_| {
            let mut latencies = Vec::new();
            while latencies.is_empty() || Instant::now() < end {
                let user = format!("user-{}", users.replace(users.get() + 1));
                let start = Instant::now();
                let answer = run(format!("{user}.{SIGNATURE}"), format!("{user} {script}")).await?;
                latencies.push(start.elapsed().as_micros().to_string());
                ensure!(answer == format!("done {user}"), "{user} got the answer {answer:?}");
            }
            Ok(latencies)
        };
        let lanes: FuturesUnordered<_> = (0..concurrency.parse::<usize>()?).map(lane).collect();
        println!("{}", lanes.try_concat().await?.join(" "));
    }
    Ok(())
}
