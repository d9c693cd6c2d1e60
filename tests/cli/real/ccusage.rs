//! Token totals, against ccusage's.

#[path = "../../../benches/transcripts/history.rs"]
mod history;

use crate::support::output;

#[test]
#[ignore = "needs ccusage; run .ci/real"]
fn token_totals_agree_on_a_generated_history() {
    let sandbox = super::sandbox();
    let written = history::write(&sandbox.home(), 12, 200_000).unwrap();
    let report = output(sandbox.program(&["ccusage"]).args(history::CCUSAGE_ARGUMENTS)).success().stdout;
    assert_eq!(history::totals_of_ccusage(&serde_json::from_str(&report).unwrap()), written);
    assert_eq!(history::totals_of_mcpops(&sandbox.json(&["sessions", "--all"])), written);
    assert_eq!(history::totals_of_report(&sandbox.json(&["report", "--by", "session"])), written);
}
