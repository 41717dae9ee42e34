use mcp_testkit::{FakeServer, Fault};

use crate::client::launch;

#[tokio::test]
async fn a_child_describes_itself_and_exits_at_the_end_of_input() {
    let server = FakeServer::new();
    let mut child = launch(&server);
    server.wait_until(|server| server.sessions_opened() == 1).await;
    let seen = &server.children()[0];
    assert_eq!((Some(seen.pid), seen.ended), (child.id(), false));
    assert!(!seen.env.contains_key("PATH"));

    assert!(child.wait().await.unwrap().success());
    server.wait_for_children_to_end().await;
}

#[tokio::test]
async fn a_child_can_flood_stderr_and_die() {
    let server = FakeServer::new()
        .fault(Fault::StderrFlood(1 << 20))
        .fault(Fault::Stderr("no such module".into()))
        .fault(Fault::ExitsAtLaunch(3));
    let output = launch(&server).wait_with_output().await.unwrap();
    assert_eq!((output.status.code(), output.stderr.len()), (Some(3), (1 << 20) + 14));
    assert!(output.stderr.ends_with(b"no such module"));
}

#[cfg(unix)]
#[tokio::test]
async fn a_stubborn_grandchild_lives_until_the_fake_is_dropped() {
    let server = FakeServer::new().fault(Fault::StubbornGrandchild);
    let mut launcher = launch(&server);
    server.wait_until(|server| server.sessions_opened() == 1).await;
    let grandchild = server.children()[0].pid;
    assert_ne!(Some(grandchild), launcher.id());

    drop(launcher.stdin.take());
    server.wait_until(|server| server.sessions_closed() == 1).await;
    let mut terminate = std::process::Command::new("sh");
    assert!(
        terminate.args(["-c", &format!("kill -TERM {grandchild}")]).status().unwrap().success()
    );
    drop(server);
    // The end of input would have given 0, and the signal 143.
    assert_eq!(launcher.wait().await.unwrap().code(), Some(1));
}
