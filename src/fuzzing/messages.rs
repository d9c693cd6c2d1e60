//! JSON, and the MCP messages that are made of it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::{strict, two_parts};
use crate::domain::event::Call;
use crate::domain::event::images::ImageLimits;
use crate::domain::id::Fingerprint;
use crate::domain::time::Time;
use crate::wire::image::{Inspector, Payload};
use crate::wire::json::{self as view, Json};
use crate::wire::jsonrpc::Message;
use crate::wire::mcp::{self, Answer, Ask, ReturnAddress};
use crate::wire::reply;
use crate::wire::schema::{Baseline, lint, read_tools};
use crate::wire::{document, fields, mask, media, tenancy};

fn parts(json: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    json.members().map(|(_, value)| value).chain(json.elements())
}

fn rebuilt(json: Json<'_>) -> Value {
    match json.text() {
        Some(text) => text.into(),
        None if json.is_array() => json.elements().map(rebuilt).collect(),
        None if json.is_object() => json.members().map(|(key, value)| (key.text().unwrap(), rebuilt(value))).collect(),
        None => strict(json.bytes()).unwrap(),
    }
}

/// The view agrees with a strict parser on all that it accepts, and a splice changes only its spans.
pub fn json(bytes: &[u8]) {
    let spans = || parts(Json::unchecked(bytes)).map(|part| part.span_in(bytes));
    assert_eq!(view::splice(bytes, spans().map(|span| (span.clone(), bytes[span].to_vec()))), bytes);
    for part in parts(Json::unchecked(bytes)) {
        _ = (part.text(), part.text_prefix(5));
    }
    let (indented, has_lone_surrogate) = (view::indented(bytes), view::has_lone_surrogate(bytes));

    let Some(value) = strict(bytes) else { return };
    let json = Json::parse(bytes).unwrap();
    assert_eq!(rebuilt(json), value);
    assert_eq!(strict(indented.as_bytes()).unwrap(), value);
    assert!(!has_lone_surrogate);
    for (key, member) in value.as_object().into_iter().flatten() {
        assert_eq!(rebuilt(json.get(key).unwrap()), *member);
    }
    let emptied = match value {
        Value::Object(members) => members.into_iter().map(|(key, _)| (key, Value::Null)).collect(),
        Value::Array(items) => vec![Value::Null; items.len()].into(),
        other => other,
    };
    assert_eq!(strict(&view::splice(bytes, spans().map(|span| (span, b"null".to_vec())))).unwrap(), emptied);
}

/// A strict parser agrees on what is a request, and our answers to it are valid and carry its id.
pub fn jsonrpc(bytes: &[u8]) {
    let (head, tail) = bytes.split_at(bytes.len() / 2);
    Message::outline(head, tail);
    let (message, value) = (Message::parse(Json::unchecked(bytes)), strict(bytes));
    if let Some(value) = &value {
        let is_request = value["method"].is_string() && !value["id"].is_null();
        assert_eq!(matches!(message, Some(Message::Request(_))), is_request);
    }
    match message {
        Some(Message::Request(request)) => {
            let address = ReturnAddress::of(&request, &Ask::of(&request));
            let answers = [address.refusal("no"), address.failure("gone")];
            let progress = address.progress(1, "waiting");
            let Some(value) = value else { return };
            for answer in &answers {
                assert_eq!(strict(answer).unwrap()["id"], value["id"]);
            }
            assert!(progress.is_none_or(|progress| strict(&progress).is_some()));
        }
        Some(Message::Response(response)) => {
            let (Ok(body) | Err(body)) = response.body;
            assert!(response.body.is_ok() || matches!(Answer::of(response.body), Answer::Failed(_)));
            Answer::of(response.body);
            let edited = view::splice(bytes, mcp::hide_tools(bytes, body, |tool| tool.starts_with('x')));
            assert!(value.is_none() || strict(&edited).is_some());
        }
        _ => {}
    }
}

/// Fingerprints do not depend on layout, or on the time that a result was made.
pub fn masks(bytes: &[u8]) {
    let json = Json::unchecked(bytes);
    assert_eq!(mask::arguments(json, &["a"]).0, mask::canonical(json));
    result_fingerprint(json);
    mask::error_fingerprint(&String::from_utf8_lossy(bytes));

    // Deeper values are hashed as they stand.
    let is_shallow = bytes.iter().filter(|byte| b"[{".contains(byte)).count() < 10 && bytes.len() < 2_000;
    let Some(value) = strict(bytes).filter(|_| is_shallow) else { return };
    let canonical = |text: String| mask::canonical(Json::unchecked(text.as_bytes()));
    assert_eq!(
        canonical(json!({"a": value, "b": 1}).to_string()),
        canonical(format!("{:#}", json!({"b": 1, "a": value})))
    );
    let result =
        |at: &str| result_fingerprint(Json::unchecked(json!({"data": value, "at": at}).to_string().as_bytes()));
    assert_eq!(result("2026-03-14T14:30:00Z"), result("2027-01-01T00:00:01.5Z"));
}

/// Blocks never overlap, and replacing them leaves valid JSON valid.
pub fn media(bytes: &[u8]) {
    let body = Json::unchecked(bytes);
    media::names_image_file(body);
    let blocks = media::blocks(body);
    for block in &blocks {
        _ = Payload::read(block.data).extension();
    }
    let edited = view::splice(bytes, blocks.iter().map(|block| (block.json.span_in(bytes), block.replaced_by("gone"))));
    assert!(strict(bytes).is_none() || strict(&edited).is_some());
}

/// Base64 decodes to what it was made from, and no image past the limit is accepted.
pub fn image(bytes: &[u8]) {
    const MAX_SIDE: u64 = 128;
    let literal = format!("\"{}\"", BASE64_STANDARD.encode(bytes));
    let payload = Payload::read(Json::unchecked(literal.as_bytes()));
    assert!(payload.bytes == bytes && payload.respelled().is_none());
    let declared = ::image::guess_format(bytes).map_or("image/png", |format| format.to_mime_type());
    let mut inspector = Inspector::new(ImageLimits { max_image_side: Some(MAX_SIDE), ..ImageLimits::default() });
    assert!(inspector.check(&payload, declared).ok().is_none_or(|side| side <= MAX_SIDE));
}

/// A path, then a result. A signature or a field reads the same from structured content as from JSON in text.
pub fn document(bytes: &[u8]) {
    let (path, data) = two_parts(bytes);
    let path = String::from_utf8_lossy(path).into_owned();
    let read = |result: &[u8]| {
        let result = Json::unchecked(result);
        _ = (document::payload(result), tenancy::target_of(result));
        let paths = std::slice::from_ref(&path);
        (tenancy::Signature::of(result, paths), fields::read(result, &[("field".to_owned(), path.clone())]))
    };
    _ = read(data);
    let Some(value) = strict(data).filter(|value| value.is_object() && path != fields::WHOLE_TEXT) else { return };
    let results = [json!({"structuredContent": value}), json!({"content": [{"text": value.to_string()}]})];
    assert_eq!(read(results[0].to_string().as_bytes()), read(results[1].to_string().as_bytes()));
}

/// Two schemas. The canonical form is stable, and only a schema that has changed has drifted.
pub fn schema(bytes: &[u8]) {
    let listing = |schema: &[u8]| {
        let parts = [br#"{"tools":[{"name":"t","inputSchema":"#, schema, br#","outputSchema":"#, schema, b"}]}"];
        read_tools(Json::unchecked(&parts.concat())).filter(|_| strict(schema).is_some())
    };
    let (old, new) = two_parts(bytes);
    let (Some(old), Some(new)) = (listing(old), listing(new)) else { return };
    assert_eq!(listing(new["t"].input.to_string().as_bytes()).as_ref(), Some(&new));
    lint::rejected_by_model_apis(&new).count();
    let mut baseline = Baseline::default();
    baseline.observe(&old, &Default::default(), Time(1));
    assert_eq!(baseline.compare(&old, &Default::default(), |_| false), []);
    let changes = baseline.compare(&new, &Default::default(), |_| false);
    assert!(!changes.iter().any(|change| change.to_string().contains(char::is_control)));
}

/// A delivery has the fields of its body, whatever their layout.
pub fn webhook(bytes: &[u8]) {
    let form = [(hyper::header::CONTENT_TYPE, "application/x-www-form-urlencoded".parse().unwrap())];
    let shape = |body: &[u8]| {
        let shape = crate::tap::http::webhook::shape::Shape::of(&form.iter().cloned().collect(), body);
        (shape.event, shape.fields)
    };
    shape(bytes);
    strict(bytes)
        .inspect(|value| assert_eq!(shape(value.to_string().as_bytes()), shape(format!("{value:#}").as_bytes())));
}

fn result_fingerprint(json: Json<'_>) -> Fingerprint {
    reply::of_result(&Call::default(), json).result
}
