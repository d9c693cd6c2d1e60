//! Five outages, each of which must be named with its category.

use serde_json::json;

use super::Proxy;
use crate::support::{Sandbox, StandIn, assert_mentions, text_result, tool, wait_until};

/// The text of the one incident that the server has, which must be of this category.
#[track_caller]
fn incident(sandbox: &Sandbox, server: &str, category: &str) -> String {
    let incidents = sandbox.json(&["incidents"]);
    let own: Vec<_> = incidents.as_array().unwrap().iter().filter(|incident| incident["server"] == server).collect();
    assert_eq!(own.iter().map(|incident| &incident["category"]).collect::<Vec<_>>(), [category], "{incidents:#}");
    std::fs::read_to_string(own[0]["path"].as_str().unwrap()).unwrap()
}

#[test]
fn each_outage_is_named_with_its_category() {
    let sandbox = Sandbox::new();
    let page = |format| [tool("get_page", "page", json!({"type": "string", "pattern": format}))];
    let pages = StandIn::new(&sandbox, "pages", &page("^[0-9]+$"));
    let contacts = StandIn::new(&sandbox, "contacts", &[tool("save", "name", json!({"type": "string"}))]);
    let (mail, search) = (StandIn::new(&sandbox, "mail", &[]), StandIn::new(&sandbox, "search", &[]));
    sandbox.config(&[pages.config(""), contacts.config(""), mail.config("auth_probe = 'whoami'")].concat());

    pages.tapped("before", "unattended");
    contacts.tapped("before", "unattended");
    pages.set_tools(&page("^[0-9a-f-]{36}$"));
    contacts.set_tools(&[tool("save", "person", json!({"type": "object"}))]);
    mail.answer("call-whoami", &text_result("401 Unauthorized: the API key was revoked", true));
    sandbox.run(&["preflight"]).exited(1);
    assert_mentions(&incident(&sandbox, "pages", "schema_drift"), &["get_page input.page: pattern"]);
    assert_mentions(
        &incident(&sandbox, "contacts", "schema_drift"),
        &["input.name: was removed", "input.person: is new and required"],
    );
    assert_mentions(&incident(&sandbox, "mail", "auth"), &["rotated"]);

    let (mut first, mut second) = (search.tapped("first", "unattended"), search.tapped("second", "unattended"));
    search.answer("call-crawl", &text_result(r#"{"code":"RATE_LIMITED","retry_after_seconds":30}"#, true));
    first.call("crawl", json!({}));
    let params = json!({"name": "lookup", "_meta": {"progressToken": 1}});
    second.send(&json!({"jsonrpc": "2.0", "id": 9, "method": "tools/call", "params": params}));
    assert_mentions(&second.receive().to_string(), &["search is rate limited, so all sessions wait"]);
    assert_eq!(search.calls("lookup"), 0);
    incident(&sandbox, "search", "rate_limit");

    let payments = Proxy::start(&sandbox, &["--name", "payments", "--webhook"]);
    let event = json!({"type": "paid", "amount": 5});
    payments.exchange(&["X-Signature: abc"], &event, (200, &[], ""));
    wait_until("the first delivery to be learned", || sandbox.stored_text().contains("x-signature"));
    payments.exchange(&["X-Signature-256: abc"], &event, (401, &[], ""));
    wait_until("the fifth incident", || sandbox.incident_categories().len() == 5);
    assert_mentions(&incident(&sandbox, "payments", "schema_drift"), &["x-signature", "x-signature-256"]);
}
