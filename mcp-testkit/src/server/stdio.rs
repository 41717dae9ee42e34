//! A fake server as a child process.
//!
//! The child is the current executable, taken over before `main`. It opens two loopback
//! connections to the test: a lifeline, on which it describes itself and which closes when either
//! side ends, and a relay for its standard input and output.

use std::{
    collections::BTreeMap,
    env,
    io::{self, BufRead, Read, Write},
    net::{Ipv4Addr, Shutdown, SocketAddr, TcpStream},
    path::PathBuf,
    process,
    sync::Arc,
    thread,
};

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Fault,
    state::{Config, State, fault_value},
    stream,
};
use crate::runtime::RUNTIME;

const FLAG: &str = "--mcp-testkit-stdio=";
const VARIABLE: &str = "MCP_TESTKIT_STDIO";

/// How to launch a fake server over stdio.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StdioCommand {
    /// The program.
    pub command: String,
    /// Its arguments, to which a test may add more.
    pub args: Vec<String>,
    /// Its environment. The arguments are enough without it, except on musl.
    pub env: BTreeMap<String, String>,
}

/// A process that was launched as a fake server.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Child {
    /// Its process id, as it sees it. A registry's commands have ids of their own, so never signal one by this.
    pub pid: u32,
    /// Its arguments, without the program.
    pub args: Vec<String>,
    /// Its whole environment.
    pub env: BTreeMap<String, String>,
    /// Its working directory.
    pub cwd: PathBuf,
    /// Whether it has exited or been killed.
    pub ended: bool,
}

/// What the test tells a child to do.
#[derive(Serialize, Deserialize)]
struct Orders {
    stderr: String,
    flood: usize,
    exit: Option<i32>,
    linger: bool,
}

/// The test's end.
pub(super) struct Bridge {
    address: SocketAddr,
    _accepting: AbortOnDropHandle<()>,
}

impl Bridge {
    pub fn start(state: Arc<State>) -> Self {
        let _runtime = RUNTIME.enter();
        let listen = || {
            let socket = tokio::net::TcpSocket::new_v4()?;
            socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
            io::Result::Ok((socket.local_addr()?, socket.listen(1024)?))
        };
        let (address, listener) = listen().expect("loopback has a free port");
        let accepting = tokio::spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                tokio::spawn(greet(state.clone(), connection));
            }
        });
        Self { address, _accepting: AbortOnDropHandle::new(accepting) }
    }

    pub fn command(&self, config: &Config) -> StdioCommand {
        let program = env::current_exe().expect("a running program has a path");
        let mut words = vec![program.display().to_string(), format!("{FLAG}{}", self.address)];
        if config.has(Fault::StubbornGrandchild) {
            // An ignored signal stays ignored across `exec`.
            let launcher = r#"(trap '' TERM; exec "$0" "$@"); exit $?"#;
            words.splice(..0, ["/bin/sh", "-c", launcher].map(String::from));
        }
        let env = BTreeMap::from([(VARIABLE.to_owned(), self.address.to_string())]);
        StdioCommand { command: words.remove(0), args: words, env }
    }
}

async fn greet(state: Arc<State>, connection: tokio::net::TcpStream) -> io::Result<()> {
    connection.set_nodelay(true)?;
    let mut connection = BufReader::new(connection);
    let mut greeting = String::new();
    connection.read_line(&mut greeting).await?;
    if greeting == "\n" {
        stream::serve(state, connection).await;
        return Ok(());
    }
    let child = serde_json::from_str(&greeting)?;
    let stopped = state.until_stopped();
    let index = state.record(|journal| {
        journal.children.push(child);
        journal.children.len() - 1
    });
    let config = state.config();
    let orders = Orders {
        stderr: fault_value!(config, Stderr).unwrap_or_default(),
        flood: fault_value!(config, StderrFlood).unwrap_or_default(),
        exit: fault_value!(config, ExitsAtLaunch),
        linger: config.has(Fault::StubbornGrandchild),
    };
    let _ = connection.write_all((serde_json::to_string(&orders)? + "\n").as_bytes()).await;
    if stopped.run_until_cancelled(connection.read_u8()).await.is_none() {
        let _ = connection.shutdown().await;
        let _ = connection.read_u8().await;
    }
    state.record(|journal| journal.children[index].ended = true);
    Ok(())
}

ctor::declarative::ctor! {
    #[ctor(unsafe)]
    fn become_the_child_if_asked() {
        // musl gives Rust the arguments only when `main` starts.
        let flag = env::args_os().find_map(|arg| Some(arg.to_str()?.strip_prefix(FLAG)?.to_owned()));
        if let Some(address) = flag.or_else(|| env::var(VARIABLE).ok()) {
            process::exit(relay(&address).unwrap_or_else(|error| {
                eprintln!("cannot reach the fake server at {address}: {error}");
                1
            }));
        }
    }
}

/// The child's end. Returns its exit code.
fn relay(address: &str) -> io::Result<i32> {
    let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    let me = Child {
        pid: process::id(),
        args: env::args_os().skip(1).map(text).collect(),
        env: env::vars_os().map(|(name, value)| (text(name), text(value))).collect(),
        cwd: env::current_dir()?,
        ended: false,
    };
    let mut lifeline = TcpStream::connect(address)?;
    lifeline.write_all((serde_json::to_string(&me)? + "\n").as_bytes())?;
    let mut orders = String::new();
    io::BufReader::new(&lifeline).read_line(&mut orders)?;
    let orders: Orders = serde_json::from_str(&orders)?;
    let watchdog = thread::spawn(move || {
        let _ = lifeline.read(&mut [0]);
        process::exit(1);
    });

    io::copy(&mut io::repeat(b'x').take(orders.flood as u64), &mut io::stderr())?;
    io::stderr().write_all(orders.stderr.as_bytes())?;
    if let Some(code) = orders.exit {
        return Ok(code);
    }

    let server = TcpStream::connect(address)?;
    server.set_nodelay(true)?;
    let mut to_server = server.try_clone()?;
    to_server.write_all(b"\n")?;
    let (input_ended, has_input_ended) = std::sync::mpsc::channel();
    thread::spawn(move || {
        let _ = pump(io::stdin(), &to_server);
        let _ = input_ended.send(());
        to_server.shutdown(Shutdown::Write)
    });
    let _ = pump(&server, io::stdout());
    let is_orderly = has_input_ended.try_recv().is_ok();
    if orders.linger && is_orderly {
        let _ = watchdog.join();
    }
    Ok(i32::from(!is_orderly))
}

/// Unlike `io::copy`, passes on at once what lacks a line end.
fn pump(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            length => to.write_all(&buffer[..length]).and_then(|()| to.flush())?,
        }
    }
}
