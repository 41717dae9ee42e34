//! One message a line, over a byte stream.

use std::{io, sync::Arc};

use futures_util::StreamExt;
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    sync::mpsc,
};

use super::{
    Fault, Received, engine,
    state::{Inbox, State, fault_value},
    wire::{self, Out},
};

pub(super) async fn serve(state: Arc<State>, connection: impl AsyncRead + AsyncWrite) {
    let (input, output) = tokio::io::split(connection);
    let (outbox, inbox) = mpsc::unbounded_channel();
    let session = state.open_session(Some(outbox.clone()));
    let read = async {
        if let Some(delay) = fault_value!(state.config(), SlowStart) {
            tokio::time::sleep(delay).await;
        }
        let mut lines = BufReader::new(input).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            if state.config().has(Fault::EchoesInput) {
                drop(outbox.send(Out::Message(line.clone())));
            }
            match Received::parse(&line, None) {
                Some(message) => engine::dispatch(&state, &session, message, outbox.clone()),
                None => drop(outbox.send(Out::Message(parse_error(&state)))),
            }
        }
    };
    tokio::select! {
        () = read => {}
        _ = write(&state, inbox, output) => {}
        () = session.ended.cancelled() => {}
    }
    state.close_session(&session);
}

pub(super) fn parse_error(state: &State) -> String {
    let error = r#"{"code":-32700,"message":"Parse error"}"#;
    wire::envelope(&state.config(), &Value::Null, "error", error)
}

async fn write(
    state: &State,
    mut inbox: Inbox,
    mut output: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    while let Some(out) = inbox.recv().await {
        let config = state.config();
        let mut chunks = match out {
            Out::Started | Out::Interrupt => continue,
            Out::HangUp | Out::Http { .. } => break,
            Out::Message(text) => wire::chunks(&config, wire::line(&config, &text)),
            Out::Reply { text, .. } => {
                wire::chunks(&config, wire::line(&config, &text).repeat(wire::copies(&config)))
            }
            Out::Endless(id) => wire::endless("", &id),
        };
        while let Some(chunk) = chunks.next().await {
            output.write_all(&chunk).await?;
        }
    }
    Ok(())
}
