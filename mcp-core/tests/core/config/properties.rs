use mcp_core::{
    ServerEntry, StdioTransport,
    config::{Client, Reader, Variables},
};
use proptest::{collection, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Map, Value, json};

use super::reader;

const WORDS: &[&str] = &[
    "mcpServers",
    "servers",
    "projects",
    "name",
    "remotes",
    "packages",
    "command",
    "args",
    "env",
    "url",
    "type",
    "transport",
    "headers",
    "timeout",
    "variables",
    "value",
    "identifier",
    "registryType",
    "runtimeArguments",
    "oci",
    "pypi",
    "--from",
    "run",
    "https://a.example",
    "1e999",
];

fn any_document() -> impl Strategy<Value = Value> {
    let text = prop_oneof![select(WORDS).prop_map(String::from), "[${}:\\-aé KEY]{0,12}"];
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<f64>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 60, 8, |inner| {
        prop_oneof![
            collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            collection::vec((select(WORDS), inner), 0..8).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_survives_any_way_of_saving(
        servers in collection::btree_map("[a-zé][^\\x00]{0,8}", collection::vec(".{0,8}", 1..4), 1..4),
        crlf: bool,
        encoding in 0..4,
    ) {
        let list: Map<_, _> =
            servers.iter().map(|(name, args)| (name.clone(), json!({"command": "x", "args": args}))).collect();
        let text = format!("// saved by hand\n{:#}", json!({"mcpServers": list}));
        let text = if crlf { text.replace('\n', "\r\n") } else { text };
        let marked = format!("\u{feff}{text}");
        let bytes = match encoding {
            0 => text.into_bytes(),
            1 => marked.into_bytes(),
            2 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            _ => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        };
        let read = reader().client(Client::ClaudeDesktop).read(bytes)?.into_servers()?;
        let written = servers.iter().map(|(name, args)| ServerEntry::new(name, StdioTransport::new("x").args(args)));
        prop_assert_eq!(read, Vec::from_iter(written));
    }

    #[test]
    fn a_value_is_inserted_as_it_is(value in "[${}KEY:\\-é]{1,12}", around in "[^$]{0,6}") {
        let file = json!({"a": {"command": "x", "args": [format!("{around}${{env:KEY}}{around}")]}});
        let read = Reader::new(Variables::new().env("KEY", &value)).read(file.to_string())?;
        let expected = StdioTransport::new("x").args([format!("{around}{value}{around}")]);
        prop_assert_eq!(read.into_servers()?, [ServerEntry::new("a", expected)]);
    }

    #[test]
    fn any_entry_gets_a_row_and_shows_no_variables_value(entry in any_document(), client in select(&Client::ALL[..])) {
        for file in [json!({"mcpServers": {"a": entry}}), json!({"name": "a", "packages": [entry]})] {
            let config = reader().client(client).read(file.to_string())?;
            prop_assert_eq!(config.entries.len(), 1);
            let said = format!("{:?} {:?}", config.entries[0].server.as_ref().err(), config.entries[0].notes);
            prop_assert!(!said.contains("k3y"));
        }
    }

    #[test]
    fn a_file_cut_short_is_refused(entry in any_document(), cut: prop::sample::Index) {
        let file = json!({"mcpServers": {"a": entry}}).to_string();
        prop_assert!(reader().read(&file.as_bytes()[..cut.index(file.len())]).is_err());
    }
}
