//! The same agent with the allocator that the registry server uses.

#[path = "agent.rs"]
mod agent;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> anyhow::Result<()> {
    agent::main()
}
