//! Storing a history and loading it again.

use mcp_capability::{Api, Attachment, Message, Prompt};
use mcp_testkit::{ScriptedModel, Turn};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::support::*;

const ITEM: &str = r#"{"type": "novel", "wide": 123456789012345678901234567890, "exact": 1.10}"#;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Chat {
    messages: Vec<Message>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state")]
enum Tagged {
    Open(Chat),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Flattened {
    #[serde(flatten)]
    chat: Chat,
}

#[track_caller]
fn assert_survives<T: Serialize + DeserializeOwned + PartialEq + std::fmt::Debug>(stored: T) {
    let text = serde_json::to_string(&stored).unwrap();
    assert_eq!(serde_json::from_str::<T>(&text).unwrap(), stored);
    assert_eq!(serde_json::from_reader::<_, T>(text.as_bytes()).unwrap(), stored);
    assert_eq!(serde_json::from_value::<T>(text.parse().unwrap()).unwrap(), stored);
}

fn first_item(messages: &[Message]) -> &str {
    let Message::Assistant(reply) = &messages[1] else { panic!("{messages:?}") };
    reply.items_from("openai").unwrap()[0].as_str()
}

#[tokio::test]
async fn a_history_survives_tagged_and_flattened_types_and_values() {
    let model = ScriptedModel::new([Turn::raw(format!(r#"{{"output":[{ITEM}]}}"#))]);
    let agent = builder(Api::OpenAi, &model).build().unwrap();
    let mut messages = agent.run("go", ()).await.unwrap().messages;
    assert_eq!(first_item(&messages), ITEM);
    messages.push(Prompt::from("See.").attach(Attachment::bytes("image/png", "img")).into());
    let chat = Chat { messages };
    assert_survives(chat.clone());
    assert_survives(Tagged::Open(chat.clone()));
    assert_survives(Flattened { chat });
}

#[test]
fn a_history_of_version_1_still_loads() {
    let stored = format!(
        r#"{{"state":"Open","messages":[{{"user":"go"}},{{"assistant":{{"text":"","tool_calls":[],"native_calls":[],"native_results":[],"approval_requests":[],"stop":"finished","usage":{{"requests":0,"tool_calls":0,"input_tokens":10,"output_tokens":5}},"model":null,"original":{{"provider":"openai","items":[{ITEM}]}}}}}}]}}"#
    );
    assert_eq!(first_item(&serde_json::from_str::<Chat>(&stored).unwrap().messages), ITEM);
    let Tagged::Open(tagged) = serde_json::from_str(&stored).unwrap();
    let Flattened { chat: flattened } = serde_json::from_str(&stored).unwrap();
    for chat in [tagged, flattened] {
        assert!(first_item(&chat.messages).starts_with(r#"{"type":"novel","wide":1.23"#));
    }
}
