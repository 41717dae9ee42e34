//! What a file forbids stays forbidden, or its entry is held back.

use mcp_core::{
    config::Reader,
    registry::{NewMcpServer, Sandbox},
};

use super::{check, reader};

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
            "h": {"command": "x", "pinned": "perhaps"}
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
    let denials = r#""permissions": {"deny": ["mcp__a__p", "mcp__b_c", "Exec(*)"]}"#;
    check(
        &format!(r#"{{"mcpServers": {servers}, {denials}}}"#),
        &["a: x []; not p", "b.c: x []; only {}"],
    );
}

#[test]
fn claude_codes_settings_deny_the_tools_of_the_file_beside_them() {
    let project = tempfile::tempdir().unwrap();
    let write = |name, text: &str| std::fs::write(project.path().join(name), text).unwrap();
    let read = || Reader::for_this_process().read_file(project.path().join(".mcp.json"));
    std::fs::create_dir(project.path().join(".claude")).unwrap();
    write(".mcp.json", r#"{"mcpServers": {"fs": {"command": "x"}}}"#);
    write(".claude/settings.json", r#"{"permissions": {"deny": ["mcp__fs__write", "Bash(rm)"]}}"#);
    write(".claude/settings.local.json", r#"{"permissions": {"deny": ["mcp__fs__move"]}}"#);
    let server = read().unwrap().entries[0].to_new_server().unwrap();
    assert_eq!(server.fields().denied_tools.value().unwrap(), &["move", "write"]);

    write(".claude/settings.local.json", r#"{"permissions": "#);
    assert!(read().unwrap_err().to_string().starts_with(".claude/settings.local.json beside it"));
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
