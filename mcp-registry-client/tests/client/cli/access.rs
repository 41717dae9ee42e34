use mcp_testkit::json;

use super::Run;
use crate::registry::Registry;

#[test]
fn trust_shows_the_whole_target_and_what_it_grants() {
    let registry = Registry::start();
    let key = registry.cli("keys create ci --role editor").succeeds();
    let editor = |line| {
        let mut command = registry.cli(line);
        command.env("MCP_REGISTRY_API_KEY", &key);
        command
    };
    editor("add a -e TOKEN=s3cret -e NODE_OPTIONS=--require=x.js --cwd /srv -- no-such-program -c")
        .arg("it's one")
        .succeeds();
    editor("connect a").fails("mcp-registry trust");
    editor("trust a").fails("An operator can");
    assert!(editor("list").succeeds().contains("needs trust"));

    let (stdout, stderr) = registry.cli("trust a").exits(0);
    // What is enforced depends on the machine.
    assert!(stderr.contains("Confinement"), "{stderr}");
    let varies = r"(?m)^(Confinement|Enforced|Not enforced|No new files|Usable by) .*\n";
    insta::with_settings!({filters => [(varies, "")]}, {
        insta::assert_snapshot!(stderr + &stdout);
    });
    assert_eq!(editor("get a --json").json()["trusted"], true);
}

#[test]
fn a_callers_key_is_limited_deactivated_and_revoked() {
    let registry = Registry::start();
    registry.cli("add a:1 -- x").succeeds();
    registry.cli("add b -- x").succeeds();
    let line =
        "keys create agent --server b --tool a:1:read --tool a:1:list --expires-in-days 2 --json";
    let key = registry.cli(line).json();
    assert_eq!(key["role"], "caller");
    assert!(key["expiresAt"].is_string());

    let list = registry.cli("keys").succeeds();
    assert!(list.contains("b, a:1 (") && !list.contains(key["value"].as_str().unwrap()), "{list}");
    assert_eq!(registry.cli("keys deactivate agent --json").json()["valid"], false);
    assert_eq!(registry.cli(&format!("keys activate {} --json", key["id"])).json()["valid"], true);
    registry.cli("keys create agent").succeeds();
    registry.cli("keys revoke agent").fails("several keys have that name");
    registry.cli(&format!("keys revoke {}", key["id"])).succeeds();
    assert_eq!(registry.cli("keys get agent --json").json()["role"], "caller");
}

#[test]
fn a_project_keeps_its_servers_and_keys_apart() {
    let registry = Registry::start();
    let created = registry.cli("projects create team --json").json();
    registry.cli("projects update team --name crew -d Ours").succeeds();
    registry.cli("add a --project crew -- x").succeeds();
    assert_eq!(registry.cli("list --json").json(), json!([]));
    assert_eq!(registry.cli("keys --project crew --json").json()[0]["id"], created["apiKey"]["id"]);

    let key = created["apiKey"]["value"].as_str().unwrap();
    assert_eq!(registry.cli("list --json").env("MCP_REGISTRY_API_KEY", key).json()[0]["name"], "a");
    assert!(registry.cli("projects").succeeds().contains("Ours"));
    registry.cli("projects remove crew").succeeds();
    registry.cli("list --project crew").fails("no project has the name or id");
}
