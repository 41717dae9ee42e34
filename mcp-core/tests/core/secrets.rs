//! What counts as a secret, and its removal from text and JSON.

use std::borrow::Cow;

use base64::prelude::*;
use mcp_core::{
    HttpTransport, Json, Secret, StdioTransport, Transport,
    secrets::{Masker, Scrubber},
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

/// Only its shape tells that this is a key.
const GENERATED: &str = "Zk3v9QxT71bmW0pa";
/// Only its place tells that this is one.
const CHOSEN: &str = "opensesame";

fn scrubber_of(transport: impl Into<Transport>) -> Scrubber {
    let mut scrubber = Scrubber::default();
    scrubber.add_transport(&transport.into());
    scrubber
}

fn knowing(secret: &str) -> Scrubber {
    let mut scrubber = Scrubber::default();
    scrubber.add(secret);
    scrubber
}

/// Reads `env NAME=value`, `header Name=value`, `url URL`, or a command whose words `|` separates.
fn server(setting: &str) -> Transport {
    let http = |url: &str| HttpTransport::new(url.parse().unwrap());
    let pair = |text| str::split_once(text, '=').unwrap();
    match setting.split_once([' ', '|']).unwrap() {
        ("env", it) => StdioTransport::new("server").env(pair(it).0, pair(it).1).into(),
        ("header", it) => http("https://h").header(pair(it).0, pair(it).1).unwrap().into(),
        ("url", url) => http(url).into(),
        (command, arguments) => StdioTransport::new(command).args(arguments.split('|')).into(),
    }
}

#[test]
fn a_credential_is_found_wherever_it_is_configured() {
    let named = [
        "env SERVICE_TOKEN=KEY",
        "env PGPASSWORD=KEY",
        "env OPENAI_API_KEY_2=KEY",
        "env TOKEN_FOR_GITHUB=KEY",
        "env githubPat=KEY",
        "env DATABASE_URL=postgres://app:KEY@db/shop",
        "env DB=jdbc:sqlserver://db;user=app;password=KEY",
        "env DSN=app:KEY@tcp(db:3306)/shop",
        "env CONNECTION=Server=db;User Id=app;Password=KEY;Encrypt=true",
        "env CONNECTION=host=db password='KEY' port=5432",
        r#"env HEADERS={"Authorization": "Bearer KEY", "Version": "2022-06-28"}"#,
        r#"env CONFIG={"db":{"user":"app","password":"KEY"}}"#,
        "header Authorization=Bearer KEY",
        "header Authorization=token KEY",
        "header X-Api-Key=KEY",
        "header X-Anything=Bearer KEY",
        "header Cookie=theme=dark; session=KEY",
        "url https://app:KEY@h/mcp",
        "url https://KEY@h/mcp",
        "url https://h/mcp?tenant=acme&apiKey=KEY",
        "tool|--api-key|KEY",
        "tool|--token=KEY",
        "tool|-p|KEY",
        "npx|-y|mcp-remote|https://h/sse|--header|Authorization:Bearer KEY",
        "npx|-y|mcp-remote|--header|X-Api-Key: KEY",
        "docker|run|-e|API_TOKEN=KEY|image",
        "uvx|--from|git+https://me:KEY@h/repo|tool",
        "sh|-c|TOKEN=KEY exec server",
        "sh|-c|exec server --password \"KEY\"",
    ];
    let unnamed = [
        "env ANYTHING=KEY",
        "env LIST=first,KEY,last",
        "env AWS_ACCESS_KEY_ID=KEY",
        "env WEBHOOK_URL=https://hooks.example.com/services/KEY",
        "env SENTRY_DSN=https://KEY@sentry.example.com/42",
        "header X-Anything=KEY",
        "url https://h/s/KEY/mcp",
        "url https://h/mcp?KEY",
        "url https://h/mcp?profile=KEY",
        "npx|-y|package|KEY",
        "tool|--anything=KEY",
    ];
    let both = named.iter().chain(&unnamed).map(|setting| (setting, GENERATED));
    for (setting, key) in both.chain(named.iter().map(|setting| (setting, CHOSEN))) {
        let scrubber = scrubber_of(server(
            &setting.replace("KEY_", "\0").replace("KEY", key).replace('\0', "KEY_"),
        ));
        assert_eq!(scrubber.scrub(&format!("got {key}.")), "got [redacted].", "{setting}");
    }
}

#[test]
fn keys_of_the_usual_shapes_need_no_name() {
    let keys = [
        "123e4567-e89b-42d3-a456-426614174000",
        "9f86d081884c7d659a2feaa0c55ad015",
        "wJalrXUtnFEMI/K7MDENG/bPxRfiCYzz8Qp1",
        "/JalrX9tnFEMI/K7MDENG+bPxRfiCYzz8Qp1",
        "c2VjcmV0LXZhbHVlLTEyMw==",
        "a1b2-c3d4-e5f6-a7b8",
        "qzxkwvbtrmplhgfd",
        "my-secret-value",
        "P@ssw0rd!x",
    ];
    for key in keys {
        assert_eq!(scrubber_of(server(&format!("env X={key}"))).scrub(key), "[redacted]");
    }
}

#[test]
fn names_paths_and_ordinary_settings_are_no_secrets() {
    let settings = [
        "python|-m|mcp_server_tyme",
        "python3|-m|secret_manager.cli",
        "uvx|mcp-server-fetsh",
        "uv|tool|run|secret-manager",
        "uvx|awslabs.s3tables-mcp-server@latest|--transport|streamable-http",
        "uvx|--from|no5uch7package|html2text",
        "npx|-y|@modelcontextprotocol/server-filesystem@2025.8.21|/tmp/.tmpA8f3Kq/tokens",
        "node|build/index.js|--no-auth|./public|-p|8080",
        r"tool|C:\Users\ann\a8f3k2j4|--config=/etc/x9y8z7w6/app.toml",
        "docker|run|-i|--rm|-e|GITHUB_TOKEN|-v|/srv/data:/data|ghcr.io/github/github-mcp-server",
        "env REGION=eu-central-1",
        "env LOG_LEVEL=verbose",
        "env NODE_ENV=production",
        "env NODE_OPTIONS=--max-old-space-size=4096",
        "env PATH=/usr/local/bin:/usr/bin",
        "env GOOGLE_APPLICATION_CREDENTIALS=/home/ann/key-8f3a9c2e.json",
        "env TENANT_ID=123e4567-e89b-42d3-a456-426614174000",
        "env DEFAULT=claude-sonnet-4-20250514",
        "env MAX_TOKENS=100000",
        "env TOP_P=0.95",
        "env AUTH_MODE=interactive",
        "env USE_AUTH=false",
        "env JIRA_PROJECT_KEY=SHOP",
        "env TOKEN_URL=https://login.example.com/oauth2/token",
        "env DATABASE_URL=postgres://reader@db.example.com:5432/customers?sslmode=require",
        "header X-Tenant=acme-industries",
        "header Accept=application/json, text/event-stream",
        "url https://example.com/api/v1beta1/streamable/mcp?toolsets=issues,repos",
    ];
    for setting in settings {
        assert_eq!(scrubber_of(server(setting)).scrub(setting), setting);
    }
}

#[test]
fn a_part_of_a_credential_is_found_by_itself() {
    let basic = format!("header Authorization=Basic {}", BASE64_STANDARD.encode("app:hunter2"));
    let cases = [
        (basic.as_str(), "hunter2"),
        ("url https://app:pw@h", &BASE64_STANDARD.encode("app:pw")),
        ("env URL=postgres://app:p%40ss%2Fword@db", "p@ss/word"),
        ("env URL=postgres://app:pass/word@db", "pass/word"),
        (
            "env PRIVATE_KEY=-----BEGIN KEY-----\nMIIEvQ1BADANBgkq\n-----END KEY-----",
            "MIIEvQ1BADANBgkq",
        ),
    ];
    for (setting, part) in cases {
        assert_eq!(scrubber_of(server(setting)).scrub(part), "[redacted]", "{setting}");
    }
}

#[test]
fn a_password_that_is_a_word_spares_longer_words_and_keys() {
    let scrubbed = knowing("admin").scrub_json_text(r#"{"admin":"admin_tools administer\nadmin"}"#);
    assert_eq!(scrubbed, r#"{"admin":"admin_tools administer\n[redacted]"}"#);
    assert_eq!(
        knowing("4711").scrub_json_text("[4711,47110,1.4711]"),
        r#"["[redacted]",47110,1.4711]"#
    );
    let default = scrubber_of(server("env URL=postgres://postgres:postgres@db"));
    assert_eq!(default.scrub("postgres://postgres:postgres@db"), "postgres://[redacted]@db");
}

#[test]
fn json_keeps_everything_but_the_secret() {
    let scrubber = knowing("nk3y/9QxT71");
    let clean = r#"{"n": 12345678901234567890123, "a":"\u003c \ud800 \nk3y/9QxT71 \/"}"#;
    assert!(matches!(scrubber.scrub_json_text(clean), Cow::Borrowed(_)));
    assert_eq!(
        scrubber.scrub_json_text(r#"{"nk3y/9QxT71" : ["\ud800\u006ek3y\/9QxT71\n", 1.50]}"#),
        r#"{"[redacted]" : ["\ud800[redacted]\n", 1.50]}"#
    );
}

#[test]
fn an_encoded_file_still_decodes_to_the_same_size() {
    for before in ["", "K", "K="] {
        let file = format!("{before}{GENERATED}\nnext line");
        let scrubbed = knowing(GENERATED).scrub(&BASE64_STANDARD.encode(&file));
        let decoded = String::from_utf8(BASE64_STANDARD.decode(scrubbed).unwrap()).unwrap();
        assert!(decoded.starts_with(before) && decoded.ends_with("\nnext line"), "{decoded}");
        assert!(decoded.len() == file.len() && decoded.contains(&"*".repeat(14)), "{decoded}");
    }
    let in_hex = knowing(GENERATED).scrub(&hex::encode(GENERATED));
    assert_eq!(hex::decode(in_hex).unwrap(), b"****************");
}

#[test]
fn what_is_shown_of_a_command_hides_the_same_secrets() {
    let arguments =
        ["-m", "notes_server", "--token", CHOSEN, "pg://app:pw@db/shop?sslmode=require"];
    let shown = Masker::default().arguments("python", &arguments.map(Secret::from)).join(" ");
    assert_eq!(shown, "-m notes_server --token •••••••• pg://app:••••••••@db/shop?sslmode=require");
    let words = ["markitdown", "correcthorse"].map(Secret::from);
    assert_eq!(Masker::default().arguments("uvx", &words), ["markitdown", "••••••••"]);
}

/// Escapes every character that is no letter or digit, as some encoders of JSON do.
fn unicode_escaped(text: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04X}"),
    };
    text.encode_utf16().map(escape).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_escapes_hide_a_secret_and_the_json_stays_valid(
        secret in "Q7[a-z\"\\\\/+ é😀\n&%]{4,12}Z9",
        around in "[a-z\"\\\\/ é\n%]{0,8}",
        inner in 0..4,
        is_outer_unicode: bool,
    ) {
        let spell = |text: &str| match inner {
            0 => text.to_owned(),
            1 => json!(text).to_string(),
            2 => unicode_escaped(text),
            _ => utf8_percent_encode(text, NON_ALPHANUMERIC).to_string(),
        };
        let text = format!("{around} {} {around}", spell(&secret));
        let json = match is_outer_unicode {
            true => format!("\"{}\"", unicode_escaped(&text)).parse().unwrap(),
            false => Json::of(&text),
        };
        let quote = if inner == 1 { "\"" } else { "" };
        let scrubbed: String = knowing(&secret).scrub_json(json).parse().unwrap();
        prop_assert_eq!(scrubbed, format!("{around} {quote}[redacted]{quote} {around}"));
    }

    #[test]
    fn a_key_is_masked_wherever_it_stands_and_comes_back(
        before in "(|https://h/|pg://u:p|--flag=|-x|VAR=|[a-z]{1,8}[=:?#& ])",
        key in "[a-z]{2}[013][A-Z][a-zA-Z0-9]{12,30}",
        after in "(|@host/db|/mcp|=|==|&a=b)",
    ) {
        let argument = format!("{before}{key}{after}");
        let mut masker = Masker::for_editing();
        let masked = masker.arguments("tool", &[Secret::from(&argument)]).concat();
        prop_assert!(!masked.contains(&key), "{masked}");
        prop_assert_eq!(masker.restore(&masked), Some(argument));
    }

    #[test]
    fn any_argument_comes_back_from_its_masks(argument in "(key|://|Zk3v9QxT7|[-a=:;,&@/?\"'{ \\\\é•]){0,14}") {
        let mut masker = Masker::for_editing();
        let masked = masker.arguments("tool", &[Secret::from(&argument)]).concat();
        prop_assert_eq!(masker.restore(&masked), Some(argument));
    }
}
