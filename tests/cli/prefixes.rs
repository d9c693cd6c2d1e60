//! The start of an id names a session, and never the wrong one.

use serde_json::json;

use crate::support::{Guard, Sandbox, assert_mentions};
use crate::transcripts::{claude, journal, linked, turn};

const UUID: &str = "3cd00b0e-0782-4ed4-8020-675c5d032282";

fn running<const N: usize>(sandbox: &Sandbox, ids: [&str; N]) -> [Guard; N] {
    let agents = ids.map(|id| sandbox.supervise(id, "exec sleep 600"));
    for id in ids {
        sandbox.session(id);
    }
    agents
}

#[test]
fn every_command_takes_a_prefix_and_names_the_whole_id() {
    let sandbox = Sandbox::new();
    let [mut agent] = running(&sandbox, ["weekly-refresh"]);
    for read in [&["tools", "wee"][..], &["tail", "wee", "--no-follow"]] {
        assert_mentions(&sandbox.run(read).success().stderr, &["weekly-refresh"]);
    }
    assert_eq!(sandbox.json(&["export", "wee"])["session"]["id"], "weekly-refresh");
    assert_eq!(sandbox.json(&["writes", "wee"])["session"], "weekly-refresh");
    assert_mentions(&sandbox.run(&["kill", "wee", "--dry-run"]).success().stdout, &["weekly-refresh"]);
    assert_eq!(sandbox.json(&["recover", "wee", "--dry-run"])["target"], "weekly-refresh");
    assert_mentions(&sandbox.run(&["review", "approve", "wee", "-y"]).exited(1).stderr, &["weekly-refresh"]);
    assert_mentions(&sandbox.run(&["rollback", "wee", "-y"]).exited(1).stderr, &["weekly-refresh"]);
    for action in [&["hold", "w"][..], &["release", "w"], &["block", "w", "fetch"], &["extend", "w"], &["kill", "w"]] {
        assert_eq!(sandbox.json(&[action, &["--yes"]].concat())["target"], "weekly-refresh");
    }
    agent.finish().exited(124);
    assert!(sandbox.json(&["audit"]).as_array().unwrap().iter().all(|entry| entry["target"] == "weekly-refresh"));

    // `--session` names a new session, so it is no prefix.
    let resume = ["run", "--session", "week", "--resume", "wee", "--", "sh", "-c", "cat \"$MCPOPS_BRIEF\""];
    assert_mentions(&sandbox.run(&resume).success().stdout, &["weekly-refresh"]);
    assert_eq!(sandbox.session("week")["state"], "ended");
}

#[test]
fn an_exact_id_wins_and_an_ambiguous_prefix_is_refused() {
    let sandbox = Sandbox::new();
    let agents = running(&sandbox, ["sync-eu", "sync-us", "talkative"]);
    let refused = sandbox.run(&["kill", "sync", "--yes"]).exited(1);
    assert_mentions(&refused.stderr, &["2 sessions", "sync-eu, sync-us"]);

    sandbox.run(&["run", "--session", "sync-e", "--", "true"]).success();
    assert_mentions(&sandbox.run(&["kill", "sync-e", "--yes"]).exited(1).stderr, &["sync-e is no longer running"]);
    claude(&sandbox, "talk", &[turn(1, "a", 5)]);
    assert_mentions(&sandbox.run(&["kill", "talk", "--yes"]).exited(1).stderr, &["talk is only observed"]);
    assert_mentions(&sandbox.run(&["kill", "tal", "--yes"]).exited(1).stderr, &["talk, talkative"]);
    assert!(agents.iter().all(|agent| agent.process().is_alive()));
    assert_eq!(sandbox.json(&["audit"]), json!([]));
}

#[test]
fn a_script_never_acts_on_another_run_of_the_series() {
    let sandbox = Sandbox::new();
    let agents = running(&sandbox, ["nightly-2", "job-17"]);
    for (typed, id) in [("nightly", "`nightly-2`"), ("job-1", "`job-17`")] {
        assert_mentions(&sandbox.run(&["kill", typed, "--yes"]).exited(1).stderr, &["no session", id]);
        assert_mentions(&sandbox.run(&["run", "--resume", typed, "--", "true"]).exited(1).stderr, &[id]);
    }
    assert!(agents.iter().all(|agent| agent.process().is_alive()));
    assert_eq!(sandbox.json(&["kill", "nightly", "--dry-run"])["target"], "nightly-2");
}

#[test]
fn a_conversation_is_found_by_its_prefix_unless_a_run_owns_all_of_it() {
    let sandbox = Sandbox::new();
    claude(&sandbox, UUID, &[turn(1, "a", 5)]);
    assert_eq!(sandbox.json(&["export", "3cd00b0e"])["session"]["id"], UUID);

    claude(&sandbox, "talk", &[turn(1, "b", 5)]);
    journal(&sandbox, "task", &[(0, linked(&sandbox, 0)), (2, linked(&sandbox, 0))]);
    assert_eq!(sandbox.json(&["export", "ta"])["session"]["id"], "task");
}
