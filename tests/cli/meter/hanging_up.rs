//! A client that hangs up before its response has ended.

use serde_json::json;

use super::rig::Sidecar;
use super::{ASK_OPUS, MESSAGES, message, message_start};

const JOB: &[&str] = &["Mcpops-Session: job"];

/// Another client's whole exchange, by the end of which the meter has seen an earlier one hang up.
fn serve_another(meter: &Sidecar) {
    meter.exchange("other", MESSAGES, ASK_OPUS, &[], message("claude-opus-5", 1).to_string());
}

#[test]
fn a_response_that_is_not_streamed_counts_in_full_wherever_the_client_hangs_up() {
    let body = message("claude-opus-5", 200_000).to_string();
    let head = format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    let response = format!("{head}{body}");
    for sent in [0, head.len(), head.len() + 10] {
        let meter = Sidecar::with(&["--profile", "unattended"], |_| {});
        let mut client = meter.ask(MESSAGES, JOB, ASK_OPUS);
        let mut provider = meter.provider.accept();
        provider.receive();
        provider.send(&response.as_bytes()[..sent]);
        if sent > 0 {
            client.receive_head();
        }
        drop(client);
        serve_another(&meter);
        provider.send(&response.as_bytes()[sent..]);
        let session = meter.sandbox.session_when("job", "to be killed", |session| session["state"] == "killed");
        assert_eq!((&session["cost_usd"], &session["cost_is_lower_bound"]), (&json!(1.0), &json!(false)), "{sent}");
    }
}

#[test]
fn a_stream_is_closed_upstream_however_it_is_known_for_one() {
    let meter = Sidecar::new();
    let head = "HTTP/1.1 200 OK\r\nConnection: close\r\n";
    for (call, request, sent) in [
        (MESSAGES, r#"{"model":"m","stream":true}"#, String::new()),
        (MESSAGES, r#"{"model":"m","stream":true}"#, format!("{head}Content-Type: application/json\r\n\r\n")),
        ("POST /v1beta/models/m:streamGenerateContent", "{}", format!("{head}\r\n[")),
        ("POST /model/m/converse-stream", "{}", String::new()),
        ("POST /api/chat", r#"{"model":"m"}"#, String::new()),
        (MESSAGES, ASK_OPUS, format!("{head}Content-Type: text/event-stream\r\n\r\n")),
        (MESSAGES, ASK_OPUS, format!("{head}\r\n{}", message_start(1))),
    ] {
        let mut client = meter.ask(call, JOB, request);
        let mut provider = meter.provider.accept();
        provider.receive();
        provider.send(sent.as_bytes());
        if !sent.is_empty() {
            client.receive_head();
        }
        drop(client);
        assert!(provider.is_closed(), "{call} {request} {sent}");
    }
}
