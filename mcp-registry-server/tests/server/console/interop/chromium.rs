//! Headless Chromium, driven through chromedriver's WebDriver protocol.

use std::{
    io::{BufRead, BufReader},
    panic::{AssertUnwindSafe, resume_unwind},
    process::{Child, Command, Stdio},
    time::Duration,
};

use futures_util::FutureExt;
use http::Method;
use serde_json::{Value, json};

use crate::support::{Api, Reply, eventually};

pub const ENTER: &str = "\u{e007}";
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Chromium {
    driver: Api,
    session: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum JavaScript {
    On,
    Off,
}

/// Runs `test`, fails if a page logged anything, and closes the browser whatever happened.
pub async fn with_chromium(script: JavaScript, test: impl AsyncFnOnce(&Chromium)) {
    // The driver exits if the port that it picks is in use, as another test's can be.
    let (mut driver, port, _output) =
        (0..3).find_map(|_| start_driver()).expect("chromedriver finds a free port");
    let api = Api::new(&format!("http://127.0.0.1:{port}"), "");

    let run = async {
        let chromium = Chromium::start(api.clone(), script).await;
        test(&chromium).await;
        assert_eq!(chromium.take_log().await, Vec::<String>::new());
    };
    let verdict = AssertUnwindSafe(run).catch_unwind().await;
    // This closes the browser too, which killing the driver would leave behind.
    if api.anonymous(Method::GET, "/shutdown").send().await.is_err() {
        driver.kill().unwrap();
    }
    driver.wait().unwrap();
    verdict.unwrap_or_else(|panic| resume_unwind(panic));
}

/// The driver, its port, and its output, which must stay open. `None` if it exited at once.
fn start_driver() -> Option<(Child, String, impl BufRead)> {
    let driver = Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).spawn();
    let mut driver = driver.expect("chromedriver and Chromium are installed");
    let mut output = BufReader::new(driver.stdout.take().unwrap());
    let mut lines = (&mut output).lines().map(Result::unwrap);
    match lines.find_map(|line| Some(line.split_once("successfully on port ")?.1.replace('.', "")))
    {
        Some(port) => Some((driver, port, output)),
        None => {
            driver.wait().unwrap();
            None
        }
    }
}

fn is_root() -> bool {
    Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n")
}

impl Chromium {
    async fn start(driver: Api, script: JavaScript) -> Self {
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
            --disable-background-networking --disable-component-update --disable-dev-shm-usage \
            --no-proxy-server --window-size=1280,900";
        let mut args: Vec<_> = flags.split(' ').collect();
        args.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost");
        args.extend(is_root().then_some("--no-sandbox"));
        let setting = if script == JavaScript::On { 1 } else { 2 };
        let prefs = json!({"profile.managed_default_content_settings.javascript": setting});
        let capabilities = json!({"capabilities": {"alwaysMatch": {
            "goog:chromeOptions": {"args": args, "prefs": prefs},
            "goog:loggingPrefs": {"browser": "ALL"},
            "acceptInsecureCerts": true,
            "timeouts": {"implicit": 60_000},
        }}});
        let reply = Reply::to(driver.anonymous(Method::POST, "/session").json(&capabilities)).await;
        let id = reply.json()["value"]["sessionId"].as_str().map(str::to_owned);
        Self {
            driver,
            session: format!("/session/{}", id.unwrap_or_else(|| panic!("{}", reply.text))),
        }
    }

    async fn try_command(&self, path: &str, body: Option<Value>) -> Result<Value, String> {
        let path = format!("{}{path}", self.session);
        let reply = Reply::to(match body {
            Some(body) => self.driver.anonymous(Method::POST, &path).json(&body),
            None => self.driver.anonymous(Method::GET, &path),
        });
        let reply = reply.await;
        if reply.status == 200 { Ok(reply.json()["value"].take()) } else { Err(reply.text) }
    }

    async fn command(&self, path: &str, body: Option<Value>) -> Value {
        self.try_command(path, body).await.unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    /// Waits for an element, and returns its path in the protocol.
    async fn find(&self, xpath: &str) -> String {
        let found =
            self.try_command("/element", Some(json!({"using": "xpath", "value": xpath}))).await;
        let found = found.unwrap_or_else(|error| panic!("{xpath}: {error}"));
        format!("/element/{}", found[ELEMENT].as_str().unwrap())
    }

    async fn control(&self, label: &str) -> String {
        let labelled = format!("//label[starts-with(normalize-space(), '{label}')]");
        self.find(&format!("//*[@aria-label='{label}' or @id={labelled}/@for] | {labelled}/input"))
            .await
    }

    pub async fn open(&self, url: &str) {
        self.command("/url", Some(json!({"url": url}))).await;
    }

    /// Clicks the link, button or summary with this text.
    pub async fn click(&self, text: &str) {
        let xpath =
            format!("//*[self::a or self::button or self::summary][normalize-space()='{text}']");
        let element = self.find(&xpath).await;
        self.wait_until_clickable().await;
        self.command(&format!("{element}/click"), Some(json!({}))).await;
    }

    /// Two clicks at one place, with a pause in which the next page can load. They carry their own
    /// count, and animations stand still, so that a busy machine cannot make them two single clicks.
    pub async fn double_click(&self, button: &str, pause_ms: u64) {
        let element = self.find(&format!("//button[normalize-space()='{button}']")).await;
        self.wait_until_clickable().await;
        let script = "arguments[0].scrollIntoView({block: 'center'});
            const box = arguments[0].getBoundingClientRect();
            return [box.x + box.width / 2, box.y + box.height / 2]";
        let body = json!({"script": script, "args": [{ELEMENT: element.rsplit('/').next()}]});
        let place = self.command("/execute/sync", Some(body)).await;
        self.devtools("Animation.setPlaybackRate", json!({"playbackRate": 0})).await;
        for (count, pause_ms) in [(1, pause_ms), (2, 0)] {
            for kind in ["mousePressed", "mouseReleased"] {
                let event = json!({
                    "type": kind, "x": place[0], "y": place[1], "button": "left", "clickCount": count,
                });
                self.devtools("Input.dispatchMouseEvent", event).await;
            }
            tokio::time::sleep(Duration::from_millis(pause_ms)).await;
        }
        self.devtools("Animation.setPlaybackRate", json!({"playbackRate": 1})).await;
    }

    pub async fn set_time_zone(&self, name: &str) {
        self.devtools("Emulation.setTimezoneOverride", json!({"timezoneId": name})).await;
    }

    async fn devtools(&self, method: &str, params: Value) {
        self.command("/goog/cdp/execute", Some(json!({"cmd": method, "params": params}))).await;
    }

    /// A test is quicker than a person, so the console would take its next click for the second of
    /// a double click. The script remembers the last click, and without it a new page's buttons
    /// ignore the pointer for a moment.
    async fn wait_until_clickable(&self) {
        let count = "sessionStorage.removeItem('click'); return document.getAnimations().length";
        eventually("the page takes clicks", async || self.run_script(count).await == 0).await;
    }

    /// `refresh` or `back`.
    pub async fn navigate(&self, how: &str) {
        self.command(&format!("/{how}"), Some(json!({}))).await;
    }

    pub async fn tick(&self, label: &str) {
        self.command(&format!("{}/click", self.control(label).await), Some(json!({}))).await;
    }

    pub async fn type_into(&self, label: &str, text: &str) {
        self.command(&format!("{}/value", self.control(label).await), Some(json!({"text": text})))
            .await;
    }

    pub async fn is_visible(&self, label: &str) -> bool {
        self.command(&format!("{}/displayed", self.control(label).await), None).await == true
    }

    pub async fn text_of(&self, xpath: &str) -> String {
        self.command(&format!("{}/text", self.find(xpath).await), None)
            .await
            .as_str()
            .unwrap()
            .into()
    }

    /// Waits until the page has loaded and shows this text.
    pub async fn shows(&self, text: &str) {
        let script = "return document.readyState === 'complete' ? document.body.innerText : ''";
        eventually(text, async || {
            let body = json!({"script": script, "args": []});
            let shown = self.try_command("/execute/sync", Some(body)).await.unwrap_or_default();
            shown.as_str().is_some_and(|shown| shown.contains(text))
        })
        .await;
    }

    /// The warnings and errors since the last call: policy violations, exceptions, failed loads.
    pub async fn take_log(&self) -> Vec<String> {
        let log = self.command("/se/log", Some(json!({"type": "browser"}))).await;
        let entries = log.as_array().unwrap().iter();
        let faults =
            entries.filter(|entry| entry["level"] == "SEVERE" || entry["level"] == "WARNING");
        let messages = faults.map(|entry| entry["message"].as_str().unwrap().to_owned());
        // The pages of clients and providers have no icon, and Chromium asks for one in its own time.
        messages.filter(|message| !message.contains("/favicon.ico ")).collect()
    }

    pub async fn run_script(&self, script: &str) -> Value {
        self.command("/execute/sync", Some(json!({"script": script, "args": []}))).await
    }
}
