use super::check;

#[track_caller]
fn check_package(package: &str, expected: &str) {
    check(&format!(r#"{{"name": "n", "packages": [{package}]}}"#), &[&format!("n: {expected}")]);
}

#[test]
fn each_package_type_has_its_runner() {
    check_package(r#"{"registry_type": "pypi", "identifier": "p", "version": "1"}"#, "uvx [p@1]");
    check_package(
        r#"{"registryType": "pypi", "identifier": "p", "version": "1",
            "runtimeArguments": [{"type": "named", "name": "--from", "value": "p[mcp]==1"}]}"#,
        "uvx [--from, p[mcp]==1, p]",
    );
    check_package(
        r#"{"registryType": "nuget", "identifier": "p", "version": "1",
            "packageArguments": [{"type": "positional", "value": "start"}]}"#,
        "dnx [p@1, --yes, --, start]",
    );
    check_package(
        r#"{"registryType": "oci", "registryBaseUrl": "https://images.example", "identifier": "a/p",
            "version": "1", "environmentVariables": [{"name": "token"}, {"name": "OPTIONAL"}]}"#,
        "docker [run, -i, --rm, -e, token, images.example/a/p:1]; token=t0ken",
    );
}

#[test]
fn what_the_arguments_already_hold_is_not_added_twice() {
    check_package(
        r#"{"registryType": "oci", "identifier": "a/p", "version": "1", "runtimeArguments": [
            {"type": "positional", "value": "run"}, {"type": "named", "name": "-i"},
            {"type": "named", "name": "--rm", "format": "boolean", "value": "true"},
            {"type": "positional", "value": "a/p:1"}]}"#,
        "docker [run, -i, --rm, a/p:1]",
    );
}

#[test]
fn a_package_that_cannot_be_launched_is_passed_over_or_explained() {
    let bundle = r#"{"registryType": "mcpb", "identifier": "https://a.example/p.mcpb"}"#;
    check_package(bundle, "held back: an mcpb bundle must be installed by a desktop client");
    check_package(
        &format!(r#"{bundle}, {{"registryType": "npm", "identifier": "p"}}"#),
        "npx [-y, p]",
    );
    check_package(
        r#"{"registryType": "npm", "identifier": "p", "transport": {"type": "streamable-http"}}"#,
        "held back: its package serves HTTP; start it, and add its URL",
    );
    check_package(
        r#"{"registryType": "npm", "identifier": "p", "registryBaseUrl": "https://packages.example"}"#,
        "held back: its package is in a private registry; add its command",
    );
}

#[test]
fn a_strangers_file_cannot_draw_on_the_environment() {
    check(
        r#"{"servers": [{"_meta": {}, "server": {"name": "n", "remotes": [
            {"type": "sse", "url": "https://old.example"},
            {"type": "streamable-http", "url": "https://a.example/{unknown}",
             "headers": [{"name": "KEY"}, {"name": "X", "value": "${KEY}"}]}]}}]}"#,
        &["n: https://a.example/{unknown}; X: ${KEY}"],
    );
}
