use std::sync::Arc;

use rmcp::{
    ErrorData, RoleClient, Service,
    model::{
        ClientConfig, ClientResult, CustomResult, ErrorCode, Implementation, ProtocolVersion,
        ServerNotification, ServerRequest,
    },
    service::{NotificationContext, RequestContext},
};

use super::intake::Params;
use crate::connect::{RpcError, session::context::Context};

/// Our side of the protocol, as rmcp sees it.
pub(super) struct Client {
    pub context: Arc<Context>,
    pub version: ProtocolVersion,
}

impl Service<RoleClient> for Client {
    async fn handle_request(
        &self,
        request: ServerRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        let Some(Params(params)) = context.extensions.get() else {
            return Ok(ClientResult::empty(()));
        };
        let answering = self.context.settings.answers.answer(request.method(), params.clone());
        let failed = |why: String| ErrorData::internal_error(why, None);
        match context.ct.run_until_cancelled(answering).await {
            Some(Ok(answer)) => {
                let answer = answer.parse().map_err(|error| failed(error.to_string()))?;
                Ok(ClientResult::CustomResult(CustomResult(answer)))
            }
            Some(Err(error)) if error.code == RpcError::METHOD_NOT_FOUND => {
                Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, error.message, None))
            }
            Some(Err(error)) => Err(failed(error.message)),
            None => Err(failed("cancelled".into())),
        }
    }

    /// The link has delivered them already, in order, which rmcp's task for each would not keep.
    async fn handle_notification(
        &self,
        _: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        let capabilities =
            self.context.settings.answers.capabilities(!self.version.has_initialize());
        let identity = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
        ClientConfig::new(capabilities, identity).with_protocol_version(self.version.clone())
    }
}
