//! Journals of version 1 have no header. The digest of their first model request says whose they are.

use std::sync::Arc;

use mcp_core::Json;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{FileJournal, Record, on_one_line};
use crate::{
    Error,
    agent::Executor,
    message::version_1_form,
    run::{AskModel, Listed, Operation, Outcome, Step},
};

impl FileJournal {
    fn first_request_digest(&self) -> Option<&str> {
        self.recorded("model.request", &Step::default().to_string())?.input.as_deref()
    }

    /// The same on every resume, so that the ids of pending calls are too.
    pub(super) fn version_1_run_id(&self) -> Arc<str> {
        let path = std::path::absolute(&self.path).unwrap_or_else(|_| self.path.clone());
        hex::encode(&Sha256::digest(path.as_os_str().as_encoded_bytes())[..16]).into()
    }

    /// Refuses another run's journal, and gives any outcome that version 1 did not record.
    pub(super) async fn replay_version_1<D: Send + Sync + 'static>(
        &self,
        executor: &Executor<D>,
        operation: &Operation,
        record: Option<&Record>,
    ) -> Result<Option<Outcome>, Error> {
        let digest = self.first_request_digest().filter(|_| operation.step() == Step::default());
        match (operation, digest) {
            (Operation::AskModel(ask), Some(digest))
                if digest != digest_of(executor, ask).await? =>
            {
                Err(self.other_run())
            }
            // A local server that got no credentials was passed over without a record.
            (Operation::ListTools(list), Some(_))
                if record.is_none() && executor.is_optional_and_local(&list.server).await? =>
            {
                let reason = "it could not be had when the run began".into();
                Ok(Some(Outcome::Listed(Listed::Unavailable(reason))))
            }
            _ => Ok(None),
        }
    }
}

async fn digest_of<D: Send + Sync + 'static>(
    executor: &Executor<D>,
    ask: &AskModel,
) -> Result<String, Error> {
    #[derive(Serialize)]
    struct Input<'a, T> {
        model: [&'a str; 2],
        instructions: &'a str,
        messages: Vec<Json>,
        tools: Vec<T>,
        native_servers: Vec<&'a str>,
    }
    let (toolbox, native_servers) =
        (executor.toolbox(&ask.servers).await?, executor.native_labels(ask).await?);
    let input = Input {
        model: executor.model_name(),
        instructions: &toolbox.instructions,
        messages: version_1_form(&ask.messages),
        tools: toolbox.definitions.iter().map(|tool| tool.version_1_form()).collect(),
        native_servers,
    };
    Ok(hex::encode(Sha256::digest(on_one_line(Json::of(&input).as_str()))))
}
