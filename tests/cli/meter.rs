//! The meter, through the real `mcpops run`.

mod alone;
mod hanging_up;
mod host_address;
mod providers;
mod redirection;
pub mod rig;
mod unpriced;
mod websocket;

use std::io::Write;

use serde_json::{Value, json};

use crate::support::{Message, Sandbox, detections, output};
use rig::{ANTHROPIC, GEMINI, OPENAI, Rig};

const MESSAGES: &str = "POST /v1/messages?beta=true";
const ASK_OPUS: &str = r#"{"model":"claude-opus-5","messages":[{"role":"user","content":"a private prompt"}]}"#;

fn event(data: Value) -> String {
    format!("data: {data}\n\n")
}

fn message(model: &str, input: u64) -> Value {
    json!({"id": "msg_1", "model": model, "usage": {"input_tokens": input, "output_tokens": 0}})
}

fn message_start(input: u64) -> String {
    event(json!({"type": "message_start", "message": message("claude-opus-5", input)}))
}

fn tokens(input: u64, output: u64, cache_read: u64) -> Value {
    json!({"input": input, "output": output, "cache_read": cache_read, "cache_write": 0})
}

/// One whole exchange: the request as the provider got it, and the response as the client did.
fn exchange(rig: &Rig, base: &str, call: &str, request: &str, status: u16, reply: impl ToString) -> (Message, Message) {
    let mut client = rig.ask(base, call, &[], request);
    (rig.serve(status, &[], reply.to_string()), client.receive())
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_plain_exchange_passes_unchanged_and_leaves_no_secret_behind() {
    let rig = Rig::new();
    let headers = ["X-Api-Key: private-key", "anthropic-beta: a,b", "Mcpops-Session: job"];
    let mut client = rig.ask(ANTHROPIC, "POST /v1/messages?key=private-key", &headers, ASK_OPUS);
    let reply = format!("{:#}", message("claude-opus-5", 1000));
    let request = rig.serve(200, &["Request-Id: r1"], &reply);
    let response = client.receive();

    assert!(request.head.starts_with("POST /gateway/v1/messages?key=private-key "), "{}", request.head);
    assert!(request.head.contains("X-Api-Key: private-key\r\n") && request.head.contains("anthropic-beta: a,b\r\n"));
    assert_eq!(request.header("host"), Some(rig.provider.listener.local_addr().unwrap().to_string().as_str()));
    assert_eq!((request.header("mcpops-session"), &request.body[..]), (None, ASK_OPUS.as_bytes()));
    assert_eq!((response.header("request-id"), &response.body[..]), (Some("r1"), reply.as_bytes()));
    assert_eq!((&rig.session()["turns"], &rig.session()["cost_usd"]), (&json!(1), &json!(0.005)));
    output(rig.sandbox.program(&["grep", "-r", "-e", "private-key", "-e", "private prompt"]).arg(rig.sandbox.state()))
        .exited(1);
}

#[test]
fn a_stream_is_not_held_and_its_bill_binds_before_it_ends() {
    let rig = Rig::new();
    let mut client = rig.ask(ANTHROPIC, MESSAGES, &[], ASK_OPUS);
    let mut provider = rig.stream();
    client.receive_head();
    let delta = event(json!({"type": "message_delta", "usage": {"input_tokens": 90_000, "output_tokens": 2000}}));
    for chunk in [&message_start(90_000), &delta[..30], &delta[30..]] {
        provider.send_chunk(chunk);
        client.expect(chunk);
    }

    for (base, call) in [(ANTHROPIC, MESSAGES), (OPENAI, "POST /responses"), (GEMINI, "GET /v1beta/models")] {
        let refusal = rig.ask(base, call, &[], ASK_OPUS).receive();
        assert_eq!((refusal.status(), refusal.header("x-should-retry")), (400, Some("false")));
        assert!(refusal.json()["error"]["message"].as_str().unwrap().contains("ceiling is $0.50"), "{refusal:?}");
    }
    assert!(rig.provider.is_idle());
    let session = rig.session();
    assert_eq!((&session["tokens"], &session["errors_in_window"]), (&tokens(90_000, 2000, 0), &json!(0)));
    assert_eq!(detections(&session), ["cost_ceiling"]);
}

#[test]
fn each_response_is_priced_at_its_own_model() {
    let rig = Rig::new();
    for model in ["claude-opus-5", "claude-haiku-4-5-20251001"] {
        exchange(&rig, ANTHROPIC, MESSAGES, "{}", 200, message(model, 10_000));
    }
    assert_eq!(rig.session()["cost_usd"], 0.06);
}

#[test]
fn an_unknown_model_still_reaches_the_ceiling() {
    let rig = Rig::new();
    exchange(&rig, ANTHROPIC, MESSAGES, "{}", 200, message("never-heard-of-it", 100_000));
    assert_eq!(rig.ask(ANTHROPIC, MESSAGES, &[], "{}").receive().status(), 400);
}

#[test]
fn the_config_sets_prices() {
    let rates = "[[prices.rates]]\nmodels = ['mine']\ninput = 2\noutput = 2";
    let rig = Rig::with(|sandbox, _| _ = sandbox.config(rates));
    exchange(&rig, ANTHROPIC, MESSAGES, r#"{"model":"mine"}"#, 200, message("its-inner-name", 1000));
    assert_eq!(rig.session()["cost_usd"], 0.002);
}

#[test]
fn errors_pass_unchanged_and_count_only_on_billed_paths() {
    let rig = Rig::new();
    let error = r#"{ "type":"error", "error":{"type":"invalid_request_error","message":"Could not process image"} }"#;
    for call in [MESSAGES, "POST /v1/messages/count_tokens", "GET /v1/models"] {
        let (_, response) = exchange(&rig, ANTHROPIC, call, ASK_OPUS, 400, error);
        assert_eq!((response.status(), &response.body[..]), (400, error.as_bytes()));
    }
    exchange(&rig, ANTHROPIC, "POST /v1/messages/count_tokens", ASK_OPUS, 200, message("claude-opus-5", 1000));
    exchange(
        &rig,
        ANTHROPIC,
        MESSAGES,
        ASK_OPUS,
        200,
        event(json!({"type": "error", "error": {"message": "Overloaded"}})),
    );
    let session = rig.session();
    assert_eq!(session["errors_in_window"], 2);
    assert!(session["turns"].as_u64().unwrap_or(0) == 0, "{session}");
}

#[test]
fn retries_by_an_sdk_or_a_known_host_are_no_storm() {
    for (header, storms) in [("x-stainless-retry-count: 1", 0), ("User-Agent: claude-cli/2.1", 0), ("User-Agent: a", 1)]
    {
        let rig = Rig::new();
        for _ in 0..4 {
            let mut client = rig.ask(ANTHROPIC, MESSAGES, &[header], ASK_OPUS);
            rig.serve(500, &[], "It broke");
            client.receive();
        }
        assert_eq!(detections(&rig.session()).len(), storms, "{header}");
    }
}

#[test]
fn a_stream_cut_by_either_side_or_by_the_end_of_the_run_is_still_billed() {
    let mut rig = Rig::new();
    let [(mut cut_off, provider), (client, _still_sending), _in_flight] = [100, 20, 3].map(|input| {
        let mut client = rig.ask(ANTHROPIC, MESSAGES, &[], ASK_OPUS);
        let mut provider = rig.stream();
        provider.send_chunk(&message_start(input));
        client.receive_head();
        client.expect(&message_start(input));
        (client, provider)
    });
    drop(provider);
    assert_eq!(cut_off.receive_chunk(), None);
    assert_eq!(rig.session()["tokens"]["input"], 100);
    drop(client);
    rig.sandbox.session_when("job", "to bill the abandoned stream", |session| session["tokens"]["input"] == 120);
    rig.end_agent();
    assert_eq!(rig.session()["tokens"]["input"], 123);
}

#[test]
fn compressed_bodies_are_read_and_passed_as_they_are() {
    let rig = Rig::new();
    let level = ruzstd::encoding::CompressionLevel::Fastest;
    let request = ruzstd::encoding::compress_to_vec(br#"{"model":"gpt-5.5"}"#.as_slice(), level);
    let completed = json!({"type": "response.completed", "response": {"usage": {"input_tokens": 1000}}});
    let reply = gzip(&event(completed));
    let headers = ["Content-Encoding: zstd", "Accept-Encoding: gzip, br, zstd"];
    let mut client = rig.ask(OPENAI, "POST /responses", &headers, &request);
    let received = rig.serve(200, &["Content-Encoding: gzip"], &reply);
    assert_eq!((received.header("accept-encoding"), &received.body), (Some("gzip"), &request));
    assert_eq!(client.receive().body, reply);
    assert_eq!(rig.session()["cost_usd"], 0.005);
}

#[test]
fn a_chat_stream_is_metered_without_the_client_seeing_usage() {
    let rig = Rig::new();
    let ask = r#"{"model":"gpt-5","stream":true}"#;
    let text = event(json!({"choices": [{"delta": {"content": "Hello"}, "finish_reason": "stop"}]}));
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 60}});
    let reply = format!("{text}{}data: [DONE]\n\n", event(json!({"choices": [], "usage": usage})));
    let (request, response) = exchange(&rig, OPENAI, "POST /chat/completions", ask, 200, reply);
    assert_eq!(request.json(), json!({"model": "gpt-5", "stream": true, "stream_options": {"include_usage": true}}));
    assert_eq!(String::from_utf8_lossy(&response.body), format!("{text}data: [DONE]\n\n"));
    assert_eq!(rig.session()["tokens"], tokens(40, 5, 60));

    let mut client = rig.ask(OPENAI, "POST /chat/completions", &[], ask);
    rig.serve(422, &[], "Unknown field: stream_options");
    assert_eq!(rig.serve(200, &[], &text).body, ask.as_bytes());
    assert_eq!(client.receive().status(), 200);
    let session = rig.session();
    assert_eq!((&session["tokens"], &session["errors_in_window"]), (&tokens(41, 6, 60), &json!(0)));
}

#[test]
fn a_stored_response_counts_once_however_often_it_is_fetched() {
    let rig = Rig::new();
    let done = |id: &str, background: bool| json!({"id": id, "background": background, "status": "completed", "usage": {"input_tokens": 10}});
    let queued = json!({"id": "later", "background": true, "status": "queued", "usage": null});
    for (call, reply) in [
        ("POST /responses", queued),
        ("GET /responses/later", done("later", true)),
        ("GET /responses/later", done("later", true)),
        ("POST /responses", done("now", false)),
        ("GET /responses/now", done("now", false)),
    ] {
        exchange(&rig, OPENAI, call, "", 200, reply);
    }
    assert_eq!((&rig.session()["turns"], &rig.session()["tokens"]), (&json!(2), &tokens(20, 0, 0)));
}

#[test]
fn gemini_is_priced_by_the_model_in_its_path() {
    let rig = Rig::new();
    let usage = json!({"promptTokenCount": 1000, "candidatesTokenCount": 40, "thoughtsTokenCount": 60});
    let reply = event(json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage}));
    exchange(&rig, GEMINI, "POST /v1beta/models/gemini-4-carbon:streamGenerateContent?alt=sse", "{}", 200, reply);
    assert_eq!((&rig.session()["tokens"], &rig.session()["cost_usd"]), (&tokens(1000, 100, 0), &json!(0.006)));
}

#[test]
fn unmetered_websockets_and_strangers_never_reach_the_provider() {
    let mut rig = Rig::new();
    let upgrade = ["Connection: Upgrade", "Upgrade: websocket"];
    assert_eq!(rig.ask(OPENAI, "GET /realtime", &upgrade, "").receive().status(), 426);
    let mut parts: Vec<&str> = rig.variables[ANTHROPIC].split('/').collect();
    parts[3] = "another-token";
    rig.variables.insert(ANTHROPIC.to_owned(), parts.join("/"));
    assert_eq!(rig.ask(ANTHROPIC, MESSAGES, &[], "{}").receive().status(), 404);
    assert!(rig.provider.is_idle());
}

#[test]
fn a_provider_that_does_not_answer_is_a_recorded_502() {
    let rig = Rig::new();
    let mut client = rig.ask(ANTHROPIC, MESSAGES, &[], ASK_OPUS);
    drop(rig.accept());
    let response = client.receive();
    assert_eq!((response.status(), &response.json()["error"]["type"]), (502, &json!("api_error")));
    assert_eq!(rig.session()["errors_in_window"], 1);
}

#[test]
fn the_meter_uses_the_agents_proxy_and_the_agent_goes_around_it() {
    let rig = Rig::with(|sandbox, url| {
        sandbox.set_env(ANTHROPIC, "http://models.invalid:8080");
        sandbox.set_env("HTTP_PROXY", url);
        sandbox.set_env("no_proxy", "intranet.invalid");
    });
    assert_eq!(rig.variables["NO_PROXY"], "intranet.invalid,127.0.0.1");
    let _client = rig.ask(ANTHROPIC, MESSAGES, &[], ASK_OPUS);
    let mut proxy = rig.accept();
    assert!(proxy.receive_head().head.starts_with("CONNECT models.invalid:8080 "));
    proxy.send(b"HTTP/1.1 200 OK\r\n\r\n");
    assert_eq!(proxy.receive().body, ASK_OPUS.as_bytes());
}

#[test]
fn tool_search_is_turned_on_only_where_the_meter_would_turn_it_off() {
    // No request is made, so nothing goes to this address.
    let direct = |sandbox: &Sandbox| sandbox.set_env(ANTHROPIC, "https://api.anthropic.com");
    let chosen = |sandbox: &Sandbox, _: &str| {
        direct(sandbox);
        sandbox.set_env("ENABLE_TOOL_SEARCH", "false");
    };
    let rigs = [Rig::with(|sandbox, _| direct(sandbox)), Rig::with(chosen), Rig::new()];
    let settings = rigs.each_ref().map(|rig| rig.variables.get("ENABLE_TOOL_SEARCH").map(String::as_str));
    assert_eq!(settings, [Some("true"), Some("false"), None]);
}

#[test]
fn a_bad_upstream_or_price_file_stops_the_run_before_it_starts() {
    let (bad_url, bad_file) = (Sandbox::new(), Sandbox::new());
    bad_url.set_env(OPENAI, "gateway.invalid/v1?key=private-key");
    bad_file.config("prices.litellm_file = 'missing.json'");
    for (sandbox, fault) in [(bad_url, OPENAI), (bad_file, "prices.litellm_file")] {
        let stderr = output(&mut sandbox.around(&["run"], &["touch", "started"])).exited(2).stderr;
        assert!(stderr.contains(fault) && !stderr.contains("private-key"), "{stderr}");
        assert!(!sandbox.work().join("started").exists());
        let rows = sandbox.json(&["sessions", "--all"]);
        assert!(rows[0]["outcome"] == "failed" && !rows.to_string().contains("private-key"), "{rows}");
    }
}

#[test]
fn no_redirect_takes_a_billed_request_past_the_meter() {
    let (rig, elsewhere) = (Rig::new(), crate::support::Endpoint::new());
    let ask = |call| rig.ask(ANTHROPIC, call, &[], r#"{"model":"claude-sonnet-4-5"}"#);
    let mut client = ask("POST /v1/messages");
    rig.serve(307, &[&format!("Location: {}/moved", rig.provider.url)], "");
    assert!(rig.serve(200, &[], "{}").head.starts_with("POST /moved "));
    assert_eq!(client.receive().status(), 200);

    let redirected = |call, location: &str| {
        let mut client = ask(call);
        rig.serve(307, &[&format!("Location: {location}")], "");
        client.receive()
    };
    let refusal = redirected("POST /v1/messages", &format!("{}/v1/messages", elsewhere.url));
    assert_eq!((refusal.status(), refusal.header("location")), (502, None));
    crate::support::assert_mentions(&refusal.json().to_string(), &[&elsewhere.url, ANTHROPIC]);
    let within = redirected("POST /old", &format!("{}/gateway/v1/messages", rig.provider.url));
    assert!(format!("{}/v1/messages", rig.variables[ANTHROPIC]).ends_with(within.header("location").unwrap()));
    let download = format!("{}/file", elsewhere.url);
    assert_eq!(redirected("GET /v1/files/1/content", &download).header("location"), Some(&*download));
    assert!(elsewhere.is_idle());
}

#[test]
fn a_run_says_once_that_named_jobs_have_limits_of_their_own() {
    for (jobs, notes) in [(&["job"][..], 0), (&["a", "b"], 1)] {
        let mut rig = Rig::new();
        for job in jobs {
            let mut client = rig.ask(ANTHROPIC, MESSAGES, &[&format!("Mcpops-Session: {job}")], ASK_OPUS);
            rig.serve(200, &[], message("claude-opus-5", 1).to_string());
            client.receive();
        }
        rig.end_agent();
        assert_eq!(rig.run.stderr().matches("its own copy of this run's limits").count(), notes);
    }
}
