//! The threads that the fakes run on, and waiting for what they record.

use std::{sync::LazyLock, time::Duration};

use tokio::{
    runtime::{Builder, Runtime},
    sync::Notify,
};

const TIMEOUT: Duration = Duration::from_secs(60);

/// Apart from the test's own runtime, which may be blocked, paused or absent.
pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(2)
        .thread_name("mcp-testkit")
        .enable_all()
        .build()
        .expect("the system can start two threads")
});

/// Asks `probe` after every change until it has an answer. Panics rather than hang a test.
pub(crate) async fn wait<T>(
    changed: &Notify,
    what: &str,
    mut probe: impl FnMut() -> Option<T>,
) -> T {
    let mut deadline = {
        let _real_clock = RUNTIME.enter();
        Box::pin(tokio::time::sleep(TIMEOUT))
    };
    loop {
        let change = changed.notified();
        if let Some(answer) = probe() {
            return answer;
        }
        tokio::select! {
            () = change => {}
            () = &mut deadline => panic!("waited {TIMEOUT:?} for {what}"),
        }
    }
}
