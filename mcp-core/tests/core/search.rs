//! Ranking tools by words and by meaning.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use mcp_core::{
    Json,
    search::{Document, Embedder, Index, Query, ServerInfo, overview},
};
use proptest::{prelude::*, test_runner::TestRunner};
use serde_json::{Value, json};

type Tools = &'static [(&'static str, &'static str)];

fn set(index: &mut Index<String>, server: &str, tools: &[(&str, &str)]) {
    let info = ServerInfo { name: server, description: None };
    let tools = tools.iter().map(|(name, description)| {
        (name.to_string(), Document::new(info, name, Some(description), &Json::empty_object()))
    });
    index.set_server(server, tools);
}

fn index_of(tools: Tools) -> Index<String> {
    let mut index = Index::default();
    set(&mut index, "acme", tools);
    index
}

fn found<'a>(index: &'a Index<String>, query: &str) -> Vec<&'a String> {
    index.search(&Query::new(query), 5, |_| true)
}

#[test]
fn names_are_split_words_are_stemmed_and_any_script_is_read() {
    let index = index_of(&[
        ("getUserByID", ""),
        ("parseHTTPHeaders", ""),
        ("listURLs", ""),
        ("s3-upload.v2", ""),
        ("turn_on", "Switches a lamp"),
        ("turn_off", "Switches a lamp"),
        ("sync", "Mirrors GitHub repositories"),
        ("search", "Looks through everything that the company has ever written down anywhere"),
        ("search_search_logs", "Search"),
        ("tianqi", "查询指定城市的天气预报"),
        ("yoyaku", "ホテルの部屋を予約します"),
        ("plae", "แปลภาษาไทยเป็นอังกฤษ"),
        ("ilkki", "파일을 읽습니다"),
        ("cv", "Écrit un résumé"),
        ("pogoda", "Прогноз погоды"),
    ]);
    let table = [
        ("user id", "getUserByID"),
        ("get_user_by_id", "getUserByID"),
        ("use getuserbyid please", "getUserByID"),
        ("parsing an http header", "parseHTTPHeaders"),
        ("url", "listURLs"),
        ("uploads to S3", "s3-upload.v2"),
        ("turn the lamp off", "turn_off"),
        ("turn the lamp on", "turn_on"),
        ("github", "sync"),
        ("mirroring a repository", "sync"),
        ("search", "search"),
        ("acme_search", "search"),
        ("北京明天天气怎么样", "tianqi"),
        ("雨天", "tianqi"),
        ("ホテル予約", "yoyaku"),
        ("แปลภาษา", "plae"),
        ("파일", "ilkki"),
        ("RESUME", "cv"),
        ("ｕｓｅｒ", "getUserByID"),
        ("прогноз", "pogoda"),
    ];
    for (query, tool) in table {
        assert_eq!(found(&index, query).first().map(|it| it.as_str()), Some(tool), "{query}");
    }
    for query in ["", " ?! ", "the xylophone", &"x".repeat(1 << 20)] {
        assert!(found(&index, query).is_empty());
    }
}

#[test]
fn parameters_and_the_servers_description_count_less_than_the_tools_own_words() {
    let schema = json!({"properties": {"to": {"description": "The invoice to pay"}}}).into();
    let document = |name, server_description, schema: &Json| {
        let server = ServerInfo { name: "s", description: server_description };
        (name, Document::new(server, name, None, schema))
    };
    let mut index = Index::default();
    let none = Json::empty_object();
    index.set_server("a", [document("pay", None, &schema), document("send_invoice", None, &none)]);
    index.set_server("b", [document("list", Some("Invoices"), &none), document("x", None, &none)]);
    let found = index.search(&Query::new("invoice"), 5, |_| true);
    assert_eq!((found[0], found.len()), (&"send_invoice", 3));
}

#[test]
fn a_chinese_description_counts_as_long_as_its_words() {
    let index = index_of(&[
        ("list_a", "列出所有可用的组件"),
        ("list_b", "Shows every available component, sorted alphabetically, twenty per page"),
    ]);
    assert_eq!(found(&index, "list"), ["list_a", "list_b"]);
}

#[test]
fn a_word_in_a_servers_description_stays_rare_among_the_tools_own_words() {
    let mut index = index_of(&[("pay_invoice", ""), ("send_mail", ""), ("send_fax", "")]);
    let server = ServerInfo { name: "books", description: Some("Invoices") };
    let tool =
        |name: String| (name.clone(), Document::new(server, &name, None, &Json::empty_object()));
    index.set_server("books", (0..20).map(|number| tool(format!("report{number}"))));
    assert_eq!(found(&index, "send invoice")[0], "pay_invoice");
}

#[test]
fn hidden_tools_are_not_found_and_take_no_place_among_the_results() {
    let index =
        index_of(&[("mail", "mail"), ("mail_b", "mail"), ("post", "Sends a letter or mail")]);
    assert_eq!(index.search(&Query::new("mail"), 1, |name| name == "post"), ["post"]);
    assert!(index.search(&Query::new("mail"), 0, |_| true).is_empty());
    assert_eq!(index.search(&Query::new("mail"), usize::MAX, |_| true).len(), 3);
}

#[test]
fn an_index_changed_server_by_server_ranks_like_a_new_one() {
    let word = || prop::sample::select(vec!["read", "file", "mail", "user", "天气"]);
    let tools = prop::collection::vec((word(), word()), 0..4);
    let changes = prop::collection::vec((0..4u8, prop::option::of(tools)), 0..12);
    let check = |(changes, query): (Vec<(u8, Option<Vec<_>>)>, &str)| {
        let (mut changed, mut fresh) = (Index::default(), Index::default());
        let mut last = std::collections::BTreeMap::new();
        for (server, tools) in changes {
            match &tools {
                Some(tools) => set(&mut changed, &server.to_string(), tools),
                None => changed.remove_server(&server.to_string()),
            }
            last.insert(server, tools.unwrap_or_default());
        }
        last.iter().for_each(|(server, tools)| set(&mut fresh, &server.to_string(), tools));
        prop_assert_eq!(found(&changed, query), found(&fresh, query));
        Ok(())
    };
    TestRunner::deterministic().run(&(changes, word()), check).unwrap();
}

#[test]
fn an_overview_says_as_much_as_fits() {
    let described = ServerInfo {
        name: "wiki",
        description: Some("The pages\nof the whole company, old and new"),
    };
    let bare = ServerInfo { name: "crm", description: None };
    let servers = || [(described, ["x", "y"]), (bare, ["find_user", "add_note"])];
    assert_eq!(
        overview(servers(), 200),
        "- wiki: The pages of the whole company, old and new\n- crm: find_user, add_note\n"
    );
    assert_eq!(
        overview(servers(), 60),
        "- wiki: The pages of the whole\n- crm: find_user, add_note\n"
    );
    let many = overview((0..1000).flat_map(|_| servers()), 32);
    assert_eq!(many, "- wiki\n- crm\n- and 1998 more\n");
}

/// An endpoint for which `rain` and `weather` mean the same, and which refuses `poison`.
#[derive(Default)]
struct Endpoint {
    embedded: Mutex<Vec<String>>,
    is_down: AtomicBool,
}

impl Endpoint {
    async fn start() -> (Arc<Self>, Embedder) {
        let endpoint = Arc::new(Self::default());
        let serving = endpoint.clone();
        let answer = async move |headers: HeaderMap, axum::Json(body): axum::Json<Value>| {
            assert_eq!(headers["authorization"], "Bearer k3y");
            serving.answer(serde_json::from_value(body["input"].clone()).unwrap()).map(axum::Json)
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1/", listener.local_addr().unwrap());
        tokio::spawn(
            axum::serve(listener, Router::new().route("/v1/embeddings", post(answer)))
                .into_future(),
        );
        (endpoint, Embedder::new(&url, "m", Some("k3y".into())).unwrap())
    }

    fn answer(&self, texts: Vec<String>) -> Result<Value, StatusCode> {
        if self.is_down.load(Relaxed) || texts.iter().any(|text| text.contains("poison")) {
            return Err(StatusCode::INTERNAL_SERVER_ERROR);
        }
        let data = texts.iter().enumerate().rev().map(|(index, text)| {
            let is_wet = text.contains("rain") || text.contains("weather");
            json!({"index": index, "embedding": if is_wet { [3, 0] } else { [0, 2] }})
        });
        let reply = json!({"data": data.collect::<Value>()});
        self.embedded.lock().unwrap().extend(texts);
        Ok(reply)
    }
}

const TOOLS: Tools = &[("forecast", "Tells the weather"), ("mail", "Sends a letter")];

async fn best(index: &Index<String>, embedder: &Embedder, text: &str) -> Option<String> {
    let query = embedder.query(text, index.unembedded()).await;
    index.search(&query, 1, |_| true).pop().cloned()
}

#[tokio::test]
async fn meaning_finds_what_words_cannot_and_each_definition_is_embedded_once() {
    let ((endpoint, embedder), mut index) = (Endpoint::start().await, index_of(TOOLS));
    assert!(found(&index, "rain").is_empty());
    let (first, second) =
        tokio::join!(best(&index, &embedder, "rain"), best(&index, &embedder, "rain"));
    assert_eq!([first.unwrap(), second.unwrap()], ["forecast"; 2]);
    set(&mut index, "acme", &[TOOLS[0], ("mail", "Sends a parcel")]);
    assert_eq!(best(&index, &embedder, "rain").await.unwrap(), "forecast");
    let mut embedded = endpoint.embedded.lock().unwrap().clone();
    embedded.retain(|text| text != "rain");
    assert_eq!(
        embedded,
        [
            "acme forecast: Tells the weather",
            "acme mail: Sends a letter",
            "acme mail: Sends a parcel"
        ]
    );
    let query = embedder.query("rain", Vec::new()).await;
    assert!(!index.search(&query, 5, |name| name == "mail").contains(&&"forecast".into()));
    assert!(!format!("{embedder:?}").contains("k3y"));
}

#[tokio::test]
async fn words_work_while_the_endpoint_is_down_and_meaning_returns_with_it() {
    let ((endpoint, embedder), index) = (Endpoint::start().await, index_of(TOOLS));
    endpoint.is_down.store(true, Relaxed);
    assert!(embedder.embed(&index.unembedded()).await.is_err());
    assert_eq!(best(&index, &embedder, "letters").await.unwrap(), "mail");
    assert_eq!(best(&index, &embedder, "rain").await, None);
    endpoint.is_down.store(false, Relaxed);
    assert_eq!(best(&index, &embedder, "rain").await.unwrap(), "forecast");
}

#[tokio::test]
async fn a_definition_that_the_endpoint_refuses_is_still_found_by_its_words() {
    let ((_, embedder), mut index) = (Endpoint::start().await, index_of(TOOLS));
    set(&mut index, "lab", &[("assay", "Tests a sample for poison")]);
    assert_eq!(best(&index, &embedder, "rain").await.unwrap(), "forecast");
    assert_eq!(best(&index, &embedder, "test samples").await.unwrap(), "assay");
    assert!(index.unembedded().is_empty());
}
