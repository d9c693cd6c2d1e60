//! What a provider bills beside the tokens of text is priced, or else marks the cost as a lower bound.

use serde_json::{Value, json};

use super::rig::Sidecar;
use super::{event, tokens};
use crate::support::{assert_mentions, monthly_budget};

const CHAT: &str = "POST /v1/chat/completions";
const RESPONSES: &str = "POST /v1/responses";
const GENERATE: &str = "POST /v1beta/models/gemini-2.5-pro:generateContent";
const INTERACTIONS: &str = "POST /v1beta/interactions";

fn chat(usage: &Value) -> Value {
    json!({"model": "gpt-5", "usage": usage})
}

fn response(output: &Value) -> Value {
    let usage = json!({"input_tokens": 1000, "output_tokens": 0});
    json!({"model": "claude-haiku-4-5", "status": "completed", "output": output, "usage": usage})
}

#[test]
fn a_request_or_a_part_that_has_no_price_makes_the_cost_a_lower_bound() {
    let meter = Sidecar::with(&[], |sandbox| _ = sandbox.config(&monthly_budget("job", 9.0)));
    let audio = json!({"prompt_tokens": 9, "prompt_tokens_details": {"audio_tokens": 5}});
    let counts = json!({"promptTokenCount": 9});
    let grounded = json!([{"groundingMetadata": {"webSearchQueries": ["news"]}}]);
    let drawn = json!({"promptTokenCount": 9, "candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": 5}]});
    let fallback = json!({"input_tokens": 9, "iterations": [{"type": "message"}, {"type": "fallback_message"}]});
    let cases = [
        ("POST /v1/images/generations", json!({"data": []}), true),
        ("POST /v1/audio/transcriptions", json!({"text": "a"}), true),
        ("POST /v1/messages/batches", json!({"id": "b"}), true),
        (CHAT, chat(&audio), true),
        (RESPONSES, response(&json!([{"type": "code_interpreter_call"}])), true),
        (GENERATE, json!({"candidates": grounded, "usageMetadata": counts}), true),
        (GENERATE, json!({"usageMetadata": drawn}), true),
        ("POST /v1/messages", json!({"usage": fallback}), true),
        ("GET /v1/batches", json!({"data": []}), false),
        ("POST /v1/messages/count_tokens", json!({"input_tokens": 9}), false),
        (CHAT, chat(&json!({"prompt_tokens": 9, "prompt_tokens_details": {"audio_tokens": 0}})), false),
        (CHAT, chat(&json!({"cost": 0.1, "prompt_tokens_details": {"audio_tokens": 5}})), false),
    ];
    for (number, (call, reply, is_lower_bound)) in cases.into_iter().enumerate() {
        let job = format!("job{number}");
        meter.exchange(&job, CHAT, "{}", &[], chat(&json!({"prompt_tokens": 9})).to_string());
        let session = meter.exchange(&job, call, "{}", &[], reply.to_string());
        assert_eq!(session["cost_is_lower_bound"], is_lower_bound, "{call} {reply}");
        assert_eq!(meter.sandbox.budget(&format!("cap:{job}"))["is_lower_bound"], is_lower_bound, "{call} {reply}");
    }
    let traffic = meter.sandbox.run(&["tail", "job0", "--no-follow"]).success().stdout;
    assert_mentions(&traffic, &["leaves out a request to /images/generations"]);
}

#[test]
fn openais_web_searches_are_priced_however_large_the_other_output_is() {
    let meter = Sidecar::new();
    let mut output = vec![json!({"type": "mcp_call", "output": "word ".repeat(2000)}); 40];
    output.extend([json!({"type": "web_search_call"}), json!({"type": "web_search_call"})]);
    let whole = response(&output.into());
    let stream = event(json!({"type": "response.completed", "response": whole}));
    for (job, reply) in [("whole", whole.to_string()), ("stream", stream)] {
        let session = meter.exchange(job, RESPONSES, "{}", &[], reply);
        assert_eq!(json!([session["cost_usd"], session["cost_is_lower_bound"]]), json!([0.021, false]), "{job}");
    }
}

#[test]
fn a_gemini_interaction_counts_once_whether_whole_streamed_or_fetched() {
    let meter = Sidecar::new();
    let usage = json!({
        "total_input_tokens": 1000, "total_cached_tokens": 400, "total_output_tokens": 70, "total_thought_tokens": 30,
    });
    let begun = |id: &str| json!({"id": id, "model": "gemini-2.5-pro", "status": "in_progress"});
    let done = |id: &str| json!({"id": id, "model": "gemini-2.5-pro", "status": "completed", "usage": usage});
    let stream = [
        json!({"event_type": "interaction.created", "interaction": begun("stream")}),
        json!({"event_type": "step.delta", "delta": {"type": "text", "text": "a"}}),
        json!({"event_type": "interaction.completed", "interaction": done("stream")}),
    ];
    for (job, reply) in [
        ("whole", done("whole").to_string()),
        ("stream", stream.map(event).concat()),
        ("background", begun("background").to_string()),
    ] {
        let turns = meter.exchange(job, INTERACTIONS, "{}", &[], reply)["turns"].take();
        assert_eq!(turns, if job == "background" { Value::Null } else { json!(1) }, "{job}");
        let session = meter.exchange(job, &format!("GET /v1beta/interactions/{job}"), "", &[], done(job).to_string());
        let bill = json!([session["turns"], session["tokens"], session["cost_is_estimate"]]);
        assert_eq!(bill, json!([1, tokens(600, 100, 400), false]), "{job}");
    }
}
