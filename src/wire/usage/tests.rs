use proptest::prelude::*;
use serde_json::json;

use super::request::{Asked, billed_api};
use super::*;

fn events(events: &[Value]) -> String {
    events.iter().map(|event| format!("event: x\ndata: {event}\n\n")).collect()
}

/// Reads the body in chunks of several sizes, and checks that they agree.
fn read(api: &'static dyn Api, body: &str) -> Reader {
    let [whole, others @ ..] = [body.len(), 1, 7, 4096].map(|size| {
        let mut reader = Reader::new(api);
        body.as_bytes().chunks(size).for_each(|chunk| reader.feed(chunk));
        reader
    });
    for other in others {
        assert_eq!(format!("{:?}", other.reading), format!("{:?}", whole.reading));
    }
    whole
}

fn counts(reader: &Reader) -> [u64; 4] {
    let Tokens { input, output, cache_read, cache_write } = reader.billable(1000).tokens;
    [input, output, cache_read, cache_write]
}

fn message_start() -> Value {
    let usage = json!({"input_tokens": 10, "output_tokens": 1, "cache_read_input_tokens": 1000,
        "cache_creation_input_tokens": 50, "cache_creation": {"ephemeral_1h_input_tokens": 20}});
    json!({"type": "message_start", "message": {"id": "msg_1", "model": "claude-x", "usage": usage}})
}

#[test]
fn repeated_counts_overwrite_and_missing_ones_stay() {
    let usage = json!({"input_tokens": null, "output_tokens": 159, "cache_read_input_tokens": 1000});
    let reader = read(&Anthropic, &events(&[message_start(), json!({"type": "message_delta", "usage": usage})]));
    assert_eq!(counts(&reader), [10, 159, 1000, 50]);
    assert_eq!(reader.billable(0).long_cache_write, 20);
    assert_eq!(reader.reading.response, Some(Fingerprint::of("msg_1")));
    assert!(reader.reading.is_complete());
}

#[test]
fn a_compaction_is_billed_but_does_not_lengthen_the_prompt() {
    let steps = json!([{"type": "compaction", "input_tokens": 900, "output_tokens": 90},
        {"type": "message", "input_tokens": 10, "output_tokens": 1}]);
    let billable = Anthropic.billable(&json!({"input_tokens": 10, "output_tokens": 1, "iterations": steps}));
    assert_eq!((billable.tokens.input, billable.tokens.output, billable.prompt_tokens()), (910, 91, 10));
}

#[test]
fn openai_cache_counts_are_part_of_the_input() {
    let usage =
        json!({"prompt_tokens": 17_903, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 17_817}});
    assert_eq!(counts(&read(&Chat, &json!({"usage": usage}).to_string())), [86, 5, 17_817, 0]);

    let details = json!({"cached_tokens": 60, "cache_write_tokens": 30});
    let usage = json!({"input_tokens": 100, "output_tokens": 7, "input_tokens_details": details});
    let stream = events(&[json!({"type": "response.completed", "response": {"usage": usage}})]);
    assert_eq!(counts(&read(&Responses, &stream)), [10, 7, 60, 30]);
}

#[test]
fn gemini_thoughts_are_output_in_both_framings() {
    let chunks = [
        json!({"usageMetadata": {"promptTokenCount": 100, "cachedContentTokenCount": 40, "candidatesTokenCount": 2}}),
        json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": {"candidatesTokenCount": 9, "thoughtsTokenCount": 30}}),
    ];
    for body in [events(&chunks), format!("\u{feff}{:#}", json!(chunks))] {
        let reader = read(&Gemini, &body);
        assert_eq!(counts(&reader), [60, 39, 40, 0]);
        assert!(reader.reading.is_complete());
    }
}

#[test]
fn content_of_any_size_neither_hides_nor_forges_usage() {
    let content = json!([{"text": "\"}\\".repeat(100_000), "input": {"usage": {"input_tokens": 9}, "error": {}}}]);
    let reader = read(&Anthropic, &json!({"content": content, "usage": {"output_tokens": 3}}).to_string());
    assert_eq!(counts(&reader), [0, 3, 0, 0]);
    assert_eq!(reader.reading.error, None);
}

#[test]
fn a_broken_event_costs_only_itself() {
    let stream = format!("data: {{\"a\": \"b\n\n{}", events(&[message_start()]));
    assert_eq!(counts(&read(&Anthropic, &stream)), [10, 1, 1000, 50]);
}

#[test]
fn a_cut_stream_is_estimated_from_its_text() {
    let text = "x".repeat(500);
    let stream = events(&[
        json!({"type": "response.output_text.delta", "delta": text}),
        json!({"type": "response.output_text.done", "text": text}),
    ]);
    let reader = read(&Responses, &stream);
    assert_eq!(counts(&reader), [200, 100, 0, 0]);
    assert!(!reader.reading.is_complete());
}

#[test]
fn errors_inside_a_success_are_found() {
    let error = json!({"code": "x", "message": "It broke"});
    for (api, event) in [
        (&Anthropic as &dyn Api, json!({"type": "error", "error": error})),
        (&Chat, json!({"error": error})),
        (&Responses, json!({"type": "error", "code": "x", "message": "It broke"})),
        (&Responses, json!({"type": "response.failed", "response": {"error": error, "usage": null}})),
        (&Gemini, json!({"error": error})),
    ] {
        let body = read(api, &events(&[event])).reading.error.unwrap();
        assert_eq!(crate::wire::classify::error_words(&body), "It broke");
    }
}

#[test]
fn only_the_usage_chunk_is_filtered_out() {
    let wanted = events(&[json!({"choices": []}), json!({"choices": [{"delta": {}}], "usage": {"prompt_tokens": 1}})]);
    let stream = format!("{wanted}{}data: [DONE]", events(&[json!({"choices": [], "usage": {"prompt_tokens": 1}})]));
    for size in 1..=stream.len() {
        let mut filter = chat::UsageFilter::default();
        let mut passed: Vec<u8> = stream.as_bytes().chunks(size).flat_map(|chunk| filter.feed(chunk)).collect();
        passed.extend(filter.finish());
        assert_eq!(String::from_utf8(passed).unwrap(), format!("{wanted}data: [DONE]"));
    }
}

#[test]
fn asking_for_usage_changes_nothing_else() {
    let request = br#"{"model":"m","seed":1e2,"stream":true,"stream_options":{"other":1}}"#;
    assert!(Asked::read(&Chat, "/v1/chat/completions", request).omits_usage);
    let changed = String::from_utf8(chat::asking_for_usage(request).unwrap()).unwrap();
    assert_eq!(changed, r#"{"model":"m","seed":1e2,"stream":true,"stream_options":{"other":1,"include_usage":true}}"#);
    let changed = String::from_utf8(chat::asking_for_usage(b" {\"stream\": true, \"a\": 1 }\n").unwrap()).unwrap();
    assert_eq!(changed, " {\"stream\": true, \"a\": 1 ,\"stream_options\":{\"include_usage\":true}}\n");
}

#[test]
fn paths_that_bill_nothing_have_no_api() {
    for path in ["/v1/messages/count_tokens", "/v1/models", "/v1/threads/t/messages", "/v1beta/models/m:countTokens"] {
        assert!(billed_api(path).is_none(), "{path}");
    }
}

proptest! {
    #[test]
    fn no_input_makes_a_reader_panic(body in r#"(data: |\n|[{}\[\]:,"\\]|"usage"|"error"|-1|1e99|é){0,60}"#) {
        for api in APIS.iter().copied() {
            read(api, &format!(" {body}")).billable(0);
        }
    }
}
