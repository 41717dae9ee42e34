//! Tests of the client and its command line, and those that cross the layers.

mod agents;
#[cfg(feature = "cli")]
mod cli;
#[path = "../../examples/journey.rs"]
mod journey;
mod library;
#[cfg(all(unix, feature = "cli"))]
mod postgres;
mod registry;
mod transport;

#[test]
fn the_journey_ends_in_a_tool_call() {
    journey::main().unwrap();
}
