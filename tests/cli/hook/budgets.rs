//! Budgets where hooks are in the agent's path, and a transcript gives the cost.

use serde_json::{Value, json};

use super::{Host, denies, each_host, stops};
use crate::support::{Sandbox, Spender, monthly_budget};

#[test]
fn a_spent_budget_stops_the_built_in_calls_of_every_host() {
    each_host(|host| {
        host.sandbox.config(&monthly_budget("machine", 1.0));
        host.send(&host.prompt());
        assert_eq!(host.call(&host.shell("ls"), "a"), Value::Null);
        Spender::new(host.sandbox).spends(100, &[]);
        let answer = host.send(&host.shell("pwd"));
        assert!((denies(&answer) || stops(&answer)) && answer.to_string().contains("budget cap is spent"), "{answer}");
        host.sandbox.run(&["extend", "--budget", "cap", "--yes"]).success();
        host.send(&host.prompt());
        assert_eq!(host.call(&host.shell("id"), "b"), Value::Null);
    });
}

#[test]
fn a_response_counts_once_though_a_meter_and_two_conversations_report_it() {
    let sandbox = Sandbox::new();
    sandbox.config(&monthly_budget("machine", 0.06));
    let host = Host::new(&sandbox, "claude");
    Spender::new(&sandbox).spends(3, &["X-Id: msg_0"]);
    host.respond(&json!([]));
    assert_eq!(host.call(&host.shell("ls"), "a"), Value::Null);

    let fork = Host { conversation: "9f8e7d6c-fork", ..Host::new(&sandbox, "claude") };
    std::fs::copy(host.transcript(), fork.transcript()).unwrap();
    assert_eq!(fork.call(&fork.shell("ls"), "a"), Value::Null);
    assert_eq!(sandbox.budget("cap")["spent_usd"], 0.03);

    host.respond(&json!([]));
    assert!(stops(&host.send(&host.shell("pwd"))) && stops(&fork.send(&fork.shell("pwd"))));
    std::fs::remove_dir_all(sandbox.state().join("budgets")).unwrap();
    assert_eq!(sandbox.budget("cap")["spent_usd"], 0.06);
}

#[test]
fn a_resumed_conversation_is_charged_to_the_windows_of_its_rows() {
    let sandbox = Sandbox::new();
    sandbox.config(&monthly_budget("machine", 1.0));
    let host = Host::new(&sandbox, "claude");
    let usage = json!({"input_tokens": 1_000_000, "output_tokens": 0});
    let message = json!({"id": "msg_old", "model": "claude-sonnet-4-5", "usage": usage, "content": []});
    host.append(&json!({"type": "assistant", "timestamp": "2025-01-02T03:04:05Z", "message": message}));
    host.respond(&json!([]));
    assert_eq!(host.call(&host.shell("ls"), "a"), Value::Null);
    assert_eq!(sandbox.budget("cap")["spent_usd"], 0.03);
}
