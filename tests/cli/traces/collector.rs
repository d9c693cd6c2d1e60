//! A receiver of traces whose every answer the test gives. It reads protobuf by OTLP's field numbers, without the
//! message types of mcpops.

use prost::encoding::decode_varint;
use serde_json::{Value, json};

use crate::support::{Endpoint, Guard, Message, Sandbox};

pub struct Collector {
    pub endpoint: Endpoint,
    /// The spans that it has accepted.
    pub spans: Vec<Value>,
    /// Every accepted request, as text.
    pub text: String,
}

impl Collector {
    pub fn new() -> Collector {
        Collector { endpoint: Endpoint::new(), spans: Vec::new(), text: String::new() }
    }

    /// Starts `watch` with a config of its own, whose `[otlp]` has these further lines.
    pub fn watch(&self, sandbox: &Sandbox, more: &str) -> Guard {
        let config = sandbox.write("watch.toml", format!("[otlp]\nendpoint = '{}'\n{more}", self.endpoint.url));
        Guard::spawn(sandbox.command(&["watch", "--metrics", "127.0.0.1:0", "--config"]).arg(config))
    }

    /// Accepts the next request.
    #[track_caller]
    pub fn accept(&mut self) -> Message {
        let request = self.endpoint.serve(200, &[], "");
        self.spans.extend(spans_in(&request));
        self.text += &String::from_utf8_lossy(&request.body);
        request
    }

    /// Accepts requests until a span of the session has a name that starts so, and gives that span.
    #[track_caller]
    pub fn until(&mut self, session: &str, name: &str) -> Value {
        loop {
            match self.named(session, name).first() {
                Some(span) => return (*span).clone(),
                None => _ = self.accept(),
            }
        }
    }

    pub fn named(&self, session: &str, name: &str) -> Vec<&Value> {
        let is_it =
            |span: &&Value| span["mcpops.session.id"] == session && span["name"].as_str().unwrap().starts_with(name);
        self.spans.iter().filter(is_it).collect()
    }

    #[track_caller]
    pub fn assert_each_span_came_once(&self) {
        let ids: std::collections::HashSet<_> = self.spans.iter().map(|span| (&span["trace"], &span["id"])).collect();
        assert_eq!(ids.len(), self.spans.len(), "{:#?}", self.spans);
    }
}

/// Each span as one object, with its own attributes and those of its resource.
pub fn spans_in(request: &Message) -> Vec<Value> {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let resource_spans = field(&request.body, 1);
    let spans = fields(field(resource_spans, 2), 2).into_iter().map(|span| {
        let nanos = |number| u64::from_le_bytes(field(span, number).try_into().unwrap());
        let mut object = json!({
            "trace": hex(field(span, 1)), "id": hex(field(span, 2)), "parent": hex(field(span, 4)),
            "name": text(field(span, 5)), "kind": field(span, 6)[0], "start": nanos(7), "end": nanos(8),
            "failed": field(field(span, 15), 3) == [2],
        });
        for attribute in [fields(span, 9), fields(field(resource_spans, 1), 1)].concat() {
            let (key, value) = (text(field(attribute, 1)), field(attribute, 2));
            assert!(object.get(key).is_none(), "{key} is there twice");
            object[key] = match value[0] >> 3 {
                1 => json!(text(field(value, 1))),
                2 => json!(field(value, 2) == [1]),
                3 => json!(decode_varint(&mut field(value, 3)).unwrap()),
                _ => json!(f64::from_le_bytes(field(value, 4).try_into().unwrap())),
            };
        }
        object
    });
    spans.collect()
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

fn field(message: &[u8], number: u64) -> &[u8] {
    fields(message, number).pop().unwrap_or_default()
}

/// The bytes of each of a message's fields with this number.
fn fields(mut message: &[u8], number: u64) -> Vec<&[u8]> {
    let mut found = Vec::new();
    while !message.is_empty() {
        let tag = decode_varint(&mut message).unwrap();
        let length = match tag & 7 {
            0 => message.iter().position(|byte| *byte < 128).unwrap() + 1,
            1 => 8,
            2 => decode_varint(&mut message).unwrap() as usize,
            other => panic!("wire type {other}"),
        };
        let value = message.split_off(..length).unwrap();
        found.extend((tag >> 3 == number).then_some(value));
    }
    found
}
