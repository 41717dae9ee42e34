//! Runs on Temporal. The tests in `interop` need its development server.

mod desk;
mod history;
mod interop;
mod replay;
mod store;
mod workers;
mod workflows;
