//! The formats, the reported costs and the local models of each provider.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::rig::Sidecar;
use super::{event, tokens};

const CHAT: &str = "POST /v1/chat/completions";

/// One frame of Amazon's event stream.
fn frame(headers: &[(&str, &str)], payload: Value) -> Vec<u8> {
    let header = |(name, value): &(&str, &str)| {
        [&[name.len() as u8], name.as_bytes(), &[7], &(value.len() as u16).to_be_bytes(), value.as_bytes()].concat()
    };
    let checked = |bytes: Vec<u8>| {
        let mut crc = flate2::Crc::new();
        crc.update(&bytes);
        [bytes, crc.sum().to_be_bytes().to_vec()].concat()
    };
    let (headers, payload) = (headers.iter().flat_map(header).collect::<Vec<u8>>(), payload.to_string().into_bytes());
    let lengths = [16 + headers.len() + payload.len(), headers.len()].map(|length| (length as u32).to_be_bytes());
    checked([checked(lengths.concat()), headers, payload].concat())
}

fn bedrock_event(kind: &str, payload: Value) -> Vec<u8> {
    frame(&[(":message-type", "event"), (":event-type", kind)], payload)
}

fn invoke_chunk(event: Value) -> Vec<u8> {
    bedrock_event("chunk", json!({"bytes": BASE64_STANDARD.encode(event.to_string())}))
}

fn completion(model: &str, more_usage: Value) -> Value {
    let mut reply = json!({"model": model, "usage": {"prompt_tokens": 1000, "completion_tokens": 100}});
    reply["usage"].as_object_mut().unwrap().extend(more_usage.as_object().unwrap().clone());
    reply
}

#[test]
fn each_providers_response_is_relayed_unchanged_and_priced() {
    let meter = Sidecar::new();
    let haiku = "/model/global.anthropic.claude-haiku-4-5-20251001-v1%3A0";
    let arn = format!("/model/arn%3Aaws%3Abedrock%3Aus-east-1%3A1%3Ainference-profile%2F{}", &haiku[7..]);
    let vertex = "/v1/projects/p/locations/us-east5/publishers/anthropic/models/claude-haiku-4-5@20251001";
    let converse = json!({"usage": {"inputTokens": 1000, "outputTokens": 100, "totalTokens": 1100}});
    let message = json!({"type": "message", "usage": {"input_tokens": 1000, "output_tokens": 100}});
    let start = json!({"type": "message_start", "message": {"usage": {"input_tokens": 1000, "output_tokens": 1}}});
    let delta = json!({"type": "message_delta", "usage": {"output_tokens": 100}});
    let metrics = json!({"amazon-bedrock-invocationMetrics": {"inputTokenCount": 1000, "outputTokenCount": 100}});
    let counted = ["x-amzn-bedrock-input-token-count: 1000", "X-Amzn-Bedrock-Output-Token-Count: 100"];
    let response = json!({"model": "prod", "status": "completed", "usage": message["usage"]});
    let azure_stream = [
        event(json!({"choices": [], "model": "", "prompt_filter_results": []})),
        event(completion("claude-haiku-4-5", json!({}))),
    ];
    let text = |json: &Value| json.to_string().into_bytes();
    let cases: [(String, &[&str], Vec<u8>); 10] = [
        (format!("{haiku}/converse"), &[], text(&converse)),
        (
            format!("{arn}/converse-stream"),
            &[],
            [bedrock_event("messageStop", json!({})), bedrock_event("metadata", converse)].concat(),
        ),
        (format!("{haiku}/invoke"), &counted, text(&message)),
        (format!("{haiku}/invoke"), &counted, text(&json!({"generation": "an unknown format"}))),
        (
            format!("{haiku}/invoke-with-response-stream"),
            &[],
            [start.clone(), delta.clone()].map(invoke_chunk).concat(),
        ),
        (
            format!("{haiku}/invoke-with-response-stream"),
            &[],
            [json!({"generation": "a"}), metrics].map(invoke_chunk).concat(),
        ),
        (format!("{vertex}:rawPredict"), &[], text(&message)),
        (format!("{vertex}:streamRawPredict"), &[], [start, delta].map(event).concat().into()),
        ("/openai/deployments/prod/chat/completions?api-version=1".into(), &[], azure_stream.concat().into()),
        ("/openai/responses?api-version=1".into(), &["x-ms-served-model: claude-haiku-4-5"], text(&response)),
    ];
    for (number, (path, headers, reply)) in cases.into_iter().enumerate() {
        let session = meter.exchange(&format!("job{number}"), &format!("POST {path}"), "{}", headers, reply);
        let bill = json!([session["tokens"], session["cost_usd"], session["cost_is_estimate"]]);
        assert_eq!(bill, json!([tokens(1000, 100, 0), 0.0015, false]), "{path}");
    }
    let counting = format!("POST {}:rawPredict", vertex.replace("claude-haiku-4-5@20251001", "count-tokens"));
    assert_eq!(meter.exchange("count", &counting, "{}", &[], r#"{"input_tokens": 5}"#)["turns"], Value::Null);
}

#[test]
fn converse_counts_its_cache_beside_its_input() {
    let usage = json!({"inputTokens": 1000, "outputTokens": 0, "cacheReadInputTokens": 10_000, "totalTokens": 12_000,
        "cacheWriteInputTokens": 1000, "cacheDetails": [{"ttl": "1h", "inputTokens": 1000}]});
    let call = "POST /model/anthropic.claude-haiku-4-5-20251001-v1:0/converse";
    let session = Sidecar::new().exchange("job", call, "{}", &[], json!({"usage": usage}).to_string());
    assert_eq!(session["cost_usd"], 0.004);
}

#[test]
fn an_exception_in_a_bedrock_stream_is_a_model_error() {
    let headers = [(":message-type", "exception"), (":exception-type", "modelStreamErrorException")];
    let reply = frame(&headers, json!({"message": "It broke"}));
    let session = Sidecar::new().exchange("job", "POST /model/m/converse-stream", "{}", &[], reply);
    assert_eq!((&session["errors_in_window"], &session["turns"]), (&json!(1), &Value::Null));
}

#[test]
fn a_reported_cost_wins_over_the_table() {
    let meter = Sidecar::new();
    let byok = json!({"cost": 0.001, "is_byok": true, "cost_details": {"upstream_inference_cost": 0.019}});
    let cases: [(Value, &[&str], f64, &str); 7] = [
        (json!({"cost": 0.02}), &[], 0.02, "reported"),
        (json!({"cost": 0}), &[], 0.0, "reported"),
        (byok, &[], 0.02, "reported"),
        (json!({}), &["x-litellm-response-cost: 2e-05"], 0.00002, "reported"),
        (json!({"cost": 0.001, "is_byok": true}), &[], 0.0075, "bundled"),
        (json!({"cost": -1}), &[], 0.0075, "bundled"),
        (json!({}), &["x-litellm-response-cost: 0.0", "x-litellm-model-name: claude-haiku-4-5"], 0.0015, "bundled"),
    ];
    for (number, (usage, headers, cost, pricing)) in cases.into_iter().enumerate() {
        let reply = completion("claude-opus-5", usage).to_string();
        let session = meter.exchange(&format!("job{number}"), CHAT, "{}", headers, &reply);
        assert_eq!(json!([session["cost_usd"], session["pricing"]]), json!([cost, [pricing]]), "{reply} {headers:?}");
    }
}

#[test]
fn only_a_litellm_proxy_is_asked_for_the_cost_of_streams() {
    let meter = Sidecar::new();
    let asks = [&[][..], &["x-litellm-call-id: 1"], &[]].map(|headers| {
        let mut client = meter.ask(CHAT, &[], "{}");
        let request = meter.provider.serve(200, headers, "{}");
        client.receive();
        request.header("x-litellm-include-cost-in-streaming-usage").is_some()
    });
    assert_eq!(asks, [false, false, true]);
}

#[test]
fn a_local_model_is_free_and_a_gateway_on_loopback_is_not() {
    let meter = Sidecar::with(&[], |sandbox| {
        _ = sandbox.config("[[prices.rates]]\nmodels = ['ours:8b']\ninput = 1\noutput = 1")
    });
    let cases: [(&str, &[&str], &str, bool); 13] = [
        ("llama3.1:8b", &[], "", true),
        ("qwen3:30b-a3b-q4_K_M", &[], "", true),
        ("gpt-oss:20b", &[], "", true),
        ("models/mistral-7b.Q4_0.gguf", &[], "", true),
        ("gpt-4o", &[], "fp_ollama", true),
        ("alias", &["x-litellm-model-name: ollama_chat/llama3.1"], "", true),
        ("llama3.1:8b", &["x-litellm-model-name: groq/llama-3.1-8b-instant"], "", false),
        ("gpt-oss:120b-cloud", &[], "fp_ollama", false),
        ("claude-opus-5", &[], "", false),
        ("deepseek-chat", &[], "", false),
        ("meta.llama3-1-8b-instruct-v1:0", &[], "", false),
        ("meta-llama/llama-3.1-8b-instruct:nitro", &[], "", false),
        ("ours:8b", &[], "", false),
    ];
    for (number, (model, headers, fingerprint, is_free)) in cases.into_iter().enumerate() {
        let mut reply = completion(model, json!({}));
        reply["system_fingerprint"] = fingerprint.into();
        let session = meter.exchange(&format!("job{number}"), CHAT, "{}", headers, reply.to_string());
        assert_eq!((session["cost_usd"] == 0.0, session["pricing"] == json!(["local"])), (is_free, is_free), "{model}");
    }
}

#[test]
fn ollamas_lines_are_one_turn() {
    let meter = Sidecar::new();
    let mut client = meter.ask("POST /api/chat", &[], r#"{"model":"llama3.2"}"#);
    let mut provider = super::rig::stream(&meter.provider);
    client.receive_head();
    let word = json!({"model": "llama3.2", "message": {"content": "a"}, "done": false});
    for line in [word.clone(), word, json!({"model": "llama3.2", "done": true, "eval_count": 2})] {
        provider.send_chunk(&format!("{line}\n"));
        client.expect(&format!("{line}\n"));
    }
    let session = meter.sandbox.session("own");
    let bill = json!([session["turns"], session["tokens"], session["cost_usd"], session["cost_is_lower_bound"]]);
    assert_eq!(bill, json!([1, tokens(0, 2, 0), 0.0, false]));
}

#[test]
fn tokens_that_only_the_total_counts_are_output() {
    let meter = Sidecar::new();
    let chat = |usage| completion("m", usage);
    let responses = json!({"usage": {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1500}});
    let gemini = json!({"usageMetadata": {"promptTokenCount": 1000, "totalTokenCount": 1500}});
    let cases = [
        (CHAT, chat(json!({"total_tokens": 1500})), tokens(1000, 500, 0)),
        (
            CHAT,
            chat(json!({"total_tokens": 1500, "prompt_tokens_details": {"cached_tokens": 400}})),
            tokens(600, 500, 400),
        ),
        (CHAT, chat(json!({"total_tokens": 1500, "cache_read_input_tokens": 400})), tokens(1000, 100, 400)),
        (CHAT, chat(json!({"total_tokens": 7})), tokens(1000, 100, 0)),
        ("POST /v1/embeddings", json!({"usage": {"total_tokens": 7}}), tokens(7, 0, 0)),
        ("POST /v1/responses", responses, tokens(1000, 500, 0)),
        ("POST /v1beta/models/m:generateContent", gemini, tokens(1000, 500, 0)),
    ];
    for (number, (call, reply, expected)) in cases.into_iter().enumerate() {
        let session = meter.exchange(&format!("job{number}"), call, "{}", &[], reply.to_string());
        assert_eq!(session["tokens"], expected, "{reply}");
    }
}

#[test]
fn a_malformed_or_unfinished_stream_is_relayed_unchanged_as_a_lower_bound() {
    let meter = Sidecar::new();
    let words = bedrock_event("contentBlockDelta", json!({"delta": {"text": "some words"}}));
    let metadata = bedrock_event("metadata", json!({"usage": {"inputTokens": 9}}));
    let mut damaged = metadata.clone();
    damaged[40] ^= 1;
    let converse = "POST /model/claude-opus-5/converse-stream";
    let cases: [(&str, Vec<u8>); 5] = [
        (converse, [&words[..], &damaged].concat()),
        (converse, [&words[..], &metadata[..30]].concat()),
        (converse, vec![0; 64]),
        (CHAT, format!("data: {{\"usage\": \n\n{}", event(completion("m", json!({})))).into()),
        ("POST /api/generate", b"{\"response\": \"some\", \"done\": false}\n{\"done\": tr".into()),
    ];
    for (number, (call, reply)) in cases.into_iter().enumerate() {
        let session = meter.exchange(&format!("job{number}"), call, "{}", &[], reply);
        assert_eq!(session["cost_is_lower_bound"], true, "case {number}");
        assert!(session["cost_usd"].as_f64().unwrap() > 0.0, "case {number}");
    }
}

#[test]
fn a_chat_stream_that_is_cut_inside_an_event_loses_no_byte() {
    let meter = Sidecar::new();
    let mut client = meter.ask(CHAT, &[], r#"{"model":"gpt-5","stream":true}"#);
    let mut provider = super::rig::stream(&meter.provider);
    let start = event(json!({"choices": [{"delta": {"content": "Hello"}}]})) + "data: {\"choi";
    provider.send_chunk(&start);
    drop(provider);
    client.receive_head();
    client.expect(&start);
    assert_eq!(client.receive_chunk(), None);
    assert_eq!(meter.sandbox.session("own")["cost_is_lower_bound"], true);
}
