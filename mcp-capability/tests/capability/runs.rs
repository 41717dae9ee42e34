//! What a service asks of one run: typed answers, its own settings, events, and a history however it ends.

use std::sync::{Arc, mpsc};

use futures_util::StreamExt;
use mcp_capability::{
    Agent, Api, Attachment, BoxFuture, ConfigError, Error, Event, Mcp, Message, ModelRequest,
    Provider, ProviderError, Reply, RunContext, ToolResult,
};
use mcp_testkit::{FakeServer, FakeTool, ScriptedModel, Turn, json};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::support::*;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Rating {
    #[schemars(range(min = 1, max = 5))]
    stars: u8,
}

#[tokio::test]
async fn a_typed_answer_is_validated_and_asked_for_again() {
    for api in APIS {
        let server = calculator();
        let answers =
            ["Four!", r#"{"stars":"4"}"#, r#"{"stars":9}"#, "```json\n{\"stars\":4}\n```"];
        let model = ScriptedModel::new([add("add")].into_iter().chain(answers.map(Turn::text)));
        let start = || builder(api, &model).capability(Mcp::url(server.url()));
        let answer = start().build().unwrap().run("go", ()).output::<Rating>().await.unwrap();
        assert_eq!(answer.output, Rating { stars: 4 });
        let requests = model.requests();
        assert!(requests.iter().all(|request| request.body.contains("stars")));
        assert_contains(requests[4].prompt(), &["/stars", "<=5"]);

        let impatient = start().max_output_retries(1).build().unwrap();
        let failure = impatient.run("go", ()).output::<Rating>().await.unwrap_err();
        assert!(
            matches!(failure.error, Error::InvalidOutput { .. }) && failure.usage.requests == 3
        );
    }
}

/// Streams its text, and then fails, hangs or answers, as the prompt says.
struct Talker;

impl Provider for Talker {
    fn name(&self) -> &str {
        "talker"
    }

    fn model(&self) -> &str {
        "1"
    }

    fn respond<'a>(
        &'a self,
        request: ModelRequest<'a>,
    ) -> BoxFuture<'a, Result<Reply, ProviderError>> {
        Box::pin(async move {
            request.on_text.iter().for_each(|on_text| on_text("Once upon"));
            match request.messages.last().and_then(Message::user_text).unwrap() {
                "fail" => Err(ProviderError::Failed("the stream broke".into())),
                "hang" => std::future::pending().await,
                "list" if request.instructions.contains("JSON Schema") => {
                    Ok(Reply::text(r#"{"value":[2,3]}"#))
                }
                other => Ok(Reply::text(other)),
            }
        })
    }
}

#[tokio::test]
async fn a_provider_without_typed_answers_is_told_the_schema() {
    let agent = Agent::builder(Talker).build().unwrap();
    assert_eq!(agent.run("list", ()).output::<Vec<u8>>().await.unwrap().output, [2, 3]);
    let events: Vec<_> = agent.run("list", ()).output::<Vec<u8>>().stream().collect().await;
    assert!(matches!(events.last(), Some(Ok(Event::Finished(run))) if run.output == "[2,3]"));
}

#[tokio::test]
async fn the_text_already_shown_stays_in_a_history_that_can_be_continued() {
    let agent = Agent::builder(Talker).build().unwrap();
    let broken = agent.run("fail", ()).on_event(drop).await.unwrap_err().messages;

    let shown = Arc::new(tokio::sync::Notify::new());
    let signal = shown.clone();
    let run = agent.run("hang", ()).on_event(move |_| shown.notify_one());
    let cancelled =
        run.cancel_on(async move { signal.notified().await }).await.unwrap_err().messages;

    let (sender, ended) = mpsc::channel();
    let mut stream =
        agent.run("hang", ()).on_end(move |state| sender.send(state).unwrap()).stream();
    stream.next().await;
    drop(stream);
    let dropped = ended.try_recv().unwrap().into_messages();

    let (sender, ended) = mpsc::channel();
    drop(agent.run("hang", ()).on_end(move |state| sender.send(state).unwrap()).stream());
    assert_eq!(ended.try_recv().unwrap().into_messages(), dropped[..1]);

    for history in [broken, cancelled, dropped] {
        assert!(matches!(&history[..], [_, Message::Assistant(it)] if it.text == "Once upon"));
        for api in APIS {
            let model = ScriptedModel::from_fn(|request| Turn::text(request.prompt()));
            let run = builder(api, &model).build().unwrap().run("", ()).history(history.clone());
            assert_contains(run.await.unwrap().output, &["Go on from where it stopped"]);
            assert_contains(&model.requests()[0].body, &["Once upon"]);
        }
    }
}

#[tokio::test]
async fn a_panicking_tool_ends_the_run_with_a_whole_history() {
    let (server, model) =
        (calculator(), calling(Turn::call("boom", "{}").and_call("add", r#"{"a":7,"b":5}"#)));
    let boom = async |_, (): ()| -> Result<(), String> { panic!("on purpose") };
    let agent =
        builder(Api::OpenAi, &model).capability(Mcp::url(server.url())).try_tool("boom", "", boom);
    let agent = agent.build().unwrap();
    let failure = agent.run("go", ()).await.unwrap_err();
    assert!(matches!(&failure.error, Error::Panicked { step } if step == "tool.boom"));
    let answer = agent.run("", ()).history(failure.messages).await.unwrap();
    assert_contains(answer.output, &["outcome is unknown", "12"]);
}

#[tokio::test]
async fn a_run_has_its_own_instructions_model_limits_and_attachments() {
    let (usual, other) = (answering(), ScriptedModel::new([Turn::call("x", "{}")]).repeat_last());
    let agent = builder(Api::OpenAi, &usual)
        .instructions("First.")
        .instructions_with(|ctx: &RunContext<&str>| format!("Help {}.", ctx.deps))
        .instructions_async(async |ctx| Ok(ctx.deps.strip_prefix('a').ok_or("who?")?.to_owned()));
    let agent = agent.build().unwrap();
    let image = Attachment::bytes("image/png", b"png!");
    agent.run("go", "ada").instructions("Last.").attach(image).await.unwrap();
    assert_eq!(usual.requests()[0].json["instructions"], "First.\n\nHelp ada.\n\nda\n\nLast.");
    assert_contains(&usual.requests()[0].body, &["data:image/png;base64,cG5nIQ=="]);
    assert!(matches!(agent.run("go", "bob").await.unwrap_err().error, Error::Instructions(_)));

    let run = agent.run("go", "ada").model(provider(Api::Anthropic, &other));
    let failure = run.max_requests(2).max_output_tokens(7).await.unwrap_err();
    assert!(matches!(failure.error, Error::Limit { setting: "max_requests", limit: 2 }));
    assert_eq!((&other.requests()[1].json["max_tokens"], usual.requests().len()), (&json!(7), 1));

    let native = builder(Api::OpenAi, &usual).capability(Mcp::url(PUBLIC_URL).native_only());
    let run = native.build().unwrap().run("go", ()).model(provider(Api::OpenAiChat, &usual));
    assert!(matches!(
        run.await.unwrap_err().error,
        Error::Config(ConfigError::NativeUnsupported { .. })
    ));
}

#[tokio::test]
async fn events_serialize_and_new_messages_leave_out_the_history() {
    let (server, model) =
        (calculator(), ScriptedModel::new([Turn::text("hi"), add("add"), Turn::text("12")]));
    let agent =
        chat_agent(&model, Mcp::url(server.url()).id("calc").allowed_tools(["add", "typo"]));
    let history = agent.run("hello", ()).await.unwrap().messages;
    let stream = agent.run("go", ()).history(history).stream();
    let mut events: Vec<_> = stream.map(Result::unwrap).collect().await;
    assert_eq!(serde_json::from_value::<Vec<Event>>(json!(events)).unwrap(), events);
    let Some(Event::Finished(answer)) = events.pop() else { panic!("{events:?}") };
    assert_eq!((answer.messages.len(), answer.new_messages()), (6, &answer.messages[2..]));
    insta::assert_json_snapshot!(events);
}

#[tokio::test]
async fn async_closures_may_capture_a_pool_and_tools_may_have_any_error() {
    let server = FakeServer::new().require_token("pooled").tool(FakeTool::text("read", "text"));
    let [a, b, c, d, e] = std::array::from_fn(|_| Arc::new(String::from("pooled")));
    let mcp = Mcp::url(server.url())
        .authorization_token_async(async move |_| Ok(Some(a.to_string())))
        .headers_async(async move |_| Ok([("X-Tenant", b.to_uppercase())]))
        .on_tool_call_async(async move |_, call| {
            Ok(mcp_capability::Decision::Rewrite(json!({call.name: c.len()}).into()))
        })
        .on_tool_result_async(async move |_, _, result| {
            Ok(ToolResult::text(format!("{} {}", result.joined_text(), d.len())))
        });
    let model = calling(Turn::call("read", "{}").and_call("size", "{}").and_call("parse", "{}"));
    let agent = builder(Api::OpenAi, &model)
        .capability(mcp)
        .tool_async("size", "", async move |_, (): ()| Ok(u8::try_from(e.len())?))
        .try_tool("parse", "", async |_, (): ()| "x".parse::<u8>());
    let answer = agent.build().unwrap().run("go", ()).await.unwrap();
    assert_eq!(answer.output, "text 6\n6\nError: invalid digit found in string");
    let call = &server.calls()[0];
    assert_eq!((call.header("x-tenant"), call.raw_arguments()), (Some("POOLED"), r#"{"read":6}"#));
}
