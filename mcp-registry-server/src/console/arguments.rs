//! The form for a tool's arguments, made from its schema. Values stay JSON text throughout, so
//! that a number of any width arrives as it was typed.

use mcp_core::{Json, JsonObject, registry::InvalidInput};
use percent_encoding::percent_decode_str;

use super::{
    form::Fields,
    text::{url_decoded, url_encoded, visible, with_letters},
};

/// A larger schema gets the JSON editor alone.
const MAX_SCHEMA_BYTES: usize = 128 << 10;
const MAX_FIELDS: usize = 100;
const MAX_CHOICES: usize = 500;
/// References can form a loop.
const MAX_HOPS: usize = 8;
const CONTROL_PREFIX: &str = "argument.";

pub(super) struct Argument {
    pub name: String,
    /// The name of its control.
    pub control: String,
    pub kind: Kind,
    pub is_required: bool,
    pub is_nullable: bool,
    description: String,
    default: Option<Json>,
}

pub(super) enum Kind {
    Text,
    Integer,
    Number,
    /// Booleans and enums.
    Choice(Vec<Json>),
    /// Anything else, with the type that the schema names, if it names one.
    Json(String),
}

/// One field for each property, or `None` if fields cannot express the schema.
pub(super) fn of_schema(root: &Json) -> Option<Vec<Argument>> {
    if root.as_str().len() > MAX_SCHEMA_BYTES {
        return None;
    }
    let schema = Schema::resolve(root, root);
    let properties: JsonObject = schema.get("properties").unwrap_or_default();
    let takes_others = ["anyOf", "oneOf", "allOf", "$ref", "patternProperties"]
        .iter()
        .any(|keyword| schema.keywords.contains_key(*keyword))
        || schema.keywords.get("additionalProperties").is_some_and(|more| more.as_str() != "false");
    if properties.len() > MAX_FIELDS || (properties.is_empty() && takes_others) {
        return None;
    }
    let required: Vec<String> = schema.get("required").unwrap_or_default();
    let argument = |(name, property): (String, Json)| {
        let schema = Schema::resolve(root, &property);
        Argument {
            control: format!("{CONTROL_PREFIX}{}", url_encoded(&name)),
            kind: schema.kind(),
            is_required: required.contains(&name),
            is_nullable: schema.is_nullable,
            description: schema.get("description").unwrap_or_default(),
            default: schema.keywords.get("default").cloned(),
            name,
        }
    };
    Some(properties.into_iter().map(argument).collect())
}

/// The arguments that a filled form stands for.
pub(super) fn read(arguments: &[Argument], fields: &Fields) -> Result<Json, InvalidInput> {
    let mut object = JsonObject::new();
    for argument in arguments {
        let value =
            argument.read(fields).map_err(|why| InvalidInput::new(&argument.control, why))?;
        object.extend(value.map(|value| (argument.name.clone(), value)));
    }
    Ok(Json::of(&object))
}

/// The arguments that were typed into the JSON editor.
pub(super) fn read_json(fields: &Fields) -> Result<Json, InvalidInput> {
    let typed = Some(fields.text("json")).filter(|typed| !typed.is_empty()).unwrap_or("{}");
    let json = parse(typed).map_err(|why| InvalidInput::new("json", why))?;
    json.is_object().then_some(json).ok_or_else(|| InvalidInput::new("json", "must be an object"))
}

/// Writes what the fields hold into the JSON editor. A value that cannot be read goes as text.
pub(super) fn fields_to_json(arguments: &[Argument], fields: &mut Fields) {
    let members = arguments.iter().filter_map(|argument| {
        let typed = fields.multiline(&argument.control);
        let as_text = (!typed.trim().is_empty()).then(|| Json::of(&typed));
        let value = argument.read(fields).unwrap_or(as_text)?;
        Some(format!("\n  {}: {value}", Json::of(&argument.name)))
    });
    let json = format!("{{{}\n}}", Vec::from_iter(members).join(","));
    fields.set("json", json);
    fields.set("asJson", "on");
}

/// Moves what the JSON editor holds into the fields, unless they would send something else.
pub(super) fn json_to_fields(
    arguments: &[Argument],
    fields: &mut Fields,
) -> Result<(), InvalidInput> {
    for (name, value) in read_json(fields)?.to_object().unwrap_or_default() {
        let argument = arguments.iter().find(|argument| argument.name == name);
        let (control, typed) = argument.and_then(|it| it.control_for(&value)).ok_or_else(|| {
            InvalidInput::new(
                "json",
                format!("has a value for `{name:.200}` that no field can hold"),
            )
        })?;
        fields.set(&control, typed);
    }
    fields.set("asJson", "");
    Ok(())
}

/// What was typed for an earlier schema and has no field among `arguments`, by the argument's name.
pub(super) fn orphans(arguments: &[Argument], fields: &Fields) -> Vec<(String, String)> {
    let typed = fields.typed().filter(|(_, value)| !value.trim().is_empty());
    let lost = typed.filter(|(control, value)| {
        !arguments.iter().any(|it| it.control == *control && it.can_show(value))
    });
    lost.filter_map(|(control, value)| {
        Some((visible(&url_decoded(control.strip_prefix(CONTROL_PREFIX)?)), visible(value)))
    })
    .collect()
}

fn parse(typed: &str) -> Result<Json, String> {
    typed.parse().map_err(|error| format!("is not valid JSON: {error}"))
}

impl Argument {
    pub(super) fn null_control(&self) -> String {
        format!("null.{}", self.control)
    }

    pub(super) fn type_name(&self) -> &str {
        match &self.kind {
            Kind::Text => "string",
            Kind::Integer => "integer",
            Kind::Number => "number",
            Kind::Choice(_) => "",
            Kind::Json(name) => name,
        }
    }

    pub(super) fn hint(&self) -> String {
        let default = self
            .default
            .as_ref()
            .map(|value| format!("\nDefault: {}", with_letters(value.as_str())));
        visible(format!("{}{}", self.description.trim(), default.unwrap_or_default()).trim())
    }

    fn can_show(&self, typed: &str) -> bool {
        !matches!(&self.kind, Kind::Choice(all) if all.iter().all(|it| it.as_str() != typed))
    }

    /// The control that stands for `value`, and what it must hold.
    fn control_for(&self, value: &Json) -> Option<(String, String)> {
        let json = with_letters(value.as_str());
        let typed = match &self.kind {
            _ if self.is_nullable && json == "null" => {
                return Some((self.null_control(), "on".into()));
            }
            Kind::Text => {
                value.parse().ok().filter(|text: &String| self.is_required || !text.is_empty())
            }
            Kind::Choice(all) => {
                all.iter().find(|it| with_letters(it.as_str()) == json).map(Json::to_string)
            }
            Kind::Integer | Kind::Number => number(&json).map(|_| json),
            Kind::Json(_) => Some(json),
        };
        Some((self.control.clone(), typed?))
    }

    /// `None` leaves the argument out.
    fn read(&self, fields: &Fields) -> Result<Option<Json>, String> {
        if fields.has(&self.null_control()) {
            return parse("null").map(Some);
        }
        let typed = fields.text(&self.control);
        let value = match self.kind {
            Kind::Text => {
                let text = fields.multiline(&self.control);
                return Ok((self.is_required || !text.is_empty()).then(|| Json::of(&text)));
            }
            _ if typed.is_empty() && self.is_required => return Err("is required".into()),
            _ if typed.is_empty() => return Ok(None),
            Kind::Integer => number(typed)
                .filter(|number| !number.as_str().contains(['.', 'e', 'E']))
                .ok_or("must be a whole number, in digits alone")?,
            Kind::Number => number(typed).ok_or("must be a number, such as 12 or 0.5")?,
            Kind::Choice(_) | Kind::Json(_) => parse(typed)?,
        };
        Ok(Some(value))
    }
}

/// People also write `+5`, `.5` and `007`, which JSON does not allow.
fn number(typed: &str) -> Option<Json> {
    let sign = if typed.starts_with('-') { "-" } else { "" };
    let unsigned = typed.strip_prefix(['-', '+']).unwrap_or(typed);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    let digits = unsigned.trim_start_matches('0');
    let zero = if digits.starts_with(|c: char| c.is_ascii_digit()) { "" } else { "0" };
    format!("{sign}{zero}{digits}").parse().ok()
}

/// A string without its quotes, and any other value as JSON.
pub(super) fn label(value: &Json) -> String {
    value.parse().ok().filter(|text: &String| !text.is_empty()).unwrap_or_else(|| value.to_string())
}

/// A schema's keywords, with references followed and `null` taken out of unions.
struct Schema {
    keywords: JsonObject,
    is_nullable: bool,
}

impl Schema {
    fn resolve(root: &Json, schema: &Json) -> Self {
        let mut schema =
            Self { keywords: schema.to_object().unwrap_or_default(), is_nullable: false };
        for _ in 0..MAX_HOPS {
            let Some((keyword, inner)) = schema.only_branch(root) else { break };
            schema.keywords.shift_remove(keyword);
            for (keyword, value) in inner {
                schema.keywords.entry(keyword).or_insert(value);
            }
        }
        schema.is_nullable |=
            schema.get("nullable") == Some(true) || schema.types().contains(&"null".into());
        schema
    }

    /// The one schema that a reference or a union leads to.
    fn only_branch(&mut self, root: &Json) -> Option<(&'static str, JsonObject)> {
        if let Some(reference) = self.get::<String>("$ref") {
            return Some(("$ref", follow(root, &reference)?.to_object()?));
        }
        ["anyOf", "oneOf", "allOf"].into_iter().find_map(|keyword| {
            let mut branches: Vec<JsonObject> = self.get(keyword)?;
            let count = branches.len();
            branches
                .retain(|branch| branch.get("type").is_none_or(|kind| kind.as_str() != "\"null\""));
            self.is_nullable |= branches.len() < count;
            branches.pop().filter(|_| branches.is_empty()).map(|branch| (keyword, branch))
        })
    }

    fn get<T: serde::de::DeserializeOwned>(&self, keyword: &str) -> Option<T> {
        self.keywords.get(keyword)?.parse().ok()
    }

    fn types(&self) -> Vec<String> {
        self.get("type").map(|one| vec![one]).or_else(|| self.get("type")).unwrap_or_default()
    }

    fn choices(&self) -> Option<Vec<Json>> {
        let constants = |keyword| {
            let branches: Vec<JsonObject> = self.get(keyword)?;
            branches.iter().map(|branch| branch.get("const").cloned()).collect()
        };
        let constant = || Some(vec![self.keywords.get("const")?.clone()]);
        let choices = self.get("enum").or_else(constant).or_else(|| constants("oneOf"));
        choices.or_else(|| constants("anyOf")).filter(|all| (1..=MAX_CHOICES).contains(&all.len()))
    }

    fn kind(&self) -> Kind {
        let mut types = self.types();
        types.retain(|kind| kind != "null");
        match (self.choices(), types.join(" or ").as_str()) {
            (Some(choices), _) => Kind::Choice(choices),
            (_, "boolean") => Kind::Choice(vec![Json::of(&true), Json::of(&false)]),
            (_, "string") => Kind::Text,
            (_, "integer") => Kind::Integer,
            (_, "number") => Kind::Number,
            (_, "") => Kind::Json("JSON".into()),
            (_, name) => Kind::Json(format!("JSON {name}")),
        }
    }
}

/// Follows a JSON pointer within the schema. Nothing is ever fetched.
fn follow(root: &Json, reference: &str) -> Option<Json> {
    let pointer = percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?;
    let mut steps = pointer.split('/');
    steps.next().filter(|anchor| anchor.is_empty())?;
    if steps.clone().count() > MAX_HOPS {
        return None;
    }
    steps.try_fold(root.clone(), |json, step| match json.to_object() {
        Some(mut object) => object.swap_remove(&step.replace("~1", "/").replace("~0", "~")),
        None => json.parse::<Vec<Json>>().ok()?.into_iter().nth(step.parse().ok()?),
    })
}
