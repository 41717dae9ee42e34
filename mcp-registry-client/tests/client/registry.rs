//! A real registry on threads of its own, so that a test may block.

use std::{
    path::Path,
    sync::{Arc, mpsc},
    thread::JoinHandle,
};

use mcp_registry_client::blocking;
use mcp_registry_server::{Config, Listening};
use tempfile::TempDir;
use tokio::sync::oneshot;

pub struct Registry {
    pub url: String,
    directory: Arc<TempDir>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Registry {
    pub const KEY: &str = "an-operator-key-of-32-or-more-characters";

    pub fn start() -> Self {
        Self::start_in(tempfile::tempdir().unwrap().into())
    }

    /// Stops, and starts again on the same data.
    pub fn restart(self) -> Self {
        let directory = self.directory.clone();
        drop(self);
        Self::start_in(directory)
    }

    /// Two that share the database and its key, and the test's directory.
    #[cfg(all(unix, feature = "cli"))]
    pub fn replicas(schema: &crate::postgres::Schema) -> [Self; 2] {
        let (directory, key) = (
            Arc::new(tempfile::tempdir().unwrap()),
            mcp_registry_server::EncryptionKey::generate(),
        );
        ["one", "two"].map(|name| {
            let config = Config::new(directory.path().join(name));
            Self::start_with(config.postgres(&*schema.url, key.clone()), directory.clone())
        })
    }

    fn start_in(directory: Arc<TempDir>) -> Self {
        Self::start_with(Config::new(directory.path().join("data")), directory)
    }

    fn start_with(config: Config, directory: Arc<TempDir>) -> Self {
        let config = config.operator_key(Self::KEY);
        let ((announce, url), (stop, stopped)) = (mpsc::channel(), oneshot::channel());
        let thread = std::thread::spawn(move || {
            tokio::runtime::Runtime::new().unwrap().block_on(async {
                let registry = mcp_registry_server::Registry::open(config).await.unwrap();
                let listening = Listening::start(registry, "127.0.0.1:0").await.unwrap();
                announce.send(listening.url()).unwrap();
                let _ = stopped.await;
                listening.stop().await;
            })
        });
        Self { url: url.recv().unwrap(), directory, running: Some((stop, thread)) }
    }

    /// A client with the operator's key.
    pub fn client(&self) -> blocking::Client {
        blocking::Client::new(&self.url, Self::KEY).unwrap()
    }

    /// Where the test keeps its files.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
