//! What holds for any bytes at all. The property tests here and the fuzz target share these checks.

use encoding_rs::UTF_8;

use super::{EventText, Frame, LineDecoder, Output, decode, repair::repair, shapes};
use crate::{Tool, ToolResult};

const LIMIT: usize = 2_000;

/// Panics if the framing or the tolerant decoding breaks one of its promises on `bytes`.
pub fn check_decoding(bytes: &[u8], chunk_size: usize) {
    assert_eq!(lines(bytes, chunk_size), lines(bytes, usize::MAX), "lines depend on chunking");
    assert_eq!(events(bytes, chunk_size), events(bytes, usize::MAX), "events depend on chunking");

    let text = super::text(bytes, UTF_8);
    if let Ok(value) = serde_json::from_str::<serde_json::Value>(&text) {
        assert_eq!(
            serde_json::from_str(&repair(&text)).ok(),
            Some(value),
            "repair changed valid JSON"
        );
    }
    for frame in decode(&text) {
        let Frame::Reply { outcome: Ok(result), .. } = frame else { continue };
        assert!(!result.as_str().contains(['\n', '\r']), "a result cannot be relayed on one line");
        for item in shapes::page(&result, "tools").into_iter().flat_map(|(items, _)| items) {
            assert!(Tool::try_from(item).map_or(true, |tool| tool.input_schema().is_object()));
        }
        let read = ToolResult::from(result.clone());
        assert!(read.content_for_model().count() <= read.content().count());
        assert!(!read.is_error() || ToolResult::reports_error(&result));
    }
}

fn lines(bytes: &[u8], chunk_size: usize) -> (Vec<Output>, bool) {
    let (mut decoder, mut outputs) = (LineDecoder::new(LIMIT), Vec::new());
    let fits =
        bytes.chunks(chunk_size).all(|chunk| decoder.feed(chunk, |it| outputs.push(it)).is_ok());
    if fits {
        decoder.flush(|it| outputs.push(it));
    }
    (outputs, fits)
}

fn events(bytes: &[u8], chunk_size: usize) -> Option<String> {
    let mut text = EventText::new(UTF_8, LIMIT);
    let lines: Result<String, _> = bytes.chunks(chunk_size).map(|chunk| text.feed(chunk)).collect();
    Some(lines.ok()? + &text.flush().ok()? + &text.finish().ok()?)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::{Value, json};

    use super::*;

    const PIECES: &[&str] = &[
        "{",
        "}",
        "[",
        "]",
        "\"",
        ",",
        ":",
        "\n",
        "\r",
        "\r\n",
        " ",
        "\\",
        "\\ud83d",
        "\\ude00",
        "é",
        "\u{feff}",
        "NaN",
        "null",
        "1",
        "\"id\":",
        "\"result\":",
        "\"error\":",
        "\"method\":",
        "\"jsonrpc\":\"2.0\",",
        "data: ",
        r#"{"jsonrpc":"2.0","id":1,"result":{"content":[]}}"#,
    ];
    const NOISE: &[&str] = &[
        "",
        "ready\n",
        "{ not json\n",
        "[\n",
        "{\"level\":\"info\",\"id\":1,\"error\":\"x\"}\n",
        "\"\n",
    ];

    fn values() -> impl Strategy<Value = Value> {
        let leaf =
            prop_oneof![any::<i64>().prop_map(Value::from), "(?s).{0,8}".prop_map(Value::from)];
        leaf.prop_recursive(3, 12, 3, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::vec(("[a-z]{1,3}", inner), 0..3).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn scraps_of_messages_decode_alike_however_they_are_cut(
            pieces in prop::collection::vec(prop::sample::select(PIECES), 0..40),
            stray in any::<(u8, prop::sample::Index)>(),
            chunk_size in 1..9_usize,
        ) {
            let mut bytes = pieces.concat().into_bytes();
            check_decoding(&bytes, chunk_size);
            bytes.insert(stray.1.index(bytes.len() + 1), stray.0);
            check_decoding(&bytes, chunk_size);
        }

        #[test]
        fn a_pause_inside_a_reply_neither_cuts_it_nor_frees_one_that_it_quotes(
            beside in values(),
            chunk_size in 1..9_usize,
        ) {
            let quoted = json!({"jsonrpc": "2.0", "id": 1, "result": "0x1"});
            let reply = json!({"jsonrpc": "2.0", "id": 2, "result": [quoted, beside]}).to_string();
            let (mut decoder, mut outputs) = (LineDecoder::new(LIMIT), Vec::new());
            for chunk in reply.repeat(2).as_bytes().chunks(chunk_size) {
                decoder.feed(chunk, |it| outputs.push(it)).unwrap();
                decoder.flush(|it| outputs.push(it));
            }
            let twice = decode(&reply.repeat(2)).into_iter().map(Output::Frame);
            prop_assert_eq!(outputs, twice.collect::<Vec<_>>());
            prop_assert_eq!(decode(&reply[..reply.len() - 1]), []);

            let mut text = EventText::new(UTF_8, LIMIT);
            let (event, mut passed) = (format!("data: {reply}"), String::new());
            for chunk in event.as_bytes().chunks(chunk_size) {
                passed += &(text.feed(chunk).unwrap() + &text.flush().unwrap());
            }
            prop_assert_eq!(passed, event + "\n\n");
        }

        #[test]
        fn every_reply_is_found_among_noise(
            replies in prop::collection::vec((values(), any::<bool>(), prop::sample::select(NOISE)), 1..4),
            chunk_size in 1..40_usize,
        ) {
            let mut stream = String::new();
            for (id, (result, is_pretty, noise)) in replies.iter().enumerate() {
                let reply = json!({"jsonrpc": "2.0", "id": id, "result": result});
                stream += noise;
                stream += &if *is_pretty { format!("{reply:#}\r\n") } else { format!("{reply}\n") };
            }
            let found: Vec<Value> = lines(stream.as_bytes(), chunk_size).0.into_iter().filter_map(|output| match output {
                Output::Frame(Frame::Reply { outcome, .. }) => outcome.ok()?.parse().ok(),
                _ => None,
            }).collect();
            prop_assert_eq!(found, replies.into_iter().map(|(result, ..)| result).collect::<Vec<_>>());
        }
    }
}
