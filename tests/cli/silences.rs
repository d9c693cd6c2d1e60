//! Silences stop pages, and nothing else.

use std::fs;

use serde_json::{Value, json};

use crate::doctor;
use crate::incidents::{record, start_storm, the_incident};
use crate::support::{Endpoint, Guard, Sandbox, Terminal, assert_mentions, call_line, output, scrape, wait_until};

/// A machine whose one route is a webhook that also hears of resolutions.
fn with_pager() -> (Sandbox, Endpoint) {
    let (sandbox, pager) = (Sandbox::new(), Endpoint::new());
    sandbox.config(&format!("[[paging.routes]]\nkind = 'webhook'\nurl = '{}'\nsend_resolved = true", pager.url));
    (sandbox, pager)
}

/// Sets a silence, and returns its id.
#[track_caller]
fn silence(sandbox: &Sandbox, filter: &str, duration: &str) -> String {
    sandbox.json(&["silence", filter, "--for", duration, "--yes"])["target"].as_str().unwrap().to_owned()
}

/// The incident, once the pager has decided to keep its page back.
#[track_caller]
fn silenced_incident(sandbox: &Sandbox) -> Value {
    wait_until("a page to be kept back", || record(&the_incident(sandbox)).contains("silenced by"));
    the_incident(sandbox)
}

#[test]
fn a_silenced_incident_is_filed_and_shown_and_pages_when_the_silence_is_undone() {
    let (sandbox, pager) = with_pager();
    let set = ["silence", "tenant:acme server:shop", "--for", "1h", "--reason", "a drill"];
    assert_mentions(&sandbox.run(&set).exited(1).stderr, &["pass --yes"]);
    let id = sandbox.json(&[&set[..], &["--yes"]].concat())["target"].as_str().unwrap().to_owned();
    start_storm(&sandbox, "job", "unattended", 12).finish().exited(124);

    let incident = silenced_incident(&sandbox);
    assert_eq!([&incident["status"], &incident["silenced"]], [&json!("open"), &json!(true)]);
    assert_mentions(&sandbox.run(&["incidents", "--filter", "status:silenced"]).success().stdout, &["silenced", "job"]);
    let listed = &sandbox.json(&["silence", "--list"])[0];
    assert_eq!(
        [&listed["id"], &listed["filter"], &listed["reason"]],
        [id.as_str(), "tenant:acme server:shop", "a drill"]
    );
    assert_eq!(listed["until"], incident["silenced_until"]);
    doctor::expect(&sandbox, 0, "warn", "silenced `tenant:acme server:shop`");
    let watch = Guard::spawn(&mut sandbox.command(&["watch", "--metrics", "127.0.0.1:0"]));
    wait_until("the metric", || scrape(&watch).contains("mcpops_silences 1"));
    let counts = ["silenced{severity=\"critical\"} 1", "unacknowledged{severity=\"critical\"} 0"];
    assert_mentions(&scrape(&watch), &counts);
    drop(watch);
    assert!(pager.is_idle());

    assert_mentions(&sandbox.run(&["silence", "--undo", &id]).success().stdout, &[incident["id"].as_str().unwrap()]);
    assert_eq!(pager.serve(200, &[], "").json()["incident"]["id"], incident["id"]);
    assert_eq!((sandbox.json(&["silence", "--list"]), &the_incident(&sandbox)["silenced"]), (json!([]), &json!(false)));
    let audit = sandbox.json(&["audit", "--filter", &format!("target:{id}")]).to_string();
    assert_mentions(&audit, &["\"silence\"", "\"unsilence\"", "a drill", "tenant:acme server:shop"]);
}

#[test]
fn an_incident_that_outlasts_its_silence_pages_then_with_no_watch() {
    let (sandbox, pager) = with_pager();
    let id = silence(&sandbox, "session:job", "1h");
    let _run = start_storm(&sandbox, "job", "interactive", 3);
    let incident = silenced_incident(&sandbox);
    silence(&sandbox, "*", "3s");
    let until = sandbox.json(&["silence", "--list"])[0]["until"].clone();
    sandbox.run(&["silence", "--undo", &id]).success();
    assert_eq!(pager.serve(200, &[], "").json()["incident"]["id"], incident["id"]);
    assert!(
        until
            .as_str()
            .is_none_or(|until| chrono::Utc::now() >= until.parse::<chrono::DateTime<chrono::Utc>>().unwrap())
    );
    assert_eq!(sandbox.json(&["silence", "--list"]), json!([]));
}

#[test]
fn an_incident_that_ends_within_its_silence_never_pages() {
    let (sandbox, pager) = with_pager();
    let id = silence(&sandbox, "category:error_storm", "1h");
    let _run = start_storm(&sandbox, "job", "interactive", 3);
    sandbox.run(&["incidents", "resolve", silenced_incident(&sandbox)["id"].as_str().unwrap()]).success();
    sandbox.run(&["silence", "--undo", &id]).success();
    wait_until("the spool to empty", || fs::read_dir(sandbox.state().join("pages")).unwrap().next().is_none());
    assert!(pager.is_idle());
}

#[test]
fn a_page_that_was_sent_still_gets_its_resolution() {
    let (sandbox, pager) = with_pager();
    silence(&sandbox, "tenant:hooli", "1h");
    let _run = start_storm(&sandbox, "job", "interactive", 3);
    let id = pager.serve(200, &[], "").json()["incident"]["id"].as_str().unwrap().to_owned();
    let plan = sandbox.run(&["silence", "tenant:acme", "--for", "1h", "--yes"]).success().stdout;
    assert_mentions(&plan, &["silences 1 open incident", &id]);
    sandbox.run(&["incidents", "resolve", &id]).success();
    assert_mentions(&pager.serve(200, &[], "").json().to_string().to_lowercase(), &["resolved", &id]);
}

#[test]
fn one_tenants_silence_does_not_hide_a_fault_that_hits_another() {
    let (sandbox, pager) = with_pager();
    sandbox.write("work/calls", call_line(1, "fetch"));
    let denying = r#"while read -r _; do echo '{"jsonrpc":"2.0","id":1,"error":{"code":-32001,"message":"401 Unauthorized: invalid API key"}}'; done"#;
    sandbox.write("work/server", denying);
    let meet_dead_key = |tenant: &str| {
        let agent = r#"for _ in 1 2 3; do "$0" wrap --name crm -- sh server <calls; done"#;
        let flags = ["run", "--session", tenant, "--tenant", tenant, "--profile", "interactive"];
        output(&mut sandbox.around_script(&flags, agent));
    };
    silence(&sandbox, "tenant:acme", "1h");
    meet_dead_key("acme");
    let incident = silenced_incident(&sandbox);
    meet_dead_key("hooli");
    assert_eq!(pager.serve(200, &[], "").json()["incident"]["id"], incident["id"]);
    assert_eq!(the_incident(&sandbox)["silenced"], false);

    let plan = sandbox.run(&["silence", "session:acme", "--for", "1h", "--yes"]).success().stdout;
    assert_mentions(&plan, &["silences no incident", "sessions that it does not match"]);
    silence(&sandbox, "tenant:hooli", "1h");
    assert_eq!(the_incident(&sandbox)["silenced"], true);
}

#[test]
fn a_silence_keeps_an_old_page_alive_and_follows_its_sessions_rename() {
    let (sandbox, pager) = with_pager();
    let id = silence(&sandbox, "session:job", "3d");
    start_storm(&sandbox, "job", "unattended", 12).finish();
    let incident = silenced_incident(&sandbox);
    start_storm(&sandbox, "job", "unattended", 12).finish();
    let all = sandbox.json(&["incidents", "--filter", "job:job status:silenced"]);
    assert_eq!([&all[0]["session"], &all[1]["session"]], ["job", "job.1"]);

    let spooled = sandbox.state().join(format!("pages/{}.jsonl", incident["id"].as_str().unwrap()));
    let long_ago = (chrono::Utc::now() - chrono::Duration::days(2)).to_rfc3339();
    let aged = fs::read_to_string(&spooled).unwrap().replace(incident["time"].as_str().unwrap(), &long_ago);
    fs::rename(sandbox.write("aged", aged), spooled).unwrap();
    assert!(pager.is_idle());
    sandbox.run(&["silence", "--undo", &id]).success();
    let paged = [(); 2].map(|()| pager.serve(200, &[], "").json()["incident"]["id"].clone());
    assert!(paged.contains(&incident["id"]), "{paged:?}");
}

#[test]
fn a_damaged_silence_silences_nothing_and_is_reported() {
    let (sandbox, pager) = with_pager();
    let ids = ["*", "*"].map(|filter| silence(&sandbox, filter, "1h"));
    let [torn, emptied] = ids.each_ref().map(|id| sandbox.state().join(format!("silences/{id}.json")));
    fs::write(&torn, &fs::read(&torn).unwrap()[..40]).unwrap();
    fs::write(&emptied, fs::read_to_string(&emptied).unwrap().replace('*', "")).unwrap();
    let _run = start_storm(&sandbox, "job", "interactive", 3);
    pager.serve(200, &[], "");
    assert_mentions(&sandbox.run(&["silence", "--list"]).success().stderr, &[&ids[0], &ids[1], "silences nothing"]);
    doctor::expect(&sandbox, 0, "warn", "silences nothing");
    sandbox.run(&["silence", "--undo", &ids[0]]).success();
    assert!(!torn.exists());
}

#[test]
fn bad_input_is_refused_and_silences_nothing() {
    let sandbox = Sandbox::new();
    let cases: [(&[&str], &str); 9] = [
        (&["", "--for", "1h"], "the filter is empty"),
        (&[" ! ", "--for", "1h"], "the filter is empty"),
        (&["tennant:acme", "--for", "1h"], "did you mean tenant?"),
        (&["cost>1", "--for", "1h"], "there is no field"),
        (&["*"], "--for"),
        (&["*", "--for", "60"], "with its unit"),
        (&["*", "--for", "0s"], "from 1 second to 30 days"),
        (&["*", "--for", "31d"], "from 1 second to 30 days"),
        (&["*", "--for", "1h", "--list"], "cannot be used with"),
    ];
    for (args, complaint) in cases {
        assert_mentions(&sandbox.run(&[&["silence", "--yes"], args].concat()).exited(2).stderr, &[complaint]);
    }
    sandbox.write(sandbox.state().join("retention.json"), "{}");
    for id in ["abc", "../retention", ""] {
        assert_mentions(&sandbox.run(&["silence", "--undo", id]).exited(1).stderr, &["there is no silence"]);
    }
    let own = output(&mut sandbox.around_script(&["run"], "$0 silence '*' --for 1h --yes"));
    assert_mentions(&own.stderr, &["runs inside session"]);
    assert_eq!(sandbox.json(&["silence", "--list"]), json!([]));
}

#[test]
fn the_console_sets_shows_and_ends_a_silence() {
    let sandbox = Sandbox::new();
    let _run = start_storm(&sandbox, "job", "interactive", 3);
    let mut console = Terminal::spawn(&sandbox.command(&[]));
    console.wait_for("1 open incident");
    console.send("3m\r\r");
    console.wait_for("It silences 1 open incident");
    console.send("y");
    console.wait_until("the header", |screen| screen.lines().next().unwrap().contains("1 silence"));
    assert_eq!(the_incident(&sandbox)["silenced"], true);
    console.send("m\r\r");
    console.wait_for("End silence");
    console.send("y");
    console.wait_until("the header", |screen| !screen.lines().next().unwrap().contains("silence"));
}

#[test]
fn a_silence_covers_a_tenant_under_any_of_its_names() {
    for (filter, is_silenced) in [("tenant:main", true), ("!tenant:main", false)] {
        let sandbox = Sandbox::new();
        sandbox.config("tenants.aliases.main = ['acme']");
        silence(&sandbox, filter, "1h");
        start_storm(&sandbox, "job", "unattended", 12).finish().exited(124);
        assert_eq!(the_incident(&sandbox)["silenced"], is_silenced, "{filter}");
    }
}
