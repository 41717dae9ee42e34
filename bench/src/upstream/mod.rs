//! What every contender talks to: an echo server and a model, in a process of their own.

mod echo;
mod model;
mod network;

use std::{
    env,
    io::{self, Write},
    process::Command,
};

use anyhow::{Context, Result, anyhow};
use axum::{
    Router,
    extract::DefaultBodyLimit,
    routing::{get, post},
    serve::ListenerExt,
};
use tokio::net::{TcpListener, TcpSocket};

pub use self::{
    echo::{LEGACY, MODERN, Shape},
    model::Script,
    network::ROUND_TRIP,
};
use crate::{load, process::Process};

pub const SERVE_HTTP: &str = "serve-http";
pub const SERVE_STDIO: &str = "serve-stdio";

pub struct Upstream {
    pub address: String,
    /// The same server in the order of [`Link::ALL`].
    secure: [String; 4],
    _process: Process,
}

/// A way to the server, with TLS.
#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Http1,
    Http2,
    SlowHttp1,
    SlowHttp2,
}

impl Link {
    pub const ALL: [(&str, Self); 4] = [
        ("TLS, HTTP/1.1", Self::Http1),
        ("TLS, HTTP/2", Self::Http2),
        ("50 ms away, HTTP/1.1", Self::SlowHttp1),
        ("50 ms away, HTTP/2", Self::SlowHttp2),
    ];
}

impl Upstream {
    pub fn start() -> Result<Self> {
        let mut process = Process::start(Command::new(env::current_exe()?).arg(SERVE_HTTP))?;
        let mut addresses = Vec::from_iter(process.read_line()?.split(' ').map(String::from));
        let address = addresses.remove(0);
        let secure = addresses.try_into().map_err(|all| anyhow!("bad addresses: {all:?}"))?;
        Ok(Self { address, secure, _process: process })
    }

    /// The stateless server of 20 tools.
    pub fn over(&self, link: Link) -> String {
        format!("https://{}/stateless/20/mcp", self.secure[link as usize])
    }

    /// A server that keeps no sessions, and speaks whichever revision its client does.
    pub fn stateless(&self, tools: usize) -> String {
        format!("http://{}/stateless/{tools}/mcp", self.address)
    }

    /// One that offers to announce changes to its tools, which a run then listens for.
    pub fn announcing(&self) -> String {
        format!("http://{}/announcing/20/mcp", self.address)
    }

    /// One that also has a prompt and a resource.
    pub fn with_prompts(&self) -> String {
        format!("http://{}/prompts/20/mcp", self.address)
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
        let all = [listen()?, listen()?, listen()?, listen()?, listen()?];
        let addresses: Vec<_> =
            all.iter().map(TcpListener::local_addr).collect::<Result<_, _>>()?;
        let [plain, http1, http2, slow_http1, slow_http2] = all;
        let config = network::tls_config()?;
        for (listener, slow, protocols) in
            [(http1, slow_http1, &["http/1.1"][..]), (http2, slow_http2, &["h2", "http/1.1"])]
        {
            tokio::spawn(network::relay_slowly(slow, listener.local_addr()?));
            let listener = network::TlsListener::new(listener, &config, protocols)?;
            tokio::spawn(axum::serve(listener, routes.clone().into_make_service()).into_future());
        }
        println!("{}", Vec::from_iter(addresses.iter().map(ToString::to_string)).join(" "));
        let plain = plain.tap_io(|socket| drop(socket.set_nodelay(true)));
        Ok(axum::serve(plain, routes.into_make_service()).await?)
    })
}

fn listen() -> io::Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    // A thousand runs connect at once.
    socket.listen(4096)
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
