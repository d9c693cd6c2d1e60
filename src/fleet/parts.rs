//! A reply that is larger than one NATS message travels in numbered parts.

use anyhow::ensure;
use async_nats::{Client, HeaderMap, Message, Subject};
use bytes::Bytes;

use super::message::{self, Reply};

const HEADER: &str = "Mcpops-Part";
const HEADER_ROOM: usize = 256;
/// Half of what a server queues for one client before it drops that client.
const MAX_REPLY_BYTES: usize = 32 << 20;

pub async fn send(client: &Client, to: &Subject, reply: &Reply) -> anyhow::Result<()> {
    let mut bytes = message::encode(reply)?;
    if bytes.len() > MAX_REPLY_BYTES {
        let limit = MAX_REPLY_BYTES >> 20;
        let words = format!("the answer is over the limit of {limit} MiB; run the command on that machine");
        bytes = message::encode(&Reply::Failed(words))?;
    }
    let size = client.server_info().max_payload.saturating_sub(HEADER_ROOM).max(1);
    let total = bytes.len().div_ceil(size);
    for (part, number) in bytes.chunks(size).zip(1..) {
        let mut headers = HeaderMap::new();
        headers.insert(HEADER, format!("{number}/{total}"));
        client.publish_with_headers(to.clone(), headers, Bytes::copy_from_slice(part)).await?;
    }
    Ok(())
}

#[derive(Default)]
pub struct Assembly {
    bytes: Vec<u8>,
    parts: usize,
}

impl Assembly {
    /// The whole reply, once this is its last part.
    pub fn add(&mut self, part: &Message) -> anyhow::Result<Option<Vec<u8>>> {
        let header = part.headers.as_ref().and_then(|headers| headers.get(HEADER));
        let (number, total) = header.and_then(|value| value.as_str().split_once('/')).unwrap_or(("1", "1"));
        self.parts += 1;
        ensure!(number.parse() == Ok(self.parts), "a part of it was lost");
        ensure!(self.bytes.len() + part.payload.len() <= MAX_REPLY_BYTES, "it is too large");
        self.bytes.extend_from_slice(&part.payload);
        Ok((number == total).then(|| std::mem::take(self).bytes))
    }
}
