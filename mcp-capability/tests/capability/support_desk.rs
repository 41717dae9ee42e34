//! The support desk of `examples/`, over HTTP.

#[path = "../../examples/support_desk/desk.rs"]
mod desk;
#[path = "../../examples/support_desk/stand_ins.rs"]
mod stand_ins;
#[path = "../../examples/support_desk/store.rs"]
mod store;

use std::path::Path;

use mcp_testkit::{FakeServer, Gate, ScriptedModel, Value, json};
use reqwest::{Method, StatusCode};

/// The service on a runtime of its own, so that dropping it leaves nothing but its files.
struct Service {
    url: String,
    runtime: Option<tokio::runtime::Runtime>,
}

impl Service {
    fn start(shop: &FakeServer, model: &ScriptedModel, folder: &Path) -> Self {
        let provider = stand_ins::provider(model);
        let app = desk::app(provider, &shop.url(), stand_ins::sessions(), folder).unwrap();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let runtime = tokio::runtime::Runtime::new().unwrap();
        runtime
            .spawn(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, app).await });
        Self { url, runtime: Some(runtime) }
    }

    async fn send(&self, user: &str, path: &str, body: Option<Value>) -> (StatusCode, String) {
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let request = http.request(method, format!("{}{path}", self.url));
        let request = request.bearer_auth(format!("{user}-session"));
        let reply = body.iter().fold(request, |it, body| it.json(body)).send().await.unwrap();
        (reply.status(), reply.text().await.unwrap())
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

fn events((_, body): (StatusCode, String)) -> Vec<Value> {
    let data = body.lines().filter_map(|line| line.strip_prefix("data: "));
    data.map(|event| serde_json::from_str(event).unwrap()).collect()
}

fn text_of(events: &[Value]) -> String {
    let pieces = events.iter().filter(|event| event["type"] == "text");
    pieces.filter_map(|event| event["data"].as_str()).collect()
}

#[tokio::test]
async fn a_refund_is_approved_after_a_restart_by_its_owner_and_paid_once() {
    let (shop, model, folder) =
        (stand_ins::shop(), stand_ins::model(), tempfile::tempdir().unwrap());
    let service = Service::start(&shop, &model, folder.path());
    let mut paths = Vec::new();
    for user in ["ada", "bob"] {
        let events = events(service.send(user, "/chat", Some(json!("Refund order 1042."))).await);
        let [.., asked, last] = &events[..] else { panic!("{events:?}") };
        assert_eq!((&*text_of(&events), last), ("I will refund that.", &json!({"type": "paused"})));
        paths.push(format!("/calls/{}", asked["data"]["id"].as_str().unwrap()));
    }
    let stored = std::fs::read_to_string(folder.path().join("ada.paused.json")).unwrap();
    assert!(shop.calls().is_empty() && !stored.contains("shop-token"));
    drop(service);

    let service = Service::start(&shop, &model, folder.path());
    let approve = || Some(json!("approve"));
    assert_eq!(service.send("eve", &paths[0], approve()).await.0, StatusCode::UNAUTHORIZED);
    assert_eq!(service.send("ada", "/chat", Some(json!("Well?"))).await.0, StatusCode::CONFLICT);
    assert_eq!(service.send("ada", "/resolution", None).await.0, StatusCode::CONFLICT);
    assert_eq!(service.send("bob", &paths[0], approve()).await.0, StatusCode::NOT_FOUND);
    assert!(service.send("bob", "/calls", None).await.1.contains(&paths[1]["/calls/".len()..]));

    let click = || service.send("ada", &paths[0], approve());
    let (first, second) = tokio::join!(click(), click());
    assert_eq!(text_of(&[events(first), events(second)].concat()), "Paid 1999 cents to ada.");
    let edited = service.send("bob", &paths[1], Some(json!({"rewrite": {"cents": 500}}))).await;
    assert!(text_of(&events(edited)).ends_with("Paid 500 cents to bob."));
    assert_eq!(shop.calls().len(), 2);

    let resolution = service.send("ada", "/resolution", None).await.1;
    assert_eq!(resolution, r#"{"summary":"Paid 1999 cents to ada.","refunded":true}"#);
}

/// Asks for Ada's refund in two tabs at once, and returns the path that decides it.
async fn pending_refund(service: &Service) -> String {
    let ask = || service.send("ada", "/chat", Some(json!("Refund order 1042.")));
    let mut replies = <[_; 2]>::from(tokio::join!(ask(), ask()));
    replies.sort();
    let [accepted, (status, _)] = replies;
    assert_eq!(status, StatusCode::CONFLICT);
    let [.., asked, _] = &events(accepted)[..] else { panic!("no call waits") };
    format!("/calls/{}", asked["data"]["id"].as_str().unwrap())
}

#[tokio::test]
async fn a_refund_under_way_outlasts_the_tab_and_is_not_paid_again_after_a_crash() {
    let (gate, model) = (Gate::new(), stand_ins::model());
    let shop = stand_ins::shop().hold("tools/call", &gate);
    let [folder, crashed] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let service = Service::start(&shop, &model, folder.path());
    let path = pending_refund(&service).await;
    tokio::select! {
        reply = service.send("ada", &path, Some(json!("approve"))) => panic!("{reply:?}"),
        _ = shop.wait_for("tools/call") => {}
    }
    // These are the files that a kill would leave at this moment.
    for file in std::fs::read_dir(folder.path()).unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), crashed.path().join(file.file_name())).unwrap();
    }
    let restarted = Service::start(&shop, &model, crashed.path());
    let again = events(restarted.send("ada", &path, Some(json!("approve"))).await);
    assert!(text_of(&again).contains("outcome is unknown"), "{again:?}");

    gate.open();
    let resolution = service.send("ada", "/resolution", None).await.1;
    assert_eq!(resolution, r#"{"summary":"Paid 1999 cents to ada.","refunded":true}"#);
    assert_eq!(shop.calls().len(), 1);
}
