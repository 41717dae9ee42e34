//! Tools as a model sees them: their definitions and their results.

mod definition;
mod function;
mod listing;
mod names;
mod output;
#[cfg(feature = "local")]
mod render;
pub(crate) mod schema;

pub use definition::ToolDefinition;
pub(crate) use function::FunctionTool;
pub use listing::Listing;
pub(crate) use listing::{Offer, Routes, View};
pub(crate) use names::{LOAD_TOOL, SEARCH_TOOL, check_names, describe_owner};
pub(crate) use output::{OUTCOME_UNKNOWN, ResultLimits, unknown_tool};
