//! Keeps credentials that a server repeats in a result out of histories and journals.

use mcp_core::{BearerToken, Scrubber, Secret};

use crate::{NativeServer, Reply};

/// How the names of headers and variables end whose values are credentials. Others, such as a
/// tenant's name, can be a true part of a result.
const CREDENTIAL_NAMES: [&str; 7] =
    ["auth", "authorization", "cookie", "key", "password", "secret", "token"];
/// A shorter credential could be a word of an honest result, which masking it would garble.
const MIN_SCRUBBED_BYTES: usize = 10;

/// Masks the tokens, and those of the named settings that are credentials, if there are any.
pub(super) fn scrubber<'a>(
    tokens: impl Iterator<Item = &'a BearerToken>,
    settings: impl Iterator<Item = (&'a str, &'a Secret)>,
) -> Option<Scrubber> {
    let named = settings.filter_map(|(name, value)| {
        let name = name.to_ascii_lowercase();
        let is_credential = CREDENTIAL_NAMES.iter().any(|ending| name.ends_with(ending));
        value.expose().split_whitespace().last().filter(|_| is_credential)
    });
    let mut scrubber: Option<Scrubber> = None;
    for secret in named.chain(tokens.map(BearerToken::expose)) {
        if secret.len() >= MIN_SCRUBBED_BYTES {
            scrubber.get_or_insert_default().add(secret);
        }
    }
    scrubber
}

/// Leaves the items that hold no result as they are, since some are signed.
pub(crate) fn scrub_native_results(mut reply: Reply, servers: &[NativeServer]) -> Reply {
    let tokens = servers.iter().filter_map(|server| server.authorization_token.as_ref());
    let headers = servers.iter().flat_map(|server| server.headers.iter());
    let Some(scrubber) = scrubber(tokens, headers) else { return reply };
    for result in &mut reply.native_results {
        let scrubbed = scrubber.scrub(&result.text);
        if scrubbed != result.text {
            result.text = scrubbed;
            let items = reply.original.iter_mut().flat_map(|original| &mut original.items);
            for item in items.filter(|item| item.as_str().contains(&result.call_id)) {
                *item = scrubber.scrub_json(item.clone());
            }
        }
    }
    reply
}
