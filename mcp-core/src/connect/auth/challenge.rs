//! Reads `WWW-Authenticate`.

/// What a server's challenge says about getting a token.
#[derive(Default)]
pub struct Challenge {
    pub resource_metadata: Option<String>,
    pub scope: Option<String>,
    pub lacks_scope: bool,
}

impl Challenge {
    pub fn parse(header: &str) -> Self {
        let mut challenge = Self::default();
        let mut rest = header;
        while let Some((before, after)) = rest.split_once('=') {
            let name = before.trim_end().rsplit([' ', ',', ';']).next().unwrap_or_default();
            let value;
            (value, rest) = take_value(after.trim_start());
            match name.to_ascii_lowercase().as_str() {
                _ if value.is_empty() => {}
                "resource_metadata" => _ = challenge.resource_metadata.get_or_insert(value),
                "scope" => _ = challenge.scope.get_or_insert(value),
                "error" => challenge.lacks_scope |= value == "insufficient_scope",
                _ => {}
            }
        }
        challenge
    }
}

/// Splits off a quoted string or a bare word.
fn take_value(text: &str) -> (String, &str) {
    let Some(quoted) = text.strip_prefix('"') else {
        let (value, rest) = text.split_once([',', ';', ' ']).unwrap_or((text, ""));
        return (value.to_owned(), rest);
    };
    let mut value = String::new();
    let mut chars = quoted.chars();
    while let Some(c) = chars.next().filter(|&c| c != '"') {
        value.extend(if c == '\\' { chars.next() } else { Some(c) });
    }
    (value, chars.as_str())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::Challenge;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_quoted_value_is_never_read_as_parameters(
            decoy in r#"(scope=|error=insufficient_scope|["\\, é])*"#,
            scope in r#"[a-z:=, "\\]+"#,
        ) {
            let quote = |text: &str| text.replace('\\', r"\\").replace('"', r#"\""#);
            let challenge = Challenge::parse(&format!(
                r#"Negotiate YQ==, Basic realm="{}", Bearer Scope = "{}",resource_metadata=/m?a=b"#,
                quote(&decoy),
                quote(&scope),
            ));
            prop_assert_eq!(challenge.scope, Some(scope));
            prop_assert_eq!(challenge.resource_metadata.as_deref(), Some("/m?a=b"));
            prop_assert!(!challenge.lacks_scope);
        }
    }
}
