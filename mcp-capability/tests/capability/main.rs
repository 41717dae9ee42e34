//! The capability, the agent and `mcp-agent`, against fake servers and scripted providers.

mod agent;
mod approvals;
#[cfg(feature = "cli")]
mod command;
mod credentials;
mod deferral;
mod durable;
mod engine;
mod failures;
mod hooks;
#[cfg(feature = "cli")]
mod interop;
mod provider_content;
mod provider_faults;
mod provider_google;
mod provider_history;
mod provider_replies;
mod provider_requests;
mod provider_workarounds;
mod recordings;
mod results;
mod runs;
mod schemas;
mod search;
mod sides;
#[cfg(feature = "sign-in")]
mod sign_in;
mod spans;
mod support;
mod support_desk;
#[cfg(feature = "temporal")]
mod temporal;
mod tools;
mod toolset;
mod ways;
