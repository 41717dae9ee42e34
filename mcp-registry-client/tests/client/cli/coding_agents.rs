//! Real coding agents, set up with what `export` prints and given a scripted model.

mod interop {
    use std::{env, fs, path::Path, process::Command};

    use mcp_testkit::{Era, FakeServer, FakeTool, Reply, json};

    use crate::{
        cli::{Run, interop::peer},
        registry::Registry,
    };

    /// What the agent's model is told after it has called `tool` through the gateway.
    fn call(agent: &str, tool: &str) -> String {
        let ask = FakeTool::from_async("ask", async |call| {
            let schema = json!({"type": "object", "properties": {"name": {"type": "string"}}});
            let form = json!({"message": "Who?", "requestedSchema": schema});
            let answer = call.ask("who", "elicitation/create", form).await?;
            Ok(Reply::text(format!(
                "the user chose to {}",
                answer["action"].as_str().unwrap_or("?")
            )))
        });
        let odd = FakeTool::text("odd", "").raw_definition(r#"{"name":"odd","inputSchema":{}}"#);
        let server = FakeServer::new().era(Era::Legacy).tools([
            ask,
            odd,
            FakeTool::text("count", "twelve apples"),
        ]);
        let registry = Registry::start();
        registry.cli("add shop").arg(server.url()).succeeds();
        registry.cli("connect shop").succeeds();
        let key = registry.cli("keys create agent").succeeds();

        let home = tempfile::tempdir().unwrap();
        let config = home.path().join("exported");
        fs::write(&config, registry.cli("export --for").arg(agent).succeeds()).unwrap();
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../interop/coding_agents.js");
        let mut node = Command::new(peer("bin/node"));
        node.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
        node.env("MCP_REGISTRY_API_KEY", key.trim());
        node.arg(script).arg(agent).arg(config).arg(tool).arg(home.path()).succeeds()
    }

    #[test]
    #[ignore = "needs cargo xtask test --interop"]
    fn claude_code_codex_and_gemini_call_a_tool_beside_an_odd_one() {
        for agent in ["claude-code", "codex", "gemini"] {
            let told = call(agent, "shop_count");
            assert!(told.contains("twelve apples"), "{agent}: {told}");
        }
    }

    /// With nobody at the terminal they cancel or decline, which still takes the whole round trip.
    #[test]
    #[ignore = "needs cargo xtask test --interop"]
    fn claude_code_and_codex_answer_a_servers_question() {
        for agent in ["claude-code", "codex"] {
            let told = call(agent, "shop_ask");
            let is_answered = |action| told.contains(&format!("the user chose to {action}"));
            assert!(["cancel", "decline"].into_iter().any(is_answered), "{agent}: {told}");
        }
    }
}
