//! The protobuf messages of OTLP's trace service, with only the fields that mcpops writes or reads.
//!
//! Names and field numbers are those of opentelemetry-proto, under `opentelemetry/proto/`. So few fields need no
//! generated code, and prost's field encoders write them.

use prost::encoding::{self, DecodeContext, WireType};

const STATUS_CODE_ERROR: i32 = 2;

pub struct Span {
    pub trace_id: Vec<u8>,
    pub span_id: Vec<u8>,
    /// Empty for a root.
    pub parent_span_id: Vec<u8>,
    pub name: String,
    pub kind: SpanKind,
    pub start_time_unix_nano: u64,
    pub end_time_unix_nano: u64,
    pub attributes: Vec<KeyValue>,
    /// The status message of a span that failed.
    pub error: Option<String>,
}

#[derive(Clone, Copy)]
pub enum SpanKind {
    Internal = 1,
    Server = 2,
    Client = 3,
}

#[derive(Clone)]
pub struct KeyValue {
    pub key: String,
    value: Value,
}

#[derive(Clone)]
pub enum Value {
    String(String),
    Bool(bool),
    Int(i64),
    Double(f64),
}

/// An `ExportTraceServiceRequest` with one resource and one instrumentation scope.
pub fn export_request(resource: &[KeyValue], spans: &[Span]) -> Vec<u8> {
    let mut request = Vec::new();
    message(1, &mut request, |resource_spans| {
        message(1, resource_spans, |out| resource.iter().for_each(|attribute| attribute.encode(1, out)));
        message(2, resource_spans, |scope_spans| {
            message(1, scope_spans, |scope| {
                encoding::string::encode(1, &env!("CARGO_PKG_NAME").to_owned(), scope);
                encoding::string::encode(2, &env!("CARGO_PKG_VERSION").to_owned(), scope);
            });
            for span in spans {
                message(2, scope_spans, |out| span.encode_fields(out));
            }
        });
    });
    request
}

/// The `rejected_spans` and the `error_message` of an `ExportTraceServiceResponse`.
pub fn partial_success(response: &[u8]) -> (u64, String) {
    let partial = field(response, 1).and_then(delimited).unwrap_or_default();
    let rejected = field(partial, 1).and_then(|mut value| encoding::decode_varint(&mut value).ok());
    (rejected.unwrap_or(0), text(partial, 2))
}

/// The `message` of the `google.rpc.Status` in the body of a failed response.
pub fn status_message(status: &[u8]) -> String {
    text(status, 2)
}

impl Span {
    fn encode_fields(&self, out: &mut Vec<u8>) {
        encoding::bytes::encode(1, &self.trace_id, out);
        encoding::bytes::encode(2, &self.span_id, out);
        if !self.parent_span_id.is_empty() {
            encoding::bytes::encode(4, &self.parent_span_id, out);
        }
        encoding::string::encode(5, &self.name, out);
        encoding::int32::encode(6, &(self.kind as i32), out);
        encoding::fixed64::encode(7, &self.start_time_unix_nano, out);
        encoding::fixed64::encode(8, &self.end_time_unix_nano, out);
        for attribute in &self.attributes {
            attribute.encode(9, out);
        }
        if let Some(error) = &self.error {
            message(15, out, |status| {
                encoding::string::encode(2, error, status);
                encoding::int32::encode(3, &STATUS_CODE_ERROR, status);
            });
        }
    }
}

impl KeyValue {
    pub fn new(key: &str, value: impl Into<Value>) -> KeyValue {
        KeyValue { key: key.to_owned(), value: value.into() }
    }

    fn encode(&self, number: u32, out: &mut Vec<u8>) {
        message(number, out, |pair| {
            encoding::string::encode(1, &self.key, pair);
            message(2, pair, |any_value| match &self.value {
                Value::String(text) => encoding::string::encode(1, text, any_value),
                Value::Bool(flag) => encoding::bool::encode(2, flag, any_value),
                Value::Int(number) => encoding::int64::encode(3, number, any_value),
                Value::Double(number) => encoding::double::encode(4, number, any_value),
            });
        });
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Value {
        Value::String(text.to_owned())
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Value {
        Value::Bool(flag)
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Value {
        Value::Int(number.try_into().unwrap_or(i64::MAX))
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Value {
        Value::Double(number)
    }
}

/// Writes a field that is itself a message.
fn message(number: u32, out: &mut Vec<u8>, write_fields: impl FnOnce(&mut Vec<u8>)) {
    let mut fields = Vec::new();
    write_fields(&mut fields);
    encoding::bytes::encode(number, &fields, out);
}

/// The bytes from the value of a message's field on. `None` if it has no such field, or is not protobuf.
fn field(mut message: &[u8], wanted: u32) -> Option<&[u8]> {
    loop {
        let (number, wire_type) = encoding::decode_key(&mut message).ok()?;
        if number == wanted && matches!(wire_type, WireType::Varint | WireType::LengthDelimited) {
            return Some(message);
        }
        encoding::skip_field(wire_type, number, &mut message, DecodeContext::default()).ok()?;
    }
}

fn delimited(mut value: &[u8]) -> Option<&[u8]> {
    let length = prost::decode_length_delimiter(&mut value).ok()?;
    value.get(..length)
}

fn text(message: &[u8], number: u32) -> String {
    String::from_utf8_lossy(field(message, number).and_then(delimited).unwrap_or_default()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partial_success_is_read_and_any_other_body_is_a_whole_one() {
        assert_eq!(partial_success(b"\x0a\x07\x08\xac\x02\x12\x02no"), (300, "no".to_owned()));
        for body in [&b""[..], b"\x0a\x00", b"{}", br#"{"partialSuccess":{}}"#, b"OK", b"\x0a\x7f\x08"] {
            assert_eq!(partial_success(body), (0, String::new()), "{body:?}");
        }
    }
}
