//! The console in headless Chromium.

pub mod chromium;
mod nginx;

use axum::{Router, response::Html, routing::get};
use mcp_registry_server::{Registry, router};
use mcp_testkit::{FakeServer, FakeTool};
use serde_json::json;

use self::{
    chromium::{Chromium, ENTER, JavaScript, with_chromium},
    nginx::Nginx,
};
use super::{api_path_of, connected};
use crate::support::{Api, OPERATOR_KEY, SERVERS, Storage, http_server};

const MARKUP: &str = "<img src=x onerror=alert(1)>";

async fn serve(application: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, application).into_future());
    url
}

async fn sign_in(browser: &Chromium, url: &str) {
    browser.open(url).await;
    browser.type_into("API key", &format!("{OPERATOR_KEY}{ENTER}")).await;
    browser.shows("Add your first server").await;
}

/// The browser finds the registry at `url`, and a plain client at `api_url`.
async fn journey(browser: &Chromium, url: &str, api_url: &str) {
    let fake = FakeServer::new().tool(FakeTool::add("add").description("Adds two numbers."));
    sign_in(browser, url).await;
    browser.type_into("URL or command line", &fake.url()).await;
    browser.click("Add and connect").await;
    browser.shows("Connected. Pick a tool").await;

    browser.click("add").await;
    browser.type_into("a ", "7").await;
    browser.type_into("b ", "5").await;
    browser.click("Call tool").await;
    assert_eq!(browser.text_of("//*[@id='result']//pre").await, "12");

    browser.click(&fake.origin().replace("http://", "").replace(':', "-")).await;
    browser.click("Settings").await;
    let visible = async || {
        let mut visible = Vec::new();
        for label in ["Headers that", "Client id", "Token URL", "Tenant id", "Command line"] {
            visible.extend(browser.is_visible(label).await.then_some(label));
        }
        visible
    };
    browser.shows("Save and connect").await;
    assert_eq!(visible().await, ["Headers that"]);
    browser.tick("Azure AD").await;
    assert_eq!(visible().await, ["Headers that", "Client id", "Tenant id"]);
    browser.tick("CommandRuns").await;
    assert_eq!(visible().await, ["Command line"]);
    browser.tick("URLStreamable").await;
    browser.tick("Headers or none").await;
    browser.tick("Pin its tools").await;
    browser.click("Save and connect").await;
    browser.shows("Pinned").await;

    fake.set_tool(FakeTool::add("add").description(format!("Adds two numbers. {MARKUP}")));
    browser.click("Refresh tools").await;
    browser.shows("Held for review").await;
    browser.click("Changes 1").await;
    assert_eq!(browser.text_of("//pre[@class='good']/mark").await.trim(), MARKUP);
    browser.click("Approve").await;
    browser.shows("Nothing awaits approval").await;

    browser.click("Calls").await;
    browser.shows("1 call").await;
    browser.click("Keys").await;
    browser.click("New key").await;
    browser.type_into("Name", "ci").await;
    browser.tick("Editor").await;
    browser.click("Issue key").await;
    let holder = Api::new(api_url, &browser.text_of("//*[@id='issued']").await);
    assert_eq!(holder.get(SERVERS).await.data()["totalMcpServers"], json!(1));
    browser.click("Done").await;
    browser.click("Revoke…").await;
    browser.click("Revoke").await;
    browser.shows("The key is revoked").await;
    holder.get(SERVERS).await.error(401);

    browser.click("Gateway").await;
    browser.shows(&format!("{url}/mcp")).await;
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn from_signing_in_to_revoking_a_key() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    with_chromium(JavaScript::On, async |browser| {
        journey(browser, &registry.url, &registry.url).await;
        browser.click("Copy").await;
        browser.shows("Copied").await;

        browser.click("Servers").await;
        browser.click("Add server").await;
        browser.shows("Add and connect").await;
        let paste = "const clipboardData = new DataTransfer();
            clipboardData.setData('text', 'npx notes-mcp');
            document.getElementById('url').dispatchEvent(new ClipboardEvent('paste', {clipboardData}))";
        browser.run_script(paste).await;
        browser.click("Add only").await;
        browser.shows("Saved").await;
        assert_eq!(browser.text_of("//h1").await, "notes");
        assert_eq!(browser.take_log().await, Vec::<String>::new());

        // The policy is in force, and a violation would have reached the log.
        let inject = "const script = document.createElement('script');
            script.text = 'window.ran = true';
            document.body.append(script);
            return window.ran ?? false";
        assert_eq!(browser.run_script(inject).await, false);
        assert!(browser.take_log().await.concat().contains("Content Security Policy"));
    })
    .await;
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn the_same_without_javascript_and_under_a_prefix() {
    let storage = Storage::sqlite();
    let registry = Registry::open(storage.config.clone()).await.unwrap();
    let url =
        serve(Router::new().nest("/team/registry", router(&registry))).await + "/team/registry";
    with_chromium(JavaScript::Off, async |browser| {
        journey(browser, &url, &url).await;
        assert!(!browser.text_of("//main").await.contains("Copy"), "the script did not run");
        browser.click("Sign out").await;
        browser.shows("Lost the key?").await;
    })
    .await;
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn a_page_on_another_port_cannot_send_a_form() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let form = format!(
        "<link rel=icon href=data:,><form method=post action={}/sign-in>\
         <input name=key value={OPERATOR_KEY}><button>Send</button></form>",
        registry.url
    );
    let neighbour = serve(Router::new().route("/", get(Html(form)))).await;
    with_chromium(JavaScript::On, async |browser| {
        browser.open(&neighbour).await;
        browser.click("Send").await;
        browser.shows("This form was sent from another site").await;
        assert!(browser.take_log().await.concat().contains("403"));
        sign_in(browser, &registry.url).await;
    })
    .await;
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn the_same_behind_a_tls_proxy_that_cuts_a_prefix() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let proxy = Nginx::start(storage.directory(), &registry.url).await;
    with_chromium(JavaScript::On, async |browser| {
        journey(browser, &proxy.url, &registry.url).await;
        let call = format!(
            "const headers = {{Authorization: 'Bearer {OPERATOR_KEY}', 'Content-Type': 'application/json',
                Accept: 'application/json, text/event-stream'}};
            const body = JSON.stringify({{jsonrpc: '2.0', id: 1, method: 'tools/list'}});
            return fetch('{}/mcp', {{method: 'POST', headers, body}}).then((reply) => reply.text())",
            proxy.url
        );
        // The console's own pages may not fetch anything.
        browser.open(&format!("{}/assets/icon.svg", proxy.url)).await;
        let listed = browser.run_script(&call).await;
        assert!(listed.as_str().unwrap().contains("Adds two numbers"), "{listed}");
    })
    .await;
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn a_double_click_a_reload_and_the_back_button_repeat_nothing() {
    for script in [JavaScript::On, JavaScript::Off] {
        let storage = Storage::sqlite();
        let registry = storage.start().await;
        let fake = FakeServer::new().tool(FakeTool::text("pay", "paid"));
        with_chromium(script, async |browser| {
            sign_in(browser, &registry.url).await;
            let server = connected(&registry, "docs", &fake).await;
            for (calls, pause_ms) in [(1, 0), (2, 150)] {
                browser.open(&format!("{}{server}/tool?name=pay", registry.url)).await;
                browser.double_click("Call tool", pause_ms).await;
                browser.shows("paid").await;
                browser.navigate("refresh").await;
                browser.open(&registry.url).await;
                browser.navigate("back").await;
                browser.shows("paid").await;
                assert_eq!(fake.calls().len(), calls);
            }

            registry.put(&api_path_of(&server), json!({"pinned": true})).await.data();
            ["a", "b", "c"].map(FakeTool::echo).into_iter().for_each(|tool| fake.set_tool(tool));
            registry.connect(&api_path_of(&server)).await;
            for (left, pause_ms) in [("2 changes", 0), ("1 change", 150)] {
                // The second time, the next change's button comes to lie under the pointer.
                if pause_ms == 0 {
                    browser.open(&format!("{}{server}/changes", registry.url)).await;
                }
                browser.double_click("Approve", pause_ms).await;
                browser.open(&format!("{}{server}/changes?done=approved", registry.url)).await;
                browser.shows(&format!("{left} to review")).await;
            }
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn a_dropped_file_is_shown_and_its_calls_are_in_local_time() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let fake = FakeServer::new().require_token("t0ken").tool(FakeTool::text("pay", "paid"));
    let entry = json!({"url": fake.url(), "headers": {"Authorization": "Bearer ${TOKEN}"}});
    let drop = format!(
        "const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([JSON.stringify({{mcpServers: {{docs: {entry}}}}})], '.mcp.json'));
        document.body.dispatchEvent(new DragEvent('drop', {{dataTransfer, bubbles: true}}))"
    );
    with_chromium(JavaScript::On, async |browser| {
        sign_in(browser, &registry.url).await;
        browser.run_script(&drop).await;
        browser.type_into("TOKEN", &format!("t0ken{ENTER}")).await;
        browser.click("pay").await;
        browser.click("Call tool").await;
        browser.shows("paid").await;

        browser.click("Servers").await;
        browser.shows("Add server").await;
        browser.run_script(&drop).await;
        browser.shows("Name in use").await;

        // 20:05 in UTC is 05:05 in Tokyo.
        let move_call =
            "UPDATE calls SET started_at = (started_at / 86400000 - 1) * 86400000 + 72300000";
        browser.click("Calls").await;
        browser.shows("1 call").await;
        storage.execute(move_call).await;
        browser.set_time_zone("Asia/Tokyo").await;
        browser.click("Last 7 days").await;
        browser.shows("05:05:00").await;
        for (tooltip, time) in
            [("'td time').title", "5:05:00"), ("'svg title').textContent", "03:00:00")]
        {
            let tooltip =
                browser.run_script(&format!("return document.querySelector({tooltip}")).await;
            let tooltip = tooltip.as_str().unwrap();
            assert!(tooltip.contains(time) && !tooltip.contains("UTC"), "{tooltip}");
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn a_long_description_breaks_no_word_in_another_column() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    with_chromium(JavaScript::On, async |browser| {
        sign_in(browser, &registry.url).await;
        let description = json!({"description": "Finds pages. ".repeat(20)});
        registry
            .create(http_server("wiki", "https://knowledge.intranet.example/mcp", description))
            .await;
        browser.navigate("refresh").await;
        browser.shows("Finds pages").await;
        let lines = "const range = new Range();
            range.selectNodeContents(document.querySelector('td.mono'));
            return range.getClientRects().length";
        assert_eq!(browser.run_script(lines).await, 1);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn enter_presses_the_button_that_belongs_to_the_field() {
    let storage = Storage::sqlite();
    let registry = storage.start().await;
    let fake = FakeServer::new().tool(FakeTool::add("add"));
    let control_enter = format!("\u{e009}{ENTER}");
    with_chromium(JavaScript::On, async |browser| {
        sign_in(browser, &registry.url).await;
        browser.type_into("URL or command line", &format!("{}{ENTER}", fake.url())).await;
        browser.shows("Connected. Pick a tool").await;

        browser.open(&format!("{}/servers/import", registry.url)).await;
        browser
            .type_into("Config file", &format!(r#"{{"a": {{"command": "x"}}}}{control_enter}"#))
            .await;
        browser.shows("Nothing is added yet").await;
        browser
            .run_script("document.querySelector('details').open = true; document.body.id = 'old'")
            .await;
        browser.type_into("Config file", &control_enter).await;
        assert!(browser.text_of("//body[not(@id)]").await.contains("Nothing is added yet"));
    })
    .await;
}
