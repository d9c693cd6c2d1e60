//! A rollback as an MCP client: rate limits, redirects and tasks.

use std::time::{Duration, Instant};

use super::*;
use crate::support::Endpoint;

#[test]
fn retry_after_is_obeyed_on_the_handshake_the_read_and_the_write() {
    std::thread::scope(|scope| {
        for name in ["server/discover", "initialize", "notifications/initialized", "get", "put"] {
            scope.spawn(move || {
                let catalog = Catalog::after_one_write();
                (0..2).for_each(|_| catalog.intercept(name));
                let mut rollback = catalog.start_rollback();
                let (first, asked_at) = (catalog.intercepted(), Instant::now());
                first.http(429, &["Retry-After: 2"], "");
                let second = catalog.intercepted();
                assert!(asked_at.elapsed() >= Duration::from_secs(2), "{name}");
                second.http(503, &["Retry-After: 1"], "");
                rollback.finish().success();
                assert_eq!(catalog.get(1), "old");
            });
        }
    });
}

#[test]
fn a_wait_past_the_limit_ends_the_run_without_another_call() {
    let catalog = Catalog::new();
    (1..=2).for_each(|sku| catalog.write(sku, "new", "new", done));
    catalog.hold();
    catalog.intercept("get");
    let mut rollback = catalog.start_rollback();
    let date = (chrono::Utc::now() + Duration::from_mins(150)).format("Retry-After: %a, %d %b %Y %T GMT");
    catalog.intercepted().http(429, &[&date.to_string()], "");
    assert_mentions(&rollback.finish().exited(1).stdout, &["2 not restored", "asks for a wait of 2"]);
    assert_eq!(catalog.count("get"), 5);
}

#[test]
fn an_edit_made_while_a_rollback_waits_stays() {
    let catalog = Catalog::after_one_write();
    catalog.intercept("put");
    let mut rollback = catalog.start_rollback();
    let write = catalog.intercepted();
    catalog.set(1, "by hand");
    write.http(429, &["Retry-After-Ms: 10"], "");
    assert_mentions(&rollback.finish().success().stdout, &["1 skipped as changed"]);
    assert_eq!(catalog.get(1), "by hand");
}

#[test]
fn a_redirect_is_followed_only_within_the_origin() {
    let (catalog, elsewhere) = (Catalog::after_one_write(), Endpoint::new());
    catalog.sandbox.set_env("KEY", "dummy");
    catalog.configure("headers = { X-Api-Key = { env = 'KEY' } }", "");
    (0..3).for_each(|_| catalog.intercept("put"));
    let mut rollback = catalog.start_rollback();
    catalog.intercepted().http(307, &["Location: /mcp/"], "");
    catalog.intercepted().http(301, &[&format!("Location: {}/v2", catalog.url)], "");
    let last = catalog.intercepted();
    assert!(last.message.head.starts_with("POST /mcp/v2 "));
    assert_eq!(last.message.header("x-api-key"), Some("dummy"));
    last.http(307, &[&format!("Location: {}/mcp", elsewhere.url)], "");
    assert_mentions(&rollback.finish().exited(1).stdout, &["another origin"]);
    assert!(elsewhere.is_idle());
}

#[test]
fn a_rollbacks_own_write_may_have_to_run_as_a_task() {
    let catalog = Catalog::after_one_write();
    (0..2).for_each(|_| catalog.intercept("put"));
    let mut rollback = catalog.start_rollback();
    catalog.intercepted().error(-32021, "this tool needs tasks");
    let second = catalog.intercepted();
    assert_mentions(&second.message.json().to_string(), &["io.modelcontextprotocol/tasks"]);
    second.start_task("a");
    wait_until("a poll", || catalog.count("tasks/get") > 0);
    catalog.set(1, "old");
    catalog.end_task("a", "completed");
    assert_mentions(&rollback.finish().success().stdout, &["1 write restored"]);
}
