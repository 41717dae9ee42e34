//! The examples that a README leaves for its reader to replace.

use mcp_core::config::{HeldBack, Missing, Reader, Variables};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{describe, reader};

/// The entry once `typed` has been given for each of its placeholders.
fn filled(entry: &Value, typed: &str) -> String {
    let file = json!({"a": entry}).to_string();
    let read = |variables| Reader::new(variables).read(&file).unwrap().entries.remove(0);
    let asking = Variables::new().env("KEY", "your-real-key").ask_for_placeholders();
    let bare = read(asking.clone());
    let missing = if let Err(HeldBack::Missing(all)) = bare.server { all } else { bare.defaulted };
    assert!(missing.iter().all(|it| matches!(it, Missing::Placeholder(_))), "{missing:?}");
    describe(&read(missing.iter().fold(asking, |all, it| all.supply(it, typed))))
}

#[test]
fn each_usual_spelling_is_asked_for() {
    for example in [
        "<TOKEN>",
        "<your@email>",
        "YOUR_TOKEN",
        "yourApiKey",
        "API_KEY_HERE",
        "REPLACE_ME",
        "change-me",
        "your api key",
        "/path/to/my folder",
        "{{TOKEN}}",
        "$TOKEN",
        "sk-xxxxxxxx",
        "ghp_...",
        "ntn_****",
        "/ABSOLUTE/PATH/TO/index.js",
        r"C:\path\to\index.js",
        "",
    ] {
        assert_eq!(filled(&json!({"command": "x", "env": {"K": example}}), "v"), "a: x []; K=v");
    }
    let entry = json!({"command": "/path/to/srv", "args": ["--dir=<DIR>"], "cwd": "/path/to/repo"});
    assert_eq!(filled(&entry, "/v"), "a: /v [--dir=/v]; in /v");
}

#[test]
fn a_real_value_is_left_alone() {
    for real in [
        "Bot <bot@example.com>",
        "a > b",
        r#"{"a":1}"#,
        "$5",
        "/srv/there",
        "yourls-mcp",
        "./...",
        "Keep your answers short",
        r"(?<id>\d+)",
        "${KEY}",
    ] {
        let entry = json!({"command": "x", "args": [real]});
        assert_eq!(
            filled(&entry, "v"),
            format!("a: x [{}]", real.replace("${KEY}", "your-real-key"))
        );
    }
}

#[test]
fn what_is_typed_stays_in_its_own_part() {
    for (written, expected) in [
        ("type=bind,src=/Users/username/Desktop,dst=/d", "type=bind,src=v,dst=/d"),
        ("/path/to/data:/data:ro", "v:/data:ro"),
        (r"C:\path\to\data:/data", "v:/data"),
        ("Authorization: Token YOUR_API_KEY", "Authorization: Token v"),
        (r#"{"key":"YOUR_API_KEY","n":5}"#, r#"{"key":"v","n":5}"#),
        ("postgres://<user>:YOUR_PASSWORD@h/db", "postgres://v:v@h/db"),
    ] {
        assert_eq!(
            filled(&json!({"command": "x", "args": [written]}), "v"),
            format!("a: x [{expected}]")
        );
    }
    let database = json!({"command": "x", "args": ["postgresql://app:<PASSWORD>@db/app"]});
    assert_eq!(filled(&database, "p@ss/w#"), "a: x [postgresql://app:p%40ss%2Fw%23@db/app]");
    let query = json!({"url": "https://a.example/mcp?key=YOUR_KEY"});
    assert_eq!(filled(&query, "a+b&c"), "a: https://a.example/mcp?key=a%2Bb%26c");
    for typed in ["a.example:8", "https://a.example:8/mcp"] {
        assert_eq!(
            filled(&json!({"url": "https://<your-host>/mcp"}), typed),
            "a: https://a.example:8/mcp"
        );
    }
    assert_eq!(filled(&json!({"command": "x", "args": ["<A>"]}), "${KEY}"), "a: x [${KEY}]");
}

#[test]
fn an_argument_may_name_a_variable_of_its_own_entry() {
    let entry = json!({"command": "x", "args": ["A:${AUTH}"], "env": {"AUTH": "Bearer <token>"}});
    assert_eq!(filled(&entry, "v"), "a: x [A:${AUTH}]; AUTH=Bearer v");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn nothing_is_lost_around_a_placeholder(before in "[aé=,:\\\\ ]{0,8}[=, ]", after in "([,; ][aé=:\\\\>]{0,8})?") {
        let entry = json!({"command": "x", "args": [format!("{before}YOUR_KEY{after}")]});
        prop_assert_eq!(filled(&entry, "v"), format!("a: x [{before}v{after}]"));
    }
}

#[test]
fn unasked_it_gets_a_note_that_does_not_quote_it() {
    let file = r#"{"a": {"command": "x", "env": {"TOKEN": "s3cret-xxxx", "BLANK": ""}}}"#;
    assert_eq!(
        reader().read(file).unwrap().entries[0].notes,
        ["`TOKEN` looks like a placeholder, and stays as written"]
    );
    let asked = Reader::new(Variables::new().ask_for_placeholders()).read(file).unwrap();
    assert!(asked.entries[0].server.is_err() && !format!("{asked:?}").contains("s3cret"));
}
