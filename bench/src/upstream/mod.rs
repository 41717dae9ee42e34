//! What every contender talks to: an echo server and a model, in a process of their own.

mod echo;
mod model;

use std::{
    env,
    io::{self, Write},
    process::Command,
};

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::DefaultBodyLimit,
    routing::{get, post},
    serve::ListenerExt,
};

pub use self::{
    echo::{LEGACY, MODERN, Shape},
    model::Script,
};
use crate::{load, process::Process};

pub const SERVE_HTTP: &str = "serve-http";
pub const SERVE_STDIO: &str = "serve-stdio";

pub struct Upstream {
    pub address: String,
    _process: Process,
}

impl Upstream {
    pub fn start() -> Result<Self> {
        let mut process = Process::start(Command::new(env::current_exe()?).arg(SERVE_HTTP))?;
        Ok(Self { address: process.read_line()?, _process: process })
    }

    /// A server that keeps no sessions, and speaks whichever revision its client does.
    pub fn stateless(&self, tools: usize) -> String {
        format!("http://{}/stateless/{tools}/mcp", self.address)
    }

    /// One that offers to announce changes to its tools, which a run then listens for.
    pub fn announcing(&self) -> String {
        format!("http://{}/announcing/20/mcp", self.address)
    }

    /// A server of the older protocol alone, with sessions, that answers in event streams.
    pub fn with_sessions(&self) -> String {
        format!("http://{}/sessions/20/mcp", self.address)
    }

    pub fn model(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// How often it has been asked for its tools.
    pub fn listings(&self) -> Result<u64> {
        let url = format!("http://{}/listings", self.address);
        load::fetch(|client| client.get(url))?.as_u64().context("a count is a number")
    }
}

pub fn serve_http() -> Result<()> {
    let routes = Router::new()
        .route("/{kind}/{tools}/mcp", post(echo::over_http).delete(async || ()))
        .route("/v1/chat/completions", post(model::complete))
        .route("/listings", get(async || echo::listings().to_string()))
        .layer(DefaultBodyLimit::disable());
    load::block_on(async {
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        // A thousand runs connect at once.
        let listener = socket.listen(4096)?;
        println!("{}", listener.local_addr()?);
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        Ok(axum::serve(listener, routes.into_make_service()).await?)
    })
}

pub fn serve_stdio() -> Result<()> {
    let mut output = io::stdout().lock();
    for line in io::stdin().lines() {
        if let Some(reply) = echo::over_stdio(&line?)? {
            output.write_all((reply + "\n").as_bytes())?;
        }
    }
    Ok(())
}
