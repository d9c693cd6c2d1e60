//! An incident reaches a person with no console open, through pagers that also fail and throttle.

mod content;
mod groups;
mod outages;
pub mod pager;

use std::fs;

use rustix::process::Signal;

use crate::incidents::{record, start_storm, the_incident};
use crate::support::{Endpoint, Guard, Sandbox, assert_mentions, wait_until};

fn slack(endpoint: &Endpoint) -> String {
    format!("[[paging.routes]]\nkind = 'slack'\nurl = '{}/SECRET'\n", endpoint.url)
}

fn pagerduty(endpoint: &Endpoint) -> String {
    format!("[[paging.routes]]\nkind = 'pagerduty'\nrouting_key = 'KEY'\nurl = '{}'\n", endpoint.url)
}

fn wait_for_empty_spool(sandbox: &Sandbox) {
    wait_until("the spool to empty", || fs::read_dir(sandbox.state().join("pages")).unwrap().next().is_none());
}

#[test]
fn a_page_outlives_the_kill_that_it_reports_and_is_retried() {
    let (sandbox, pager) = (Sandbox::new(), Endpoint::new());
    sandbox.config(&slack(&pager));
    // The run ends while the pager has not even been asked to answer.
    let stderr = start_storm(&sandbox, "@channel", "unattended", 12).finish().exited(124).stderr;
    assert_mentions(&stderr, &["no process of it is left"]);
    pager.serve(500, &[], "");
    pager.serve(429, &["Retry-After: 0"], "");
    let page = pager.serve(200, &[], "ok").json();
    let text = page["text"].as_str().unwrap();
    assert_mentions(text, &["[critical]", "shop/fetch", "mcpops incidents ack"]);
    assert!(!text.contains("@channel") && !text.contains("PAYLOAD"), "{text}");
    pager::resolve(&sandbox, &the_incident(&sandbox));
    pager.serve(200, &[], "ok");
    wait_for_empty_spool(&sandbox);
    assert_mentions(&record(&the_incident(&sandbox)), &["HTTP 500", "paged route 1 (slack)"]);
    assert!(pager.is_idle() && !sandbox.stored_text().contains("SECRET"));
}

#[test]
fn a_rejected_page_is_not_retried_but_goes_to_the_next_route() {
    let (sandbox, archived, hook) = (Sandbox::new(), Endpoint::new(), Endpoint::new());
    sandbox.write("home/token", "TOKEN\n");
    let webhook = format!(
        "[[paging.routes]]\nkind = 'webhook'\nurl = '{}'\nheaders.Authorization = {{ file = '~/token', prefix = 'Bearer ' }}",
        hook.url
    );
    sandbox.config(&(slack(&archived) + &webhook));
    let _run = start_storm(&sandbox, "job", "interactive", 3);
    archived.serve(410, &[], "channel_is_archived");
    let page = hook.serve(204, &[], "");
    assert_eq!(page.header("authorization"), Some("Bearer TOKEN"));
    assert_eq!([&page.json()["incident"]["session"], &page.json()["incident"]["category"]], ["job", "error_storm"]);
    wait_for_empty_spool(&sandbox);
    assert!(archived.is_idle());
    assert_mentions(&record(&the_incident(&sandbox)), &["rejected the page: HTTP 410 channel_is_archived"]);
}

#[test]
fn watch_escalates_until_someone_acknowledges_and_pagerduty_hears_of_it() {
    let (sandbox, muted, duty, boss) = (Sandbox::new(), Endpoint::new(), Endpoint::new(), Endpoint::new());
    let config = |seconds| {
        sandbox.config(&format!(
            "paging.escalate_after_seconds = {seconds}\n{}{}{}",
            slack(&muted),
            pagerduty(&duty),
            slack(&boss)
        ))
    };
    config(600);
    let _run = start_storm(&sandbox, "job", "interactive", 3);
    muted.serve(200, &[], "ok");
    assert_mentions(&sandbox.run(&["doctor"]).stdout, &["it is not running", "may not escalate"]);

    config(0);
    let mut watch = Guard::spawn(&mut sandbox.command(&["watch"]));
    let mut connection = duty.accept();
    let trigger = connection.receive().json();
    assert_eq!(
        [&trigger["routing_key"], &trigger["event_action"], &trigger["payload"]["severity"]],
        ["KEY", "trigger", "critical"]
    );
    assert_mentions(trigger["payload"]["summary"].as_str().unwrap(), &["UNACKNOWLEDGED", "job"]);
    assert_mentions(&sandbox.run(&["watch"]).exited(1).stderr, &["already runs"]);
    let id = the_incident(&sandbox)["id"].as_str().unwrap().to_owned();
    sandbox.run(&["incidents", "ack", &id]).success();
    connection.send_message("HTTP/1.1 202 X\r\nConnection: close", &[], b"{}");
    assert_eq!(duty.serve(202, &[], "{}").json()["event_action"], "acknowledge");
    sandbox.run(&["incidents", "resolve", &id]).success();
    assert_mentions(muted.serve(200, &[], "ok").json()["text"].as_str().unwrap(), &["[resolved]"]);
    let resolve = duty.serve(202, &[], "{}").json();
    assert_eq!((resolve["event_action"].as_str(), &resolve["dedup_key"]), (Some("resolve"), &trigger["dedup_key"]));
    wait_for_empty_spool(&sandbox);
    assert!(boss.is_idle());
    watch.process().signal(Signal::TERM);
    assert_mentions(&watch.finish().success().stderr, &["escalated to route 2 (pagerduty)"]);
}

#[test]
fn a_page_whose_sender_was_killed_goes_out_after_a_restart() {
    let sandbox = Sandbox::new();
    let script = format!(
        "cd {}; if [ -e restarted ]; then cat >page; else echo $PPID >sender; exit 1; fi",
        sandbox.work().display()
    );
    sandbox.config(&format!("[[paging.routes]]\nkind = 'command'\ncommand = ['sh', '-c', '{script}']"));
    let _run = start_storm(&sandbox, "job", "interactive", 3);
    let sender = sandbox.process_in("sender");
    sender.signal(Signal::KILL);
    sender.wait_gone();
    sandbox.write("work/restarted", "");
    let _watch = Guard::spawn(&mut sandbox.command(&["watch"]));
    assert_mentions(&sandbox.written("page"), &[r#""category":"error_storm""#]);
}

#[test]
fn doctor_tries_every_route() {
    let (sandbox, good, bad) = (Sandbox::new(), Endpoint::new(), Endpoint::new());
    sandbox.config(&(slack(&good) + &pagerduty(&bad)));
    let mut doctor = Guard::spawn(&mut sandbox.command(&["doctor", "--test-page"]));
    let text = good.serve(200, &[], "ok").json()["text"].as_str().unwrap().to_owned();
    assert_mentions(&text, &["test page", "no person is needed"]);
    assert!(!text.contains("mcpops incidents"), "{text}");
    bad.serve(400, &[], "{}");
    assert_mentions(
        &doctor.finish().exited(1).stdout,
        &["route 1 (slack): it took the test page", "route 2 (pagerduty): HTTP 400"],
    );
}
