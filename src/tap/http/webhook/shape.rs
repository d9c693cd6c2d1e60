//! The names in one delivery, without its values.

use std::collections::BTreeSet;

use hyper::HeaderMap;
use hyper::header::CONTENT_TYPE;

use crate::net::forward::coding::Coding;
use crate::wire::framing::INSPECTION_LIMIT;
use crate::wire::json::Json;

const MAX_FIELDS: usize = 2000;
const MAX_DEPTH: usize = 8;
const MAX_ELEMENTS: usize = 100;
const MAX_NAME_BYTES: usize = 80;
/// Prefixes of headers that proxies or HTTP libraries set. They are no part of the sender's contract.
const INCIDENTAL_HEADERS: [&str; 16] = [
    "accept",
    "baggage",
    "cdn-loop",
    "cf-",
    "content-encoding",
    "content-length",
    "expect",
    "forwarded",
    "host",
    "sentry-trace",
    "trace",
    "via",
    "x-amzn-trace",
    "x-b3-",
    "x-datadog-",
    "x-forwarded-",
];
const EVENT_HEADER_ENDINGS: [&str; 5] = ["-event", "-event-type", "-event-key", "-event-name", "-topic"];
const EVENT_FIELDS: [&str; 6] = ["type", "event", "event_type", "eventType", "event_name", "action"];

#[derive(Default)]
pub struct Shape {
    /// The event type, or empty if the delivery names none.
    pub event: String,
    pub headers: BTreeSet<String>,
    /// Paths such as `order.items[].sku`.
    pub fields: BTreeSet<String>,
    /// The paths that hold an object. Below a null or an empty list, no field is missing.
    objects: BTreeSet<String>,
}

impl Shape {
    pub fn of(headers: &HeaderMap, body: &[u8]) -> Shape {
        let is_incidental = |name: &String| INCIDENTAL_HEADERS.iter().any(|start| name.starts_with(start));
        let names = headers.keys().map(ToString::to_string).filter(|name| !is_incidental(name));
        let mut shape = Shape { headers: names.collect(), objects: [String::new()].into(), ..Shape::default() };
        let body = Coding::of(headers).decode(body, INSPECTION_LIMIT);
        let json = Json::parse(&body);
        match json {
            Some(json) => shape.walk(json, "", 0),
            None if headers
                .get(CONTENT_TYPE)
                .is_some_and(|kind| kind.as_bytes().starts_with(b"application/x-www-form")) =>
            {
                let keys =
                    body.split(|byte| *byte == b'&').filter_map(|pair| str::from_utf8(pair).ok()?.split_once('='));
                shape.fields =
                    keys.map(|(key, _)| key).filter(|key| is_name(key)).take(MAX_FIELDS).map(str::to_owned).collect();
            }
            None => {}
        }
        let in_header =
            headers.iter().find(|(name, _)| EVENT_HEADER_ENDINGS.iter().any(|end| name.as_str().ends_with(end)));
        let in_header = in_header.and_then(|(_, value)| Some(value.to_str().ok()?.into()));
        let in_body = json.into_iter().flat_map(|json| json.pick(EVENT_FIELDS)).flatten();
        // Some senders wrap their events, as in `{"type": "event_callback", "event": {"type": "message"}}`.
        let in_body = in_body.filter_map(|value| value.text().or_else(|| value.get("type")?.text()));
        let is_type = |part: &std::borrow::Cow<'_, str>| is_name(&part.replace([' ', '.', '/', ':'], "_"));
        shape.event = in_header.into_iter().chain(in_body).filter(is_type).collect::<Vec<_>>().join(" ");
        shape
    }

    fn walk(&mut self, value: Json<'_>, path: &str, depth: usize) {
        if depth >= MAX_DEPTH {
            return;
        }
        for element in value.elements().take(MAX_ELEMENTS) {
            self.walk(element, &format!("{path}[]"), depth + 1);
        }
        if value.is_object() {
            self.objects.insert(path.to_owned());
        }
        for (key, member) in value.members() {
            if self.fields.len() >= MAX_FIELDS {
                // What was not read cannot be called missing.
                return self.objects.clear();
            }
            let Some(key) = key.text().filter(|key| is_name(key)) else { continue };
            let field = if path.is_empty() { key.into_owned() } else { format!("{path}.{key}") };
            self.walk(member, &field, depth + 1);
            self.fields.insert(field);
        }
    }

    pub fn lacks_field(&self, field: &str) -> bool {
        !self.fields.contains(field) && self.objects.contains(parent(field))
    }
}

pub fn parent(field: &str) -> &str {
    field.rsplit_once('.').map_or("", |(parent, _)| parent)
}

/// Whether a key looks like a field's name. In a map from ids or addresses, keys are data.
fn is_name(key: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&key.len())
        && key.chars().all(|c| c.is_alphanumeric() || "_-$".contains(c))
        && key.chars().filter(char::is_ascii_digit).count() <= 3
        && !key.starts_with(|c: char| c.is_ascii_digit())
}
