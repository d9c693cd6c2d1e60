//! Reads a hook's event in bounded memory.

use std::io::Read;

use memchr::memmem;

use crate::wire::framing::INSPECTION_LIMIT;
use crate::wire::json::Json;

/// How much of the end of an event is searched for the keys that follow a large payload.
const TAIL_BYTES: u64 = 64 * 1024;
/// The keys that say which call of which session an event is about.
const KEYS: [&str; 11] = [
    "hook_event_name",
    "session_id",
    "agent_id",
    "transcript_path",
    "cwd",
    "timestamp",
    "tool_name",
    "tool_use_id",
    "parent_tool_use_id",
    "mcp_context",
    "notification_type",
];

pub struct Input {
    /// The event, up to the inspection limit.
    head: Vec<u8>,
    /// The end of an event that is over the limit.
    tail: Vec<u8>,
    pub size: u64,
}

impl Input {
    /// Reads to the end, since a host may take a closed pipe for a failure. After an error it keeps what has come.
    pub fn read(mut stdin: impl Read) -> Input {
        let mut head = Vec::new();
        _ = stdin.by_ref().take(INSPECTION_LIMIT as u64).read_to_end(&mut head);
        let (mut size, mut tail) = (head.len() as u64, Vec::new());
        if head.len() == INSPECTION_LIMIT {
            tail.extend(&head[head.len() - TAIL_BYTES as usize..]);
            while let Ok(read @ 1..) = stdin.by_ref().take(TAIL_BYTES).read_to_end(&mut tail) {
                size += read as u64;
                tail.drain(..read);
            }
        }
        Input { head, tail, size }
    }

    /// The event, unless it is over the limit.
    pub fn whole(&self) -> Option<&[u8]> {
        (self.size == self.head.len() as u64).then_some(&self.head)
    }

    /// An event with only the keys that identify the call.
    pub fn without_payloads(&self) -> Vec<u8> {
        // Quotes are escaped inside a string, so no text of a payload can pass for a key.
        let in_tail = |key: &str| {
            let start = memmem::rfind(&self.tail, format!("\"{key}\"").as_bytes())?;
            Some(Json::members_from(&self.tail[start..]).next()?.1)
        };
        let found = KEYS.into_iter().zip(Json::unchecked(&self.head).pick(KEYS));
        let members = found.filter_map(|(key, value)| {
            Some([format!("\"{key}\":").as_bytes(), value.or_else(|| in_tail(key))?.bytes()].concat())
        });
        [b"{", &members.collect::<Vec<_>>().join(&b',')[..], b"}"].concat()
    }
}
