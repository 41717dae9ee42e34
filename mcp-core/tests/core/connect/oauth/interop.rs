//! Both grants against `oidc-provider`, an authorization server that we did not write.

use std::{
    collections::BTreeMap,
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use mcp_core::connect::SignIn;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::*;
use crate::interop::{peer, script};

async fn start() -> (Child, String) {
    let mut command = Command::new(peer("bin/node"));
    command.arg(script("oidc_provider.js")).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    let url = lines.next_line().await.unwrap().expect("the server starts");
    (child, url)
}

/// Each call revokes its token, so the later ones need a renewal.
async fn check_identity(session: &Session, expected: &str) {
    for _ in 0..3 {
        assert_eq!(call(session, "whoami", "{}").await.unwrap().joined_text(), expected);
    }
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn client_credentials_work_with_either_way_of_sending_the_secret() {
    let (_server, url) = start().await;
    let connect = |id, secret| {
        let credentials = ClientCredentials::new(id, secret).scope("tools");
        session_to(http(&url).client_credentials(credentials)).connect()
    };
    for id in ["client_secret_basic", "client_secret_post"] {
        check_identity(&connect(id, "p:a+s%s w/x").await.unwrap(), &format!("{id} tools")).await;
        assert_mentions(&connect(id, "wrong").await.unwrap_err(), &["`invalid_client`"]);
    }
}

#[tokio::test]
#[ignore = "needs cargo xtask test --interop"]
async fn a_person_registers_signs_in_once_and_refreshes() {
    let (_server, url) = start().await;
    let visits = Arc::new(AtomicUsize::new(0));
    let counter = visits.clone();
    let person = SignIn::loopback(move |prompt| {
        counter.fetch_add(1, Relaxed);
        browse_with_cookies(prompt.url.expose_url().clone())
    });
    let session = session_to(http(&url)).sign_in(person).connect().await.unwrap();
    check_identity(&session, "user-1 tools").await;
    assert_eq!(visits.load(Relaxed), 1);
}

async fn browse_with_cookies(mut url: url::Url) -> Result<(), String> {
    let browser = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let browser = browser.build().unwrap();
    let mut jar = BTreeMap::<String, String>::new();
    loop {
        let cookies = jar.values().cloned().collect::<Vec<_>>().join("; ");
        let response = browser.get(url.clone()).header("cookie", cookies).send().await.unwrap();
        for cookie in response.headers().get_all("set-cookie") {
            let pair = cookie.to_str().unwrap().split(';').next().unwrap();
            jar.insert(pair.split('=').next().unwrap().into(), pair.into());
        }
        match response.headers().get("location") {
            Some(next) => url = url.join(next.to_str().unwrap()).unwrap(),
            None if response.status().is_success() => return Ok(()),
            None => return Err(response.text().await.unwrap()),
        }
    }
}
