//! `mcpops meter`, with jobs that name themselves.

use serde_json::json;

use super::rig::Sidecar;
use super::{ASK_OPUS, MESSAGES, message, message_start};
use crate::support::{Sandbox, assert_mentions, detections};

fn reply(input: u64) -> String {
    message("claude-opus-5", input).to_string()
}

#[test]
fn names_in_headers_or_baggage_choose_the_session_and_go_no_further() {
    let meter = Sidecar::with(&["--tenant", "usual"], |_| {});
    let cases: [(&[&str], &str, &str, Option<&str>); 6] = [
        (&[], "own", "usual", None),
        (&["Mcpops-Session: a", "Mcpops-Tenant: acme"], "a", "acme", None),
        (&["baggage: x=1, mcpops.session = %62;p=1,mcpops.tenant=acme,y=2"], "b", "acme", Some("x=1,y=2")),
        (&["Mcpops-Session: c", "baggage: mcpops.session=ignored"], "c", "usual", None),
        (&["Mcpops-Session: a", "Mcpops-Tenant: other"], "a+other", "other", None),
        (&["Mcpops-Tenant: acme"], "own+acme", "acme", None),
    ];
    for (headers, id, tenant, baggage) in cases {
        let mut client = meter.ask(MESSAGES, headers, ASK_OPUS);
        let request = meter.provider.serve(200, &[], reply(1000));
        client.receive();
        assert!(!request.head.to_lowercase().contains("mcpops"), "{}", request.head);
        assert_eq!((request.header("baggage"), &request.body[..]), (baggage, ASK_OPUS.as_bytes()));
        let session = meter.sandbox.session(id);
        assert_eq!((&session["tenant"], &session["cost_usd"]), (&json!(tenant), &json!(0.005)), "{id}");
    }
    let refusal = meter.ask(MESSAGES, &["Mcpops-Tenant: ../up"], ASK_OPUS).receive();
    assert_eq!(refusal.status(), 400);
    assert_mentions(&refusal.json().to_string(), &["not a valid tenant"]);
}

#[test]
fn a_job_at_its_ceiling_is_refused_in_each_providers_shape_while_others_go_on() {
    let meter = Sidecar::with(&["--profile", "unattended"], |_| {});
    let session = meter.exchange("spender", MESSAGES, ASK_OPUS, &[], reply(200_000));
    assert_eq!((&session["state"], detections(&session)), (&json!("killed"), vec!["cost_ceiling"]));
    for (path, message, other) in [
        ("/v1/messages", "/error/message", "/type"),
        ("/v1/chat/completions", "/error/message", "/error/param"),
        ("/v1/projects/p/locations/l/publishers/google/models/m:generateContent", "/error/message", "/error/status"),
        ("/model/m/converse-stream", "/message", ""),
        ("/api/chat", "/error", ""),
    ] {
        let refusal = meter.ask(&format!("POST {path}"), &["Mcpops-Session: spender"], "{}").receive();
        assert_eq!((refusal.status(), refusal.header("x-should-retry")), (400, Some("false")));
        assert_mentions(refusal.json().pointer(message).unwrap().as_str().unwrap(), &["ceiling is $0.50"]);
        assert!(refusal.json().pointer(other).is_some(), "{refusal:?}");
    }
    assert!(meter.provider.is_idle());
    assert_eq!(meter.exchange("thrifty", MESSAGES, ASK_OPUS, &[], reply(10))["turns"], 1);
}

#[test]
fn a_held_job_waits_and_no_kill_ends_the_meter() {
    let meter = Sidecar::new();
    meter.exchange("job", MESSAGES, ASK_OPUS, &[], reply(10));
    let held = meter.sandbox.run(&["hold", "job", "--yes"]).success();
    assert!(!format!("{held:?}").contains("spending can go on"), "{held:?}");
    let mut client = meter.ask(MESSAGES, &["Mcpops-Session: job"], ASK_OPUS);
    meter.sandbox.session_when("job", "to have a request waiting", |session| session["waiting"] == 1);
    assert!(meter.provider.is_idle());
    meter.sandbox.run(&["release", "job", "--yes"]).success();
    meter.provider.serve(200, &[], reply(10));
    assert_eq!(client.receive().status(), 200);

    for (id, headers) in [("job", &["Mcpops-Session: job"][..]), ("own", &[])] {
        let killed = format!("{:?}", meter.sandbox.run(&["kill", id, "--yes"]).success());
        assert_mentions(&killed, &["the meter refuses its model requests"]);
        assert_eq!(meter.ask(MESSAGES, headers, ASK_OPUS).receive().status(), 400);
    }
    assert_eq!(meter.exchange("next", MESSAGES, ASK_OPUS, &[], reply(10))["turns"], 1);
}

#[test]
fn the_token_is_required_and_leaves_the_providers_key_alone() {
    let meter = Sidecar::with(&["--token", "env:TOKEN"], |sandbox| sandbox.set_env("TOKEN", "ours"));
    for headers in [&["Authorization: Bearer theirs"][..], &["Mcpops-Token: wrong"], &[]] {
        let refusal = meter.ask(MESSAGES, headers, ASK_OPUS).receive();
        assert_eq!((refusal.status(), &refusal.json()["error"]["type"]), (403, &json!("permission_error")));
    }
    for (headers, authorization) in [
        (["Mcpops-Token: ours", "Authorization: Bearer theirs"], Some("Bearer theirs")),
        (["Authorization: Bearer ours", "X-Api-Key: theirs"], None),
        (["Authorization: Bearer ours", "Mcpops-Token: ours"], None),
    ] {
        let mut client = meter.ask(MESSAGES, &headers, ASK_OPUS);
        let request = meter.provider.serve(200, &[], reply(10));
        assert_eq!((request.header("authorization"), client.receive().status()), (authorization, 200));
        assert!(!request.head.contains("ours"), "{}", request.head);
    }
}

#[test]
fn a_bad_address_stops_it_before_it_opens_a_session() {
    let sandbox = Sandbox::new();
    for (listen, upstream, cause) in [
        ("0.0.0.0:0", "http://127.0.0.1:1", "--token"),
        ("0", "gateway.invalid/v1?key=private", "no http"),
        ("0", "http://me:private@127.0.0.1:1", "password"),
    ] {
        let stderr = sandbox.run(&["meter", "--listen", listen, "--upstream", upstream]).exited(2).stderr;
        assert!(stderr.contains(cause) && !stderr.contains("private"), "{stderr}");
    }
    assert!(sandbox.sessions().is_empty());
}

#[test]
fn a_client_may_repeat_any_end_of_the_upstreams_path() {
    let meter = Sidecar::below("/api/v1?team=a", &[], |_| {});
    for path in ["/api/v1/models", "/v1/models", "/models"] {
        let _client = meter.ask(&format!("GET {path}"), &[], "");
        assert!(meter.provider.serve(200, &[], "").head.starts_with("GET /api/v1/models?team=a "), "{path}");
    }
}

#[test]
fn a_signed_request_goes_on_as_it_came_or_not_at_all() {
    let headers = ["Authorization: AWS4-HMAC-SHA256 Credential=dummy", "Accept-Encoding: br"];
    let (plain, moved) = (Sidecar::new(), Sidecar::below("/bedrock", &[], |_| {}));
    let _client = plain.ask("POST /model/m/converse", &headers, "{}");
    let request = plain.provider.serve(200, &[], "{}");
    assert_eq!((request.header("host"), request.header("accept-encoding")), (Some(&*plain.address), Some("br")));

    let refusal = moved.ask("POST /model/m/converse", &headers, "{}").receive();
    assert_eq!((refusal.status(), refusal.header("x-amzn-errortype")), (400, Some("ValidationException")));
    assert_mentions(&refusal.json().to_string(), &["signed", "no ceiling"]);
    assert!(moved.provider.is_idle());
}

#[test]
fn a_stream_that_its_shutdown_cuts_is_still_billed() {
    let mut meter = Sidecar::new();
    let mut client = meter.ask(MESSAGES, &[], ASK_OPUS);
    let mut provider = super::rig::stream(&meter.provider);
    provider.send_chunk(&message_start(100));
    client.receive_head();
    client.expect(&message_start(100));
    meter.process.process().signal(rustix::process::Signal::TERM);
    crate::support::wait_until("the meter to drain", || meter.process.stderr().contains("waiting up to"));
    meter.process.process().signal(rustix::process::Signal::TERM);
    meter.process.finish().success();
    let session = meter.sandbox.session("own");
    assert_eq!((&session["tokens"]["input"], &session["cost_is_lower_bound"]), (&json!(100), &json!(true)));
}

#[test]
fn a_ceiling_given_as_a_flag_is_enforced_for_each_job() {
    let meter = Sidecar::with(&["--max-cost", "0.1"], |_| {});
    for (job, input, state) in [("dear", 20_000, "killed"), ("cheap", 19_000, "running")] {
        assert_eq!(meter.exchange(job, MESSAGES, ASK_OPUS, &[], reply(input))["state"], state);
    }
}

#[test]
fn a_killed_job_goes_on_once_it_is_extended_and_is_never_advised_to_use_run() {
    let meter = Sidecar::with(&["--profile", "unattended"], |_| {});
    for job in ["spender", "own"] {
        meter.exchange(job, MESSAGES, ASK_OPUS, &[], reply(200_000));
    }
    meter.exchange("stopped", MESSAGES, ASK_OPUS, &[], reply(10));
    meter.sandbox.run(&["kill", "stopped", "--yes"]).success();
    let check = |said: &str| {
        assert_mentions(said, &["new job name", "[profiles.unattended]"]);
        for wrong in ["mcpops run", "AGENT", "still running", "recover it"] {
            assert!(!said.contains(wrong), "{said}");
        }
    };
    for job in ["spender", "own", "stopped"] {
        check(&format!("{:?}", meter.sandbox.run(&["recover", job, "--yes"]).success()));
        meter.sandbox.run(&["extend", job, "--max-cost", "5", "--yes"]).success();
        assert_eq!(meter.exchange(job, MESSAGES, ASK_OPUS, &[], reply(10))["state"], "running");
    }
    let incident = crate::support::wait_for("an incident", || {
        let files = std::fs::read_dir(meter.sandbox.state().join("incidents")).ok()?;
        let mut texts = files.filter_map(|file| std::fs::read_to_string(file.ok()?.path()).ok());
        texts.find_map(|text| text.lines().find(|line| line.contains("To allow more")).map(str::to_owned))
    });
    check(&incident);
    assert_mentions(&incident, &["max_cost_usd"]);
}

#[test]
fn a_free_variant_costs_nothing_and_other_tags_cost_what_the_model_does() {
    let rates = "[[prices.rates]]\nmodels = ['acme/charged:free']\ninput = 1\noutput = 1";
    let meter = Sidecar::with(&[], |sandbox| drop(sandbox.config(rates)));
    let cases = [
        ("meta-llama/llama-3.3-70b-instruct:free", "meta-llama/llama-3.3-70b-instruct:free", 0.0),
        ("anthropic/claude-opus-5:free", "anthropic/claude-opus-5", 0.0),
        ("acme/unknown:free:online", "acme/unknown:free:online", 0.0),
        ("acme/unknown:free", "anthropic/claude-opus-5", 0.005),
        ("acme/charged:free", "acme/charged:free", 0.001),
        ("anthropic/claude-opus-5:floor", "anthropic/claude-opus-5:floor", 0.005),
        ("anthropic/claude-opus-5:thinking:online", "anthropic/claude-opus-5:thinking:online", 0.005),
    ];
    for (index, (asked, answered, dollars)) in cases.into_iter().enumerate() {
        let (request, reply) = (json!({"model": asked}).to_string(), message(answered, 1000).to_string());
        let session = meter.exchange(&format!("job{index}"), MESSAGES, &request, &[], reply);
        assert_eq!(session["cost_usd"].as_f64(), Some(dollars), "{asked}");
    }
}
