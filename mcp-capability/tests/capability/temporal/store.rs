//! The payload store, as the codec of a client.

use mcp_capability::temporal::PayloadStore;
use temporalio_common::data_converters::SerializationContextData::None as NoContext;

use super::history::stored_files;
use crate::support::assert_contains;

#[tokio::test]
async fn a_large_payload_goes_by_reference_and_a_lost_or_damaged_one_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let converter = PayloadStore::directory(folder.path()).unwrap().data_converter();
    let read = async |payload| converter.from_payload::<String>(&NoContext, payload).await;

    let small = converter.to_payload(&NoContext, &"café".to_owned()).await.unwrap();
    assert_eq!(small.data, "\"café\"".as_bytes());
    let text = "café".repeat(1 << 20);
    let large = converter.to_payload(&NoContext, &text).await.unwrap();
    assert!(large.data.len() < 100);
    assert!(read(large.clone()).await.unwrap() == text);

    let file = stored_files(folder.path()).remove(0);
    std::fs::write(&file, "\"other\"").unwrap();
    assert_contains(read(large.clone()).await.unwrap_err().to_string(), &["is damaged"]);
    std::fs::remove_file(&file).unwrap();
    assert_contains(read(large).await.unwrap_err().to_string(), &["must use the same store"]);
}
