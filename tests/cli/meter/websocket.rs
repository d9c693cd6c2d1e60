//! Responses over a WebSocket.

use std::net::TcpStream;

use serde_json::{Value, json};
use tungstenite::client::IntoClientRequest;
use tungstenite::handshake::server::{Request, Response};
use tungstenite::{Message, WebSocket};

use super::rig::{OPENAI, Rig, Sidecar};
use super::tokens;
use crate::support::{Endpoint, TIMEOUT, assert_mentions, wait_for};

/// The client's and the provider's ends of one connection through a meter.
struct Ends {
    client: WebSocket<TcpStream>,
    provider: WebSocket<TcpStream>,
}

impl Ends {
    #[allow(clippy::result_large_err, reason = "the library sets the callback's type")]
    fn connect(base_url: &str, provider: &Endpoint) -> Ends {
        let patient = |stream: TcpStream| {
            stream.set_nonblocking(false).and_then(|()| stream.set_read_timeout(Some(TIMEOUT))).unwrap();
            stream
        };
        let mut request = format!("{}/responses", base_url.replace("http:", "ws:")).into_client_request().unwrap();
        for (name, value) in [("authorization", "Bearer key"), ("sec-websocket-extensions", "permessage-deflate")] {
            request.headers_mut().insert(name, value.parse().unwrap());
        }
        let stream = patient(TcpStream::connect(request.uri().authority().unwrap().as_str()).unwrap());
        let client = std::thread::spawn(|| tungstenite::client(request, stream).unwrap().0);
        let check = |request: &Request, response: Response| {
            assert_eq!(request.headers()["authorization"], "Bearer key");
            assert!(!request.headers().contains_key("sec-websocket-extensions"));
            Ok(response)
        };
        let accepted = patient(wait_for("a handshake", || provider.listener.accept().ok()).0);
        let provider = tungstenite::accept_hdr(accepted, check).unwrap();
        Ends { client: client.join().unwrap(), provider }
    }

    fn ask(&mut self, request: Value) {
        pass(&mut self.client, &mut self.provider, format!("{request:#}"));
    }

    fn answer(&mut self, event: Value) {
        pass(&mut self.provider, &mut self.client, format!("{event:#}"));
    }
}

fn pass(from: &mut WebSocket<TcpStream>, to: &mut WebSocket<TcpStream>, text: String) {
    from.send(Message::text(&text)).unwrap();
    assert_eq!(to.read().unwrap(), Message::text(text));
}

fn create(lane: &str) -> Value {
    json!({"type": "response.create", "model": "gpt-5.5", "stream_id": lane, "input": "a prompt"})
}

fn created(lane: &str, id: &str) -> Value {
    json!({"type": "response.created", "stream_id": lane, "response": {"id": id, "status": "in_progress"}})
}

fn completed(lane: &str, id: &str, input: u64) -> Value {
    let response = json!({"id": id, "usage": {"input_tokens": input, "output_tokens": 0}});
    json!({"type": "response.completed", "stream_id": lane, "response": response})
}

#[test]
fn interleaved_and_unasked_responses_each_count_once() {
    let meter = Sidecar::new();
    let mut ends = Ends::connect(&format!("http://{}/v1", meter.address), &meter.provider);
    ends.ask(json!({"type": "response.create", "model": "gpt-5.5", "stream_id": "a", "generate": false}));
    ends.answer(completed("a", "warm", 0));
    ends.ask(create("a"));
    ends.ask(create("b"));
    for event in [created("b", "2"), created("a", "1"), completed("a", "1", 1000), completed("b", "2", 200)] {
        ends.answer(event);
    }
    for event in [completed("b", "2", 200), created("a", "steered"), completed("a", "steered", 30)] {
        ends.answer(event);
    }
    ends.ask(create("a"));
    ends.answer(json!({"type": "error", "stream_id": "a", "status": 400, "error": {"message": "It broke"}}));
    let session = meter.sandbox.session("own");
    let bill = ["turns", "tokens", "cost_usd", "cost_is_lower_bound", "errors_in_window"].map(|key| &session[key]);
    assert_eq!(json!(bill), json!([3, tokens(1230, 0, 0), 0.00615, false, 1]));

    ends.client.close(None).unwrap();
    assert!(ends.provider.read().unwrap().is_close() && ends.client.read().unwrap().is_close());
}

#[test]
fn the_ceiling_binds_on_an_open_connection() {
    let rig = Rig::new();
    let mut ends = Ends::connect(&rig.variables[OPENAI], &rig.provider);
    ends.ask(create("a"));
    ends.answer(completed("a", "1", 200_000));
    ends.client.send(Message::text(create("a").to_string())).unwrap();
    let refusal: Value = serde_json::from_slice(&ends.client.read().unwrap().into_data()).unwrap();
    assert_eq!(json!([refusal["type"], refusal["status"], refusal["stream_id"]]), json!(["error", 400, "a"]));
    assert_mentions(refusal["error"]["message"].as_str().unwrap(), &["ceiling is $0.50"]);
    // The provider's next message is this one, so it never got the refused request.
    ends.ask(json!({"type": "response.cancel"}));
}

#[test]
fn a_held_sessions_message_waits_while_its_pings_are_answered() {
    let meter = Sidecar::new();
    let mut ends = Ends::connect(&format!("http://{}", meter.address), &meter.provider);
    meter.sandbox.run(&["hold", "own", "--yes"]).success();
    ends.client.send(Message::text(create("a").to_string())).unwrap();
    meter.sandbox.session_when("own", "to have a request waiting", |session| session["waiting"] == 1);
    ends.client.send(Message::Ping("there?".into())).unwrap();
    assert!(ends.client.read().unwrap().is_pong());
    meter.sandbox.run(&["release", "own", "--yes"]).success();
    assert_eq!(ends.provider.read().unwrap(), Message::text(create("a").to_string()));
}

#[test]
fn a_response_that_is_cut_is_a_lower_bound() {
    let meter = Sidecar::new();
    let mut ends = Ends::connect(&format!("http://{}", meter.address), &meter.provider);
    ends.ask(create("a"));
    ends.answer(created("a", "1"));
    ends.answer(json!({"type": "response.output_text.delta", "stream_id": "a", "delta": "x".repeat(500)}));
    pass(&mut ends.provider, &mut ends.client, "{not JSON".to_owned());
    drop(ends.provider);
    assert!(ends.client.read().is_err());
    let session = meter.sandbox.session("own");
    assert_eq!((&session["tokens"]["output"], &session["cost_is_lower_bound"]), (&json!(100), &json!(true)));
}
