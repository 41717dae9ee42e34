//! The fakes, checked against rmcp's client and plain HTTP.

#[cfg(feature = "cli")]
mod cli;
mod client;
mod faults;
mod http;
mod interop;
mod model;
mod oauth;
mod raw;
mod server;
mod stdio;
