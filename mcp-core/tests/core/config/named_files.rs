//! Files that an entry names: an `envFile`, or a `{file:…}`.

use std::fs;

use mcp_core::config::{Reader, Variables, parse_env_file};
use proptest::{prelude::*, test_runner::RngSeed};

use super::rows;

#[test]
fn a_named_file_is_read_only_when_that_is_asked_for() {
    let project = tempfile::tempdir().unwrap();
    let path = project.path().join(".cursor/mcp.json");
    fs::create_dir(path.parent().unwrap()).unwrap();
    let servers = r#"{
        "a": {"command": "x", "envFile": "${workspaceFolder}/.env", "env": {"B": "entry"}},
        "b": {"command": "x", "envFile": ".env"},
        "c": {"command": "x", "envFile": "absent"},
        "d": {"command": "x", "envFile": ".cursor/token"},
        "e": {"url": "https://a.example", "headers": {"X-Key": "${file:token}"}}
    }"#;
    fs::write(&path, servers).unwrap();
    fs::write(project.path().join(".env"), "\u{feff}A=1\r\nB=file\r\n").unwrap();
    fs::write(path.with_file_name("token"), "s3cret\n").unwrap();
    let read = |variables| rows(&Reader::new(variables).read_file(&path).unwrap());

    assert!(read(Variables::new()).iter().all(|row| row.contains("held back: needs the file `")));
    let read = read(Variables::new().read_named_files());
    assert_eq!(read[..2], ["a: x []; A=1; B=entry", "b: x []; A=1; B=file"]);
    assert!(read[2].starts_with("c: held back: cannot read `absent`: "), "{}", read[2]);
    assert_eq!(read[3], "d: held back: its `envFile` needs `NAME=value`, on line 1");
    assert_eq!(read[4], "e: https://a.example; X-Key: s3cret");
}

#[test]
fn an_env_file_is_read_as_the_editors_read_it() {
    let file = "# remark\nexport A = 1 # remark\nB=a#b=c\n\nC='$HOME \\n' # remark\r\n\
        D=\"two\r\nlines\\n\"\nE=\nF=\"{\"k\": 1}\"\nA=2";
    let variables = parse_env_file(file).unwrap();
    let values = Vec::from_iter(variables.values().map(|value| value.expose()));
    assert_eq!(values, ["2", "a#b=c", r"$HOME \n", "two\nlines\n", "", r#"{"k": 1}"#]);
    for broken in ["A=1\nB\nC=1", "A=1\n\"B\": \"x=y\"", "A=1\nB=\"never closed"] {
        assert_eq!(parse_env_file(broken).unwrap_err().line, 2, "{broken}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn values_in_single_quotes_come_back_whole(
        values in prop::collection::vec("[a-c \n\t\"\\\\$#=é]{0,8}", 0..5),
    ) {
        let file: String = values.iter().enumerate().map(|(n, v)| format!("V{n}='{v}'\n")).collect();
        let read = parse_env_file(&file)?;
        prop_assert_eq!(Vec::from_iter(read.values().map(|value| value.expose())), values);
    }
}
