//! The responses in progress on one WebSocket, and which of them each event belongs to.
//!
//! Responses interleave. An event names its response by id or its lane by `stream_id`, and a lane answers its requests
//! in order.

use std::collections::VecDeque;

use hyper::HeaderMap;
use serde_json::Value;

use super::exchange::{Account, Exchange};
use crate::domain::id::Fingerprint;
use crate::wire::usage::request::Asked;
use crate::wire::usage::{Outline, Responses};

/// Past this many, the oldest is recorded as far as it got.
const MAX_OPEN: usize = 256;
/// How many ended responses are remembered, so that a repeated last event is not billed again.
const MAX_ENDED: usize = 64;

struct Open {
    lane: Option<Fingerprint>,
    /// `None` until the provider has begun to answer.
    response: Option<Fingerprint>,
    exchange: Exchange,
}

pub struct OpenResponses {
    account: Account,
    open: VecDeque<Open>,
    ended: VecDeque<Fingerprint>,
    /// The last request, whose model a response that nobody asked for inherits.
    last_asked: Asked,
}

impl OpenResponses {
    pub fn new(account: Account) -> OpenResponses {
        OpenResponses { account, open: VecDeque::new(), ended: VecDeque::new(), last_asked: Asked::default() }
    }

    pub fn note_request(&mut self, request: &Outline) {
        if request.value["type"] == "response.create" {
            self.last_asked = Asked::of(&Responses, request);
            self.start(fingerprint(&request.value["stream_id"]), self.last_asked.clone());
        }
    }

    /// Reads a message of the provider, before the client gets it. `None` is one that is no JSON object.
    pub fn read_event(&mut self, event: Option<Outline>) {
        let Some(event) = event else {
            return self.open.iter_mut().for_each(|open| open.exchange.missed_event());
        };
        let (lane, id) = (fingerprint(&event.value["stream_id"]), fingerprint(&event.value["response"]["id"]));
        let in_lane = |has_begun| self.open.iter().position(|it| it.lane == lane && it.response.is_some() == has_begun);
        let found = match id {
            Some(_) => self.open.iter().position(|open| open.response == id).or_else(|| in_lane(false)),
            // A response that has begun fails with an event that names it.
            None if event.value["type"] == "error" => in_lane(false).or_else(|| in_lane(true)),
            None if event.value["type"].as_str().is_some_and(|kind| kind.starts_with("response.steer")) => None,
            None => in_lane(true).or_else(|| in_lane(false)),
        };
        let index = match (found, id) {
            (Some(index), _) => index,
            // Steering makes the provider begin a response unasked.
            (None, Some(id)) if !self.ended.contains(&id) => {
                self.start(lane, Asked { model: self.last_asked.model.clone(), ..Asked::default() })
            }
            (None, _) => return,
        };
        let open = &mut self.open[index];
        open.response = id.or(open.response);
        if open.exchange.read_event(&event) {
            self.ended.extend(open.response);
            self.ended.drain(..self.ended.len().saturating_sub(MAX_ENDED));
            self.open.remove(index);
        }
    }

    /// Returns the new response's index.
    fn start(&mut self, lane: Option<Fingerprint>, asked: Asked) -> usize {
        self.open.drain(..(self.open.len() + 1).saturating_sub(MAX_OPEN));
        let exchange = Exchange::open(self.account.clone(), &Responses, Some(asked), &HeaderMap::new());
        self.open.push_back(Open { lane, response: None, exchange });
        self.open.len() - 1
    }
}

fn fingerprint(id: &Value) -> Option<Fingerprint> {
    id.as_str().map(Fingerprint::of)
}
