//! The console in headless Chromium.

mod chromium;

use axum::{Router, response::Html, routing::get};
use mcp_registry_server::{Registry, router};
use mcp_testkit::{FakeServer, FakeTool};
use serde_json::json;

use self::chromium::{Chromium, ENTER, JavaScript, with_chromium};
use crate::support::{Api, OPERATOR_KEY, SERVERS, Storage};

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

async fn journey(browser: &Chromium, url: &str) {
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
    let holder = Api::new(url, &browser.text_of("//*[@id='issued']").await);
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
        journey(browser, &registry.url).await;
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
        journey(browser, &url).await;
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
