//! An outage is one page, and a brief overload is none.

use std::net::TcpStream;

use serde_json::json;

use super::pager::{first_line, incidents, paged, pages, statuses};
use crate::support::{Endpoint, Peer, Sandbox, StandIn, assert_mentions, call_line, text_result, wait_until};

/// Sends a job's request through the meter, and has the provider answer it with this status.
fn ask(meter: &str, provider: &Endpoint, job: &str, model: &str, status: u16) {
    let mut client = Peer::new(TcpStream::connect(meter).unwrap());
    let headers = ["Host: localhost", &format!("Mcpops-Session: {job}"), &format!("x-api-key: {job}")];
    client.send_message("POST /v1/messages HTTP/1.1", &headers, json!({"model": model}).to_string().as_bytes());
    let answer = match status {
        200 => json!({"model": model, "stop_reason": "end_turn", "usage": {"input_tokens": 1, "output_tokens": 1}}),
        _ => json!({"error": {"type": "overloaded_error", "message": "PAYLOAD"}}),
    };
    provider.serve(status, &[], answer.to_string());
    client.receive();
}

#[test]
fn a_provider_that_only_answers_529_or_503_pages_once_until_it_is_back() {
    let (sandbox, provider) = (paged(""), Endpoint::new());
    let (_meter, address) = sandbox.meter(&provider.url, &[]);
    for (job, status) in [("a", 529), ("b", 503)] {
        (0..16).for_each(|_| ask(&address, &provider, job, "claude-opus-5", status));
    }
    let page = &pages(&sandbox, 1)[0];
    assert_mentions(first_line(page), &["STILL RUNNING", "the provider of claude-opus-5 is down"]);
    assert!(!page.to_string().contains("PAYLOAD"));
    ask(&address, &provider, "c", "claude-opus-5", 200);
    assert_eq!(statuses(&sandbox, 2), ["firing", "resolved"]);
    let [incident] = &incidents(&sandbox)[..] else { panic!("{:#?}", incidents(&sandbox)) };
    assert_eq!((&incident["category"], &incident["session_count"]), (&json!("unreachable"), &json!(2)));
}

#[test]
fn an_agent_that_falls_back_on_another_model_pages_nobody() {
    let (sandbox, provider) = (paged(""), Endpoint::new());
    let (_meter, address) = sandbox.meter(&provider.url, &[]);
    for _ in 0..6 {
        (0..3).for_each(|_| ask(&address, &provider, "a", "claude-opus-5", 529));
        ask(&address, &provider, "a", "claude-haiku-4-5", 200);
    }
    assert!(incidents(&sandbox).is_empty(), "{:#?}", incidents(&sandbox));
}

#[test]
fn jobs_that_fail_because_their_server_crashes_page_once() {
    let sandbox = paged("");
    sandbox.write("work/call", call_line(1, "find"));
    let client = "cat call; until [ -s answer$$ ]; do sleep 0.05; done";
    let agent = format!(r#"({client}) | "$0" wrap --name crm -- sh -c 'read -r call; exit 3' >answer$$; exit 1"#);
    let mut runs = Vec::new();
    for job in ["a", "b", "c"] {
        let mut run = sandbox.supervise(job, &agent);
        run.finish().exited(1);
        runs.push(run);
    }
    assert_mentions(first_line(&pages(&sandbox, 1)[0]), &["crm is down"]);
    let [incident] = &incidents(&sandbox)[..] else { panic!("{:#?}", incidents(&sandbox)) };
    assert_eq!(incident["session_count"], 3);
}

#[test]
fn a_job_that_leaves_a_call_open_does_not_blame_its_server() {
    let sandbox = paged("");
    sandbox.write("work/call", call_line(1, "find"));
    let mut run = sandbox.supervise("a", r#""$0" wrap --name crm -- sh -c 'cat >/dev/null' <call; exit 1"#);
    run.finish().exited(1);
    assert_mentions(first_line(&pages(&sandbox, 1)[0]), &["a: the run did not succeed"]);
}

#[test]
fn a_job_that_fails_after_the_outage_was_resolved_without_it_still_pages() {
    let sandbox = paged("");
    let server = StandIn::new(&sandbox, "crm", &[]);
    server.fail("call", -32603, "503 Service Unavailable");
    sandbox.write("work/call", call_line(1, "find"));
    let tap = format!(r#""$0" wrap --name crm -- {} <call"#, server.command().join(" "));
    let mut slow =
        sandbox.supervise("slow", &format!("{tap}; echo >called; until [ -e go ]; do sleep 0.05; done; exit 1"));
    sandbox.written("called");
    let mut quick = sandbox.supervise("quick", &format!("{tap}; exit 1"));
    quick.finish().exited(1);
    pages(&sandbox, 1);
    server.answer("call", &text_result("found", false));
    let mut later = sandbox.supervise("later", &tap);
    later.finish().success();
    assert_eq!(statuses(&sandbox, 2), ["firing", "resolved"]);
    sandbox.write("work/go", "");
    slow.finish().exited(1);
    assert_mentions(first_line(&pages(&sandbox, 3)[2]), &["slow: the run did not succeed"]);
}

/// A run that makes one call, and exits with 0 whatever the answer.
fn short_run(sandbox: &Sandbox, server: &[String]) {
    sandbox.write("work/call", call_line(1, "find"));
    let client = "cat call; until [ -s answer$$ ]; do sleep 0.05; done";
    let agent = format!(r#"({client}) | "$0" wrap --name crm -- {} >answer$$; true"#, shell_words::join(server));
    crate::support::output(&mut sandbox.around_script(&["run"], &agent)).success();
}

#[test]
fn short_runs_that_exit_with_0_add_up_to_an_outage() {
    let sandbox = paged("");
    let server = StandIn::new(&sandbox, "crm", &[]);
    let answer_runs = |runs, is_down| {
        match is_down {
            true => server.fail("call", -32603, "503 Service Unavailable"),
            false => server.answer("call", &text_result("found", false)),
        }
        (0..runs).for_each(|_| short_run(&sandbox, &server.command()));
    };
    // A success in another run starts the count again.
    [(3, true), (1, false), (3, true)].into_iter().for_each(|(runs, is_down)| answer_runs(runs, is_down));
    assert!(incidents(&sandbox).is_empty(), "{:#?}", incidents(&sandbox));
    answer_runs(2, true);
    let [incident] = &incidents(&sandbox)[..] else { panic!("{:#?}", incidents(&sandbox)) };
    assert_eq!((&incident["category"], &incident["session_count"]), (&json!("unreachable"), &json!(2)));
    answer_runs(1, false);
    assert_eq!(incidents(&sandbox)[0]["status"], "resolved");
}

#[test]
fn short_runs_that_go_on_with_another_tool_are_no_outage() {
    let sandbox = paged("");
    let server = StandIn::new(&sandbox, "web", &[]);
    for number in 0..5 {
        let mut agent = server.tapped(&format!("run{number}"), "unattended");
        server.answer("call", &text_result(&format!("HTTP 503 from site{number}"), true));
        agent.call("fetch", json!({}));
        server.answer("call", &text_result("saved", false));
        agent.call("save", json!({}));
        agent.child.finish().success();
    }
    assert!(incidents(&sandbox).is_empty(), "{:#?}", incidents(&sandbox));
}

#[test]
fn short_runs_whose_server_crashes_add_up_to_an_outage() {
    let sandbox = paged("");
    (0..4).for_each(|_| short_run(&sandbox, &["sh", "-c", "read -r call; exit 3"].map(str::to_owned)));
    assert_mentions(incidents(&sandbox)[0]["title"].as_str().unwrap(), &["crm is down"]);
}

#[test]
fn jobs_that_each_ask_a_failing_provider_once_add_up_to_an_outage() {
    let config = "profiles.interactive.error_window_seconds = 1\nprofiles.unattended.error_window_seconds = 1";
    let (sandbox, provider) = (paged(config), Endpoint::new());
    let (_meter, address) = sandbox.meter(&provider.url, &[]);
    let mut jobs = (0..).map(|number| format!("job{number}"));
    wait_until("an incident", || {
        ask(&address, &provider, &jobs.next().unwrap(), "claude-opus-5", 529);
        !incidents(&sandbox).is_empty()
    });
    assert_mentions(first_line(&pages(&sandbox, 1)[0]), &["the provider of claude-opus-5 is down"]);
    assert_eq!(incidents(&sandbox).len(), 1);
}

#[test]
fn many_jobs_that_retry_past_one_brief_overload_page_nobody() {
    let (sandbox, provider) = (paged(""), Endpoint::new());
    let (mut meter, address) = sandbox.meter(&provider.url, &[]);
    for status in [529, 529, 200] {
        (0..10).for_each(|job| ask(&address, &provider, &format!("job{job}"), "claude-opus-5", status));
    }
    meter.process().signal(rustix::process::Signal::TERM);
    meter.finish();
    assert!(incidents(&sandbox).is_empty(), "{:#?}", incidents(&sandbox));
}
