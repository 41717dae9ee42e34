//! The registry's wire types and its merge rules.

use mcp_core::registry::{
    ApiKey, AuthConfigInput, AuthType, ErrorCode, InputLimits, InvalidInput, McpServer,
    McpServerConnection, McpServerUpdate, NewMcpServer, Role, Sandbox, ServerSettings, read_input,
    read_reply,
};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Map, Value, json};

const SECRET: &str = "hidden-value-Ab12Cd";

fn update(fields: &Value) -> Result<McpServerUpdate, InvalidInput> {
    read_input(fields.to_string().as_bytes())
}

fn create(fields: &Value) -> Result<ServerSettings, InvalidInput> {
    ServerSettings::new(update(fields)?.into(), &InputLimits::default())
}

fn merge(stored: &ServerSettings, fields: &Value) -> Result<ServerSettings, InvalidInput> {
    stored.merge(update(fields)?, &InputLimits::default())
}

fn record(settings: &ServerSettings) -> Value {
    serde_json::to_value(settings.to_record("id")).unwrap()
}

fn oauth() -> ServerSettings {
    create(&json!({
        "name": "a", "transport": "HTTP", "url": "https://example.com/mcp",
        "authType": "OAUTH_CLIENT_CREDENTIALS",
        "authConfig": {"clientId": "app", "clientSecret": SECRET, "scope": "read"},
    }))
    .unwrap()
}

fn command(more: Value) -> Result<ServerSettings, InvalidInput> {
    let plain = create(&json!({"name": "a", "transport": "STDIO", "command": "npx"})).unwrap();
    merge(&plain, &more)
}

#[test]
fn a_stored_record_is_not_judged_by_the_rules_for_new_input() {
    let stored = [
        json!({"name": " ", "transport": "HTTP", "url": "https://example.com",
            "headers": {"Mcp-Method": "x"}, "userHeaders": ["a b", "a b"]}),
        json!({"name": "a\n", "transport": "STDIO", "command": "x", "args": ["\0"],
            "env": {"A=B": "c"}, "sandbox": {"read": ["relative"], "write": [], "network": true}}),
    ];
    for fields in stored {
        create(&fields).unwrap_err();
        let settings = ServerSettings::from_stored(update(&fields).unwrap().into()).unwrap();
        let written = json!(settings.to_input());
        assert!(fields.as_object().unwrap().iter().all(|(key, value)| written[key] == *value));
    }
}

#[test]
fn a_sandbox_is_kept_replaced_whole_and_cleared() {
    let stored = command(json!({"sandbox": {"read": ["/a"]}})).unwrap();
    let after = |fields| record(&merge(&stored, &fields).unwrap())["sandbox"].clone();
    assert_eq!(after(json!({"args": []})), json!({"read": ["/a"], "write": [], "network": true}));
    assert_eq!(
        after(json!({"sandbox": {"network": false}})),
        json!({"read": [], "write": [], "network": false})
    );
    assert_eq!(after(json!({"sandbox": null})), Value::Null);
    assert_eq!(after(json!({"transport": "HTTP", "url": "https://example.com"})), Value::Null);
    for (sandbox, words) in [
        (json!({"read": ["docs"]}), "`sandbox.read` takes full paths"),
        (json!({"write": "/a"}), "`sandbox.write` must be an array"),
        (json!({"netwrok": false}), "unknown key"),
        (json!([["/a"]]), "`sandbox` must be an object"),
    ] {
        let error = command(json!({"sandbox": sandbox})).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_sandbox_is_within_another_only_if_it_adds_nothing() {
    let new = Sandbox::new;
    let old = new().read("/a/kept").write("/a").no_network();
    for narrower in [old.clone(), new().read("/a").no_network()] {
        assert!(narrower.is_within(&old) && narrower.is_within(&new()), "{narrower:?}");
    }
    let wider = [
        new().no_network(),
        new().read("/a"),
        new().write("/a").no_network(),
        new().read("/a/link").no_network(),
        old.clone().write("/a/kept"),
    ];
    for wider in wider {
        assert!(!wider.is_within(&old), "{wider:?}");
    }
}

#[test]
fn every_variable_but_a_mere_credential_is_up_for_review() {
    let shown = json!({
        "NODE_OPTIONS": "--require=Zk3v9QxT71bm", "LD_PRELOAD": "x.so", "PATH": "/tmp",
        "npm_config_registry": "https://example.com", "NEVER_HEARD_OF": "Zk3v9QxT71bm",
        "TOKEN_COMMAND": "reboot", "GIT_ASKPASS": "ask", "SSH_KEY": "/tmp/key",
        "RUN_TOKEN": "reboot", "API_SECRET": "$(reboot)",
    });
    let mut env = shown.clone();
    env["GITHUB_TOKEN"] = SECRET.into();
    env["DATABASE_URL"] = format!("postgres://app:{SECRET}@db/shop").into();
    let settings = command(json!({"args": ["-c", "$RUN_TOKEN"], "env": env})).unwrap();
    let review = settings.env_to_review();
    let mut expected = shown;
    expected["DATABASE_URL"] = "postgres://app:••••••••@db/shop".into();
    assert_eq!(Value::from_iter(review.iter().map(|(name, it)| (name, it.expose()))), expected);
}

#[test]
fn absent_null_and_a_value_differ_on_the_wire() {
    let fields = McpServerUpdate::new().clear_description().args(["-y"]);
    assert_eq!(json!(fields), json!({"description": null, "args": ["-y"]}));
    assert_eq!(update(&json!(fields)).unwrap(), fields);
}

#[test]
fn auth_config_merges_key_by_key() {
    let check = |config: Value, expected: Value| {
        let merged = merge(&oauth(), &json!({"authConfig": config})).unwrap();
        assert_eq!(record(&merged)["authConfig"], expected, "after {config}");
    };
    let kept = json!({"clientId": "app", "scope": "read", "clientSecretPreview": "••••••••Ab12Cd"});
    check(json!({}), kept.clone());
    check(json!({"clientSecret": null, "other": 1}), kept.clone());
    check(json!({"clientSecret": "••••••••forged", "clientSecretPreview": "x"}), kept);
    check(
        json!({"scope": "", "clientSecret": "eleven-char"}),
        json!({"clientId": "app", "clientSecretPreview": "••••••••"}),
    );
    check(
        json!({"scope": null, "clientSecret": "abcdefé☃é☃é☃"}),
        json!({"clientId": "app", "clientSecretPreview": "••••••••é☃é☃é☃"}),
    );
}

#[test]
fn a_change_of_auth_type_discards_the_secret_alone() {
    let mut azure = json!({"authType": "AZURE_AD", "authConfig": {"tenantId": "example.com"}});
    let refusal = merge(&oauth(), &azure).unwrap_err();
    assert_eq!(refusal.field.as_deref(), Some("authConfig.clientSecret"));
    azure["authConfig"]["clientSecret"] = "new".into();
    assert_eq!(record(&merge(&oauth(), &azure).unwrap())["authConfig"]["scope"], "read");
}

#[test]
fn a_replacement_clears_what_the_new_server_lacks() {
    let limits = InputLimits::default();
    let old = NewMcpServer::stdio("a", "npx").args(["x"]).env("A", "1").cwd("/srv").pinned(true);
    let old = ServerSettings::new(old, &limits).unwrap();
    let new = old.merge(NewMcpServer::stdio("a", "npx").into_replacement(), &limits).unwrap();
    assert_eq!(old.changed_fields(&new), ["args", "env", "cwd"]);
}

#[test]
fn errors_name_the_field_and_never_quote_a_value() {
    let cases = [
        json!({"name": null}),
        json!({"name": " "}),
        json!({"name": "n".repeat(256)}),
        json!({"name": [SECRET]}),
        json!({"description": "a\0b"}),
        json!({"transport": SECRET}),
        json!({"transport": 7}),
        json!({"transport": "STDIO"}),
        json!({"url": SECRET}),
        json!({"authType": null}),
        json!({"authType": "HEADERS", "headers": {format!("Authorization: {SECRET}"): ""}}),
        json!({"authType": "HEADERS", "headers": {"X-Key": format!("{SECRET}\n")}}),
        json!({"authType": "HEADERS", "headers": {"Host": SECRET}}),
        json!({"authType": "HEADERS", "headers": {"x-key": SECRET, "X-Key": SECRET}}),
        json!({"headers": {SECRET: 7}}),
        json!({"args": format!("x, expected {SECRET}")}),
        json!({"args": [[SECRET]]}),
        json!({"authConfig": SECRET}),
        json!({"authConfig": ["tenant", "id", SECRET]}),
        json!({"authConfig": null}),
        json!({"authConfig": {"clientSecret": 123_456}}),
        json!({"authConfig": {"tokenUrl": SECRET}}),
        json!({"authType": "AZURE_AD", "authConfig": {"clientSecret": "s", "tenantId": "a/b"}}),
        json!({"transport": "STDIO", "command": "x", "env": {format!("A={SECRET}"): ""}}),
        json!({"userHeaders": ["Mcp-Session-Id"]}),
        json!({"pinned": SECRET}),
        json!([SECRET]),
    ];
    let messages = cases.map(|case| merge(&oauth(), &case).unwrap_err().to_string()).join("\n");
    assert!(!messages.contains(SECRET));
    insta::assert_snapshot!(messages);
}

#[test]
fn a_body_that_is_no_update_is_refused_with_the_cause() {
    for (body, message) in [
        (r#"{"name": "a", "n\u0061me": "b"}"#, "`name` is given twice"),
        (r#"{"authConfig": {"scope": "a", "scope": "b"}}"#, "`authConfig.scope` is given twice"),
        (r#"{"name": "\ud800"}"#, "`name` has the wrong type, or text that is not valid Unicode"),
        (r#"{"env": {"A": "1", "\ud800": "2"}}"#, "`env` has the wrong type, or text that is not"),
        (r#"{"callTimeoutSeconds": -1}"#, "`callTimeoutSeconds` must be a whole number"),
        (r#"{"callTimeoutSeconds": 4294967296}"#, "`callTimeoutSeconds` must be a whole number"),
        (r#"{"rate": "x, expected y"}"#, "`rate` must be 1 or more calls per s"),
        (r#"{"sharing": {"caller": null}}"#, "`sharing` must be one of `caller`, `session`"),
        (r#"{"name": "a"} {}"#, "the body is not valid JSON"),
    ] {
        let error = read_input::<McpServerUpdate>(body.as_bytes()).unwrap_err().to_string();
        assert!(error.starts_with(message), "{body}: {error}");
    }
    let deep = format!(r#"{{"other": {}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    assert_eq!(read_input(deep.as_bytes()), Ok(McpServerUpdate::new()));
}

#[test]
fn nothing_prints_a_secret() {
    let input = NewMcpServer::http("a", format!("https://example.com/{SECRET}"))
        .header("X-Key", SECRET)
        .args([SECRET])
        .env("KEY", SECRET)
        .auth_config(AuthConfigInput::new().client_secret(SECRET).token_url(SECRET));
    let settings = ServerSettings::new(input.clone(), &InputLimits::default()).unwrap();
    let (record, summary) = (settings.to_record("id"), settings.to_summary("id"));
    let printed = format!("{input:?} {settings:?} {record:?} {summary:?} {:?}", oauth());
    assert!(!printed.contains(SECRET), "{printed}");
}

#[test]
fn replies_without_our_extra_keys_can_be_read() {
    let read = |data: Value| json!({"success": true, "data": data, "link": "x"}).to_string();
    let server = read(json!({
        "id": "1", "name": "a", "description": null, "transport": "HTTP", "connected": true,
        "url": "https://example.com", "headers": null, "authType": "AZURE_AD",
        "authConfig": {"clientId": "app"}, "command": null, "args": [],
        "availableTools": [{"name": "t", "description": null, "inputSchema": {}, "annotations": null}],
    }));
    let server = read_reply::<McpServer>(server.as_bytes()).unwrap().unwrap().data;
    assert_eq!((server.auth_type, server.revision), (AuthType::AzureAd, None));
    assert_eq!(server.available_tools.unwrap()[0].name, "t");

    let verdict = read(json!({"connected": false, "availableTools": [], "error": "timed out"}));
    let verdict = read_reply::<McpServerConnection>(verdict.as_bytes()).unwrap().unwrap().data;
    assert_eq!(verdict.stage, None);

    let key = read(json!({"id": 1, "name": null, "valid": true, "value": "k", "created_at": "x"}));
    assert_eq!(read_reply::<ApiKey>(key.as_bytes()).unwrap().unwrap().data.role, Role::Editor);

    let failure = read_reply::<ApiKey>(br#"{"success": false, "error": "no"}"#).unwrap();
    assert_eq!(failure.unwrap_err().code, ErrorCode::Unknown);
}

/// Each field is absent, null or one of a few values that interact.
fn any_update() -> impl Strategy<Value = Value> {
    let fields = json!({
        "name": ["a", "b"],
        "transport": ["HTTP", "STDIO"],
        "description": ["", "text", null],
        "url": ["https://one.example/mcp", "http://two.example", null],
        "headers": [{}, {"A": "1"}, {"B": "2", "A": "3"}, null],
        "authType": ["HEADERS", "OAUTH_CLIENT_CREDENTIALS", "AZURE_AD"],
        "authConfig": [
            {"tenantId": "t", "clientId": "c", "clientSecret": SECRET, "scope": "s"},
            {"clientSecret": SECRET, "tokenUrl": "https://login.example/token"},
            {"scope": null},
            null,
        ],
        "command": ["npx", "uvx", null],
        "args": [[], ["x", "x"], null],
        "env": [{}, {"KEY": SECRET}, null],
        "cwd": ["", "/srv", null],
        "pinned": [true, false, null],
        "allowedTools": [[], ["b", "a"], null],
        "deniedTools": [["a"], null],
        "userHeaders": [["Authorization"], null],
    });
    let fields = fields.as_object().unwrap().clone().into_iter().map(|(name, values)| {
        let value = select(values.as_array().unwrap().clone());
        proptest::option::weighted(0.4, value.prop_map(move |value| (name.clone(), value)))
    });
    fields
        .collect::<Vec<_>>()
        .prop_map(|fields| Map::from_iter(fields.into_iter().flatten()).into())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_body_is_read_as_serde_json_reads_it(fields in any_update()) {
        let spaced = format!(" {fields:#}\r\n");
        let expected: McpServerUpdate = serde_json::from_str(&spaced).unwrap();
        prop_assert_eq!(read_input(spaced.as_bytes()), Ok(expected));
    }

    #[test]
    fn every_accepted_update_leaves_a_normal_record(updates in prop::collection::vec(any_update(), 1..8)) {
        let mut stored = oauth();
        for fields in updates {
            let Ok(merged) = merge(&stored, &fields) else { continue };
            let shown = record(&merged);
            let unset = |keys: &[&str]| keys.iter().all(|key| shown[key].is_null() || shown[key] == json!([]));

            if shown["transport"] == "STDIO" {
                prop_assert!(unset(&["url", "headers", "authConfig", "userHeaders"]));
                prop_assert_eq!(&shown["authType"], "HEADERS");
            } else {
                prop_assert!(unset(&["command", "args", "envNames", "cwd"]));
                let unused = if shown["authType"] == "HEADERS" { "authConfig" } else { "headers" };
                prop_assert!(unset(&[unused]));
            }
            prop_assert!(!shown.to_string().contains(SECRET));

            // Only what was sent changes, unless the transport or the auth type does.
            let changed = stored.changed_fields(&merged);
            if !changed.iter().any(|field| field == "transport" || field == "authType") {
                prop_assert!(changed.iter().all(|field| fields.get(field).is_some()), "{:?}", changed);
            }
            // Repeating it, sending the record back, and storing and loading all change nothing.
            prop_assert_eq!(&merge(&merged, &fields).unwrap(), &merged);
            prop_assert_eq!(&merge(&merged, &shown).unwrap(), &merged);
            prop_assert_eq!(&create(&json!(merged.to_input())).unwrap(), &merged);
            stored = merged;
        }
    }
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        ..Default::default()
    })]

    #[test]
    fn any_text_around_a_variable_is_read_back(before in "[${}a]{0,8}", after in "[${}a]{0,8}") {
        use mcp_core::registry::Piece;
        let text = Piece::join([Piece::Text(&before), Piece::Variable("A"), Piece::Text(&after)]);
        let read = Piece::split(&text).into_iter().map(|piece| match piece {
            Piece::Text(text) => text.to_owned(),
            other => format!("<{other:?}>"),
        });
        assert_eq!(String::from_iter(read), format!("{before}<Variable(\"A\")>{after}"));
    }
}

#[test]
fn a_pattern_among_denied_tools_is_refused_but_a_stored_one_blocks_no_other_change() {
    let limits = InputLimits::default();
    let input = NewMcpServer::http("a", "https://a.example").denied_tools(["write_*"]);
    let refusal = ServerSettings::new(input.clone(), &limits).unwrap_err().to_string();
    assert!(refusal.contains("whole names") && refusal.contains("write_*"), "{refusal}");
    let stored = ServerSettings::from_stored(input).unwrap();
    assert!(stored.merge(McpServerUpdate::default().denied_tools(["*"]), &limits).is_err());
    assert!(stored.merge(McpServerUpdate::default().disabled(true), &limits).unwrap().disabled);
}

#[test]
fn a_server_that_becomes_a_command_loses_its_sign_in() {
    let limits = InputLimits::default();
    let input = NewMcpServer::http("a", "https://a.example");
    let stored =
        ServerSettings::new(input.sign_in(mcp_core::registry::SignInMode::Shared), &limits);
    let update = serde_json::from_str(r#"{"transport": "STDIO", "command": "x"}"#).unwrap();
    assert_eq!(stored.unwrap().merge(update, &limits).unwrap().sign_in, None);
}
