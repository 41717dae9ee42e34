use std::env;

use anyhow::Result;

use crate::{
    Bench,
    agents::{PYDANTIC_AI, RIG, WITH_MIMALLOC},
    measure::{Contender, Figures, OURS},
    process::{Meter, isolated, run_expecting, sibling},
    report::Goal::AtLeast,
    upstream::{SERVE_STDIO, Script, Shape},
};

pub fn beside_peers(bench: &Bench) -> Result<()> {
    let url = bench.upstream.stateless(20);
    for (title, script, times_pydantic_ai) in
        [("One call", Script::ONE_CALL, 50.0), ("40 turns of 5 calls", Script::LONG, 20.0)]
    {
        let all = case(bench, title, &[OURS, WITH_MIMALLOC, RIG, PYDANTIC_AI], &[&url], script, 1)?;
        for (peer, times) in [(RIG, 2.0), (PYDANTIC_AI, times_pydantic_ai)] {
            let what = format!("Agent, {}: CPU of {peer} ÷ ours", title.to_lowercase());
            bench.report.goal(&what, AtLeast(times), (&all, peer), |ours, it| it.cpu / ours.cpu);
        }
    }
    Ok(())
}

pub fn sizes(bench: &Bench) -> Result<()> {
    let (url, both, one_call) = (bench.upstream.stateless(20), [OURS, RIG], Script::ONE_CALL);
    for (size, shape) in Shape::LARGE {
        case(bench, &format!("One call, {size}"), &both, &[&url], Script { shape, ..one_call }, 1)?;
    }
    for tools in [200, 2000] {
        let (title, url) = (format!("One call, {tools} tools"), bench.upstream.stateless(tools));
        case(bench, &title, &both, &[&url], Script { tools, ..one_call }, 1)?;
    }
    let sessions = bench.upstream.with_sessions();
    case(bench, "One call, older server with sessions", &both, &[&sessions], one_call, 1)?;
    let announcing = bench.upstream.announcing();
    case(
        bench,
        "One call, server that announces changes",
        &[OURS, RIG, PYDANTIC_AI],
        &[&announcing],
        one_call,
        1,
    )?;
    for runs in [100, 1000] {
        case(bench, &format!("One call, {runs} runs at once"), &both, &[&url], one_call, runs)?;
    }
    let program = env::current_exe()?.display().to_string();
    let stdio = [&program, SERVE_STDIO];
    case(bench, "40 turns of 5 calls, stdio", &[OURS], &stdio, Script::LONG, 1)?;

    let mut command = isolated(sibling("mcp-agent")?, &env::temp_dir());
    command.env("OPENAI_BASE_URL", bench.upstream.model()).env("OPENAI_API_KEY", "unused");
    command
        .env("MCP_AUTHORIZATION_TOKEN", "user-1.signature")
        .args(["--model", "openai-chat:gpt-4o"]);
    command.args(["--mcp", &url, &format!("user-1 {one_call}")]);
    let run = || run_expecting(&mut command, "done user-1").map(drop);
    bench.compare("One call, `mcp-agent`", 0.3, [Contender::repeating(Meter::Commands, run)])?;
    Ok(())
}

fn case(
    bench: &Bench,
    title: &str,
    names: &[&'static str],
    server: &[&str],
    script: Script,
    concurrency: usize,
) -> Result<Vec<Figures>> {
    let names = names.iter().filter(|_| bench.wants(title));
    let agents =
        names.filter_map(|name| bench.agent(name, server, script, concurrency).transpose());
    bench.compare(title, 0.6, agents.collect::<Result<Vec<_>>>()?)
}
