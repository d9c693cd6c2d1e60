//! The key hints that several views share. Hints come most needed first, since a narrow screen drops the last.

use crate::console::keymap::Action;
use crate::console::state::Console;

/// An action, and the words that follow its key.
pub type Hint = (Action, &'static str);

pub const KILL: Hint = (Action::Kill, "kill");
pub const RECOVER: Hint = (Action::Recover, "recover");
pub const SHORTER: Hint = (Action::Shorter, "shorter");
pub const LONGER: Hint = (Action::Longer, "longer");
pub const RERUN: Hint = (Action::Rerun, "rerun");
pub const MARKING: [Hint; 2] = [(Action::Back, "unmark"), (Action::Mark, "mark")];
pub const MORE_ON_SESSION: [Hint; 5] = [
    (Action::Evidence, "evidence"),
    (Action::Extend, "extend"),
    (Action::Block, "block"),
    (Action::Acknowledge, "ack"),
    (Action::Writes, "writes"),
];

pub fn hold(console: &Console) -> Hint {
    (Action::Hold, if console.releases() { "release" } else { "hold" })
}

pub fn on_session(console: &Console) -> [Hint; 3] {
    [KILL, RECOVER, hold(console)]
}

/// The hints of a list whose rows take these actions.
pub fn of_list(console: &Console, actions: &[Hint]) -> Vec<Hint> {
    let clear = console.lists.filter(console.screen.panel()).is_set().then_some((Action::Back, "clear"));
    [clear.as_slice(), &[(Action::Open, "open")], actions, &[(Action::Filter, "filter")]].concat()
}

/// The hints of a list that is alone in its tab, and can be sorted.
pub fn of_table(console: &Console, actions: &[Hint]) -> Vec<Hint> {
    [of_list(console, actions), vec![(Action::Sort, "sort")]].concat()
}

/// The hints of such a list that also has charts.
pub fn of_trends(console: &Console, actions: &[Hint]) -> Vec<Hint> {
    [of_table(console, actions), vec![SHORTER, LONGER]].concat()
}
