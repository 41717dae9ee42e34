//! Tests of the client and its command line, and those that cross the layers.

#[cfg(feature = "cli")]
mod cli;
mod library;
mod registry;
mod transport;
