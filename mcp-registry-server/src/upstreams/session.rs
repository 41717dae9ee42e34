//! The only way to reach a registered server: its trust and the binding of its secrets apply.

use mcp_core::{Json, Transport, connect::SessionBuilder};
use tokio::sync::watch;

use super::{Upstream, Upstreams};
use crate::servers::{Client, ConnectFailure, Credentials, Server};

impl Upstreams {
    /// An upstream that is in no pool yet, and that its opener must close. `output` gets what a
    /// command prints while it starts.
    pub async fn open_session(
        &self,
        server: &Server,
        credentials: &Credentials,
        client: &Client,
        output: Option<watch::Sender<String>>,
    ) -> Result<Upstream, ConnectFailure> {
        let mut transport = server.checked_transport()?;
        if let Transport::Http(http) = &mut transport {
            if let Credentials::CallerHeaders(headers) = credentials {
                http.headers.extend(headers);
                // The caller's `Authorization` replaces an OAuth token too.
                http.client_credentials.take_if(|_| headers.get("authorization").is_some());
            }
            http.headers.insert("Via", &*self.via).expect("it is a plain header");
        }
        let sign_in = self.session_sign_in(server, credentials, &mut transport).await?;
        let builder = self.connector.session(transport).name(&server.settings.name);
        let mut limits = self.limits_of(server);
        if server.is_command() {
            // Killing a first `npx` in mid-install would leave its cache broken.
            limits.connect_timeout = limits.connect_timeout.max(self.pool.config.start_timeout);
        }
        let capabilities = client.capabilities().and_then(Json::to_object).unwrap_or_default();
        let builder = output
            .into_iter()
            .fold(builder.limits(limits).capabilities(capabilities), SessionBuilder::report_output);
        let builder = if client.prefers_legacy { builder.prefer_legacy() } else { builder };
        let builder = sign_in.into_iter().fold(builder, |builder, it| builder.sign_in(it));
        let connected = builder.trust(server.trust.level()).connect().await;
        let (public, issuer) = match &connected {
            Ok(session) => (session.reached_open_network(), session.issuer()),
            Err(error) => (false, error.issuer()),
        };
        if let Err(error) = self.servers.remember_destination(server, public, issuer).await {
            error.log_cause();
        }
        let session = connected.map_err(|error| ConnectFailure::of(server, &error))?;
        Ok(Upstream::new(session, server, credentials, self.limits_of(server)))
    }
}
