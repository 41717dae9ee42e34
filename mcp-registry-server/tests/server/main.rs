//! Tests of the registry through its routes, its library and its binary.

#[macro_use]
mod support;

mod access;
mod audit;
#[cfg(all(unix, feature = "cli"))]
mod binary;
#[cfg(all(target_os = "linux", feature = "cli"))]
mod confinement;
mod connect;
mod console;
mod damage;
mod gateway;
mod interop;
mod keeping_data;
mod metrics;
mod project_file;
mod replicas;
mod servers;
mod sign_in;
mod stored_formats;
mod trust;
mod wire;
