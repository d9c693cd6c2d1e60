//! `backtest --suggest` prints a profile that loads, and that spares the successes.

use serde_json::json;

use super::journals::Journal;
use super::{only_stop, stopped_ids};
use crate::support::{Sandbox, assert_mentions};

const STRICT: &str = r#"
[profiles.unattended]
on_hung_call = "kill"
[profiles.strict]
on_auth = "kill"
max_calls_per_tool = { search = 2, "a \"quoted\" tool" = 9 }
"#;

fn suggested(sandbox: &Sandbox, flags: &[&str]) -> String {
    sandbox.run(&[&["backtest", "--suggest"], flags].concat()).success().stdout
}

#[test]
fn every_kind_of_success_is_spared_whether_the_profile_is_added_to_the_config_or_replaces_it() {
    let sandbox = Sandbox::new();
    sandbox.config(STRICT);
    let successes = [
        ("many", Journal::new().calls(40)),
        ("more", Journal::new().calls(80).turn(0.6)),
        ("dear", Journal::new().turn(1.0).calls(1).turn(1.01)),
        ("loop", Journal::new().repeat("status", None, 30)),
        ("storm", Journal::new().repeat("build", Some("other"), 12)),
        ("slow", Journal::new().ask("export").wait(400).answer(None)),
        ("denied", Journal::new().repeat("mail", Some("auth"), 1)),
        ("searches", Journal::new().repeat("search", None, 4)),
    ];
    let count = successes.len();
    successes.into_iter().for_each(|(id, journal)| journal.exit(0).save(&sandbox, id));
    Journal::new().calls(300).exit(1).save(&sandbox, "failed");
    Journal::new().calls(300).event(json!({"ended": {"status": 0, "goal_met": false}})).save(&sandbox, "unmet");
    assert_eq!(stopped_ids(&sandbox, &["--profile", "strict"]).len(), count + 2);

    let profile = suggested(&sandbox, &["--profile", "strict"]);
    let expected = ["max_iterations = 100", "max_cost_usd = 2.52", "hung_call_seconds = 480", "made 80 tool calls"];
    assert_mentions(&profile, &expected);
    assert_mentions(&profile, &["this profile would have stopped 2 of 10 sessions (20%), and 0 of the 8"]);
    for config in [format!("{STRICT}\n{profile}"), profile] {
        sandbox.config(&config);
        assert_eq!(stopped_ids(&sandbox, &["--profile", "suggested"]), ["failed", "unmet"]);
    }
    assert_mentions(&suggested(&sandbox, &[]), &["[profiles.suggested-2]"]);
}

#[test]
fn the_limits_on_turns_time_and_burn_rate_are_replayed_and_raised() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.unattended]\nmax_turns = 2\nmax_minutes = 5\nburn_rate = 0.2\non_burn_rate = 'kill'");
    let sessions = [
        ("exact", Journal::new().turn(0.01).turn(0.01)),
        ("turns", (0..8).fold(Journal::new(), |journal, _| journal.turn(0.01))),
        ("time", Journal::supervised().wait(1_199)),
        ("idle", Journal::new().calls(1).wait(9_000)),
        ("held", Journal::supervised().event(json!({"held": {"operator": "ada"}})).wait(9_000)),
        ("burn", Journal::new().turn(0.2).turn(0.2)),
    ];
    sessions.into_iter().for_each(|(id, journal)| journal.exit(0).save(&sandbox, id));
    assert_eq!(stopped_ids(&sandbox, &[]), ["burn", "time", "turns"]);
    assert_eq!(only_stop(&sandbox, &["--filter", "session:turns"])["cost_after_usd"], 0.06);
    assert_eq!(only_stop(&sandbox, &["--filter", "session:time"])["time"], "2026-06-01T00:05:00.000Z");

    let profile = suggested(&sandbox, &[]);
    assert_mentions(&profile, &["max_turns = 10\n", "max_minutes = 25\n", "burn_rate = 0.5\n"]);
    sandbox.config(&profile);
    assert_eq!(stopped_ids(&sandbox, &["--profile", "suggested"]), [""; 0]);
}

#[test]
fn a_wrong_tenant_is_not_spared_and_that_is_said() {
    let sandbox = Sandbox::new();
    let problem = json!({"wrong_reply": {"asked": "acme", "got": "other"}});
    let fault = json!({"tenant_fault": {"entry": 1, "tool": {"server": "site", "tool": "get"}, "problem": problem}});
    Journal::new().calls(1).event(fault).calls(1).exit(0).save(&sandbox, "mixed");
    let profile = suggested(&sandbox, &[]);
    assert_mentions(&profile, &["Not spared: mixed (tenant_mismatch)"]);
    assert!(!profile.contains("on_wrong_tenant"), "{profile}");
}

#[test]
fn without_a_success_the_profile_is_unchanged_and_still_loads() {
    let sandbox = Sandbox::new();
    Journal::new().calls(30).save(&sandbox, "unknown");
    let profile = suggested(&sandbox, &[]);
    assert_mentions(&profile, &["No session is known to have succeeded", "success or failure is unknown"]);
    assert_eq!(sandbox.json(&["backtest", "--suggest"])["suggestion"], profile);
    sandbox.config(&profile);
    assert_eq!(stopped_ids(&sandbox, &["--profile", "suggested"]), ["unknown"]);
}
