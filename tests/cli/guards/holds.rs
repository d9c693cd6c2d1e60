//! What a hold does to a call's progress, and to the other jobs of its tap.

use serde_json::{Value, json};

use super::played::{Kind, Played};
use crate::support::{assert_mentions, text_result};

fn call(id: usize, meta: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": "put", "_meta": meta}})
}

#[test]
fn the_servers_progress_never_falls_below_that_of_the_hold() {
    for kind in [Kind::Wrap, Kind::Proxy] {
        let mut tap = Played::new(kind, "");
        tap.sandbox.run(&["hold", "job", "--yes"]).success();
        tap.client_sends(&call(1, json!({"progressToken": "p"})));
        let mut seen = vec![tap.client_receives()["params"].take()];
        tap.sandbox.run(&["release", "job", "--yes"]).success();
        tap.server_receives();
        for value in [0, 1] {
            let params = json!({"progressToken": "p", "progress": value, "total": 2});
            tap.server_sends(&json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}));
            seen.push(tap.client_receives()["params"].take());
            while seen.last().unwrap()["total"] != 2 {
                seen.push(tap.client_receives()["params"].take());
            }
        }
        let values: Vec<f64> = seen.iter().map(|params| params["progress"].as_f64().unwrap()).collect();
        assert!(values.is_sorted_by(|a, b| a < b) && values.last() == Some(&1.0), "{kind:?}: {values:?}");
    }
}

#[test]
fn a_held_job_that_fills_its_queue_gets_no_other_jobs_write_refused() {
    let mut tap = Played::new(Kind::Wrap, "servers.crm.review = ['put']");
    let [held, other] = ["held", "other"].map(|job| json!({"dev.mcpops/session": job}));
    tap.exchange("tools/call", json!({"name": "get", "_meta": held}), text_result("read", false));
    tap.sandbox.run(&["hold", "held", "--yes"]).success();
    (1..=513).for_each(|id| tap.client_sends(&call(id, held.clone())));
    assert_mentions(&tap.client_receives().to_string(), &[r#""id":513"#, "512 requests of this session"]);
    tap.client_sends(&call(600, other));
    tap.sandbox.session_when("other", "to wait for a review", |row| row["detections"][0]["kind"] == "review");
    tap.sandbox.run(&["review", "approve", "other", "--yes"]).success();
    assert_eq!(tap.server_receives()["id"], 600);
}
