//! The search in the console.

use serde_json::json;

use super::{exchange, stored};
use crate::support::{Sandbox, Terminal};
use crate::transcripts::claude;

#[test]
fn a_hit_opens_in_its_session_and_goes_with_a_purge() {
    let sandbox = Sandbox::new();
    stored(&sandbox, "recent", [500].into_iter(), "hay");
    claude(&sandbox, "talk", &exchange(1, "mcp__shop__find", json!({"tenant": "acme"}), "a needle in it"));
    let mut console = Terminal::spawn(&sandbox.command(&[]));
    console.wait_for("talk");
    console.send("FNEEDLE");
    console.wait_until("the search to end", |screen| screen.contains("a needle in it") && screen.contains("esc back"));
    console.send("\r");
    console.wait_for("A call of talk.");
    console.send("\x1b");
    console.wait_until("the session", |screen| !screen.contains("A call of talk."));
    console.send("\x1b");
    console.wait_for("newest first");
    sandbox.run(&["purge", "acme", "--confirm", "acme"]).success();
    console.wait_until("no hit", |screen| screen.contains("No call matches") && !screen.contains("needle in it"));
}
