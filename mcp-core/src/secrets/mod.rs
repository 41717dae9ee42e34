//! What is a secret, and how to keep it out of sight.
//!
//! One set of rules picks the secrets out of a server's settings. A [`Scrubber`] removes them from
//! what that server says, and a [`Masker`] hides them when the settings themselves are shown.
//!
//! | A secret is | Example |
//! |---|---|
//! | A value whose name says so | `GITHUB_TOKEN=…`, `X-Api-Key: …`, `--password …`, `?sig=…` |
//! | The password in a URL | `postgres://app:…@db/shop` |
//! | Anything else that looks generated | `https://example.com/s/Zk3v9QxT71bm/mcp` |
//!
//! Paths, packages, modules, hosts, numbers and plain words are not secrets. Nor is a value whose
//! name calls it an identifier, such as `TENANT_ID`.
//!
//! ```
//! use mcp_core::{StdioTransport, secrets::Scrubber};
//!
//! let server = StdioTransport::new("python").args(["-m", "notes"]).env("API_KEY", "hunter2");
//! let mut scrubber = Scrubber::default();
//! scrubber.add_transport(&server.into());
//! assert_eq!(scrubber.scrub("notes: hunter2 was refused"), "notes: [redacted] was refused");
//! ```

mod escapes;
pub mod masking;
mod names;
mod review;
mod rules;
mod scrubber;
mod search;
mod secret;
mod shapes;

pub use masking::Masker;
pub(crate) use review::variables_to_review;
pub use scrubber::Scrubber;
pub use secret::{BearerToken, Secret};
