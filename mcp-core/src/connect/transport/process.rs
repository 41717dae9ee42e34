//! Talks to a launched command, and sees to it that nothing of it outlives the link.

use std::{sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::{io::AsyncReadExt, time::timeout};

use super::{
    inbox::Inbox,
    pipe::{self, GRACE_PERIOD, Pipe},
};
use crate::{
    StdioTransport,
    connect::{
        Error,
        policy::{LaunchPolicy, ProcessGroup},
    },
};

/// How long the exit status and the last output may lag behind each other.
const EXIT_LAG: Duration = Duration::from_millis(200);

pub fn launch(
    policy: &LaunchPolicy,
    stdio: &StdioTransport,
    inbox: &Arc<Inbox>,
) -> Result<Pipe, Error> {
    let mut group = policy.launch(stdio, inbox.context.trust)?;
    let stdin = group.child.stdin().take().expect("stdin is piped");
    inbox.context.spawn(supervise(group, inbox.clone()));
    Ok(Pipe::writing_to(stdin, inbox))
}

async fn supervise(mut group: ProcessGroup, inbox: Arc<Inbox>) {
    let stdout = group.child.stdout().take().expect("stdout is piped");
    let mut stderr = group.child.stderr().take().expect("stderr is piped");
    let messages = pipe::read(stdout, &inbox).shared();
    let read_stderr = async {
        let mut buffer = vec![0; 16 << 10];
        while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
            inbox.keep_stderr(&buffer[..length]);
        }
    };
    // Both pipes close only when the launcher and the real server behind it have gone.
    let pipes_closed = futures_util::future::join(messages.clone(), read_stderr).shared();

    tokio::select! {
        () = inbox.ended.cancelled() => {}
        () = messages => {}
        _ = pipes_closed.clone() => {}
        _ = group.child.wait() => {}
    }
    if !inbox.ended.is_cancelled() {
        inbox.retire();
        let (_, exit) = tokio::join!(
            timeout(EXIT_LAG, pipes_closed.clone()),
            timeout(EXIT_LAG, group.child.wait())
        );
        inbox.end(Error::lost(match exit {
            Ok(Ok(status)) => format!("the server exited ({status})"),
            _ => "the server closed its output".to_owned(),
        }));
    }

    // Ending the link has closed stdin, which is the polite request to stop.
    let gone = async |group: &mut ProcessGroup| {
        timeout(GRACE_PERIOD, async { tokio::join!(pipes_closed.clone(), group.child.wait()) })
            .await
            .is_ok()
    };
    if !gone(&mut group).await {
        group.terminate();
        gone(&mut group).await;
    }
    group.kill();
    gone(&mut group).await;
}
