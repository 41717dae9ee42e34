//! Finds tools by what a person or a model writes about them.
//!
//! ```
//! use mcp_core::{Json, search::{Document, Index, Query, ServerInfo}};
//!
//! let server = ServerInfo { name: "crm", description: None };
//! let tool = |name, description| {
//!     (name, Document::new(server, name, Some(description), &Json::empty_object()))
//! };
//! let mut index = Index::default();
//! index.set_server("crm", [tool("getUserByID", "Looks one up"), tool("sendMail", "Sends mail")]);
//!
//! let may_call = |_: &&str| true;
//! assert_eq!(index.search(&Query::new("find users"), 5, may_call), [&"getUserByID"]);
//! ```
//!
//! Words are ranked by BM25, which needs no model. With an [`Embedder`], meaning counts too.

mod document;
mod embedder;
mod index;
mod keywords;
mod overview;
mod words;

pub use document::{Document, Query, ServerInfo};
pub use embedder::{Embedder, EmbeddingError};
pub use index::Index;
pub use overview::overview;
