use std::path::{Path, PathBuf};

use mcp_core::{
    HttpUrl,
    config::{self, Client, Config, GatewayEntry, Missing, Reader, Variables},
};

use super::rows;

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/core/config/samples").join(name)
}

fn read(name: &str) -> Config {
    let env = "TICKETS_TOKEN TOOLS_DIR ATLAS_KEY BUILD_KEY HARBOR_TOKEN ORBIT_TOKEN QUARRY_DSN \
               ALMANAC_KEY KILN_TOKEN KILN_ORG HOME TEAM WIKI_AUTH NOT_EXPANDED";
    let mut variables = Variables::new().workspace("/ws").home("/home/sam");
    for name in env.split_whitespace() {
        variables = variables.env(name, format!("<{name}>"));
    }
    for id in ["crm-token", "token", "COMPASS_KEY"] {
        variables = variables.input(id, format!("<{id}>"));
    }
    variables = variables.supply(&Missing::File("${workspaceFolder}/.env".into()), "MODE=fast");
    Reader::new(variables).read_file(sample(name)).unwrap()
}

#[track_caller]
fn check(name: &str, expected: &[&str]) {
    let config = read(name);
    assert_eq!(rows(&config), expected);
    assert_eq!(config.notes, [""; 0]);
    assert!(!format!("{config:?}").contains("fake-"));
}

#[test]
fn claude_desktop_expands_nothing() {
    check(
        "claude_desktop_config.json",
        &[
            r"Attic Files: npx [-y, @example/attic-mcp, C:\Users\sam\My Notes]",
            "ledger: uvx [example-ledger-mcp]; LEDGER_PASS=pa$$word-$HOME; LEDGER_TOKEN=fake-ledger-token",
            "wiki-bridge: npx [-y, mcp-remote, https://wiki.example.com/mcp, --header, Authorization:${WIKI_AUTH}]; WIKI_AUTH=Bearer fake-wiki-token",
        ],
    );
}

#[test]
fn claude_code_expands_braces_with_defaults() {
    check(
        "claude-code.mcp.json",
        &[
            "tickets: https://tickets.example.com/mcp; Authorization: Bearer <TICKETS_TOKEN>",
            "pager: https://pager.example.com/events",
            "lint: <TOOLS_DIR>/lint-mcp [--label, $TEAM]; LEVEL=warn",
            "minted: https://minted.example.com/mcp",
        ],
    );
    assert!(read("claude-code.mcp.json").entries[3].notes[0].contains("was not run"));
}

#[test]
fn cursor_knows_its_folders() {
    check(
        "cursor.mcp.json",
        &[
            "atlas: https://atlas.example.com/mcp; X-Api-Key: <ATLAS_KEY>",
            "old-feed: https://feed.example.com/sse",
            "repo-tools: python [/ws/tools/serve.py]; CACHE=/home/sam/.cache/repo-tools; MODE=fast",
        ],
    );
}

#[test]
fn vs_code_takes_inputs_and_their_defaults() {
    check(
        "vscode.mcp.jsonc",
        &[
            "crm: https://acme.crm.example.com/mcp; Authorization: Bearer <crm-token>",
            "builder: node [/ws/mcp.js, --glob, src/**/*.ts]; BUILD_KEY=<BUILD_KEY>; JOBS=4",
        ],
    );
    check("vscode.settings.jsonc", &["radar: https://radar.example.com/sse"]);
}

#[test]
fn windsurf_keeps_denied_tools_and_disabled_servers() {
    check(
        "windsurf.mcp_config.json",
        &[
            "harbor: https://harbor.example.com/mcp; Authorization: Bearer <HARBOR_TOKEN>; not drop_ship",
            "com.example/tides: npx [-y, @example/tides]; disabled",
        ],
    );
}

#[test]
fn gemini_expands_bare_names() {
    check(
        "gemini.settings.json",
        &[
            r#"orbit: https://orbit.example.com/mcp; Authorization: Bearer <ORBIT_TOKEN>; only {"locate"}; call 5s"#,
            "beacon: https://beacon.example.com/sse",
            "quarry: python [-m, quarry]; DSN=<QUARRY_DSN>; in ./quarry",
        ],
    );
}

#[test]
fn zed_has_two_forms_and_extensions() {
    check(
        "zed.settings.jsonc",
        &[
            "loom: loom-mcp [--stdio]; LOOM_KEY=fake-loom-key",
            "spindle: uvx [example-spindle]",
            "weft: https://weft.example.com/mcp; Authorization: Bearer fake-weft-token",
            "from-extension: held back: no command or URL: an editor extension provides it",
        ],
    );
    assert_eq!(read("zed.settings.jsonc").into_servers().unwrap().len(), 3);
}

#[test]
fn codex_names_its_variables() {
    check(
        "codex.config.toml",
        &[
            "almanac: npx [-y, @example/almanac]; ALMANAC_KEY=<ALMANAC_KEY>; LITERAL=${NOT_EXPANDED}; REGION=north; in /srv/almanac; connect 20s",
            r#"kiln.prod: https://kiln.example.com/mcp; X-Region: eu; X-Org: <KILN_ORG>; Authorization: Bearer <KILN_TOKEN>; only {"fire"}; call 45s"#,
            "dormant: dormant-mcp []; disabled",
        ],
    );
    assert_eq!(read("codex.config.toml").into_servers().unwrap().len(), 2);
}

#[test]
fn opencode_has_its_own_syntax_and_blocks_tools_outside_the_list() {
    check(
        "opencode.jsonc",
        &[
            "forge: bun [x, @example/forge, --label, ${TEAM}]; FORGE_KEY=<BUILD_KEY>; not melt; call 2.5s",
            "mill: https://mill.example.com/mcp; Authorization: Bearer <ATLAS_KEY>; disabled",
        ],
    );
}

#[test]
fn server_json_gives_one_server() {
    check(
        "server.json",
        &["com.example/lantern: https://eu.lantern.example.com/mcp; Authorization: Bearer <token>"],
    );
    check(
        "server-package.json",
        &[
            "com.example/compass: npx [-y, @example/compass-mcp@0.3.1, --units, metric, /srv/maps]; COMPASS_KEY=<COMPASS_KEY>",
        ],
    );
    let lantern = read("server.json").into_servers().unwrap().remove(0);
    assert_eq!(lantern.description.unwrap(), "Looks things up in the Lantern archive.");
}

#[test]
fn missing_values_are_named_and_hold_back_only_their_entry() {
    let read = |name| Reader::new(Variables::new()).read_file(sample(name)).unwrap();
    assert_eq!(
        rows(&read("codex.config.toml"))[1..],
        [
            "kiln.prod: held back: needs the environment variable `KILN_TOKEN`",
            "dormant: dormant-mcp []; disabled",
        ]
    );
    assert_eq!(
        rows(&read("vscode.mcp.jsonc")),
        [
            "crm: held back: needs the input `crm-token`",
            "builder: held back: needs the workspace folder, the environment variable `BUILD_KEY`",
        ]
    );
    assert_eq!(
        read("server.json").into_servers().unwrap_err().to_string(),
        r#"server "com.example/lantern" cannot be used: needs the input `token`"#
    );
}

#[test]
fn what_is_written_for_a_client_reads_back_from_its_usual_path() {
    let url: HttpUrl = "http://127.0.0.1:7300/mcp/$A".parse().unwrap();
    let entry = GatewayEntry::new("Team \"a\".b", url).project("p1").user_headers(["X-Own"]);
    let mut files = String::new();
    for client in Client::ALL {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join(client.file().trim_start_matches("~/"));
        let text = config::write(client, std::slice::from_ref(&entry));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, &text).unwrap();
        let variables =
            Variables::new().env(config::KEY_VARIABLE, "k3y").env("MCP_TEAM_A_B_X_OWN", "own");
        let config = Reader::new(variables).read_file(path).unwrap();

        let [row] = &rows(&config)[..] else { panic!("{client}") };
        let key = if client.has_variables() { "k3y" } else { config::KEY_PLACEHOLDER };
        assert!(row.starts_with("Team-a-b: ") && row.contains(&format!("Bearer {key}")), "{row}");
        if client.has_variables() {
            assert!(row.contains("X-Project-Id: p1; X-Upstream-X-Own: own"), "{row}");
        }
        assert!(row.contains("http://127.0.0.1:7300/mcp/%24A") && config.notes.is_empty(), "{row}");
        assert_eq!(client.id().parse(), Ok(client));
        files += &format!("# {client}\n{text}\n");
    }
    insta::assert_snapshot!("written", files);
}
