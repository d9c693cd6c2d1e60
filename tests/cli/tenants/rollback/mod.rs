//! Rollbacks of writes that race with a person, end late, or never report their end.

mod catalog;
mod client;

use rustix::process::Signal;
use serde_json::json;

use self::catalog::{Catalog, Request};
use crate::support::{Guard, StandIn, assert_mentions, text_result, wait_until};

const IMPATIENT: &str = "timeout_seconds = 2";

fn done(request: Request) {
    request.say("done");
}

fn rejected(request: Request) {
    request.result(text_result("conflict", true));
}

impl Catalog {
    fn after_one_write() -> Catalog {
        let catalog = Catalog::new();
        catalog.write(1, "new", "new", done);
        catalog.hold();
        catalog
    }

    fn start_rollback(&self) -> Guard {
        Guard::spawn(&mut self.sandbox.command(&["rollback", "job", "--yes"]))
    }
}

#[test]
fn a_persons_edit_during_a_write_stays_and_is_listed() {
    let catalog = Catalog::new();
    catalog.write(1, "new", "by hand", rejected);
    catalog.write(2, "new", "by hand", done);
    catalog.write(3, "new", "by hand", |request| request.say(r#"{"text": "by hand"}"#));
    catalog.write(4, "new", "by hand", drop);
    catalog.configure(IMPATIENT, "");
    catalog.hold();
    let report = catalog.roll_back().exited(1).stdout;
    assert_mentions(&report, &["0 writes restored", "3 skipped as uncertain", "by hand:\n  sku=3\n  sku=2\n  sku=1"]);
    assert_eq!(catalog.count("put"), 4);
}

#[test]
fn a_write_that_landed_is_restored_whatever_became_of_its_reply() {
    let catalog = Catalog::new();
    catalog.write(1, "new", "new", rejected);
    catalog.write(2, "new", "new", drop);
    catalog.write(3, "new", "new", |request| request.http(504, &[], ""));
    let (agent, _request) = catalog.start_write(4, "new");
    catalog.set(4, "new");
    drop(agent);
    catalog.hold();
    assert_mentions(&catalog.roll_back().success().stdout, &["4 writes restored"]);
    assert_eq!([1, 2, 3, 4].map(|sku| catalog.get(sku)), ["old"; 4]);
}

#[test]
fn a_rejected_write_that_a_person_then_makes_is_theirs() {
    let catalog = Catalog::new();
    catalog.write(1, "new", "old", rejected);
    catalog.write(2, "new", "old", |request| request.http(409, &[], "conflict"));
    catalog.write(3, "new", "new", done);
    [1, 2].into_iter().for_each(|sku| catalog.set(sku, "new"));
    catalog.hold();
    catalog.roll_back().success();
    assert_eq!([1, 2, 3].map(|sku| catalog.get(sku)), ["new", "new", "old"]);
}

#[test]
fn a_normalised_write_is_recognised_and_a_rewritten_one_needs_the_setting() {
    let catalog = Catalog::new();
    catalog.write(1, " new  text\r\n", "NEW TEXT", done);
    catalog.write(2, "new", "<p>new</p>", |request| request.say(r#"{"text": "<p>new</p>"}"#));
    catalog.write(3, "new", "neu", done);
    catalog.write(4, "new", "new", done);
    catalog.set(4, "New");
    catalog.hold();
    assert_mentions(&catalog.roll_back().exited(1).stdout, &["2 writes restored", "1 skipped as uncertain"]);
    assert_eq!([1, 2, 3, 4].map(|sku| catalog.get(sku)), ["old", "old", "neu", "New"]);
    catalog.configure("", "rewrites = true");
    catalog.roll_back().success();
    assert_eq!([3, 4].map(|sku| catalog.get(sku)), ["old", "New"]);
}

#[test]
fn an_old_value_that_the_server_alters_is_never_called_verified() {
    let catalog = Catalog::after_one_write();
    catalog.intercept("put");
    let mut rollback = catalog.start_rollback();
    let request = catalog.intercepted();
    catalog.set(1, "OLD");
    done(request);
    for report in [rollback.finish(), catalog.roll_back()] {
        assert_mentions(&report.exited(1).stdout, &["reads differently"]);
    }
}

#[test]
fn a_person_who_goes_back_to_an_earlier_write_keeps_it() {
    let catalog = Catalog::new();
    ["first", "second", "third"].into_iter().for_each(|text| catalog.write(1, text, text, done));
    catalog.set(1, "first");
    catalog.hold();
    assert_mentions(&catalog.roll_back().success().stdout, &["3 skipped as changed"]);
    assert_eq!(catalog.get(1), "first");
}

#[test]
fn a_write_in_flight_is_waited_for_or_left_open() {
    let catalog = Catalog::new();
    catalog.write(2, "new", "new", done);
    catalog.write(1, "first", "first", done);
    let (_agent, request) = catalog.start_write(1, "second");
    catalog.hold();
    catalog.configure(IMPATIENT, "");
    assert_mentions(&catalog.roll_back().exited(1).stdout, &["1 write restored", "2 still open"]);
    catalog.configure("", "");
    let mut rollback = catalog.start_rollback();
    wait_until("its plan", || (rollback.stdout() + &rollback.stderr()).contains("waits for 1 write in flight"));
    catalog.set(1, "second");
    done(request);
    assert_mentions(&rollback.finish().success().stdout, &["2 writes restored"]);
    assert_eq!(catalog.get(1), "old");
}

#[test]
fn a_write_that_may_land_late_stays_open_until_it_has() {
    let catalog = Catalog::new();
    catalog.write(1, "new", "old", drop);
    catalog.write(2, "new", "old", |request| request.error(-32603, "the database timed out"));
    catalog.write(3, "new", "old", done);
    drop(catalog.start_write(4, "new").0);
    catalog.hold();
    catalog.configure(IMPATIENT, "");
    assert_mentions(&catalog.roll_back().exited(1).stdout, &["0 writes restored", "4 still open"]);
    (1..=4).for_each(|sku| catalog.set(sku, "new"));
    assert_mentions(&catalog.roll_back().success().stdout, &["4 writes restored"]);
    assert_eq!([1, 2, 3, 4].map(|sku| catalog.get(sku)), ["old"; 4]);
}

#[test]
fn a_task_is_read_back_when_it_ends_though_the_agent_never_polls() {
    let catalog = Catalog::new();
    for (sku, id) in [(1, "a"), (2, "b"), (3, "c"), (4, "d")] {
        catalog.write(sku, "new", "old", |request| request.start_task(id));
    }
    catalog.hold();
    catalog.configure(IMPATIENT, "");
    assert_mentions(&catalog.roll_back().exited(1).stdout, &["4 still open"]);
    [(1, "NEW"), (2, "new"), (4, "new")].into_iter().for_each(|(sku, text)| catalog.set(sku, text));
    for (id, status) in [("a", "completed"), ("b", "failed"), ("c", "failed"), ("d", "cancelled")] {
        catalog.end_task(id, status);
    }
    catalog.await_read_backs(4);
    assert_mentions(&catalog.roll_back().success().stdout, &["3 writes restored"]);
    assert_eq!([1, 2, 3, 4].map(|sku| catalog.get(sku)), ["old"; 4]);
}

#[test]
fn tasks_that_land_on_one_item_out_of_order_unwind() {
    let catalog = Catalog::new();
    ["first", "second"].into_iter().for_each(|id| catalog.write(1, id, "old", |request| request.start_task(id)));
    for (ended, id) in [(1, "second"), (2, "first")] {
        catalog.set(1, id);
        catalog.end_task(id, "completed");
        catalog.await_read_backs(ended);
    }
    catalog.hold();
    assert_mentions(&catalog.roll_back().success().stdout, &["2 writes restored"]);
    assert_eq!(catalog.get(1), "old");
}

#[test]
fn a_wrapped_servers_task_ends_with_the_agents_poll_and_keeps_no_tap_alive() {
    let sandbox = crate::support::Sandbox::new();
    let server = StandIn::new(&sandbox, "shop", &[]);
    sandbox.config(&server.config("stashes = [{ write = 'put', read = 'get', key = ['sku'] }]"));
    server.answer("call-get", &text_result("old", false));
    let mut agent = server.tapped("job", "interactive");
    for id in ["a", "b"] {
        server.answer("call-put", &json!({"task": {"taskId": id, "status": "working", "pollInterval": 600_000}}));
        agent.call("put", json!({"sku": id, "text": "new"}));
    }
    assert_eq!(server.calls("get"), 2);
    server.answer("unknown", &json!({"taskId": "a", "status": "completed"}));
    agent.request("tasks/get", json!({"taskId": "a"}));
    wait_until("the read back", || server.calls("get") == 3);
    server.answer("unknown", &json!({"taskId": "b", "status": "working"}));
    agent.child.finish().success();
}

#[test]
fn a_rollback_stops_when_its_tenant_is_purged() {
    for is_waiting in [false, true] {
        let catalog = Catalog::new();
        (1..=3).for_each(|sku| catalog.write(sku, "new", "new", done));
        catalog.proxy.process.process().signal(Signal::TERM);
        catalog.sandbox.session_when("job", "to end", |row| row["state"] != "running");
        catalog.intercept("get");
        let mut rollback = catalog.start_rollback();
        let mut read = Some(catalog.intercepted());
        read.take_if(|_| is_waiting).into_iter().for_each(|read| read.http(429, &["Retry-After: 600"], ""));
        catalog.sandbox.run(&["purge", "acme", "--confirm", "acme"]).success();
        read.into_iter().for_each(|read| read.say(r#"{"text": "new"}"#));
        assert_mentions(&rollback.finish().exited(1).stdout, &["3 left as their tenant is retired"]);
        assert_eq!(catalog.count("put"), 3);
        assert!(!catalog.sandbox.state().join("sessions/job/content/tenant-acme").exists());
    }
}
