//! Prints a suggested profile as TOML, with its reasoning in comments.

use super::{guard_of, not_replayed, some_of};
use crate::domain::text::{count, printable};
use crate::history::backtest::{Backtest, Candidate, Change, Outcome, Stopped};
use crate::store::Context;

/// The profile with the backtest's changes, under a name that the config does not have yet.
pub fn profile(context: &Context, tried: &Candidate, backtest: &Backtest) -> Candidate {
    let mut names = ["suggested".to_owned()].into_iter().chain((2..).map(|number| format!("suggested-{number}")));
    let name = names.find(|name| context.config.policy(name).is_err()).unwrap_or_default();
    Candidate { name, ..backtest.suggestion.applied_to(tried) }
}

/// `before` is the backtest under the profile named `tried`, and `after` the one under `suggested`.
pub fn as_toml(tried: &str, before: &Backtest, suggested: &Candidate, after: &Backtest) -> String {
    let changes = &before.suggestion.changes;
    let mut notes = vec![format!("Profile {tried} {}.", before.share_in_words())];
    notes.push(match (changes.is_empty(), before.tally(Outcome::Succeeded)) {
        (false, _) => format!("Replayed in the same way, this profile {}.", after.share_in_words()),
        (true, successes) if successes.sessions == 0 => {
            "No session is known to have succeeded, so nothing is changed.".into()
        }
        (true, _) => "Nothing is changed.".to_owned(),
    });
    let unspared: Vec<_> = after.stopped.iter().filter(|row| row.end.outcome == Outcome::Succeeded).collect();
    if !unspared.is_empty() {
        let name = |Stopped { id, stop, .. }: &Stopped| format!("{id} ({})", guard_of(stop));
        notes.push(format!("Not spared: {}.", some_of(unspared.into_iter().map(name))));
        notes.push(
            "The guards of tenants, versions and quality are never loosened: their faults can exit with 0.".into(),
        );
    }
    notes.push("A success passed its --done-when, or else exited with 0, or else ends in a model's answer.".to_owned());
    notes.push("What cannot be replayed:".to_owned());
    notes.extend(not_replayed(before).iter().map(|sentence| format!("  {sentence}")));
    notes.push(format!("Add this to your config, and choose it with --profile {}.", suggested.name));

    let comment = |text: &str| format!("# {}", printable(text));
    let mut lines: Vec<String> = notes.iter().map(|note| comment(note)).collect();
    lines.push(format!("\n[profiles.{}]", suggested.name));
    let mut keys: Vec<_> = suggested.keys.iter().collect();
    keys.sort_by_key(|(key, _)| (*key != "extends", changes.iter().any(|change| change.key == **key)));
    for (key, value) in keys {
        lines.extend(changes.iter().filter(|change| change.key == *key).map(|change| comment(&reason(change))));
        lines.push(format!("{key} = {value}"));
    }
    lines.join("\n") + "\n"
}

fn reason(Change { sessions, example, evidence, .. }: &Change) -> String {
    match sessions {
        1 => format!("Spares {example}, which {evidence}."),
        _ => format!("Spares {}. {example} needs most: it {evidence}.", count(*sessions, "success")),
    }
}
