use mcp_core::config::{Client, Error, Reader, Variables};

use super::{check, reader, rows};

#[track_caller]
fn check_error(file: impl AsRef<[u8]>, expected: &str) {
    let error = reader().read(file).unwrap_err();
    assert!(error.to_string().starts_with(expected), "{error}");
    assert!(!format!("{error} {error:?}").contains("s3cret"), "{error:?}");
}

#[test]
fn lists_are_found_in_every_known_place() {
    let list = r#"{"a": {"command": "x"}}"#;
    for file in [
        "LIST",
        r#"{"mcp.servers": LIST}"#,
        r#"{"mcp": LIST}"#,
        "# .cursor/mcp.json\r\n\r\n  # ours\r\n// too\nLIST",
        r#"{"folders": [], "settings": {"mcp": {"servers": LIST}}}"#,
        r#"{"customizations": {"vscode": {"mcp": {"servers": LIST}}}}"#,
        r#"{"mcpServers": LIST, "mcpServers": {"_comment": "pasted twice"}}"#,
        r#"{"mcpServers": [{"name": "a", "command": "x"}]}"#,
    ] {
        check(&file.replace("LIST", list), &["a: x []"]);
    }
    check(r#"{"mcpServers": {}}"#, &[]);
    check_error("# ours\n{\n\"a\": s3cret}", "line 3, column 6");
}

#[test]
fn a_file_that_is_one_server_needs_a_name_from_its_reader() {
    for (file, expected) in [
        (r#"{"command": "x", "env": {"url": "https://a.example"}}"#, "a: x []"),
        (r#"{"transport": {"command": "x"}, "deniedTools": ["p"]}"#, "a: x []; not p"),
    ] {
        let error = reader().read(file).unwrap_err().to_string();
        assert!(error.contains("one server without a name"), "{error}");
        let read = rows(&reader().default_name("a").read(file).unwrap());
        assert!(matches!(&read[..], [row] if row.starts_with(expected)), "{read:?}");
    }
}

#[test]
fn entries_are_read_as_other_clients_spell_them() {
    check(
        r#"{"mcpServers": {
            "cline": {"type": "streamableHttp", "url": "https://a.example", "timeout": 60, "autoApprove": ["t"]},
            "roo": {"type": "streamable-http", "url": "https://a.example", "alwaysAllow": [], "disabled": "true"},
            "older": {"transportType": "stdio", "command": "x", "args": null, "timeout": 30000},
            "nested": {"transport": {"type": "sse", "url": "https://a.example"}},
            "copilot": {"type": "local", "command": "x", "tools": ["*"], "args": [8080, 1.10, true]},
            "line": {"command": "npx -y some-server"},
            "path": {"command": "C:\\Program Files\\x.exe"},
            "typed": {"type": "http", "command": "x", "url": "https://a.example"}
        }}"#,
        &[
            "cline: https://a.example; call 60s",
            "roo: https://a.example; disabled",
            "older: x []; call 30s",
            "nested: https://a.example",
            "copilot: x [8080, 1.10, true]",
            "line: npx [-y, some-server]",
            r"path: C:\Program Files\x.exe []",
            "typed: https://a.example",
        ],
    );
}

#[test]
fn a_bad_entry_names_its_fault_and_spares_the_rest() {
    check(
        r#"{"mcpServers": {
            "a": "s3cret", "b": {"comand": "x"}, "c": {"command": "x", "args": "s3cret"},
            "d": {"url": "s3cret"}, "e": {"type": "ws", "url": "wss://a.example"},
            "f": {"url": "https://a.example", "headers": {"Host": "s3cret"}},
            "g": {"command": "x", "excludeTools": "t"}, "h": {"command": "${command:s3cret}"},
            " ": {"command": "x"}, "ok": {"command": "x"}
        }}"#,
        &[
            "a: held back: the entry must be an object with a `command` or a `url`",
            "b: held back: no command or URL",
            "c: held back: `args` must be a list of strings",
            "d: held back: not an absolute http or https URL: it must begin with `http://` or `https://`",
            "e: held back: its `type` is none of stdio, http and sse",
            "f: held back: header `Host` is set by the connection itself and cannot be configured",
            "g: held back: `excludeTools` must be a list of strings",
            "h: held back: only the client can fill in `${command:…}`; write the value, or `${env:NAME}`",
            " : held back: its name is blank",
            "ok: x []",
        ],
    );
}

#[test]
fn a_command_line_is_never_taken_for_a_program() {
    let entry = |command: &str| serde_json::json!({"a": {"command": command, "args": ["z"]}});
    check(&entry("node s.js").to_string(), &["a: node [s.js, z]"]);
    for path in
        [r"C:\Users\a b\OneDrive - Team\x.exe", "/opt/Node.js servers/x", "My Tools/x", "/a -b/x"]
    {
        check(&entry(path).to_string(), &[&format!("a: {path} [z]")]);
    }
    for line in [
        "/opt/srv --token s3cret",
        "/usr/bin/python3.12 s.py s3cret",
        "KEY=s3cret node",
        "./srv stdio",
        "./srv s3cret0123456789abcdefgh",
        r"C:\Python312\python.exe s.py",
        "cd x && npm",
        "npx srv 2>log",
        "npx x 's3cret'",
        "./srv postgres://a:s3cret@b",
    ] {
        let reason = "`command` must be one program, with the rest in `args` and `env`";
        check(&entry(line).to_string(), &[&format!("a: held back: {reason}")]);
    }
}

#[test]
fn gemini_is_told_by_its_own_keys() {
    check(
        r#"{"mcpServers": {"a": {"httpUrl": "https://a.example/$KEY", "timeout": 3000}}}"#,
        &["a: https://a.example/k3y; call 3s"],
    );
}

#[test]
fn a_token_that_is_given_with_its_scheme_gets_no_second_one() {
    let file = r#"{"a": {"url": "https://a.example", "headers": {"X-Key": "Bearer ${T}"}}}"#;
    let config = Reader::new(Variables::new().env("T", "Bearer abc")).read(file).unwrap();
    assert_eq!(rows(&config), ["a: https://a.example; X-Key: Bearer abc"]);
}

#[test]
fn the_last_entry_of_a_name_wins() {
    check(
        r#"{"mcpServers": {"a": {"command": "1"}, "a": {"command": "2"}, "a": {"command": "2"}}}"#,
        &[
            "a: held back: another entry of this file has the same name and takes precedence; rename one",
            "a: held back: repeats another entry of this file",
            "a: 2 []",
        ],
    );
}

#[test]
fn claude_code_projects_are_all_read_unless_one_is_chosen() {
    let file = r#"{"mcpServers": {"a": {"command": "user"}, "b": {"command": "user"}}, "projects": {
        "/one": {"mcpServers": {"a": {"command": "one"}}, "disabledMcpServers": ["b"]},
        "/two": {"mcpServers": {"c": {"command": "two"}}}, "/three": {"history": []}}}"#;
    let commands = |reader: Reader| -> Vec<_> {
        let servers = reader.read(file).unwrap().into_servers().unwrap();
        servers
            .iter()
            .map(|server| format!("{} {}", server.name, server.transport.label()))
            .collect()
    };
    assert_eq!(commands(reader()), ["a user", "b user", "c two"]);
    assert_eq!(commands(reader().project("/one")), ["a one"]);
}

#[test]
fn opencode_2_is_told_from_vs_code_by_its_entries() {
    let file = r#"{"mcp": {"timeout": {"startup": 1}, "servers": {"a": {"type": "TYPE",
        "command": ["x", "{env:KEY}", "${env:KEY}"], "timeout": {"startup": 2000, "execution": 500}}}}}"#;
    check(&file.replace("TYPE", "local"), &["a: x [k3y, $k3y]; connect 2s; call 500ms"]);
    check(&file.replace("TYPE", "stdio"), &["a: x [{env:KEY}, k3y]; connect 2s; call 500ms"]);
}

#[test]
fn a_tilde_is_the_home_directory_where_the_client_takes_it_so() {
    let file = r#"{"a": {"command": "~/bin/app", "args": ["~/data", "~x", "a~/"], "cwd": "~"}}"#;
    for (client, data) in [(Client::VsCode, "/home/sam/data"), (Client::ClaudeDesktop, "~/data")] {
        let reader = Reader::new(Variables::new().home("/home/sam")).client(client);
        let expected = format!("a: /home/sam/bin/app [{data}, ~x, a~/]; in /home/sam");
        assert_eq!(rows(&reader.read(file).unwrap()), [expected]);
    }
    check(file, &["a: held back: needs the home directory"]);
}

#[test]
fn codex_does_without_a_variable_that_is_not_set() {
    let file = r#"
        [mcp_servers.a]
        command = "x"
        env_vars = ["KEY", "UNSET", "EMPTY"]
        [mcp_servers.b]
        url = "https://a.example"
        http_headers = { X-Fixed = "stays", x-key = "replaced" }
        env_http_headers = { X-Key = "KEY", X-Fixed = "UNSET", X-Blank = "EMPTY" }
    "#;
    check(file, &["a: x []; EMPTY=; KEY=k3y", "b: https://a.example; X-Fixed: stays; X-Key: k3y"]);
    assert_eq!(
        reader().read(file).unwrap().entries[0].notes,
        ["the environment variable `UNSET` is not set, and was left out"]
    );
}

#[test]
fn gemini_switches_servers_off_by_name() {
    check(
        r#"{"mcp": {"allowed": ["a", "b"], "excluded": ["b"]},
            "mcpServers": {"a": {"command": "x"}, "b": {"command": "x"}, "c": {"command": "x"}}}"#,
        &["a: x []", "b: x []; disabled", "c: x []; disabled"],
    );
}

#[test]
fn each_client_has_its_own_syntax() {
    let file = r#"{"a": {"command": "x", "args": ["$KEY", "${KEY}", "${env:KEY}", "${EMPTY:-d}", "$5 ${"]}}"#;
    for (client, args) in [
        (Client::ClaudeDesktop, "$KEY, ${KEY}, ${env:KEY}, ${EMPTY:-d}"),
        (Client::ClaudeCode, "$KEY, k3y, k3y, d"),
        (Client::Cursor, "$KEY, ${KEY}, k3y, ${EMPTY:-d}"),
        (Client::Gemini, "k3y, k3y, k3y, d"),
    ] {
        let config = reader().client(client).read(file).unwrap();
        assert_eq!(rows(&config), [format!("a: x [{args}, $5 ${{]")]);
    }
    let unknown = reader().read(file).unwrap();
    assert_eq!(rows(&unknown), ["a: x [$KEY, k3y, k3y, d, $5 ${]"]);
    assert!(unknown.notes[0].contains("name the client"));
}

#[test]
fn the_workspace_is_the_folder_that_holds_the_editors_own() {
    let workspace = tempfile::tempdir().unwrap();
    let path = workspace.path().join(".cursor/mcp.json");
    std::fs::create_dir(path.parent().unwrap()).unwrap();
    std::fs::write(&path, r#"{"mcpServers": {"a": {"command": "${workspaceFolder}"}}}"#).unwrap();
    let config = Reader::new(Variables::new()).read_file(path).unwrap();
    assert_eq!(rows(&config), [format!("a: {} []", workspace.path().display())]);
}

#[test]
fn a_folder_named_after_another_kind_of_client_does_not_stop_expansion() {
    let home = tempfile::tempdir().unwrap();
    let path = home.path().join("codex/servers.json");
    std::fs::create_dir(path.parent().unwrap()).unwrap();
    std::fs::write(&path, r#"{"mcpServers": {"a": {"command": "${KEY}"}}}"#).unwrap();
    assert_eq!(rows(&reader().read_file(path).unwrap()), ["a: k3y []"]);
}

#[test]
fn stray_spaces_from_a_web_page_are_ignored() {
    check(
        "{\u{a0}\"a\": {\"url\": \" https://a.example \", \"headers\": {\"X \": \"1\"}}}",
        &["a: https://a.example; X: 1"],
    );
}

#[test]
fn a_broken_file_gets_its_place_and_never_its_text() {
    check_error(
        "{\r\n \"é\": \"s3cret\" \"b\": 1}",
        "line 2, column 15: not valid JSON: expected comma",
    );
    check_error(r#"{"a": s3cret}"#, "line 1, column 7: not valid JSON");
    check_error(
        r#"{"a": "C:\s3cret"}"#,
        "line 1, column 10: not valid JSON: invalid escape; write",
    );
    check_error(
        "[mcp_servers.a]\ncommand = s3cret",
        "line 2, column 11: neither a JSON object nor",
    );
    check_error(b"{\n\"s3cret\xe9\": 1}", "line 2, column 8: not UTF-8");
    check_error("\n```json\n{}\n```", "line 2, column 1: a Markdown code fence");
    check_error(r#""mcpServers": {}"#, "line 1, column 1: a part of a JSON object");
    check_error("", "no MCP servers found: the file is empty");
    check_error(r#"{"theme": "s3cret"}"#, "no MCP servers found: expected `mcpServers`");
    check_error(r#"{"command": "s3cret"}"#, "no MCP servers found: the file is one server");
}

#[test]
fn size_nesting_and_expansion_are_limited() {
    check_error(vec![b' '; Reader::MAX_BYTES + 1], "the file is larger than the limit of 16777216");
    assert!(matches!(reader().read_from(std::io::repeat(b' ')), Err(Error::TooLarge { .. })));
    check_error(
        format!("{{\"a\": {}", "[".repeat(100_000)),
        "line 1, column 518: not valid JSON: nested",
    );
    check_error(format!("a = {}", "[".repeat(100_000)), "line 1, column");
    let (default, uses) = ("x".repeat(100_000), "${input:a}".repeat(100_000));
    check_error(
        format!(
            r#"{{"inputs": [{{"id": "a", "default": "{default}"}}], "servers": {{"a": {{"command": "{uses}"}}}}}}"#
        ),
        "the file's variables expand",
    );
}

/// Quadratic work on any of these would not end in a test's lifetime.
#[test]
fn large_files_are_read_whole() {
    let json: String =
        (0..100_000).map(|n| format!(r#""s{n}": {{"command": "${{KEY}}"}},"#)).collect();
    let toml: String =
        (0..100_000).map(|n| format!("[mcp_servers.s{n}]\ncommand = 'k3y'\n")).collect();
    for file in [format!("{{{json}}}"), toml] {
        let servers = reader().read(file).unwrap().into_servers().unwrap();
        assert_eq!((servers.len(), servers[99_999].name.as_str()), (100_000, "s99999"));
    }
    let unclosed = "${".repeat(500_000);
    check(&format!(r#"{{"a": {{"command": "{unclosed}"}}}}"#), &[&format!("a: {unclosed} []")]);
}
