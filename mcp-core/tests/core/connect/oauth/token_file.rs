//! The token file.

use std::fs;

use mcp_core::connect::{FileTokenStore, TokenStore};

use super::{
    sign_in::{person, sign_in, visits},
    *,
};

const VERSION_1: &str = include_str!("tokens-v1.json");
const KEY: &str = "https://notes.example.com e74ed8745129447108eadfd7";

#[tokio::test]
async fn a_version_1_file_is_read_whole_however_it_was_saved() {
    let directory = tempfile::tempdir().unwrap();
    let (old, new) = (directory.path().join("old.json"), directory.path().join("new.json"));
    let keys = serde_json::from_str::<Value>(VERSION_1).unwrap()["servers"].take();
    for text in [VERSION_1.to_owned(), format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"))] {
        fs::write(&old, text).unwrap();
        for key in keys.as_object().unwrap().keys() {
            let grant = FileTokenStore::new(&old).load(key).await.unwrap();
            assert!(!format!("{grant:?}").contains("sample-"), "{grant:?}");
            FileTokenStore::new(&new).save(key, grant).await.unwrap();
        }
        assert_eq!(fs::read_to_string(&new).unwrap(), VERSION_1);
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_read_is_named_and_left_alone() {
    let oauth = FakeOAuth::new();
    let (open, guarded) = (echo_server(Era::Both), guarded_by(&oauth));
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("tokens.json");
    for (text, expected) in [
        (VERSION_1[..300].to_owned(), "damaged at line"),
        (VERSION_1.replace("1790000000", "\"sample-token\""), "damaged at line"),
        (VERSION_1.replace("\"version\": 1", "\"version\": 2"), "version 2"),
        (" ".repeat(17 << 20), "16 MiB"),
    ] {
        fs::write(&path, &text).unwrap();
        let store = FileTokenStore::new(&path);
        store.save(KEY, None).await.unwrap_err();
        let person = person().store(store);
        sign_in(&open, &person).await.unwrap();
        let error = sign_in(&guarded, &person).await.unwrap_err();
        assert_mentions(&error, &["tokens.json", expected]);
        assert!(!error.to_string().contains("sample-"));
        assert!(fs::read_to_string(&path).unwrap() == text);
    }
    assert!(visits(&oauth).is_empty());
}

#[tokio::test]
async fn stores_that_share_only_the_file_share_a_sign_in_and_lose_no_write() {
    let oauth = FakeOAuth::new();
    let servers: Vec<_> = (0..4).map(|_| guarded_by(&oauth)).collect();
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("new/tokens.json");
    let connect_all = || {
        join_all(servers.iter().cycle().take(12).map(async |server| {
            let transport = http(&format!("{}?key=k3y-in-url", server.url()));
            let person = person().store(FileTokenStore::new(&path));
            session_to(transport).sign_in(person).connect().await.unwrap();
        }))
    };
    connect_all().await;
    oauth.revoke_access_tokens();
    connect_all().await;
    assert_eq!((visits(&oauth).len(), oauth.token_requests().len()), (4, 8));

    assert!(!fs::read_to_string(&path).unwrap().contains("k3y-in-url"));
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    }
}

/// A release that named a server differently would sign everyone out.
#[tokio::test]
async fn the_key_of_a_server_is_stable() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("tokens.json");
    fs::write(&path, VERSION_1).unwrap();
    let store = FileTokenStore::new(&path);
    assert!(store.load(KEY).await.unwrap().is_some());
    let url = "https://notes.example.com/mcp".parse().unwrap();
    person().store(store.clone()).sign_out(&url).await.unwrap();
    assert!(store.load(KEY).await.unwrap().is_none());
    assert!(fs::read_to_string(&path).unwrap().contains("tracker.example.com"));
}
