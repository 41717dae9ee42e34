//! A Chat Completions endpoint that follows the script in the prompt, and checks the agent's part.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use axum::{Json, http::StatusCode};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

use super::Shape;

/// What the model asks of a run. A prompt is the user's name, a space, and this.
#[derive(Clone, Copy)]
pub struct Script {
    pub turns: usize,
    pub calls: usize,
    pub tools: usize,
    pub shape: Shape,
    /// How much of each result must reach the model.
    pub kept_bytes: usize,
}

impl Script {
    pub const ONE_CALL: Self =
        Self { turns: 1, calls: 1, tools: 20, shape: Shape::text(0), kept_bytes: 0 };
    pub const LONG: Self = Self { turns: 40, calls: 5, ..Self::ONE_CALL };

    fn read(prompt: &str) -> Result<(&str, Self)> {
        let (user, numbers) = prompt.split_once(' ').context("the prompt has no script")?;
        let numbers: Vec<usize> = numbers.split(' ').map(str::parse).collect::<Result<_, _>>()?;
        let [turns, calls, tools, bytes, structured, kept_bytes] = numbers[..] else {
            bail!("a bad script")
        };
        let shape = Shape { is_structured: structured == 1, ..Shape::text(bytes) };
        Ok((user, Self { turns, calls, tools, shape, kept_bytes }))
    }
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { turns, calls, tools, shape, kept_bytes } = self;
        let structured = u8::from(shape.is_structured);
        write!(f, "{turns} {calls} {tools} {} {structured} {kept_bytes}", shape.bytes)
    }
}

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    messages: Vec<Message<'a>>,
    tools: Vec<IgnoredAny>,
    #[serde(default)]
    stream: bool,
}

#[derive(Deserialize)]
struct Message<'a> {
    role: &'a str,
    content: Option<&'a RawValue>,
}

pub async fn complete(
    body: String,
) -> Result<([(&'static str, &'static str); 1], String), (StatusCode, Json<Value>)> {
    let refuse = |error| {
        (StatusCode::BAD_REQUEST, Json(json!({"error": {"message": format!("{error:#}")}})))
    };
    let (message, reason, is_streamed) = answer(&body).map_err(refuse)?;
    let part = if is_streamed { "delta" } else { "message" };
    let reply = json!({
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1_700_000_000,
        "model": "gpt-4o",
        "choices": [{"index": 0, part: message, "finish_reason": reason}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
    });
    Ok(match is_streamed {
        true => {
            ([("content-type", "text/event-stream")], format!("data: {reply}\n\ndata: [DONE]\n\n"))
        }
        false => ([("content-type", "application/json")], reply.to_string()),
    })
}

fn answer(body: &str) -> Result<(Value, &'static str, bool)> {
    let request: Request = serde_json::from_str(body)?;
    let contents = |role| {
        let of_role = request.messages.iter().filter(move |it| it.role == role);
        of_role.map(|it| it.content.map_or("null", RawValue::get))
    };
    let prompt: Value = serde_json::from_str(contents("user").next().context("no prompt")?)?;
    let (user, script) =
        Script::read(prompt.as_str().or(prompt[0]["text"].as_str()).unwrap_or(""))?;
    let message = |call: usize| format!("{:x<100}", format!("{user} {call} "));

    let (turn, results) = (contents("assistant").count(), contents("tool").count());
    ensure!(request.tools.len() == script.tools, "{} tools were offered", request.tools.len());
    ensure!(results == turn * script.calls, "{results} results came after {turn} turns");
    for (call, result) in contents("tool").enumerate().skip(results.saturating_sub(script.calls)) {
        let is_right = result.contains(&message(call)) && result.len() >= script.kept_bytes;
        ensure!(is_right, "call {call} has the wrong result: {result:.300}");
    }
    if turn == script.turns {
        return Ok((
            json!({"role": "assistant", "content": format!("done {user}")}),
            "stop",
            request.stream,
        ));
    }
    let call = |(index, call): (usize, usize)| {
        let arguments = script.shape.arguments(&message(call));
        let function =
            json!({"name": format!("echo{}", call % script.tools), "arguments": arguments});
        json!({"index": index, "id": format!("call_{call}"), "type": "function", "function": function})
    };
    let calls: Value = (results..results + script.calls).enumerate().map(call).collect();
    Ok((
        json!({"role": "assistant", "content": null, "tool_calls": calls}),
        "tool_calls",
        request.stream,
    ))
}
