//! Tools as a model sees them: their definitions and their results.

mod definition;
mod function;
mod output;
#[cfg(feature = "local")]
mod render;
pub(crate) mod schema;

pub use definition::ToolDefinition;
pub(crate) use function::FunctionTool;
pub(crate) use output::{OUTCOME_UNKNOWN, ResultLimits, unknown_tool};
