//! A purge erases the tenant's content that mcpops stored under another name, or under none.

use std::fs::File;

use serde_json::{Value, json};

use super::{assert_shown, purge, rows, with_job};
use crate::support::{Sandbox, StandIn, assert_mentions, text_result};
use crate::transcripts::{claude, journal, linked};

fn store(sandbox: &Sandbox, session: &str, folder: &str, excerpts: &[(u64, &str)]) {
    let line = |(id, text): &(u64, &str)| format!("{}\n", json!({"id": id, "side": "response", "text": text}));
    let path = sandbox.state().join(format!("sessions/{session}/content/{folder}/excerpts.jsonl"));
    sandbox.write(path, excerpts.iter().map(line).collect::<String>());
}

#[track_caller]
fn assert_stored(sandbox: &Sandbox, kept: &[&str], erased: &[&str]) {
    let stored = sandbox.stored_text();
    assert_mentions(&stored, kept);
    assert!(erased.iter().all(|word| !stored.contains(word)), "{stored}");
}

#[test]
fn what_a_hook_copied_from_a_resumed_or_forked_conversation_is_erased() {
    let sandbox = with_job("acme");
    for (id, rows) in [
        ("talk", rows(1, "zebra", None)),
        ("fork", [rows(1, "zebra", None), rows(100, "okapi", None)].concat()),
        ("unrelated", rows(200, "gecko", None)),
    ] {
        let path = claude(&sandbox, id, &rows);
        let event = json!({"hook_event_name": "Stop", "session_id": id, "transcript_path": path, "cwd": "/srv/shop"});
        let event = File::open(sandbox.write("event.json", event.to_string())).unwrap();
        assert!(sandbox.command(&["hook", "claude"]).stdin(event).output().unwrap().status.success());
    }
    assert_stored(&sandbox, &["zebra", "okapi", "gecko"], &[]);
    purge(&sandbox);
    assert_stored(&sandbox, &["gecko"], &["zebra", "okapi"]);
}

#[test]
fn another_tenants_session_loses_only_what_it_copied_from_the_tenants_time() {
    let sandbox = with_job("acme");
    let call = |id: u64| json!({"observed": [{"id": id, "server": "shop", "name": "get"}, {"id": id}]});
    let events = [(50, json!({"opened": {"tenant": "bolt"}})), (50, linked(&sandbox, 0)), (2, call(1)), (61, call(2))];
    journal(&sandbox, "next", &events);
    store(&sandbox, "next", "tenant-bolt", &[(1, "okapi"), (2, "gecko")]);
    purge(&sandbox);
    assert_stored(&sandbox, &["gecko"], &["okapi"]);
}

#[test]
fn the_tenants_session_loses_what_was_filed_under_no_tenant_or_an_unknown_id() {
    let sandbox = with_job("acme");
    sandbox.config("[tenants]\naliases = { bolt = ['b0'] }");
    claude(&sandbox, "talk", &rows(1, "zebra", Some("oauth-app")));
    let folders =
        [("no-tenant", "okapi"), ("tenant-oauth-app", "tapir"), ("tenant-bolt", "gecko"), ("tenant-b0", "heron")];
    for (folder, word) in folders {
        store(&sandbox, "job", folder, &[(1, word)]);
    }
    purge(&sandbox);
    assert_stored(&sandbox, &["gecko", "heron"], &["okapi", "tapir"]);
    assert_shown(&sandbox, "job", "zebra", false);
}

#[test]
fn the_saved_result_and_image_of_a_request_that_names_the_tenant_are_erased() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.interactive]\nmax_result_bytes = 2000");
    let server = StandIn::new(&sandbox, "files", &[]);
    let mut agent = server.tapped("shared", "interactive");
    let image = |data: &str| json!({"content": [{"type": "image", "mimeType": "image/png", "data": data}]});
    let long = |word: &str| text_result(&format!("{}{word}", "row ".repeat(2000)), false);
    // The images hold "tapir!" and "heron!".
    let calls: [(&str, Value); 4] =
        [("bolt", image("aGVyb24h")), ("acme", image("dGFwaXIh")), ("acme", long("okapi")), ("bolt", long("gecko"))];
    for (folder, result) in calls {
        server.answer("call", &result);
        agent.call("read", json!({"path": format!("/srv/{folder}/notes")}));
    }
    assert_stored(&sandbox, &["okapi", "tapir!"], &[]);
    purge(&sandbox);
    assert_stored(&sandbox, &["gecko", "heron!"], &["okapi", "tapir!"]);
}
