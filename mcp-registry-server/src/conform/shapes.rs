//! The forms that the SDKs demand of definitions and results.

use mcp_core::protocol::method;

use super::{
    Revision, content, output_schema,
    shape::{Member, Object, Repairer, Shape, Text, optional, or_else, quoted, read, required},
};

use Shape::{Base64, Boolean, Count, Custom, Fraction, List, OneOf, Timestamp};

const STRING: &Shape = &Shape::String;
const ROLE: &Shape = &OneOf(&["user", "assistant"]);
const UNKNOWN_MEDIA: &str = r#""application/octet-stream""#;

const META: Member = optional("_meta", &Shape::Object(&[]));
const TITLE: Member = optional("title", STRING);
const DESCRIPTION: Member = optional("description", STRING);
const MIME_TYPE: Member = optional("mimeType", STRING);
const ICONS: Member = optional(
    "icons",
    &List(&Shape::Object(&[
        required("src", STRING),
        MIME_TYPE,
        optional("sizes", &List(STRING)),
        optional("theme", &OneOf(&["light", "dark"])),
    ])),
);
const ANNOTATIONS: Member = optional(
    "annotations",
    &Shape::Object(&[
        optional("audience", &List(ROLE)),
        optional("priority", &Fraction),
        optional("lastModified", &Timestamp),
    ]),
);

pub(super) fn of_item(method: &str) -> Option<&'static Shape> {
    match method {
        method::TOOLS_LIST => Some(&TOOL),
        method::PROMPTS_LIST => Some(&PROMPT),
        method::RESOURCES_LIST => Some(&RESOURCE),
        method::RESOURCE_TEMPLATES_LIST => Some(&TEMPLATE),
        _ => None,
    }
}

pub(super) const TOOL: Shape = Shape::Object(&[
    required("name", STRING),
    TITLE,
    DESCRIPTION,
    or_else("inputSchema", &Custom(object_schema), r#"{"type":"object"}"#),
    optional("outputSchema", &Custom(output_schema::mend)),
    optional(
        "annotations",
        &Shape::Object(&[
            TITLE,
            optional("readOnlyHint", &Boolean),
            optional("destructiveHint", &Boolean),
            optional("idempotentHint", &Boolean),
            optional("openWorldHint", &Boolean),
        ]),
    ),
    optional(
        "execution",
        &Shape::Object(&[optional("taskSupport", &OneOf(&["required", "optional", "forbidden"]))]),
    ),
    ICONS,
    META,
]);

/// The schema of an object. Before 2026-07-28 the form of its first level is prescribed too.
pub(super) fn object_schema<'a>(repairer: &mut Repairer, text: &'a str) -> Option<Text<'a>> {
    const MEMBERS: &[Member] = &[
        or_else("type", &OneOf(&["object"]), r#""object""#),
        optional("$schema", STRING),
        optional("properties", &Custom(properties)),
        optional("required", &List(STRING)),
    ];
    let members = if repairer.revision == Revision::Modern { &MEMBERS[..2] } else { MEMBERS };
    repairer.object(members, Object::read(text)?)
}

/// Each property's schema must be an object.
fn properties<'a>(_: &mut Repairer, text: &'a str) -> Option<Text<'a>> {
    const TYPES: [&str; 7] = ["string", "number", "integer", "boolean", "object", "array", "null"];
    let mut properties = Object::read(text)?;
    for name in Vec::from_iter(properties.names().map(str::to_owned)) {
        let schema = match properties.get(&name)? {
            schema if schema.starts_with('{') => continue,
            "false" => r#"{"not":{}}"#.into(),
            kind if read(kind).is_some_and(|it| TYPES.contains(&it)) => {
                format!(r#"{{"type":{kind}}}"#)
            }
            _ => "{}".into(),
        };
        properties.set(&name, Some(schema.into()));
    }
    Some(properties.into_text())
}

const PROMPT: Shape = Shape::Object(&[
    required("name", STRING),
    TITLE,
    DESCRIPTION,
    optional(
        "arguments",
        &List(&Shape::Object(&[
            required("name", STRING),
            TITLE,
            DESCRIPTION,
            optional("required", &Boolean),
        ])),
    ),
    ICONS,
    META,
]);

/// Also the form of a link to one.
pub(super) const RESOURCE: Shape = Custom(|repairer, text| {
    const MEMBERS: &[Member] = &[
        required("uri", STRING),
        TITLE,
        DESCRIPTION,
        MIME_TYPE,
        optional("size", &Count),
        ANNOTATIONS,
        ICONS,
        META,
    ];
    repairer.object(MEMBERS, named_after(text, &["uri"])?)
});

const TEMPLATE: Shape = Custom(|repairer, text| {
    const MEMBERS: &[Member] =
        &[required("uriTemplate", STRING), TITLE, DESCRIPTION, MIME_TYPE, ANNOTATIONS, ICONS, META];
    repairer.object(MEMBERS, named_after(text, &["uriTemplate", "uri_template"])?)
});

/// A resource or template. If it has no name, its address serves as one.
fn named_after<'a>(text: &'a str, addresses: &[&str]) -> Option<Object<'a>> {
    let mut object = Object::read(text)?;
    let mut candidates = ["name"].iter().chain(addresses).filter_map(|key| object.get(key));
    let name = candidates.find(|it| it.starts_with('"'))?;
    object.set("name", Some(name.into()));
    Some(object)
}

/// The text of a block. A server may have put its data there without encoding it.
const TEXT: Member = required(
    "text",
    &Custom(|_, text| Some(if text.starts_with('"') { text.into() } else { quoted(text) })),
);

pub(super) const TEXT_BLOCK: &[Member] = &[TEXT, ANNOTATIONS, META];
pub(super) const MEDIA_BLOCK: &[Member] =
    &[required("data", &Base64), or_else("mimeType", STRING, UNKNOWN_MEDIA), ANNOTATIONS, META];
pub(super) const RESOURCE_BLOCK: &[Member] = &[required("resource", &CONTENTS), ANNOTATIONS, META];

const CONTENTS: Shape = Custom(|repairer, text| {
    const URI: Member = or_else("uri", STRING, r#""""#);
    const OF_TEXT: &[Member] = &[URI, TEXT, MIME_TYPE, META];
    const OF_BYTES: &[Member] = &[URI, required("blob", &Base64), MIME_TYPE, META];
    let contents = Object::read(text)?;
    let has_text = contents.get("text").is_some_and(|it| it != "null");
    repairer.object(if has_text { OF_TEXT } else { OF_BYTES }, contents)
});

const RESULT_TYPE: Member = optional("resultType", STRING);
const TTL: Member = optional("ttlMs", &Count);
const CACHE_SCOPE: Member = optional("cacheScope", &OneOf(&["public", "private"]));

pub(super) const CALL_RESULT: &[Member] = &[
    or_else("content", &List(&Custom(content::block)), "[]"),
    optional("isError", &Boolean),
    RESULT_TYPE,
    META,
];

/// The gateway writes the list of tools itself, from [`of_item`].
pub(super) fn of_result(method: &str) -> Option<&'static Shape> {
    const fn page(key: &'static str, items: &'static Shape) -> [Member; 6] {
        const NEXT_CURSOR: Member = optional("nextCursor", STRING);
        [or_else(key, items, "[]"), NEXT_CURSOR, RESULT_TYPE, TTL, CACHE_SCOPE, META]
    }
    const PROMPTS: Shape = Shape::Object(&page("prompts", &List(&PROMPT)));
    const RESOURCES: Shape = Shape::Object(&page("resources", &List(&RESOURCE)));
    const TEMPLATES: Shape = Shape::Object(&page("resourceTemplates", &List(&TEMPLATE)));
    const MESSAGE: Shape = Shape::Object(&[
        or_else("role", ROLE, r#""user""#),
        required("content", &Custom(content::block)),
    ]);
    const PROMPT_RESULT: Shape =
        Shape::Object(&[required("messages", &List(&MESSAGE)), DESCRIPTION, RESULT_TYPE, META]);
    const READ_RESULT: Shape = Shape::Object(&[
        required("contents", &List(&CONTENTS)),
        RESULT_TYPE,
        TTL,
        CACHE_SCOPE,
        META,
    ]);
    match method {
        method::TOOLS_CALL => Some(&Custom(content::call_result)),
        method::PROMPTS_GET => Some(&PROMPT_RESULT),
        method::RESOURCES_READ => Some(&READ_RESULT),
        method::PROMPTS_LIST => Some(&PROMPTS),
        method::RESOURCES_LIST => Some(&RESOURCES),
        method::RESOURCE_TEMPLATES_LIST => Some(&TEMPLATES),
        _ => None,
    }
}
