//! Tests of the registry through its routes, its library and its binary.

#[macro_use]
mod support;

mod connect;
