//! Secrets, headers, names and text.

use mcp_core::{BearerToken, Headers, HttpUrl, InvalidValue, StdioTransport, names, text};
use proptest::{prelude::*, test_runner::RngSeed};

#[test]
fn a_token_is_the_same_with_or_without_its_scheme() {
    for written in ["abc", "Bearer abc", "bearer  abc\n"] {
        let token = BearerToken::parse(written).unwrap();
        assert_eq!((token.expose(), token.header_value().to_str().unwrap()), ("abc", "Bearer abc"));
    }
    for written in ["", "Bearer ", "Basic s3cret", "s3cret\u{0}", "s3cret\nX-Other: 1"] {
        assert!(!BearerToken::parse(written).unwrap_err().to_string().contains("s3cret"));
    }
}

#[test]
fn values_that_can_hold_a_key_do_not_print_it() {
    let url: HttpUrl = "https://u:s3cret@example.com/s3cret?k=s3cret".parse().unwrap();
    let command = StdioTransport::new("npx").args(["s3cret"]).env("KEY", "s3cret");
    let headers = Headers::from_pairs([("X-Key", "s3cret")]).unwrap();
    let printed = format!("{url} {url:?} {command:?} {headers:?} {:?}", headers.to_header_map());
    assert!(printed.contains("example.com") && !printed.contains("s3cret"), "{printed}");
}

#[test]
fn headers_compare_without_case_and_refuse_what_http_or_mcp_owns() {
    let headers = Headers::from_pairs([("Authorization", "a"), ("authorization", "b")]).unwrap();
    assert_eq!(headers.iter().map(|(_, value)| value.expose()).collect::<Vec<_>>(), ["b"]);
    for name in ["Host", "Transfer-Encoding", "Mcp-Session-Id", "mcp-param-region"] {
        assert_eq!(Headers::check_name(name), Err(InvalidValue::ReservedHeader(name.into())));
    }
    assert_eq!(Headers::from_pairs([("X", "a\r\nb")]), Err(InvalidValue::HeaderValue("X".into())));
}

#[test]
fn control_codes_are_shown_as_text() {
    assert_eq!(text::printable("a\x1b[2J\u{202e}\n"), "a\\u{1b}[2J\\u{202e}\n");
    assert_eq!(text::printable_line("é\r\n"), "é\\r\\n");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn different_names_stay_different_when_made_portable(a in "[a.é/_1]{0,70}", b in "[a.é/_1]{0,3}") {
        let longer = format!("{a}{b}");
        prop_assert!(names::is_portable(&names::portable(&a)));
        prop_assert_eq!(names::portable(&a) == names::portable(&longer), b.is_empty());
    }
}
