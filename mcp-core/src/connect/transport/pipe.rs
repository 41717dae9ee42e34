//! One message a line, over any pair of byte streams.

use std::{sync::Arc, time::Duration};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::mpsc,
    time::timeout,
};

use super::{Outgoing, inbox::Inbox, target::Opener};
use crate::connect::{
    Error, ErrorKind, Stage,
    tolerant::{FLUSH_DELAY, LineDecoder, Output},
};

const QUEUED_LINES: usize = 64;
const READ_BYTES: usize = 64 << 10;
/// How long a server has to finish by itself once its input has ended.
pub const GRACE_PERIOD: Duration = Duration::from_secs(1);

pub struct Pipe {
    lines: mpsc::Sender<Vec<u8>>,
}

impl Pipe {
    /// A task of its own does the writing, so that a cancelled call never leaves half a line.
    pub fn writing_to(
        mut writer: impl AsyncWrite + Send + Unpin + 'static,
        inbox: &Arc<Inbox>,
    ) -> Self {
        let (lines, mut queue) = mpsc::channel::<Vec<u8>>(QUEUED_LINES);
        let owned = inbox.clone();
        inbox.context.spawn(async move {
            let inbox = owned;
            let writing = async {
                while let Some(line) = queue.recv().await {
                    writer.write_all(&line).await?;
                    writer.flush().await?;
                }
                std::io::Result::Ok(())
            };
            // Biased, so that cancellations queued just before the end still go out.
            let is_broken = tokio::select! {
                biased;
                written = writing => written.is_err(),
                () = inbox.ended.cancelled() => false,
            };
            if is_broken {
                inbox.retire();
                // If it is exiting, its last replies and its status say more.
                let _ = timeout(GRACE_PERIOD, inbox.ended.cancelled()).await;
                inbox.end(Error::lost("the server closed its input"));
            }
            let _ = timeout(GRACE_PERIOD, writer.shutdown()).await;
        });
        Self { lines }
    }

    pub async fn in_process(open: &Opener, inbox: &Arc<Inbox>) -> Result<Self, Error> {
        let unreachable = |error: std::io::Error| {
            Error::new(ErrorKind::Unreachable, error.to_string()).at(Stage::Connection)
        };
        let (stream, serving) = open().await.map_err(unreachable)?;
        if let Some(serving) = serving {
            let ended = inbox.ended.clone();
            inbox.context.spawn(async move {
                let overdue = async {
                    ended.cancelled().await;
                    tokio::time::sleep(GRACE_PERIOD).await;
                };
                tokio::select! { () = serving => {}, () = overdue => {} }
            });
        }
        let (reader, writer) = tokio::io::split(stream);
        let readers_inbox = inbox.clone();
        inbox.spawn(async move {
            read(reader, &readers_inbox).await;
            readers_inbox.end(Error::lost("the server closed the connection"));
        });
        Ok(Self::writing_to(writer, inbox))
    }

    pub(super) async fn send(&self, message: Outgoing) -> Result<(), Error> {
        let mut line = Vec::from(message.body);
        // In JSON a raw line break can only be white space, as in a model's pretty-printed arguments.
        if memchr::memchr2(b'\n', b'\r', &line).is_some() {
            line.iter_mut()
                .filter(|byte| matches!(byte, b'\n' | b'\r'))
                .for_each(|byte| *byte = b' ');
        }
        line.push(b'\n');
        let refused = |_| Error::lost("the server closed its input").sent(false);
        self.lines.send(line).await.map_err(refused)
    }
}

/// Delivers messages until the stream ends, or ends the link at one that is too large.
pub async fn read(mut reader: impl AsyncRead + Unpin, inbox: &Inbox) {
    let limit = inbox.context.limits.max_message_bytes;
    let mut decoder = LineDecoder::new(limit);
    let mut buffer = Vec::with_capacity(READ_BYTES);
    let mut outputs = Vec::new();
    loop {
        buffer.clear();
        let is_quiet = decoder.may_hold_message()
            && timeout(FLUSH_DELAY, reader.read_buf(&mut buffer)).await.is_err();
        if is_quiet {
            decoder.flush(|output| outputs.push(output));
            deliver(&mut outputs, inbox).await;
        }
        let is_over = buffer.is_empty() && !matches!(reader.read_buf(&mut buffer).await, Ok(1..));
        let fed = decoder.feed(if is_over { b"\n" } else { &buffer }, |it| outputs.push(it));
        deliver(&mut outputs, inbox).await;
        if is_over {
            return;
        }
        if fed.is_err() {
            return inbox.end(Error::too_large(limit));
        }
    }
}

async fn deliver(outputs: &mut Vec<Output>, inbox: &Inbox) {
    for output in outputs.drain(..) {
        match output {
            Output::Frame(frame) => inbox.deliver_shared(frame).await,
            Output::Broken(id) => inbox.settle_as_broken(id),
            Output::Noise(line) => inbox.keep_noise(&line),
        }
    }
}
