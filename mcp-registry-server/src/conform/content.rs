//! A tool's result, and its blocks of content.

use std::collections::BTreeMap;

use mcp_core::{Json, ToolResult};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::{
    Revision,
    shape::{Object, Repairer, Text, quoted, read},
    shapes::{CALL_RESULT, MEDIA_BLOCK, RESOURCE, RESOURCE_BLOCK, TEXT_BLOCK},
};

/// Whether a result is of the commonest form, which every client accepts. It takes one pass and
/// copies nothing, where mending reads each level anew.
pub(super) fn is_plain_text_result(result: &Json) -> bool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase", deny_unknown_fields)]
    #[expect(dead_code, reason = "being read at all is the check")]
    struct Plain<'a> {
        #[serde(borrow)]
        content: Vec<BTreeMap<&'a str, &'a RawValue>>,
        #[serde(default)]
        structured_content: AnyObject,
        #[serde(default)]
        is_error: bool,
        #[serde(default)]
        result_type: &'a str,
        #[serde(default, rename = "_meta")]
        meta: AnyObject,
    }
    #[derive(Default)]
    struct AnyObject;
    impl<'de> Deserialize<'de> for AnyObject {
        fn deserialize<D: serde::Deserializer<'de>>(it: D) -> Result<Self, D::Error> {
            it.deserialize_map(IgnoredAny).map(|_| Self)
        }
    }
    let is_text = |block: &BTreeMap<&str, &RawValue>| {
        let starts = |key, with| block.get(key).is_some_and(|it| it.get().starts_with(with));
        block.len() == 2 && starts("type", r#""text""#) && starts("text", "\"")
    };
    result.is_object()
        && outline(result, 3).parse::<Plain>().is_ok_and(|it| it.content.iter().all(is_text))
}

/// The same form without its bulk: long strings and large structured content are emptied.
fn outline(json: &Json, levels: usize) -> Json {
    const LARGE_BYTES: usize = 16 << 10;
    let inner = |name: &str, part: &Json| match name {
        "structuredContent" if part.is_object() => Json::empty_object(),
        _ => outline(part, levels - 1),
    };
    let outlined = match json.as_str().as_bytes() {
        small if small.len() < LARGE_BYTES => None,
        [b'"', ..] => Some(Json::of("")),
        _ if levels == 0 => None,
        [b'[', ..] => json
            .to_array()
            .map(|items| Json::of(&Vec::from_iter(items.iter().map(|it| inner("", it))))),
        _ => json.to_object().map(|mut members| {
            members.iter_mut().for_each(|(name, part)| *part = inner(name, part));
            Json::of(&members)
        }),
    };
    outlined.unwrap_or_else(|| json.clone())
}

pub(super) fn call_result<'a>(repairer: &mut Repairer, text: &'a str) -> Option<Text<'a>> {
    // Hand-written servers send a bare string or a bare list of blocks.
    let Some(mut result) = Object::read(text) else {
        let wrapped = format!(r#"{{"content":{text}}}"#);
        return Some(call_result(repairer, &wrapped)?.into_owned().into());
    };
    if result.get("content").is_none_or(|it| it == "null") {
        // Most clients show a model nothing but the content.
        let data = ToolResult::from(text.parse::<Json>().ok()?).structured().cloned();
        let blocks = data.filter(|it| it.as_str() != "null").map(|it| text_block(it.as_str()));
        result.set("content", Some(format!("[{}]", blocks.unwrap_or_default()).into()));
    }
    if repairer.revision < Revision::Modern {
        // It must be an object, and is wrapped as its `outputSchema` is.
        let structured = result.get("structuredContent").filter(|it| *it != "null");
        let wrap = |it: &'a str| match it.starts_with('{') {
            true => it.into(),
            false => format!(r#"{{"result":{it}}}"#).into(),
        };
        result.set("structuredContent", structured.map(wrap));
    }
    repairer.object(CALL_RESULT, result)
}

/// A block that the client cannot take becomes text, so that the model knows of it.
pub(super) fn block<'a>(repairer: &mut Repairer, text: &'a str) -> Option<Text<'a>> {
    let Some(mut block) = Object::read(text) else {
        let bare = read::<String>(text).unwrap_or_else(|| text.to_owned());
        return (text != "null").then(|| text_block(&bare));
    };
    let kind = match block.get("type").and_then(read::<String>) {
        Some(kind) => kind,
        None if block.get("text").is_some() => {
            block.set("type", Some(r#""text""#.into()));
            "text".into()
        }
        None => return Some(text_block(text)),
    };
    let mended = match &*kind {
        "text" => repairer.object(TEXT_BLOCK, block),
        "image" => repairer.object(MEDIA_BLOCK, block),
        "audio" if repairer.revision >= Revision::WithAudio => repairer.object(MEDIA_BLOCK, block),
        "resource" => repairer.object(RESOURCE_BLOCK, block),
        "resource_link" if repairer.revision >= Revision::WithLinks => {
            repairer.mend(&RESOURCE, text)
        }
        "resource_link" => block.get("uri").and_then(read::<String>).map(|uri| text_block(&uri)),
        _ => None,
    };
    mended.or_else(|| {
        let why = "it is invalid, or this client's protocol revision has no such content";
        Some(text_block(&format!("[The gateway left out a block of type `{kind:.64}`: {why}.]")))
    })
}

fn text_block(text: &str) -> Text<'static> {
    format!(r#"{{"type":"text","text":{}}}"#, quoted(text)).into()
}
