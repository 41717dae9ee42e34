//! Helps an application answer a server's questions.

use futures_util::FutureExt;
use serde::{Serialize, de::DeserializeOwned};

use crate::{Json, JsonObject, connect::BoxFuture, json::member};

/// Lets a handler of questions take and return rmcp's types, or any others, in place of [`Json`].
///
/// ```
/// use mcp_core::connect::{
///     Question, SessionBuilder,
///     rmcp::model::{ElicitRequestParams, ElicitResult, ElicitationAction},
///     typed,
/// };
///
/// fn declining(session: SessionBuilder) -> SessionBuilder {
///     let decline = async |_: ElicitRequestParams| Ok(ElicitResult::new(ElicitationAction::Decline));
///     session.answer(Question::Elicitation, typed(decline))
/// }
/// ```
pub fn typed<P, R, E, F>(
    handler: impl Fn(P) -> F + Send + Sync + 'static,
) -> impl Fn(Json) -> BoxFuture<'static, Result<Json, E>> + Send + Sync + 'static
where
    P: DeserializeOwned,
    R: Serialize,
    E: From<String> + Send + 'static,
    F: Future<Output = Result<R, E>> + Send + 'static,
{
    move |params| match params.parse() {
        Ok(params) => handler(params).map(|answer| answer.map(|it| Json::of(&it))).boxed(),
        Err(why) => {
            std::future::ready(Err(format!("the question is invalid: {why}").into())).boxed()
        }
    }
}

/// An accepted form with the schema's defaults in the fields that were left out.
pub(super) fn with_defaults(params: &Json, answer: &Json) -> Option<Json> {
    let mut answer = answer.to_object().filter(|it| member(it, "action") == Some("accept"))?;
    let schema: JsonObject = member(&params.to_object()?, "requestedSchema")?;
    let mut content: JsonObject = member(&answer, "content").unwrap_or_default();
    for (name, field) in member::<JsonObject>(&schema, "properties")? {
        if let Some(default) = field.to_object().and_then(|mut it| it.swap_remove("default")) {
            content.entry(name).or_insert(default);
        }
    }
    answer.insert("content".into(), Json::of(&content));
    Some(Json::of(&answer))
}
