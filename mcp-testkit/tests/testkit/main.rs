//! The fakes, checked against rmcp's client and plain HTTP.

mod client;
mod server;
