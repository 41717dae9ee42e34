//! The official clients use a real server directly and through the gateway, and see the same.

use std::{env, path::PathBuf};

use serde_json::{Value, json};
use tokio::process::Command;

use super::{start, text};
use crate::support::with;

fn peer(path: &str) -> PathBuf {
    PathBuf::from(env::var_os("MCP_INTEROP_DIR").expect("xtask sets MCP_INTEROP_DIR")).join(path)
}

fn script(name: &str) -> String {
    format!("{}/../interop/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// What the client saw at each step of the plan, with the prefix taken off the names.
async fn observe([program, name, mode]: [&str; 3], plan: &Value, way: Value) -> Value {
    let plan = with(plan.clone(), way);
    let mut command = Command::new(peer(program));
    command.env_clear().args([&script(name), mode, &plan.to_string()]).kill_on_drop(true);
    let output = command.output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut seen: Value = serde_json::from_slice(&output.stdout).unwrap();
    for list in ["tools", "prompts"] {
        let items = seen[list].as_array_mut().unwrap();
        for item in items.iter_mut() {
            item["name"] = text(&item["name"]).strip_prefix(text(&plan["prefix"])).into();
            // Revision 2026-07-28 has no such field, and a direct client may speak an older one.
            item.as_object_mut().unwrap().remove("execution");
        }
        items.sort_by_key(|item| item["name"].to_string());
    }
    seen
}

/// `may_fail` is a step that a client of the newest revision cannot take even directly.
async fn compare(launch: Value, plan: Value, may_fail: Option<&str>) {
    let (_storage, registry) = start(|_| {}).await;
    let record = with(json!({"name": "it", "transport": "STDIO"}), launch.clone());
    let path = registry.create(record).await;
    registry.connect(&path).await;
    for [program, name] in [["bin/node", "compare.js"], ["venv/bin/python", "compare.py"]] {
        for mode in ["legacy", "auto"] {
            let client = [program, name, mode];
            let direct = observe(client, &plan, json!({"target": launch, "prefix": ""})).await;
            for (route, prefix) in [("/mcp/it", ""), ("/mcp", "it_")] {
                let key = registry.as_role("caller").await.key;
                let target = json!({"url": format!("{}{route}", registry.url), "key": key});
                let seen =
                    observe(client, &plan, json!({"target": target, "prefix": prefix})).await;
                for (step, expected) in direct.as_object().unwrap() {
                    let place = format!("{step}, by {name} ({mode}) at {route}");
                    if expected.get("failed").is_some() {
                        assert_eq!((mode, Some(step.as_str())), ("auto", may_fail), "{expected}");
                    } else if step == "instructions" {
                        assert!(text(&seen[step]).contains(text(expected).trim()), "{place}");
                    } else {
                        assert_eq!(&seen[step], expected, "{place}");
                    }
                }
            }
        }
    }
    registry.listening.stop().await;
}

mod interop {
    use super::*;

    #[tokio::test]
    #[ignore = "needs cargo xtask test --interop"]
    async fn nothing_of_the_everything_server_is_lost() {
        let server = peer("node_modules/@modelcontextprotocol/server-everything/dist/index.js");
        let plan = json!({
            "calls": {
                "echo": {"message": "hi"},
                "get-resource-links": {"count": 2},
                "get-structured-content": {"location": "Chicago"},
                "get-tiny-image": {},
                "get-roots-list": {},
                "trigger-elicitation-request": {},
                "trigger-sampling-request": {"prompt": "hi"},
                "trigger-long-running-operation": {"duration": 0.2, "steps": 2},
            },
            "prompts": {"simple-prompt": {}, "args-prompt": {"city": "Oslo"}},
            "completion": {
                "prompt": "completable-prompt",
                "argument": {"name": "department", "value": "S"},
            },
        });
        compare(json!({"command": peer("bin/node"), "args": [server, "stdio"]}), plan, None).await;
    }

    #[tokio::test]
    #[ignore = "needs cargo xtask test --interop"]
    async fn nothing_of_a_fastmcp_server_is_lost() {
        let launch =
            json!({"command": peer("venv/bin/python"), "args": [script("fastmcp_desk.py")]});
        let plan = json!({
            "calls": {"add": {"a": 7, "b": 5}, "greet": {}},
            "prompts": {"welcome": {"name": "all"}},
        });
        compare(launch, plan, Some("call greet")).await;
    }
}
