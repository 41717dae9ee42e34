//! nginx as a bare relay: one process, kept-alive connections on both sides, and no log.

use std::{fs, net::TcpStream, path::Path};

use anyhow::Result;
use tempfile::TempDir;

use crate::process::{Process, free_port, isolated};

pub const NAME: &str = "nginx";

pub struct Nginx {
    pub process: Process,
    pub address: String,
    _home: TempDir,
}

impl Nginx {
    /// `upstream` is a URL, of which only the origin counts.
    pub fn start(program: &Path, upstream: &str) -> Result<Self> {
        let upstream = reqwest::Url::parse(upstream)?;
        let (scheme, upstream) = (upstream.scheme(), upstream.authority());
        let (home, address) = (TempDir::new()?, format!("127.0.0.1:{}", free_port()?));
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat();
        let config = format!(
            r#"daemon off; master_process off; pid pid;
            events {{ worker_connections 4096; }}
            http {{
                access_log off; {temporary}
                upstream echo {{ server {upstream}; keepalive 64; keepalive_requests 100000000; }}
                server {{
                    listen {address}; keepalive_requests 100000000;
                    location / {{
                        proxy_pass {scheme}://echo; proxy_http_version 1.1;
                        proxy_set_header Connection "";
                        proxy_buffers 16 64k; proxy_max_temp_file_size 0;
                        client_body_buffer_size 1m;
                    }}
                }}
            }}"#
        );
        fs::write(home.path().join("nginx.conf"), config)?;
        let mut command = isolated(program, home.path());
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(home.path());
        let mut process = Process::start(&mut command)?;
        process.wait_until(|| TcpStream::connect(&address).is_ok())?;
        Ok(Self { process, address, _home: home })
    }
}
