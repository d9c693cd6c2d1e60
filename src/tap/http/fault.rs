//! The proxy's own errors. None is a 401, which would make a client start a login.

use std::fmt::Display;

use bytes::Bytes;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};
use tracing::debug;

use crate::net::forward::body::{Body, whole};
use crate::wire::framing::INSPECTION_LIMIT;
use crate::wire::json::{self, Json};
use crate::wire::jsonrpc::{self, Message};

pub const JSON: &str = "application/json";

pub struct Fault {
    pub status: StatusCode,
    pub sentence: String,
}

impl Fault {
    pub fn new(status: StatusCode, reason: impl Display) -> Fault {
        Fault { status, sentence: format!("mcpops: {reason}") }
    }

    /// A 502. A 400, 404 or 405 would make a client fall back to an older protocol.
    pub fn of_upstream(reason: impl Display) -> Fault {
        Fault::new(StatusCode::BAD_GATEWAY, reason)
    }

    pub fn too_large() -> Fault {
        let reason = format!("the request is over {} MiB, which is the limit", INSPECTION_LIMIT >> 20);
        Fault::new(StatusCode::PAYLOAD_TOO_LARGE, reason)
    }

    pub fn answering(&self, request: &[u8]) -> Response<Body> {
        debug!(status = self.status.as_u16(), "the proxy answered with an error of its own");
        let body = self.errors_for(request).unwrap_or_else(|| self.error(b"null"));
        respond(self.status, JSON, whole(body))
    }

    /// An error for each request in a body, if it holds any.
    pub fn errors_for(&self, body: &[u8]) -> Option<Vec<u8>> {
        let error_for = |member| match Message::parse(member)? {
            Message::Request(request) => Some(self.error(request.id.bytes())),
            _ => None,
        };
        let body = Json::unchecked(body);
        let errors: Vec<_> = body.elements().filter_map(error_for).collect();
        if errors.is_empty() { error_for(body) } else { Some(json::array(errors)) }
    }

    fn error(&self, id: &[u8]) -> Vec<u8> {
        let code = if self.status.is_server_error() { jsonrpc::SERVER_GONE } else { jsonrpc::REFUSED };
        jsonrpc::error(id, code, &self.sentence)
    }
}

pub fn respond(status: StatusCode, content_type: &'static str, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn accepted() -> Response<Body> {
    let mut response = Response::new(whole(Bytes::new()));
    *response.status_mut() = StatusCode::ACCEPTED;
    response
}
