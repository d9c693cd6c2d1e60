//! A request or reply that is larger than one NATS message travels in numbered parts.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::ensure;
use async_nats::{Client, HeaderMap, Message, Subject};
use bytes::Bytes;

use super::message::{self, DEADLINE, Reply};

const HEADER: &str = "Mcpops-Part";
const HEADER_ROOM: usize = 256;
const MAX_BYTES: usize = crate::query::MAX_ANSWER_BYTES;

pub async fn send(client: &Client, to: &Subject, reply: &Reply) -> anyhow::Result<()> {
    let mut bytes = message::encode(reply)?;
    if bytes.len() > MAX_BYTES {
        let limit = MAX_BYTES >> 20;
        let words = format!("the answer is over the limit of {limit} MiB; run the command on that machine");
        bytes = message::encode(&Reply::Failed(words))?;
    }
    for (headers, part) in split(client, &bytes) {
        client.publish_with_headers(to.clone(), headers, part).await?;
    }
    Ok(())
}

pub async fn send_request(client: &Client, to: &str, reply_to: &str, bytes: &[u8]) -> anyhow::Result<()> {
    ensure!(
        bytes.len() <= MAX_BYTES,
        "it is over the limit of {} MiB; run the command on that machine",
        MAX_BYTES >> 20
    );
    for (headers, part) in split(client, bytes) {
        client.publish_with_reply_and_headers(to.to_owned(), reply_to.to_owned(), headers, part).await?;
    }
    Ok(())
}

fn split<'a>(client: &Client, bytes: &'a [u8]) -> impl Iterator<Item = (HeaderMap, Bytes)> + use<'a> {
    let size = client.max_payload().saturating_sub(HEADER_ROOM).max(1);
    let total = bytes.len().div_ceil(size);
    bytes.chunks(size).zip(1..).map(move |(part, number)| {
        let mut headers = HeaderMap::new();
        headers.insert(HEADER, format!("{number}/{total}"));
        (headers, Bytes::copy_from_slice(part))
    })
}

/// Partly received requests, by their subject and their reply subject.
#[derive(Default)]
pub struct Arrivals(BTreeMap<(Subject, Option<Subject>), (Instant, Assembly)>);

impl Arrivals {
    /// The whole request, once this is its last part. One that lost a part is dropped, so it never runs.
    pub fn add(&mut self, part: Message) -> Option<Message> {
        self.0.retain(|_, (began, _)| began.elapsed() < DEADLINE);
        let key = (part.subject.clone(), part.reply.clone());
        let (began, mut assembly) = self.0.remove(&key).unwrap_or_else(|| (Instant::now(), Assembly::default()));
        let whole = assembly.add(&part).ok()?;
        let waiting: usize = self.0.values().map(|(_, other)| other.bytes.len()).sum();
        if whole.is_none() && waiting <= MAX_BYTES {
            self.0.insert(key, (began, assembly));
        }
        whole.map(|payload| Message { payload: payload.into(), ..part })
    }
}

#[derive(Default)]
pub struct Assembly {
    bytes: Vec<u8>,
    parts: usize,
}

impl Assembly {
    /// The whole message, once this is its last part.
    pub fn add(&mut self, part: &Message) -> anyhow::Result<Option<Vec<u8>>> {
        let header = part.headers.as_ref().and_then(|headers| headers.get(HEADER));
        let (number, total) = header.and_then(|value| value.as_str().split_once('/')).unwrap_or(("1", "1"));
        self.parts += 1;
        ensure!(number.parse() == Ok(self.parts), "a part of it was lost");
        ensure!(self.bytes.len() + part.payload.len() <= MAX_BYTES, "it is too large");
        self.bytes.extend_from_slice(&part.payload);
        Ok((number == total).then(|| std::mem::take(self).bytes))
    }
}
