//! What is timed.

mod agent;
mod audit;
mod gateway;
mod network;
mod registry;
mod scale;
mod team;

use anyhow::Result;
use clap::ValueEnum;

use crate::Bench;

const CONNECTIONS: usize = 32;

#[derive(Clone, Copy, ValueEnum)]
pub enum Scenario {
    /// Agent runs, beside rig and Pydantic AI
    Agent,
    /// A call through the gateway, beside nginx, mcp-proxy and ContextForge
    Gateway,
    /// Both with a server behind TLS, near and far
    Network,
    /// The registry's list, start and memory, beside ContextForge
    Registry,
    /// Agent runs with large results, many tools, other transports and many at once
    AgentSizes,
    /// The gateway with large results, many tools, and other transports and clients
    GatewaySizes,
    /// Launches, sign-ins, questions, merged lists, search, groups and `apply`, with the CPU of the registry
    Team,
    /// An audit log of up to a million events, on SQLite
    Audit,
    /// The API, commands, console and gateway with 100 to 100,000 servers, on SQLite
    Sqlite,
    /// The same on PostgreSQL
    Postgres,
}

impl Scenario {
    pub fn run(self, bench: &Bench) -> Result<()> {
        let help = self.to_possible_value().and_then(|it| it.get_help().map(ToString::to_string));
        bench.report.print_heading(&help.unwrap_or_default());
        match (self, &bench.options.postgres) {
            (Self::Agent, _) => agent::beside_peers(bench),
            (Self::Gateway, _) => gateway::beside_peers(bench),
            (Self::Network, _) => network::run(bench),
            (Self::Registry, _) => registry::beside_peer(bench),
            (Self::AgentSizes, _) => agent::sizes(bench),
            (Self::GatewaySizes, _) => gateway::sizes(bench),
            (Self::Team, _) => team::run(bench),
            (Self::Audit, _) => audit::run(bench),
            (Self::Sqlite, _) => scale::grow(bench, None),
            (Self::Postgres, Some(url)) => scale::grow(bench, Some(url)),
            (Self::Postgres, None) => {
                println!("| Skipped: no PostgreSQL | | | | | | | |");
                Ok(())
            }
        }
    }
}
