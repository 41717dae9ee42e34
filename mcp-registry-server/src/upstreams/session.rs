//! The only way to reach a registered server: its trust and the binding of its secrets apply.

use mcp_core::{Transport, connect::Session};

use super::Upstreams;
use crate::servers::{ConnectFailure, Credentials, Server};

impl Upstreams {
    pub async fn open_session(
        &self,
        server: &Server,
        credentials: &Credentials,
    ) -> Result<Session, ConnectFailure> {
        let mut transport = server.trust.release(server)?;
        if let Transport::Http(http) = &mut transport {
            if let Credentials::CallerHeaders(headers) = credentials {
                http.headers.extend(headers);
                // The caller's `Authorization` replaces an OAuth token too.
                http.client_credentials.take_if(|_| headers.get("authorization").is_some());
            }
            http.headers.insert("Via", &*self.via).expect("it is a plain header");
        }
        let builder = self.connector.session(transport).name(&server.settings.name);
        let connected = builder.trust(server.trust.level()).connect().await;
        let (public, issuer) = match &connected {
            Ok(session) => (session.reached_open_network(), session.issuer()),
            Err(error) => (false, error.issuer()),
        };
        if let Err(error) = self.servers.remember_destination(server, public, issuer).await {
            error.log_cause();
        }
        connected.map_err(|error| ConnectFailure::of(server, &error))
    }
}
