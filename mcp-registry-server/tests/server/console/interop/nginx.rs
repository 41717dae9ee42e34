//! nginx with a certificate of its own, in front of a registry.

use std::{
    net::{TcpListener, TcpStream},
    path::Path,
    process::{Child, Command, Stdio},
};

use crate::support::eventually;

/// The proxy's settings for a prefix, as the manual gives them.
fn location() -> &'static str {
    let manual = include_str!("../../../../../docs/console.md");
    manual.split_once("```nginx").and_then(|(_, rest)| rest.split("```").next()).unwrap()
}

pub struct Nginx {
    process: Child,
    /// Where it serves the registry, prefix included.
    pub url: String,
}

impl Nginx {
    pub async fn start(directory: &Path, registry_url: &str) -> Self {
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 \
            -subj /CN=127.0.0.1 -keyout key.pem -out certificate.pem";
        let made = Command::new("openssl").args(request.split(' ')).current_dir(directory).output();
        assert!(made.expect("openssl is installed").status.success());

        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let location = location().replace("http://127.0.0.1:7300", registry_url);
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat();
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
            http {{ access_log off; {temporary} server {{
                listen {address} ssl; ssl_certificate certificate.pem; ssl_certificate_key key.pem;
                location = /favicon.ico {{ return 204; }}
                {location}
            }} }}"
        );
        std::fs::write(directory.join("nginx.conf"), config).unwrap();
        let mut nginx = Command::new("nginx");
        nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(directory).stdin(Stdio::null());
        let process = nginx.spawn().expect("nginx is installed");
        let nginx = Self { process, url: format!("https://{address}/tools") };
        eventually("nginx listens", async || TcpStream::connect(address).is_ok()).await;
        nginx
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}
