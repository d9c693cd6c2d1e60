//! JSON-RPC messages, as views of their original bytes.

use std::borrow::Cow;

use super::json::Json;
use crate::domain::id::Fingerprint;

/// The error code of a refusal. It is outside the range that JSON-RPC and MCP reserve.
pub const REFUSED: i32 = -31001;
pub const SERVER_GONE: i32 = -31002;

#[derive(Clone, Debug)]
pub enum Message<'a> {
    Request(Request<'a>),
    Notification { method: Cow<'a, str>, params: Json<'a> },
    Response(Response<'a>),
}

#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub id: Json<'a>,
    pub method: Cow<'a, str>,
    /// Empty when there are none.
    pub params: Json<'a>,
}

#[derive(Clone, Copy, Debug)]
pub struct Response<'a> {
    pub id: Json<'a>,
    pub body: Result<Json<'a>, Json<'a>>,
}

const ENVELOPE: [&str; 5] = ["id", "method", "params", "result", "error"];

impl<'a> Message<'a> {
    pub fn parse(json: Json<'a>) -> Option<Message<'a>> {
        let mut members = json.members();
        let envelope = members.pick(ENVELOPE);
        members.is_closed().then(|| Message::from_envelope(envelope))?
    }

    /// Reads what it can from the start and the end of an oversized message. Some SDKs write the id last.
    pub fn outline(head: &'a [u8], tail: &'a [u8]) -> Option<Message<'a>> {
        let mut members = Json::unchecked(head).members();
        let mut envelope = members.pick(ENVELOPE);
        if let Some((key, start)) = members.unfinished()
            && let Some(index) = ENVELOPE.iter().position(|name| key.is_text(name))
        {
            envelope[index] = Some(start);
        }
        envelope[0] = envelope[0].or_else(|| trailing_id(tail));
        Message::from_envelope(envelope)
    }

    fn from_envelope([id, method, params, result, error]: [Option<Json<'a>>; 5]) -> Option<Message<'a>> {
        let params = params.unwrap_or(Json::unchecked(b""));
        match (method, id) {
            (Some(method), Some(id)) if !id.is_null() => {
                Some(Message::Request(Request { id, method: method.text()?, params }))
            }
            (Some(method), _) => Some(Message::Notification { method: method.text()?, params }),
            (None, id) => {
                let body = error.filter(|error| !error.is_null()).map(Err).or(result.map(Ok))?;
                Some(Message::Response(Response { id: id.unwrap_or(Json::unchecked(b"null")), body }))
            }
        }
    }
}

/// An `id` whose later siblings lead to the message's last brace, and so is at its top level.
fn trailing_id(tail: &[u8]) -> Option<Json<'_>> {
    memchr::memmem::rfind_iter(tail, b"\"id\"").find_map(|at| {
        let mut members = Json::members_from(&tail[at..]);
        let [id] = members.pick(["id"]);
        id.filter(|_| members.is_closed())
    })
}

/// A fingerprint of an id: `1` and `"1"` differ, and a string is the same however it is escaped.
pub fn id_key(id: Json<'_>) -> Fingerprint {
    match id.text() {
        Some(text) => Fingerprint::of(text.as_bytes()).and(Fingerprint(0)),
        None => Fingerprint::of(id.bytes()),
    }
}

/// A response with this result. `id` is echoed byte for byte.
pub fn result(id: &[u8], result: &serde_json::Value) -> Vec<u8> {
    response(id, "result", result)
}

pub fn error(id: &[u8], code: i32, message: &str) -> Vec<u8> {
    response(id, "error", &serde_json::json!({"code": code, "message": message}))
}

fn response(id: &[u8], member: &str, value: &serde_json::Value) -> Vec<u8> {
    [br#"{"jsonrpc":"2.0","id":"#, id, format!(r#","{member}":{value}}}"#).as_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply_id(head: &str, tail: &str) -> String {
        let Some(Message::Response(response)) = Message::outline(head.as_bytes(), tail.as_bytes()) else {
            panic!("no response")
        };
        String::from_utf8_lossy(response.id.bytes()).into_owned()
    }

    #[test]
    fn an_outline_finds_the_id_at_either_end() {
        assert_eq!(reply_id(r#"{"id":7,"result":{"text":"aa"#, r#"aa"}}"#), "7");
        assert_eq!(
            reply_id(r#"{"result":{"text":"aa"#, "aa\",\"id\":3},\"id\":\"x\",\"jsonrpc\":\"2.0\"}\r\n"),
            "\"x\""
        );
        assert_eq!(reply_id(r#"{"result":{"text":"aa"#, r#"aa","id":3}}"#), "null");
    }
}
