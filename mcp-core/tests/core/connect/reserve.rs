//! A caller that keeps its replies within a budget of memory.

use std::sync::{Arc, Mutex};

use mcp_testkit::{Gate, samples};
use tokio::sync::Notify;

use super::*;

const LARGE: usize = 3 << 20;

/// A call of `tool`, and the sizes that it has asked room for.
fn recording(tool: &str) -> (Request, Arc<Mutex<Vec<usize>>>) {
    let sizes = Arc::new(Mutex::new(Vec::new()));
    let record = sizes.clone();
    let request = call_of(tool).reserve(move |bytes| {
        record.lock().unwrap().push(bytes);
        async {}
    });
    (request, sizes)
}

#[tokio::test]
async fn room_is_reserved_for_a_large_reply_and_not_for_a_small_one() {
    for ((way, era), streams) in EVERY_WAY.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let server = echo_server(era).tool(samples::large_result(LARGE));
        let server = if streams { server.sse_replies() } else { server };
        let session = connect(&server, way).await;

        let (request, sizes) = recording("echo");
        session.send(request).await.unwrap();
        assert!(sizes.lock().unwrap().is_empty());

        let (request, sizes) = recording("large");
        session.send(request).await.unwrap();
        let sizes = sizes.lock().unwrap();
        assert!((LARGE..LARGE + 1024).contains(sizes.iter().max().unwrap()), "{way:?}: {sizes:?}");
        // Only the event stream of one request is charged bit by bit.
        assert_eq!(sizes.len() > 1, way == Way::Http && streams, "{way:?} {era:?}: {sizes:?}");
    }
}

#[tokio::test]
async fn the_result_of_a_task_is_reserved_for_too() {
    let server = FakeServer::new().tool(samples::large_result(LARGE).as_task());
    let (request, sizes) = recording("large");
    connect(&server, Way::Http).await.request(request).await.unwrap();
    assert!(sizes.lock().unwrap().iter().any(|&size| size >= LARGE));
}

#[tokio::test]
async fn a_reply_waits_for_room_and_giving_up_frees_the_stream() {
    for (way, era) in EVERY_WAY {
        let server = echo_server(era).tool(samples::large_result(LARGE));
        let session = connect(&server, way).await;
        for gives_up in [false, true] {
            let (asked, room) = (Arc::new(Notify::new()), Gate::new());
            let (announce, gate) = (asked.clone(), room.clone());
            let mut calling = Box::pin(session.send(call_of("large").reserve(move |_| {
                announce.notify_one();
                gate.clone().pass()
            })));
            tokio::select! {
                biased;
                _ = &mut calling => panic!("{way:?}: the reply should wait"),
                () = asked.notified() => {}
            }
            if gives_up {
                drop(calling);
            } else {
                room.open();
                assert!(calling.await.unwrap().as_str().len() > LARGE);
            }
            call(&session, "echo", "{}").await.unwrap();
        }
    }
}
