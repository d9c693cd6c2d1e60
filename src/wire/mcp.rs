//! What MCP's methods and results mean, for every protocol version.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::json;

use super::json::{self, Json};
use super::jsonrpc::{self, Request};
use crate::domain::event::Role;
use crate::domain::id::Fingerprint;

const MAX_ERROR_BYTES: usize = 4096;

/// A client's request, with what its params say.
pub struct Ask<'a> {
    pub role: Role,
    /// The tool, or else the method.
    pub name: Cow<'a, str>,
    /// A tool's arguments, or else all the params.
    pub arguments: Json<'a>,
    /// Whether the request carries an answer to an `input_required` result.
    pub has_input: bool,
    /// Whether the request follows MCP 2026-07-28 or later, where each request names its version.
    pub is_modern: bool,
    /// The request's `_meta`. Empty when there is none.
    pub meta: Json<'a>,
}

impl<'a> Ask<'a> {
    pub fn of(request: &Request<'a>) -> Ask<'a> {
        let [name, arguments, meta, responses, state] =
            request.params.pick(["name", "arguments", "_meta", "inputResponses", "requestState"]);
        let role = match request.method.as_ref() {
            "tools/call" => Role::Tool,
            "initialize" | "server/discover" | "ping" | "subscriptions/listen" | "logging/setLevel" => Role::Routine,
            _ => Role::Request,
        };
        let meta = meta.unwrap_or(Json::unchecked(b""));
        let tool = name.and_then(Json::text).filter(|_| role == Role::Tool);
        Ask {
            role,
            arguments: if tool.is_some() { arguments.unwrap_or(Json::unchecked(b"{}")) } else { request.params },
            name: tool.unwrap_or_else(|| request.method.clone()),
            has_input: responses.or(state).is_some(),
            is_modern: meta.get("io.modelcontextprotocol/protocolVersion").is_some(),
            meta,
        }
    }

    /// The client's capabilities, where they decide which tools it is offered.
    pub fn capabilities(&self) -> Option<Json<'a>> {
        match (self.role, self.name.as_ref()) {
            (Role::Routine, "initialize") => self.arguments.get("capabilities"),
            (Role::Request, "tools/list") => self.meta.get("io.modelcontextprotocol/clientCapabilities"),
            _ => None,
        }
    }
}

/// What is needed to answer a request in its server's place.
#[derive(Clone, Debug)]
pub struct ReturnAddress {
    id: Box<[u8]>,
    is_tool: bool,
    is_modern: bool,
    progress_token: Option<Box<[u8]>>,
}

impl ReturnAddress {
    pub fn of(request: &Request<'_>, ask: &Ask<'_>) -> ReturnAddress {
        ReturnAddress {
            id: request.id.bytes().into(),
            is_tool: ask.role.is_tool(),
            is_modern: ask.is_modern,
            progress_token: ask.meta.get("progressToken").map(|token| token.bytes().into()),
        }
    }

    /// The address of a tool call of which only the id is known.
    pub fn of_tool(id: Json<'_>) -> ReturnAddress {
        ReturnAddress { id: id.bytes().into(), is_tool: true, is_modern: true, progress_token: None }
    }

    /// The response that refuses the request: for a tool, a result that the model can read. It has no
    /// `structuredContent`, which a client would check against the tool's output schema and so hide the reason.
    pub fn refusal(&self, sentence: &str) -> Vec<u8> {
        if !self.is_tool {
            return jsonrpc::error(&self.id, jsonrpc::REFUSED, sentence);
        }
        let mut result = json!({"content": [{"type": "text", "text": sentence}], "isError": true});
        if self.is_modern {
            result["resultType"] = "complete".into();
        }
        jsonrpc::result(&self.id, &result)
    }

    pub fn progress_token(&self) -> Option<Json<'_>> {
        self.progress_token.as_deref().map(Json::unchecked)
    }

    /// A progress notification. `None` unless the request asked for progress.
    pub fn progress(&self, beat: u32, message: &str) -> Option<Vec<u8>> {
        let start = br#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"#;
        let end = format!(r#","progress":{},"message":{}}}}}"#, waiting_progress(beat), json!(message));
        Some([start, &**self.progress_token.as_ref()?, end.as_bytes()].concat())
    }

    pub fn failure(&self, sentence: &str) -> Vec<u8> {
        jsonrpc::error(&self.id, jsonrpc::SERVER_GONE, sentence)
    }
}

/// The progress that the tap reports for a waiting call. It rises, as it must, but stays below a server's usual steps.
pub fn waiting_progress(beat: u32) -> f64 {
    f64::from(beat) / 1e6
}

/// How a response ended.
pub enum Answer {
    Complete,
    InputRequired,
    /// A failure, with the error's message.
    Failed(String),
}

impl Answer {
    pub fn of(body: Result<Json<'_>, Json<'_>>) -> Answer {
        let lossy = |json: Json<'_>| {
            String::from_utf8_lossy(&json.bytes()[..json.bytes().len().min(MAX_ERROR_BYTES)]).into_owned()
        };
        let result = match body {
            Ok(result) => result,
            Err(error) => return Answer::Failed(lossy(error)),
        };
        let [is_error, result_type, content] = result.pick(["isError", "resultType", "content"]);
        if is_error.is_some_and(Json::is_true) {
            let texts = content
                .into_iter()
                .flat_map(Json::elements)
                .filter_map(|block| block.get("text")?.text_prefix(MAX_ERROR_BYTES));
            let words = texts.take(4).collect::<Vec<_>>().join("\n");
            Answer::Failed(if words.is_empty() { lossy(result) } else { words })
        } else if result_type.is_some_and(|result_type| result_type.is_text("input_required")) {
            Answer::InputRequired
        } else {
            Answer::Complete
        }
    }
}

/// The cursors that one listing has followed.
#[derive(Default)]
pub struct Cursors(HashSet<Fingerprint>);

impl Cursors {
    /// Whether a page's `nextCursor` leads to another page. Clients stop at an empty one, though the specification
    /// allows it, and one that repeats would never end.
    pub fn leads_on(&mut self, cursor: &str) -> bool {
        !cursor.is_empty() && self.0.insert(Fingerprint::of(cursor))
    }
}

/// One entry of a `tools/list` result.
pub struct Listed<'a> {
    pub json: Json<'a>,
    pub name: Cow<'a, str>,
    pub read_only: bool,
}

pub fn listed_tools(result: Json<'_>) -> impl Iterator<Item = Listed<'_>> {
    result.get("tools").into_iter().flat_map(Json::elements).map(|json| {
        let [name, annotations] = json.pick(["name", "annotations"]);
        let read_only = annotations.and_then(|annotations| annotations.get("readOnlyHint")).is_some_and(Json::is_true);
        Listed { json, name: name.and_then(Json::text).unwrap_or_default(), read_only }
    })
}

/// The edit to `message` that takes hidden tools out of its listing, if it has any.
pub fn hide_tools(message: &[u8], result: Json<'_>, is_hidden: impl Fn(&str) -> bool) -> Option<json::Edit> {
    let (hidden, shown): (Vec<_>, Vec<_>) = listed_tools(result).partition(|tool| is_hidden(&tool.name));
    let tools = result.get("tools").filter(|_| !hidden.is_empty())?;
    Some((tools.span_in(message), json::array(shown.iter().map(|tool| tool.json.bytes()))))
}
