//! Tests of `mcp-core` through its public items.

#[cfg(feature = "config")]
mod config;
#[cfg(feature = "connect")]
mod connect;
#[cfg(feature = "connect")]
mod interop;
mod registry;
#[cfg(feature = "search")]
mod search;
mod secrets;
#[cfg(all(feature = "connect", feature = "telemetry"))]
mod trace;
mod values;
