//! Listing and using tools, resources and prompts.

use futures_util::FutureExt;
use serde_json::{Value, json};

use super::{
    Call, Fault, Reply,
    call::{self, Handler},
    state::Config,
    wire::Out,
};

/// A resource, resource template or prompt.
#[derive(Clone)]
pub(super) struct Item {
    pub definition: Value,
    pub handler: Handler,
}

pub(super) fn text_prompt(name: &str, text: &str) -> Item {
    let names: Vec<String> =
        text.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0.into())).collect();
    let arguments: Value =
        names.iter().map(|name| json!({"name": name, "required": true})).collect();
    let definition =
        json!({"name": name, "description": format!("The {name} prompt"), "arguments": arguments});
    let template = text.to_owned();
    let handler = call::sync(move |call| {
        let mut text = template.clone();
        for name in &names {
            let Some(value) = call.arguments()[name].as_str() else {
                return Reply::error(-32602, format!("the argument `{name}` is missing"));
            };
            text = text.replace(&format!("{{{name}}}"), value);
        }
        Reply::result(
            json!({"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}),
        )
    });
    Item { definition, handler }
}

/// Answers the methods that both eras share.
pub(super) async fn answer(call: &Call, config: &Config) -> Option<Reply> {
    let with = |items: &[Item], key: &str| -> Vec<String> {
        let definitions = items.iter().map(|item| &item.definition);
        definitions.filter(|it| it.get(key).is_some()).map(Value::to_string).collect()
    };
    let mut tools = config.tools.iter().filter(|tool| tool.is_visible_to(call.token()));
    Some(match call.method() {
        "tools/list" => page(call, config, "tools", tools.map(|tool| tool.listing()).collect()),
        "resources/list" => page(call, config, "resources", with(&config.resources, "uri")),
        "resources/templates/list" => {
            page(call, config, "resourceTemplates", with(&config.resources, "uriTemplate"))
        }
        "prompts/list" => page(call, config, "prompts", with(&config.prompts, "name")),
        "tools/call" => match tools.find(|tool| tool.name == call.name()) {
            Some(tool) if tool.is_task && call.accepts_tasks() => {
                let handler = tool.handler.clone();
                call.start_task(move |call| handler(call).map(Ok))
            }
            Some(tool) => {
                if config.has(Fault::InterruptedStreams) && !call.is_modern() {
                    call.send(Out::Interrupt);
                }
                (tool.handler)(call.clone()).await
            }
            None => Reply::error(-32602, format!("Unknown tool: {}", call.name())),
        },
        "prompts/get" => {
            match config.prompts.iter().find(|it| it.definition["name"] == call.name()) {
                Some(prompt) => (prompt.handler)(call.clone()).await,
                None => Reply::error(-32602, format!("Unknown prompt: {}", call.name())),
            }
        }
        "resources/read" => read(call, config).await,
        "completion/complete" => complete(call, config),
        _ => return None,
    })
}

async fn read(call: &Call, config: &Config) -> Reply {
    let uri = call.params()["uri"].as_str().unwrap_or_default();
    let fits_template = |item: &&Item| {
        let template = item.definition["uriTemplate"].as_str();
        template.and_then(|it| it.split('{').next()).is_some_and(|start| uri.starts_with(start))
    };
    let exact = config.resources.iter().find(|item| item.definition["uri"] == uri);
    match exact.or_else(|| config.resources.iter().find(fits_template)) {
        Some(resource) => (resource.handler)(call.clone()).await,
        None => {
            let code = if call.is_modern() { -32602 } else { -32002 };
            Reply::error_with(code, "Resource not found", json!({"uri": uri}))
        }
    }
}

fn complete(call: &Call, config: &Config) -> Reply {
    let argument = |key: &str| call.params()["argument"][key].as_str().unwrap_or_default();
    let known = config.completions.get(argument("name")).into_iter().flatten();
    let values: Vec<_> = known.filter(|value| value.starts_with(argument("value"))).collect();
    Reply::result(
        json!({"completion": {"values": values, "total": values.len(), "hasMore": false}}),
    )
}

/// One page of a list, joined as text so that raw definitions stay exact.
fn page(call: &Call, config: &Config, key: &str, entries: Vec<String>) -> Reply {
    let size = config.page_size.unwrap_or(entries.len().max(1));
    let number = match call.params()["cursor"].as_str() {
        None => 0,
        Some("") if config.has(Fault::EmptyCursorIsReal) => 1,
        Some("") if config.has(Fault::EmptyCursorAtEnd) => 0,
        Some(_) if config.has(Fault::RepeatedCursor) => 0,
        Some(cursor) => match cursor.strip_prefix("page-").and_then(|n| n.parse::<u32>().ok()) {
            Some(number) => number as usize,
            None => return Reply::error(-32602, "Invalid cursor"),
        },
    };
    let mut shown: Vec<_> = entries.chunks(size).nth(number).unwrap_or_default().to_vec();
    let is_last = (number + 1) * size >= entries.len();
    let following = json!(format!("page-{}", number + 1));
    let next = if config.has(Fault::EndlessPages) {
        shown.push(
            json!({"name": format!("tool_{number}"), "inputSchema": {"type": "object"}})
                .to_string(),
        );
        Some(following)
    } else if config.has(Fault::RepeatedCursor) {
        Some(following)
    } else if is_last && config.has(Fault::NullCursor) {
        Some(Value::Null)
    } else if is_last {
        config.has(Fault::EmptyCursorAtEnd).then(|| json!(""))
    } else if number == 0 && config.has(Fault::EmptyCursorIsReal) {
        Some(json!(""))
    } else {
        Some(following)
    };
    let mut result = format!(r#"{{"{key}":[{}]"#, shown.join(","));
    if let Some(next) = next {
        result += &format!(r#","nextCursor":{next}"#);
    }
    if call.is_modern() {
        result += r#","resultType":"complete","ttlMs":0,"cacheScope":"private""#;
    }
    Reply::raw(result + "}")
}
