//! Receivers that fail, and restarts of `watch`.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::collector::{Collector, spans_in};
use super::{calling, run};
use crate::doctor;
use crate::support::{Guard, Sandbox, assert_mentions, scrape, wait_until};

#[track_caller]
fn wait_for_metric(watch: &Guard, line: &str) {
    wait_until(line, || scrape(watch).contains(line));
}

#[test]
fn an_outage_holds_up_nothing_and_loses_nothing() {
    let (sandbox, mut collector) = (Sandbox::new(), Collector::new());
    run(&sandbox, &["--session", "long", "--profile", "interactive"], &calling(600));
    let watch = collector.watch(&sandbox, "");
    let mut silent = collector.endpoint.accept();
    let first = silent.receive();
    assert_eq!(spans_in(&first).len(), 512);
    run(&sandbox, &["--session", "meanwhile"], &calling(1));
    wait_for_metric(&watch, "mcpops_tool_calls_total 1");
    drop(silent);
    wait_for_metric(&watch, "mcpops_traces_failing 1");

    let asked_at = Instant::now();
    assert_eq!(collector.endpoint.serve(503, &["Retry-After: 4"], "").body, first.body);
    assert_eq!(collector.accept().body, first.body);
    assert!(asked_at.elapsed() >= Duration::from_secs(4));
    collector.until("long", "invoke_agent");
    collector.until("meanwhile", "invoke_agent");
    assert_eq!(collector.named("long", "tools/call").len(), 600);
    collector.assert_each_span_came_once();
    wait_for_metric(&watch, "mcpops_traces_failing 0");
    assert_mentions(&watch.stderr(), &["cannot send traces, so they wait: HTTP 503", "being sent again"]);
}

#[test]
fn what_the_receiver_rejects_is_reported_and_never_sent_again() {
    let (sandbox, mut collector) = (Sandbox::new(), Collector::new());
    sandbox.set_env("TRACES_KEY", "opensesame");
    let watch = collector.watch(&sandbox, "headers = { Authorization = { env = 'TRACES_KEY', prefix = 'Bearer ' } }");
    let answers: [(&str, u16, &[u8], &str); 3] = [
        ("denied", 401, b"\x12\x0eopensesame: no", "HTTP 401"),
        ("broken", 500, b"<html>", "HTTP 500"),
        ("partly", 200, b"\x0a\x0b\x08\x01\x12\x07too old", "rejected 1 span: too old"),
    ];
    for (session, status, body, told) in answers {
        run(&sandbox, &["--session", session], "true");
        let request = collector.endpoint.serve(status, &[], body);
        assert_eq!(request.header("authorization"), Some("Bearer opensesame"));
        assert!(spans_in(&request).iter().all(|span| span["mcpops.session.id"] == session));
        wait_until(told, || watch.stderr().contains(told));
    }
    run(&sandbox, &["--session", "fine"], "true");
    collector.until("fine", "invoke_agent");
    assert_eq!(collector.spans.len(), 1);
    wait_for_metric(&watch, "mcpops_spans_total{result=\"rejected\"} 3");
    assert!(!(watch.stderr() + &sandbox.stored_text()).contains("opensesame"));
}

#[test]
fn a_restart_sends_only_what_was_not_accepted_and_a_rename_changes_no_id() {
    let (sandbox, mut collector) = (Sandbox::new(), Collector::new());
    let stop = |mut watch: Guard| {
        watch.process().signal(Signal::TERM);
        watch.finish().success();
    };
    run(&sandbox, &["--session", "nightly"], &calling(2));
    let watch = collector.watch(&sandbox, "");
    let refused = spans_in(&collector.endpoint.serve(429, &["Retry-After: 600"], ""));
    stop(watch);

    run(&sandbox, &["--session", "nightly"], &calling(1));
    let watch = collector.watch(&sandbox, "");
    let roots = ["nightly.1", "nightly"].map(|session| collector.until(session, "invoke_agent"));
    assert_ne!(roots[0]["trace"], roots[1]["trace"]);
    let resent = collector.named("nightly.1", "");
    assert!(resent.iter().map(|it| (&it["trace"], &it["id"])).eq(refused.iter().map(|it| (&it["trace"], &it["id"]))));
    stop(watch);

    run(&sandbox, &["--session", "nightly"], "true");
    run(&sandbox, &["--session", "last"], "true");
    let _watch = collector.watch(&sandbox, "");
    collector.until("last", "invoke_agent");
    collector.assert_each_span_came_once();
}

#[test]
fn the_standard_variables_count_only_with_the_section_and_for_their_own_receiver() {
    let (sandbox, mut configured, mut agents_own) = (Sandbox::new(), Collector::new(), Collector::new());
    sandbox.set_env("OTEL_EXPORTER_OTLP_ENDPOINT", &agents_own.endpoint.url);
    sandbox.set_env("OTEL_EXPORTER_OTLP_HEADERS", "X-Key=a%20b");
    sandbox.set_env("OTEL_SERVICE_NAME", "agents");
    run(&sandbox, &["--session", "first"], "true");
    sandbox.run(&["doctor"]);
    let watch = configured.watch(&sandbox, "");
    assert_eq!(configured.accept().header("x-key"), None);
    assert!(agents_own.endpoint.is_idle());
    drop(watch);

    sandbox.config("[otlp]");
    let _watch = Guard::spawn(&mut sandbox.command(&["watch"]));
    run(&sandbox, &["--session", "second"], "true");
    assert_eq!(agents_own.accept().header("x-key"), Some("a b"));
    assert_eq!(agents_own.until("second", "invoke_agent")["service.name"], "agents");
}

#[test]
fn doctor_asks_the_receiver() {
    let (sandbox, collector) = (Sandbox::new(), Collector::new());
    let section = format!("[otlp]\nendpoint = '{}'\n", collector.endpoint.url);
    sandbox.config(&format!("{section}headers = {{ X-Key = 'opensesame' }}"));
    for (answer, exit, status, message) in
        [(200, 0, "ok", "it takes traces"), (503, 0, "warn", "HTTP 503"), (401, 1, "fail", "HTTP 401")]
    {
        std::thread::scope(|scope| {
            scope.spawn(|| assert!(spans_in(&collector.endpoint.serve(answer, &[], "")).is_empty()));
            doctor::expect(&sandbox, exit, status, message);
        });
    }
    run(&sandbox, &[], "true");
    assert!(!sandbox.stored_text().contains("opensesame"));
    sandbox.config(&format!("{section}headers = {{ X-Key = {{ env = 'TRACES_KEY' }} }}"));
    doctor::expect(&sandbox, 0, "warn", "TRACES_KEY is not set");
    sandbox.config("[otlp]\nendpoint = 'collector:4318'");
    doctor::expect(&sandbox, 1, "fail", "must start with http://");
}
