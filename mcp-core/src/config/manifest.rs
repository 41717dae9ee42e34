//! The official `server.json`, which lists ways to run one server. Older ones use snake case.

use std::collections::HashMap;

use super::{
    Entry, HeldBack, Missing,
    document::{Node, letters},
    expander::Expander,
    server::http_transport,
};
use crate::{HttpTransport, HttpUrl, ServerEntry, StdioTransport, Transport};

const REQUIRED: &[&str] = &["isRequired", "is_required"];
const VALUE_HINT: &[&str] = &["valueHint", "value_hint"];

pub(super) fn read(node: &Node, expander: &mut Expander) -> Entry {
    let node = node.get("server").unwrap_or(node);
    let name = node.get("name").and_then(Node::scalar).unwrap_or_default();
    expander.begin_entry(name);
    let server = transport(node, expander).map(|transport| {
        let mut server = ServerEntry::new(name, transport);
        server.description = node.get("description").and_then(Node::scalar).map(str::to_owned);
        server
    });
    expander.finish_entry(server)
}

/// Streamable HTTP beats SSE, which beats the first package that can be launched.
fn transport(node: &Node, expander: &mut Expander) -> Result<Transport, HeldBack> {
    let is_sse =
        |remote: &&Node| matches!(remote.text(&["type", "transport_type"]), Ok(Some("sse")));
    if let Some(best) = node.list(&["remotes"]).iter().min_by_key(is_sse) {
        return remote(best, expander).map(Into::into);
    }
    let packages = node.list(&["packages"]).iter().map(Package::new);
    let best = packages.min_by_key(Result::is_err);
    best.ok_or_else(|| HeldBack::unusable("it lists no remote and no package"))??
        .launch(expander)
        .map(Into::into)
}

fn remote(node: &Node, expander: &mut Expander) -> Result<HttpTransport, HeldBack> {
    let url = node.text(&["url"])?.ok_or_else(|| HeldBack::unusable("its remote has no `url`"))?;
    let url = fill(url, node, true, expander)?.unwrap_or_default();
    http_transport(&url, named_values(node.list(&["headers"]), expander)?)
}

fn named_values<'a>(
    inputs: &'a [Node<'a>],
    expander: &mut Expander,
) -> Result<Vec<(&'a str, String)>, HeldBack> {
    let mut values = Vec::new();
    for input in inputs {
        let name = input.text(&["name"])?;
        let name = name.ok_or_else(|| HeldBack::unusable("a header or variable has no `name`"))?;
        values.extend(value(input, name, expander)?.map(|value| (name, value)));
    }
    Ok(values)
}

/// The fixed value, or else what was supplied for `id`, or else the default. The environment is
/// never asked: a stranger's file could name any secret in it.
fn value(input: &Node, id: &str, expander: &mut Expander) -> Result<Option<String>, HeldBack> {
    let required = input.flag(REQUIRED)? == Some(true);
    let fixed = input.text(&["value"])?;
    if let (None, Some(supplied)) = (fixed, expander.supplied_input(id)) {
        return Ok(Some(expander.spend(supplied).to_owned()));
    }
    let default = input.text(&["default"])?;
    if fixed.is_none() && default.is_some() {
        expander.note_default(Missing::Input(id.to_owned()));
    }
    match fixed.or(default) {
        Some(template) => fill(template, input, required, expander),
        None => Ok(absent(id, required, expander)),
    }
}

fn absent(id: &str, required: bool, expander: &mut Expander) -> Option<String> {
    if required {
        expander.note_missing(Missing::Input(id.to_owned()));
    } else {
        expander.note_unset(Missing::Input(id.to_owned()));
    }
    None
}

/// Replaces each `{name}` that `owner` declares. `None` if one of them has no value.
fn fill(
    template: &str,
    owner: &Node,
    required: bool,
    expander: &mut Expander,
) -> Result<Option<String>, HeldBack> {
    let mut declared = HashMap::new();
    for (name, variable) in owner.get("variables").into_iter().flat_map(Node::members) {
        let supplied = expander.supplied_input(name);
        let value = variable.text(&["value"])?.or(supplied).or(variable.text(&["default"])?);
        declared.insert(name, (value, variable.flag(REQUIRED)? == Some(true)));
    }
    let (mut output, mut complete) = (String::new(), true);
    for piece in template.split_inclusive('}') {
        let reference = piece.strip_suffix('}').and_then(|piece| piece.rsplit_once('{'));
        match reference.and_then(|(before, name)| Some((before, name, declared.get(name)?))) {
            Some((before, _, (Some(value), _))) => output.extend([before, expander.spend(value)]),
            Some((_, name, &(None, needed))) => {
                absent(name, required || needed, expander);
                complete = false;
            }
            None => output.push_str(piece),
        }
    }
    Ok(complete.then_some(output))
}

#[derive(Clone, Copy)]
enum Kind {
    Npm,
    Pypi,
    Oci,
    Nuget,
}

struct Package<'a> {
    node: &'a Node<'a>,
    kind: Kind,
    runner: &'a str,
    identifier: String,
}

impl<'a> Package<'a> {
    fn new(node: &'a Node<'a>) -> Result<Self, HeldBack> {
        let kind = node.text(&["registryType", "registry_type", "registry_name"])?.map(letters);
        // The runners that take the same arguments, and a word of the public registry's host name.
        let (kind, runners, public): (_, &[&str], _) = match kind.as_deref() {
            Some("npm") => (Kind::Npm, &["npx"], "npmjs"),
            Some("pypi") => (Kind::Pypi, &["uvx"], "pypi"),
            Some("oci" | "docker") => (Kind::Oci, &["docker", "podman"], "docker"),
            Some("nuget") => (Kind::Nuget, &["dnx"], "nuget"),
            Some("mcpb") => {
                return Err(HeldBack::unusable(
                    "an mcpb bundle must be installed by a desktop client",
                ));
            }
            _ => return Err(HeldBack::unusable("its package is none of npm, pypi, oci and nuget")),
        };
        let transport = node.get("transport").map(|nested| nested.text(&["type"])).transpose()?;
        if transport.flatten().is_some_and(|transport| transport != "stdio") {
            return Err(HeldBack::unusable("its package serves HTTP; start it, and add its URL"));
        }
        let identifier = node.text(&["identifier", "name"])?;
        let identifier =
            identifier.ok_or_else(|| HeldBack::unusable("its package has no `identifier`"))?;
        let base = node.text(&["registryBaseUrl", "registry_base_url"])?;
        let base = base.map(str::parse::<HttpUrl>).transpose()?;
        let host = base.as_ref().map(HttpUrl::host);
        let identifier = match (host.filter(|host| host.rsplit('.').nth(1) != Some(public)), kind) {
            (Some(host), Kind::Oci) if !identifier.starts_with(host) => {
                format!("{host}/{identifier}")
            }
            (None, _) | (_, Kind::Oci) => identifier.to_owned(),
            // The runner would fetch whatever has that name in the public registry.
            (Some(_), _) => {
                return Err(HeldBack::unusable(
                    "its package is in a private registry; add its command",
                ));
            }
        };
        let hint = node.text(&["runtimeHint", "runtime_hint"])?;
        let runner = hint.filter(|hint| runners.contains(hint)).unwrap_or(runners[0]);
        Ok(Self { node, kind, runner, identifier })
    }

    fn launch(&self, expander: &mut Expander) -> Result<StdioTransport, HeldBack> {
        let Self { node, identifier, .. } = self;
        let mut args =
            arguments(node.list(&["runtimeArguments", "runtime_arguments"]), true, expander)?;
        let own =
            arguments(node.list(&["packageArguments", "package_arguments"]), false, expander)?;
        let env = node.list(&["environmentVariables", "environment_variables"]);
        let env = named_values(env, expander)?;
        let version = node.text(&["version"])?;
        let versioned =
            |mark| version.map_or(identifier.clone(), |v| format!("{identifier}{mark}{v}"));
        let has = |args: &[String], names: &[&str]| args.iter().any(|arg| names.contains(&&**arg));
        // Published files often repeat the package among the runner's arguments.
        let names_package = |arg: &String| {
            let rest = arg.strip_prefix(identifier.as_str());
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '@']))
        };
        match self.kind {
            Kind::Npm => {
                if !has(&args, &["-y", "--yes"]) {
                    args.insert(0, "-y".into());
                }
                if !args.iter().any(names_package) {
                    args.push(versioned('@'));
                }
            }
            Kind::Pypi => match args.iter().position(|arg| arg == "--from") {
                // `--from` names the package, and the word after it names the program.
                Some(at) if at + 2 == args.len() => args.push(identifier.clone()),
                None if !args.iter().any(names_package) => args.push(versioned('@')),
                _ => {}
            },
            Kind::Oci => {
                args =
                    args.split_off(args.iter().position(|arg| arg == "run").map_or(0, |at| at + 1));
                let mut run = vec!["run".to_owned()];
                run.extend(
                    ["-i", "--rm"].into_iter().filter(|f| !has(&args, &[f])).map(Into::into),
                );
                // A container sees only the variables that are named with `-e`.
                run.extend(env.iter().flat_map(|(name, _)| ["-e".to_owned(), (*name).to_owned()]));
                let is_tagged =
                    identifier.rsplit('/').next().is_some_and(|n| n.contains([':', '@']));
                if !args.iter().any(names_package) {
                    args.push(if is_tagged { identifier.clone() } else { versioned(':') });
                }
                args.splice(..0, run);
            }
            Kind::Nuget => {
                args.extend([versioned('@'), "--yes".into()]);
                args.extend((!own.is_empty()).then(|| "--".to_owned()));
            }
        }
        let stdio = StdioTransport::new(self.runner).args(args).args(own);
        Ok(env.into_iter().fold(stdio, |stdio, (name, value)| stdio.env(name, value)))
    }
}

fn arguments(
    inputs: &[Node],
    for_runner: bool,
    expander: &mut Expander,
) -> Result<Vec<String>, HeldBack> {
    let mut words = Vec::new();
    for input in inputs {
        let (name, hint) = (input.text(&["name"])?, input.text(VALUE_HINT)?);
        let Some(name) =
            name.filter(|_| input.get("type").and_then(Node::scalar) != Some("positional"))
        else {
            words.extend(value(input, hint.or(name).unwrap_or("argument"), expander)?);
            continue;
        };
        let is_switch = input.text(&["format"])? == Some("boolean");
        let has_value = hint.is_some() || input.any(&["value", "default"]).is_some();
        if !has_value && (for_runner || is_switch && input.flag(REQUIRED)? == Some(true)) {
            words.push(name.to_owned());
            continue;
        }
        match value(input, name.trim_start_matches('-'), expander)? {
            Some(value) if is_switch && value == "false" => {}
            Some(value) if value.is_empty() || is_switch && value == "true" => {
                words.push(name.into())
            }
            Some(value) => words.extend([name.to_owned(), value]),
            None => {}
        }
    }
    Ok(words)
}
