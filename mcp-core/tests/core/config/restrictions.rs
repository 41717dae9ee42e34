//! What a file forbids stays forbidden, or its entry is held back.

use mcp_core::{
    config::{Reader, Variables},
    registry::{NewMcpServer, Sandbox, SignInMode},
};

use super::{check, reader, rows};

#[test]
fn every_list_of_an_entry_applies() {
    check(
        r#"{
            "a": {"command": "x", "deniedTools": ["p"], "disabledTools": ["q"], "excludeTools": []},
            "b": {"command": "x", "allowedTools": ["p", "q"], "includeTools": ["q", "r"]},
            "c": {"command": "x", "tools": {"p": false, "q": {"enabled": false}, "r": true}},
            "d": {"command": "x", "tools": {"include": ["p", "q"], "exclude": ["q"]}},
            "e": {"command": "x", "disabledTools": ["*"]},
            "f": {"command": "x", "deniedTools": ["delete_*"]},
            "g": {"command": "x", "sandboxEnabled": true},
            "h": {"command": "x", "pinned": "perhaps"},
            "i": {"command": "x", "tools": "p"},
            "j": {"command": "x", "tools": {"deny": ["p"]}},
            "k": {"command": "x", "tools": {"exclude": "p"}}
        }"#,
        &[
            "a: x []; not p; not q",
            r#"b: x []; only {"q"}"#,
            "c: x []; not p; not q",
            r#"d: x []; only {"p"}"#,
            "e: x []; only {}",
            "f: held back: the file blocks tools by the pattern `delete_*`; list their whole names instead",
            "g: held back: it would run without VS Code's sandbox (`sandboxEnabled`)",
            "h: held back: `pinned` must be a boolean",
            "i: held back: `tools` must be a list of strings",
            "j: held back: `tools` must be a list, or have `include` or `exclude`",
            "k: held back: `exclude` must be a list of strings",
        ],
    );
}

#[test]
fn names_that_share_one_item_are_told_apart() {
    check(
        r#"{
            "a": {"command": "x", "deniedTools": ["p, q", " r ;s,"]},
            "b": {"command": "x", "includeTools": ["p,q", "Get Weather"], "excludeTools": ["q "]},
            "c": {"command": "x", "disabledTools": ["p, *"]},
            "d": {"command": "x", "allowedTools": [" "]}
        }"#,
        &[
            "a: x []; not p; not q; not r; not s",
            r#"b: x []; only {"Get Weather", "p"}"#,
            "c: x []; only {}",
            "d: x []; only {}",
        ],
    );
}

#[test]
fn rules_outside_the_list_apply_in_their_order() {
    let servers = r#"{"a": {"command": ["x"]}, "b.c": {"command": ["x"]}}"#;
    for (rules, expected) in [
        (r#""tools": {"a*": false, "a_p": true}"#, [r#"a: x []; only {"p"}"#, "b.c: x []"]),
        (r#""permission": {"b_c_p": "deny", "a_q": "ask"}"#, ["a: x []", "b.c: x []; not p"]),
        (r#""permission": {"*": "deny", "a_*": "allow"}"#, ["a: x []", "b.c: x []; only {}"]),
        (r#""mode": {"build": {"tools": {"a_p": false}}}"#, ["a: x []; not p", "b.c: x []"]),
        (r#""tools": {"a_p": false}, "permission": {"*": "ask"}"#, ["a: x []; not p", "b.c: x []"]),
        (r#""permission": "deny""#, ["a: x []; only {}", "b.c: x []; only {}"]),
        (r#""permission": {"a_p": {"*": "deny"}}"#, ["a: x []; not p", "b.c: x []"]),
        (
            r#""agent": {"build": {"tools": {"a_p": false}}, "plan": {"tools": {"*": false}}}"#,
            ["a: x []; not p", "b.c: x []"],
        ),
        (
            r#""default_agent": "own", "agents": {"own": {"permissions": [
                {"action": "a_*", "resource": "*", "effect": "deny"},
                {"action": "*", "resource": "docs/*", "effect": "allow"}]}}"#,
            ["a: x []; only {}", "b.c: x []"],
        ),
        (
            r#""permissions": [{"action": "a_p", "resource": "*", "effect": "deny"}]"#,
            ["a: x []; not p", "b.c: x []"],
        ),
        (
            r#""tools": {"a_delete_*": false}"#,
            [
                "a: held back: the file blocks tools by the pattern `a_delete_*`; list their whole names instead",
                "b.c: x []",
            ],
        ),
    ] {
        check(&format!(r#"{{"mcp": {servers}, {rules}}}"#), &expected);
    }
    let exclusions = r#""tools": {"exclude": ["p", "a__q", "mcp_a_r", "run_shell_command(rm)"]}"#;
    check(
        &format!(r#"{{"mcpServers": {servers}, {exclusions}}}"#),
        &["a: x []; not p; not q; not r", "b.c: x []; not p"],
    );
    check(
        &format!(
            r#"{{"mcpServers": {servers}, "excludeTools": ["mcp_a_*", "b.c__p", "mcp_b.c_q"]}}"#
        ),
        &["a: x []; only {}", "b.c: x []; not p; not q"],
    );
    let denials = r#""permissions": {"deny": ["mcp__a__p", "mcp__b_c", "Exec(*)"]}"#;
    check(
        &format!(r#"{{"mcpServers": {servers}, {denials}}}"#),
        &["a: x []; not p", "b.c: x []; only {}"],
    );
}

#[test]
fn zeds_permissions_and_its_first_profile_both_apply() {
    let preset = r#""context_servers": {"a": {"tools": {"p": true, "q": false}}}"#;
    for (agent, expected) in [
        (
            r#""tool_permissions": {"tools": {"mcp:a:p": {"default": "deny"}, "mcp:a:q": {"default": "confirm"}}}"#,
            "a: x []; not p",
        ),
        (
            r#""tool_permissions": {"default": "deny", "tools": {"mcp:a:q": {"default": "allow"}}}"#,
            r#"a: x []; only {"q"}"#,
        ),
        (r#""profiles": {"write": {PRESET}, "other": {}}"#, "a: x []; not q"),
        (r#""default_profile": "own", "profiles": {"own": {PRESET}}"#, r#"a: x []; only {"p"}"#),
        (
            r#""profiles": {"write": {PRESET}}, "tool_permissions": {"tools": {"mcp:a:p": {"default": "deny"}}}"#,
            "a: x []; not p; not q",
        ),
    ] {
        let agent = agent.replace("PRESET", preset);
        let file =
            format!(r#"{{"context_servers": {{"a": {{"command": "x"}}}}, "agent": {{{agent}}}}}"#);
        check(&file, &[expected]);
    }
}

#[test]
fn claude_codes_settings_deny_the_tools_of_the_file_beside_them() {
    let project = tempfile::tempdir().unwrap();
    let write = |name, text: &str| std::fs::write(project.path().join(name), text).unwrap();
    let read = || Reader::new(Variables::new()).read_file(project.path().join(".mcp.json"));
    std::fs::create_dir(project.path().join(".claude")).unwrap();
    write(".mcp.json", r#"{"mcpServers": {"fs": {"command": "x"}}}"#);
    write(".claude/settings.json", r#"{"permissions": {"deny": ["mcp__fs__write", "Bash(rm)"]}}"#);
    write(".claude/settings.local.json", r#"{"permissions": {"deny": ["mcp__fs__move"]}}"#);
    let server = read().unwrap().entries[0].to_new_server().unwrap();
    assert_eq!(server.fields().denied_tools.value().unwrap(), &["move", "write"]);

    let home = tempfile::tempdir().unwrap();
    let list = serde_json::json!({"mcpServers": {"fs": {"command": "x"}}});
    let file = serde_json::json!({"projects": {project.path().to_str().unwrap(): list}});
    std::fs::write(home.path().join(".claude.json"), file.to_string()).unwrap();
    let listed = reader().read_file(home.path().join(".claude.json")).unwrap();
    assert_eq!(rows(&listed), ["fs: x []; not move; not write"]);

    std::fs::write(home.path().join(".mcp.json"), list.to_string()).unwrap();
    let with_own_settings = Reader::new(Variables::new().home(project.path()));
    assert_eq!(
        rows(&with_own_settings.read_file(home.path().join(".mcp.json")).unwrap()),
        rows(&listed)
    );

    write(".claude/settings.local.json", r#"{"disabledMcpjsonServers": ["fs"]}"#);
    assert_eq!(rows(&read().unwrap()), ["fs: x []; not write; disabled"]);
    write(".claude/settings.local.json", r#"{"permissions": "#);
    assert!(read().unwrap_err().to_string().contains("settings.local.json may deny tools"));
}

#[test]
fn the_registrys_own_settings_reach_a_registry_and_are_named_to_anyone_else() {
    let file = r#"{"a": {"url": "https://a.example", "pinned": true, "userHeaders": ["X-Own"]}}"#;
    let config = reader().read(file).unwrap();
    assert_eq!(
        config.entries[0].to_new_server().unwrap(),
        NewMcpServer::http("a", "https://a.example").pinned(true).user_headers(["X-Own"])
    );
    assert!(config.warnings().any(|warning| warning.ends_with("only in a registry")));
    let config = reader().read(r#"{"a": {"url": "https://a.example", "signIn": "each_user"}}"#);
    let server = config.unwrap().entries[0].to_new_server().unwrap();
    assert_eq!(server.fields().sign_in.value(), Some(&SignInMode::EachUser));
}

#[test]
fn a_sandbox_is_kept_whole_or_holds_its_entry_back() {
    let file = r#"{"a": {"command": "x", "sandbox": {"read": ["/srv"], "network": false}},
        "b": {"command": "x", "sandbox": {"filesystem": {"denyRead": ["/etc"]}}}}"#;
    let [a, b] = &reader().read(file).unwrap().entries[..] else { panic!() };
    let sandbox = a.to_new_server().unwrap().fields().sandbox.value().cloned();
    assert_eq!(sandbox, Some(Sandbox::new().read("/srv").no_network()));
    assert!(b.server.as_ref().unwrap_err().to_string().contains("sandbox"));
}
