//! Real programs under each means, in a fresh home, with and without a sandbox.

use super::*;
use crate::interop::{peer, script};

/// Runs `line` in the folder `docs`, which `prepare` fills first.
async fn works(prepare: &[(&str, &str)], line: &str, needs_local_sockets: bool) {
    for narrowed in [false, true] {
        for host in Host::for_each_means_with(|builder, _| builder) {
            for (name, text) in prepare {
                let file = host.home.join("docs").join(name);
                fs::create_dir_all(file.parent().unwrap()).unwrap();
                fs::write(file, text).unwrap();
            }
            let python = fs::canonicalize(peer("venv/bin/python")).unwrap();
            let installation = python.ancestors().nth(2).unwrap().display().to_string();
            let sandbox = Sandbox::new().write(host.path("docs")).read(peer("")).read(installation);
            let path = format!("{}:{}:/usr/local/bin:/usr/bin:/bin", peer("bin"), peer("venv/bin"));
            let command = host.command(narrowed.then_some(sandbox)).cwd(host.path("docs"));
            let shell =
                host.launch(command.env("PATH", path).env("PEERS", peer(""))).await.unwrap();
            // An older Landlock can close other programs' sockets only by closing all.
            if needs_local_sockets && narrowed && !shell.succeeds(LISTEN_LOCALLY).await {
                continue;
            }
            let is_done = shell.succeeds(&format!("({line}) > $REAL/docs/log 2>&1")).await;
            let log = fs::read_to_string(host.path("docs/log")).unwrap();
            assert!(is_done, "{log}\nunder {}", shell.report);
        }
    }
}

const LISTEN_LOCALLY: &str = "perl -MSocket -e 'socket(S, AF_UNIX, SOCK_STREAM, 0) or exit 1'";

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn npx_installs_and_runs_a_package() {
    let package = [
        ("hello/package.json", r#"{"name":"hello","version":"1.0.0","bin":"hello.js"}"#),
        ("hello/hello.js", "#!/usr/bin/env node\nconsole.log('hello');"),
    ];
    let line =
        "npm pack ./hello && npx --offline -y file:hello-1.0.0.tgz | grep hello && ls ~/.npm/_npx";
    works(&package, line, false).await;
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn uvx_installs_and_runs_a_package() {
    let wheel = [
        ("hello.py", "def main() -> None:\n    print('hello')\n"),
        ("hello-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: hello\nVersion: 1\n"),
        (
            "hello-1.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        ),
        ("hello-1.dist-info/entry_points.txt", "[console_scripts]\nhello = hello:main\n"),
        ("hello-1.dist-info/RECORD", ""),
    ];
    let line = "python -m zipfile -c hello-1-py3-none-any.whl hello.py hello-1.dist-info \
        && uvx --offline --from hello-1-py3-none-any.whl hello | grep hello && ls ~/.cache/uv";
    works(&wheel, line, false).await;
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn git_commits_and_clones() {
    let line = "git config --global user.name a && git config --global user.email a@example.com \
        && git init . && git add a && git commit -m a && git clone . copy && cat copy/a";
    works(&[], line, false).await;
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn playwright_drives_chromium() {
    let page = fs::read_to_string(script("playwright_page.js")).unwrap();
    let line = "node page.mjs $PEERS $(command -v chromium) page.png && test -s page.png";
    works(&[("page.mjs", &page)], line, true).await;
}
