//! What the name of a variable, header, flag or query parameter says about its value.

/// These mark a credential anywhere in a name, also as the end of a word such as `PGPASSWORD`.
const CREDENTIAL_WORDS: &str =
    "apikey credential credentials passphrase passwd password secret token";
/// These do so only as the last word: `AUTH` is a credential, and `AUTH_PROVIDER` is not.
const CREDENTIAL_ENDINGS: &str = "accesskey auth authentication authorization bearer cookie creds \
    dbpass jwt key pass passcode pat pin privatekey psk pw pwd salt secretkey session sig signature";
/// With one of these, a name is a switch, a count or a database's key: `--no-auth`, `SORT_KEY`.
const QUALIFIERS: &str =
    "allow disable enable max no partition project public require skip sort space use";
/// As the last word, these name something that results and errors rightly mention.
const IDENTIFIER_ENDINGS: &str = "account branch bucket cluster commit cwd database db dir \
    directory domain email file folder from home host hostname id ids image model module name \
    namespace org organization package path project ref region repo repository root schema \
    level tenant tools toolsets transport user username version with workspace";
/// As the last word, these describe a credential and are not one: `TOKEN_URL`, `SECRET_TTL`.
const DESCRIPTION_ENDINGS: &str = "enabled endpoint env expiry format header length limit method \
    mode prefix provider scope scopes store timeout ttl type uri url var";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Meaning {
    /// The value is a secret, whatever it looks like.
    Credential,
    /// The value is not, even if it looks generated.
    Identifier,
    /// The value's shape decides.
    Unknown,
}

impl Meaning {
    pub fn of(name: &str) -> Self {
        // One letter tells something only by itself: `-p` does, and `TOP_P` does not.
        match name {
            "-k" | "-p" | "k" => return Self::Credential,
            "-m" | "-y" => return Self::Identifier,
            _ => {}
        }
        let words = words(name);
        let Some((last, others)) = words.split_last() else { return Self::Unknown };
        let is_credential_word =
            |word: &String| CREDENTIAL_WORDS.split(' ').any(|ending| word.ends_with(ending));
        let is_ending = |word: &String| is_among(CREDENTIAL_ENDINGS, word);
        if is_among(IDENTIFIER_ENDINGS, last) {
            // `SESSION_ID` and `SECRET_ID` do grant access.
            let may_grant = others.iter().any(|word| is_credential_word(word) || is_ending(word));
            return if may_grant { Self::Unknown } else { Self::Identifier };
        }
        let is_qualified = others.last().is_some_and(|word| is_among(QUALIFIERS, word));
        let is_credential = (is_ending(last) && !is_qualified)
            || (words.iter().any(is_credential_word) && !is_among(DESCRIPTION_ENDINGS, last));
        if is_credential { Self::Credential } else { Self::Unknown }
    }
}

/// Whether `word` is in a list of words that spaces separate, in any case.
pub(super) fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word))
}

/// The lower-case words of `X-Api-Key`, `API_KEY_2` or `apiKey`, without numbers.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for letter in name.chars() {
        if previous.is_ascii_lowercase() && letter.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_ascii_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
        previous = letter;
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}
