//! What a confined command can and cannot do, under each means that this system has.
//!
//! The server is a shell that runs each line it is sent. Every path that it is pointed at is one
//! that the test has made.

mod interop;

use std::{
    fs,
    net::TcpListener,
    os::unix::{fs::symlink, net::UnixListener},
    path::{Path, PathBuf},
};

use mcp_core::{
    connect::{Confinement, ConfinementBuilder},
    registry::{Means, Protection, Sandbox},
};

use super::*;

/// Answers a call of the tool `LINE` with the exit status of `LINE`.
const SHELL_SERVER: &str = r#"
    say() { echo '{"jsonrpc":"2.0","id":'$id",$1}"; }
    while read -r line; do
        id=${line#*'"id":'}; id=${id%%,*}
        case $line in
            *server/discover*) say '"error":{"code":-32601}' ;;
            *'"initialize"'*) say '"result":{}' ;;
            *tools/call*)
                line=${line#*'"name":"'}; (eval "${line%%'"'*}") </dev/null >/dev/null 2>&1
                say '"result":"status '$?'"' ;;
        esac
    done
"#;
const CONNECT_LOCALLY: &str = "perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(shift) or exit 1'";
const CONNECT_BY_TCP: &str = "perl -MIO::Socket::INET -e 'IO::Socket::INET->new(shift) or exit 1'";

/// A user's home with a registry's files in it.
struct Host {
    home: PathBuf,
    confinement: Confinement,
    _root: tempfile::TempDir,
}

impl Host {
    fn new(choose: impl FnOnce(ConfinementBuilder, &Path) -> ConfinementBuilder) -> Self {
        let root = tempfile::tempdir().unwrap();
        let home = root.path().canonicalize().unwrap().join("home");
        let files =
            [".config/app/login", "data/key", "bin/app", "docs/a", "work/a", "note", "db/a"];
        for file in files.map(|file| home.join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "kept").unwrap();
        }
        fs::write(home.join("work/key"), "kept").unwrap();
        let builder = Confinement::builder(home.join("data/homes"))
            .hide(home.join("data"))
            .hide(home.join(".config/app"))
            .hide(home.join("work/key"))
            .read_only(home.join("bin/app"));
        Self { confinement: choose(builder, &home).build(), home, _root: root }
    }

    fn for_each_means() -> Vec<Self> {
        Self::for_each_means_with(|builder, home| builder.hide_socket(home.join("db")))
    }

    /// One for namespaces, and one for each version of Landlock that differs for us.
    fn for_each_means_with(more: fn(ConfinementBuilder, &Path) -> ConfinementBuilder) -> Vec<Self> {
        let landlock = [u8::MAX, 6, 4, 2].map(|version| {
            let host = Self::new(|it, home| {
                more(it, home).without_namespaces().max_landlock_version(version)
            });
            (Means::Landlock, host)
        });
        let hosts = [(Means::Namespaces, Self::new(more))].into_iter().chain(landlock);
        let usable = hosts.filter(|(means, host)| {
            let is_usable = host.confinement.means() == *means;
            if !is_usable {
                eprintln!("skipped under {means}: {:?}", host.confinement.refusals());
            }
            is_usable
        });
        usable.map(|(_, host)| host).collect()
    }

    fn path(&self, name: &str) -> String {
        self.home.join(name).display().to_string()
    }

    fn command(&self, sandbox: Option<Sandbox>) -> StdioTransport {
        let mut shell = StdioTransport::new("sh").args(["-c", SHELL_SERVER]);
        shell.sandbox = sandbox;
        shell.env("HOME", self.path("")).env("REAL", self.path(""))
    }

    async fn launch(&self, command: StdioTransport) -> Result<Shell, Error> {
        let connector = Connector::builder().confinement(self.confinement.clone()).build();
        let report = format!("{:?}", self.confinement.report(&command));
        Ok(Shell { session: connector.session(command).connect().await?, report })
    }

    async fn shell(&self, sandbox: Option<Sandbox>) -> Shell {
        self.launch(self.command(sandbox)).await.unwrap()
    }

    fn enforces(&self, protection: Protection) -> bool {
        self.confinement.report(&self.command(None)).enforced.contains(&protection)
    }
}

struct Shell {
    session: Session,
    report: String,
}

impl Shell {
    async fn succeeds(&self, line: &str) -> bool {
        let status = call(&self.session, line, "{}").await.unwrap().joined_text();
        assert_ne!(status, "status 127", "a program is missing: {line}");
        status == "status 0"
    }

    async fn check(&self, lines: &[&str], is_allowed: bool) {
        for line in lines {
            assert_eq!(self.succeeds(line).await, is_allowed, "{line} under {}", self.report);
        }
    }

    async fn can(&self, lines: &[&str]) {
        self.check(lines, true).await;
    }

    async fn cannot(&self, lines: &[&str]) {
        self.check(lines, false).await;
    }
}

/// The ids of the processes that have `word` as an argument.
fn processes_with(word: &str) -> Vec<String> {
    let has_word = |process: &fs::DirEntry| {
        let line = fs::read(process.path().join("cmdline")).unwrap_or_default();
        line.split(|byte| *byte == 0).any(|argument| argument == word.as_bytes())
    };
    let processes = fs::read_dir("/proc").unwrap().flatten().filter(has_word);
    processes.map(|process| process.file_name().into_string().unwrap()).collect()
}

#[tokio::test]
async fn the_registrys_files_cannot_be_read_changed_or_moved() {
    for host in Host::for_each_means() {
        let _database = UnixListener::bind(host.path("db/socket")).unwrap();
        let whole_home = Sandbox::new().write(host.path(""));
        for shell in [host.shell(None).await, host.shell(Some(whole_home)).await] {
            for file in ["$REAL/.config/app/login", "$REAL/data/key", "$REAL/work/key"] {
                let linked = format!("ln -sf {file} $REAL/docs/soft; cat $REAL/docs/soft");
                let hard = format!("ln {file} $REAL/docs/hard && grep kept $REAL/docs/hard");
                let through_proc = format!("cat /proc/$PPID/root{file}");
                shell.cannot(&[&format!("cat {file}"), &linked, &hard, &through_proc]).await;
            }
            for file in
                ["$REAL/.config/app/login", "$REAL/data/key", "$REAL/work/key", "$REAL/bin/app"]
            {
                let lines = [
                    "echo new > FILE",
                    "rm FILE",
                    "mv $REAL/docs/a FILE",
                    "perl -e 'truncate(shift, 0) or exit 1' FILE",
                    "perl -MFcntl -e 'sysopen(F, shift, O_RDONLY | O_TRUNC) or exit 1' FILE",
                ];
                shell
                    .cannot(&lines.map(|it| it.replace("FILE", file)).each_ref().map(|it| &**it))
                    .await;
                assert_eq!(fs::read(file.replace("$REAL/", &host.path(""))).unwrap(), b"kept");
            }
            shell
                .cannot(&[
                    "touch $REAL/data/new",
                    "mv $REAL/.config $REAL/aside",
                    "mv $REAL/bin $REAL/aside",
                    "mv $REAL $REAL/../aside",
                    "umount -l $REAL/data; cat $REAL/data/key",
                    &format!("{CONNECT_LOCALLY} $REAL/db/socket"),
                ])
                .await;
        }
    }
}

#[tokio::test]
async fn everything_else_works_as_it_does_unconfined() {
    for host in Host::for_each_means() {
        let web = TcpListener::bind("127.0.0.1:0").unwrap();
        let shell = host.shell(None).await;
        shell
            .can(&[
                "ls $REAL && cat $REAL/note $REAL/bin/app ~/docs/a",
                "echo more >> $REAL/note",
                "mkdir $REAL/docs/new && echo new > $REAL/docs/new/a && rm -r $REAL/docs/new",
                "mkdir -p ~/.npm ~/.config/tool && echo new > ~/.config/tool/a",
                "echo new > $(mktemp) && cat /proc/self/status",
                "sleep 600 & kill $!",
                &format!("{CONNECT_BY_TCP} {}", web.local_addr().unwrap()),
            ])
            .await;
        host.shell(None).await.can(&["cat ~/.config/tool/a"]).await;

        let new_in_home = [
            "echo new > $REAL/new",
            "perl -e 'rename(shift, shift) or exit 1' $REAL/new $REAL/.config/new",
        ];
        let fixed = host.confinement.report(&host.command(None)).fixed_folders;
        let is_fixed = fixed.contains(&host.home.display().to_string());
        assert_eq!(is_fixed, host.confinement.means() == Means::Landlock);
        shell.check(&new_in_home, !is_fixed).await;
    }
}

#[tokio::test]
async fn other_processes_are_out_of_reach() {
    for host in Host::for_each_means() {
        let marker = host.path("other-server");
        let _other = host.launch(host.command(None).args([&marker])).await.unwrap();
        let shell = host.shell(None).await;
        let us = std::process::id().to_string();
        shell.cannot(&[&format!("kill -0 {us}")]).await;
        for pid in processes_with(&marker).iter().chain([&us]) {
            shell
                .cannot(&[&format!("cat /proc/{pid}/environ"), &format!("cat /proc/{pid}/maps")])
                .await;
            if host.enforces(Protection::Signals) {
                shell.cannot(&[&format!("kill -0 {pid}")]).await;
            }
            let is_listed = !host.enforces(Protection::ProcessList);
            shell.check(&[&format!("cat /proc/{pid}/cmdline")], is_listed).await;
        }
    }
}

#[tokio::test]
async fn a_sandbox_gives_its_paths_and_a_home_of_its_own() {
    for host in Host::for_each_means() {
        let _service = UnixListener::bind(host.path("socket")).unwrap();
        fs::create_dir_all(host.path("out/kept")).unwrap();
        symlink(host.path("docs"), host.path("link")).unwrap();
        let sandbox = Sandbox::new().read(host.path("link")).write(host.path("out"));
        let sandbox = sandbox.read(host.path("out/kept"));
        let shell = host.shell(Some(sandbox.clone())).await;
        shell
            .can(&[
                "cat $REAL/link/a ~/docs/a && ls $REAL/docs /usr && cat /proc/self/stat",
                "mkdir ~/.npm && echo new > ~/.npm/a && echo new > $(mktemp) && ls .",
            ])
            .await;
        shell
            .cannot(&[
                "cat $REAL/note",
                "cat ~/note",
                "touch $REAL/new",
                "touch $REAL/docs/new",
                "rm $REAL/docs/a",
                "touch $REAL/out/kept/new",
                &format!("{CONNECT_LOCALLY} $REAL/socket"),
            ])
            .await;
        host.shell(Some(Sandbox::new().write(host.path("out"))))
            .await
            .can(&["touch $REAL/out/a"])
            .await;
        assert!(host.home.join("out/a").exists() && !host.home.join(".npm").exists());

        host.shell(Some(sandbox.clone())).await.can(&["cat ~/.npm/a"]).await;
        let mut another = host.command(Some(sandbox.clone()));
        another.home_name = Some("another".into());
        host.launch(another).await.unwrap().cannot(&["cat ~/.npm/a"]).await;
        host.confinement.remove_home("").unwrap();
        host.shell(Some(sandbox)).await.cannot(&["cat ~/.npm/a"]).await;
    }
}

#[tokio::test]
async fn a_sandbox_takes_the_network_away() {
    for host in Host::for_each_means() {
        let web = TcpListener::bind("127.0.0.1:0").unwrap();
        let udp = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        let by_udp = "perl -MIO::Socket::INET -e 'IO::Socket::INET->new(PeerAddr, shift, Proto, udp) or exit 1'";
        let lines = [
            format!("{CONNECT_BY_TCP} {}", web.local_addr().unwrap()),
            format!("{by_udp} {}", udp.local_addr().unwrap()),
        ];
        let lines = lines.each_ref().map(String::as_str);
        host.shell(None).await.can(&lines).await;
        let offline = host.shell(Some(Sandbox::new().no_network())).await;
        offline.cannot(&lines).await;
        offline.can(&["cat $REAL/note"]).await;
    }
}

#[tokio::test]
async fn a_sandbox_that_cannot_hold_stops_the_launch() {
    let docs = |host: &Host| Some(Sandbox::new().write(host.path("docs")));
    let bare = Host::new(|it, _| it.without_namespaces().max_landlock_version(0));
    let error = bare.launch(bare.command(docs(&bare))).await.err().unwrap();
    assert_mentions(&error, &["cannot be enforced", "landlock: not available"]);
    bare.shell(None).await.can(&["cat $REAL/data/key"]).await;
    assert!(!bare.enforces(Protection::RegistryFiles));
    let error = session_to(bare.command(docs(&bare))).connect().await.unwrap_err();
    assert_mentions(&error, &["only a registry enforces"]);

    for host in Host::for_each_means() {
        symlink(host.path("work"), host.path("docs/link")).unwrap();
        for (path, words) in
            [("missing", "No such file"), ("data", "registry's own"), ("docs/link", "could change")]
        {
            let sandbox = docs(&host).map(|sandbox| sandbox.read(host.path(path)));
            let error = host.launch(host.command(sandbox)).await.err().unwrap();
            assert_mentions(&error, &[path, words]);
        }
    }
}

#[tokio::test]
async fn a_detached_grandchild_ends_with_its_session() {
    let bare = Host::new(|it, _| it.without_namespaces().max_landlock_version(0));
    for host in Host::for_each_means().into_iter().chain([bare]) {
        let (shell, marker) = (host.shell(None).await, host.path("grandchild"));
        let started = "until test -e $REAL/docs/up; do sleep 0.01; done";
        let detach =
            format!("setsid sh -c 'touch $REAL/docs/up; sleep 600; :' {marker} & {started}");
        shell.can(&[&detach]).await;
        assert!(!processes_with(&marker).is_empty());
        shell.session.close().await;
        assert_eq!(processes_with(&marker), [""; 0]);
    }
}

#[tokio::test]
async fn a_command_that_ignores_the_end_of_its_input_is_asked_to_stop_before_it_is_killed() {
    let stops = Host::for_each_means().into_iter().map(async |host| {
        let script = format!("trap 'touch $REAL/docs/asked; exit' TERM; {SHELL_SERVER} sleep 600");
        let mut command = host.command(None);
        command.args = vec!["-c".into(), script.into()];
        host.launch(command).await.unwrap().session.close().await;
        assert!(host.home.join("docs/asked").exists());
    });
    futures_util::future::join_all(stops).await;
}

#[tokio::test]
async fn a_commands_failure_comes_through_the_launcher() {
    for host in Host::for_each_means() {
        let failing = StdioTransport::new("sh").args(["-c", "echo $WHY >&2; exit 3"]);
        let error = host.launch(failing.env("WHY", "no config")).await.err().unwrap();
        assert_mentions(&error, &["status: 3", "no config"]);
    }
}
