use std::env;

use anyhow::Result;

use crate::{
    Bench,
    agents::{PAUSING, PYDANTIC_AI, RIG, STREAMING, WHOLE_RESULTS},
    measure::{Contender, Figures, OURS},
    process::{Meter, isolated, run_expecting, sibling},
    report::Goal::AtLeast,
    upstream::{SERVE_STDIO, Script, Shape},
};

/// A little under what an agent keeps of a result by default.
const KEPT_BYTES: usize = 95_000;

pub fn beside_peers(bench: &Bench) -> Result<()> {
    let (url, announcing) = (bench.upstream.stateless(20), bench.upstream.announcing());
    let goal = |title: &str, all: &[Figures], peer, times| {
        let what = format!("Agent, {title}: CPU of {peer} ÷ ours");
        bench.report.goal(&what, AtLeast(times), (all, peer), |ours, it| it.cpu / ours.cpu);
    };
    let names = [OURS, PAUSING, RIG, PYDANTIC_AI];
    let all = case(bench, "One call", &names, &[&url], Script::ONE_CALL, 1)?;
    goal("one call", &all, RIG, 6.0);
    goal("one call", &all, PYDANTIC_AI, 50.0);

    let title = "One call, server that announces changes";
    let all = case(bench, title, &[OURS, RIG, PYDANTIC_AI], &[&announcing], Script::ONE_CALL, 1)?;
    goal("one call to a server that announces changes", &all, RIG, 5.0);

    let names = [OURS, STREAMING, RIG, PYDANTIC_AI];
    let all = case(bench, "200 calls in 40 turns", &names, &[&url], Script::LONG, 1)?;
    goal("200 calls", &all, RIG, 12.0);
    goal("200 calls, streaming", all.get(1..).unwrap_or(&[]), RIG, 10.0);
    goal("200 calls", &all, PYDANTIC_AI, 75.0);

    let (title, names) = ("One call, 5 MiB of text", [OURS, WHOLE_RESULTS, RIG]);
    let all = case(bench, title, &names, &[&url], large(Shape::text(5 << 20)), 1)?;
    goal("5 MiB of text", &all, RIG, 3.0);
    Ok(())
}

fn large(shape: Shape) -> Script {
    Script { shape, kept_bytes: KEPT_BYTES, ..Script::ONE_CALL }
}

pub fn sizes(bench: &Bench) -> Result<()> {
    let (url, both, one_call) = (bench.upstream.stateless(20), [OURS, RIG], Script::ONE_CALL);
    for (size, shape) in [0, 2, 3].map(|index| Shape::LARGE[index]) {
        case(bench, &format!("One call, {size}"), &both, &[&url], large(shape), 1)?;
    }
    // With more than Chat Completions takes, our agent would search and rig would not.
    let tools = 128;
    let (title, crowded) = (format!("One call, {tools} tools"), bench.upstream.stateless(tools));
    case(bench, &title, &both, &[&crowded], Script { tools, ..one_call }, 1)?;
    let sessions = bench.upstream.with_sessions();
    case(bench, "One call, older server with sessions", &both, &[&sessions], one_call, 1)?;
    for runs in [100, 1000] {
        case(bench, &format!("One call, {runs} runs at once"), &both, &[&url], one_call, runs)?;
    }
    let program = env::current_exe()?.display().to_string();
    let stdio = [&program, SERVE_STDIO];
    case(bench, "200 calls in 40 turns, stdio", &[OURS], &stdio, Script::LONG, 1)?;

    bench.compare("One call, `mcp-agent`", 0.3, [from_the_shell(bench, &url)?])?;
    Ok(())
}

/// Each run is a new process, which knows nothing of the server.
pub fn from_the_shell(bench: &Bench, url: &str) -> Result<Contender<'static>> {
    let mut command = isolated(sibling("mcp-agent")?, &env::temp_dir());
    command.env("OPENAI_BASE_URL", bench.upstream.model()).env("OPENAI_API_KEY", "unused");
    command.env("MCP_AUTHORIZATION_TOKEN", "user-1.signature");
    command.args(["--model", "openai-chat:gpt-4o", "--mcp", url]);
    command.arg(format!("user-1 {}", Script::ONE_CALL));
    let run = move || run_expecting(&mut command, "done user-1").map(drop);
    Ok(Contender::repeating(Meter::Commands, run))
}

pub fn case(
    bench: &Bench,
    title: &str,
    names: &[&'static str],
    server: &[&str],
    script: Script,
    concurrency: usize,
) -> Result<Vec<Figures>> {
    let names = names.iter().filter(|_| bench.wants(title));
    let agents = names.filter_map(|&name| {
        let is_cut = name == OURS;
        let script =
            if is_cut { script } else { Script { kept_bytes: script.shape.bytes, ..script } };
        bench.agent(name, server, script, concurrency).transpose()
    });
    bench.compare(title, 0.6, agents.collect::<Result<Vec<_>>>()?)
}
