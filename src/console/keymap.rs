//! Keys name actions. This one table drives dispatch, the hints, the help page and the manual's page of keys.

mod rebind;
#[cfg(test)]
mod reference;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    Up,
    Down,
    PageUp,
    PageDown,
    First,
    Last,
    Next,
    Previous,
    Open,
    Back,
    Filter,
    Search,
    Follow,
    Routine,
    NextMatch,
    PreviousMatch,
    FoldAll,
    Copy,
    Details,
    Evidence,
    Timeline,
    Compare,
    Problems,
    LastResult,
    Kill,
    Recover,
    Rerun,
    Hold,
    Purge,
    Review,
    Writes,
    Rollback,
    Extend,
    Block,
    Acknowledge,
    Annotate,
    Resolve,
    Silence,
    Preflight,
    AcceptDrift,
    Mark,
    MarkAll,
    Sort,
    Reverse,
    Sessions,
    Traffic,
    Incidents,
    Servers,
    Tenants,
    Audit,
    Jobs,
    Spending,
    GroupBy,
    Shorter,
    Longer,
    Confirm,
    OtherMode,
    EditBrief,
    NewLine,
    Commands,
    Help,
    Suspend,
    Quit,
}

impl Action {
    /// Its name in the config, such as `mark_all`. Renaming an action breaks people's configs.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether it gives up its default key when the config binds that key to another action. The command palette still
    /// reaches it. A new action belongs here, so that its key breaks no config.
    fn gives_up_its_key(self) -> bool {
        use Action::*;
        matches!(self, Search | Routine | Timeline | Compare | Rerun | Jobs | Spending | GroupBy | Shorter | Longer)
            || matches!(self, Commands | Silence)
    }

    /// Whether it leads to a plan, and so is refused in a read-only console.
    pub fn changes_things(self) -> bool {
        use Action::*;
        matches!(self, Kill | Recover | Rerun | Hold | Extend | Block | Purge | Review | Rollback)
            || matches!(self, Acknowledge | Annotate | Resolve | Silence | Preflight | AcceptDrift)
    }
}

/// What the keyboard is being used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Browse,
    /// A dialog with no text field.
    Answer,
    /// Keys that are not bound here go to a text field.
    Type,
}

struct Binding {
    modes: &'static [Mode],
    keys: &'static [&'static str],
    action: Action,
    help: &'static str,
}

const ALL: &[Mode] = &[Mode::Browse, Mode::Answer, Mode::Type];
const NOT_TYPING: &[Mode] = &[Mode::Browse, Mode::Answer];
const BROWSE: &[Mode] = &[Mode::Browse];
const ANSWER: &[Mode] = &[Mode::Answer];
const TYPE: &[Mode] = &[Mode::Type];

const fn bind(modes: &'static [Mode], keys: &'static [&'static str], action: Action, help: &'static str) -> Binding {
    Binding { modes, keys, action, help }
}

/// The default keys, in the order of the help page. A binding without help adds keys to an action that is listed
/// already.
const DEFAULTS: &[Binding] = &[
    bind(BROWSE, &["x"], Action::Kill, "stop the selected session, after showing the plan"),
    bind(BROWSE, &["r"], Action::Recover, "retry the session once, afresh, with half its limits"),
    bind(BROWSE, &["E"], Action::Rerun, "run the session's job again from the start"),
    bind(BROWSE, &["h"], Action::Hold, "pause the session's calls, or release them"),
    bind(BROWSE, &["+"], Action::Extend, "change the session's limits, or raise a budget"),
    bind(BROWSE, &["b"], Action::Block, "block one of the session's tools, or allow it again"),
    bind(BROWSE, &["p"], Action::Purge, "erase a tenant from the caches and from mcpops"),
    bind(BROWSE, &["v"], Action::Review, "approve or reject a write that waits for a person"),
    bind(BROWSE, &["w"], Action::Writes, "list a session's writes, or those since an incident"),
    bind(BROWSE, &["u"], Action::Rollback, "undo the session's writes, from their saved old values"),
    bind(BROWSE, &["a"], Action::Acknowledge, "acknowledge the incident, or those of the session"),
    bind(BROWSE, &["t"], Action::Annotate, "add a note to the incident's timeline"),
    bind(BROWSE, &["R"], Action::Resolve, "close the incident, with its root cause and its fix"),
    bind(BROWSE, &["m"], Action::Silence, "silence pages for a time, or list and end silences"),
    bind(BROWSE, &["P"], Action::Preflight, "check the server's version, tools and credentials"),
    bind(BROWSE, &["A"], Action::AcceptDrift, "accept the server's changed tools"),
    bind(BROWSE, &["space"], Action::Mark, "mark a session or an incident, to act on several"),
    bind(BROWSE, &["*"], Action::MarkAll, "mark every listed row, or clear the marks"),
    bind(ANSWER, &["y"], Action::Confirm, "confirm the plan on screen"),
    bind(ANSWER, &["m"], Action::OtherMode, "in a plan: switch option, such as ending the host too"),
    bind(ANSWER, &["b"], Action::EditBrief, "in a recovery's plan: edit what the retry is told"),
    bind(ALL, &["enter"], Action::Open, "open the selected row"),
    bind(ALL, &["esc"], Action::Back, "go back, cancel a dialog, or clear the marks or the filter"),
    bind(ANSWER, &["n", "q"], Action::Back, ""),
    bind(BROWSE, &["e"], Action::Evidence, "open the call or chart that shows the session's fault"),
    bind(BROWSE, &["d"], Action::Details, "show the session's details and every fault found"),
    bind(BROWSE, &["T"], Action::Timeline, "show the session's timeline on the whole screen"),
    bind(BROWSE, &["C"], Action::Compare, "compare with the job's last success, or two marked runs"),
    bind(BROWSE, &["/"], Action::Filter, "filter a list (tenant:acme cost>0.2), or search a call"),
    bind(BROWSE, &["F"], Action::Search, "find calls in all sessions, by their text"),
    bind(BROWSE, &["f"], Action::Follow, "pause the traffic, or follow it again"),
    bind(BROWSE, &["i"], Action::Routine, "show or hide handshakes and routine log lines"),
    bind(BROWSE, &["c"], Action::Copy, "copy a call's reply or request"),
    bind(BROWSE, &["z"], Action::FoldAll, "in a call: fold or unfold everything"),
    bind(BROWSE, &["n"], Action::NextMatch, "in a call: go to the search's next match"),
    bind(BROWSE, &["N"], Action::PreviousMatch, "in a call: go to the search's previous match"),
    bind(BROWSE, &["!"], Action::Problems, "list what could not be read or recorded"),
    bind(BROWSE, &["o"], Action::LastResult, "show the last action's outcome in full"),
    bind(BROWSE, &["1"], Action::Sessions, "view the sessions"),
    bind(BROWSE, &["2"], Action::Traffic, "view the selected session's traffic"),
    bind(BROWSE, &["3"], Action::Incidents, "view the incidents"),
    bind(BROWSE, &["4"], Action::Servers, "view the servers"),
    bind(BROWSE, &["5"], Action::Tenants, "view the tenants"),
    bind(BROWSE, &["6"], Action::Audit, "view the audit log"),
    bind(BROWSE, &["7"], Action::Jobs, "view the jobs"),
    bind(BROWSE, &["8"], Action::Spending, "view the spending: costs and budgets"),
    bind(BROWSE, &["B"], Action::GroupBy, "group the spending by tenant, job, project or model"),
    bind(BROWSE, &["["], Action::Shorter, "chart a shorter period"),
    bind(BROWSE, &["]"], Action::Longer, "chart a longer period"),
    bind(BROWSE, &["s"], Action::Sort, "sort the list in its next order"),
    bind(BROWSE, &["S"], Action::Reverse, "reverse the order"),
    bind(ALL, &["tab"], Action::Next, "go to the next panel, view, fault, field or button"),
    bind(ALL, &["shift-tab"], Action::Previous, "go to the previous panel, view, fault, field or button"),
    bind(ANSWER, &["right"], Action::Next, ""),
    bind(ANSWER, &["left"], Action::Previous, ""),
    bind(ALL, &["down"], Action::Down, "move down"),
    bind(ALL, &["up"], Action::Up, "move up; in the traffic, stop following"),
    bind(NOT_TYPING, &["j"], Action::Down, ""),
    bind(NOT_TYPING, &["k"], Action::Up, ""),
    bind(ALL, &["pgdn"], Action::PageDown, "move a page down"),
    bind(ALL, &["pgup"], Action::PageUp, "move a page up"),
    bind(NOT_TYPING, &["g", "home"], Action::First, "go to the top"),
    bind(NOT_TYPING, &["G", "end"], Action::Last, "go to the bottom; in the traffic, follow again"),
    bind(TYPE, &["ctrl-j", "alt-enter"], Action::NewLine, "start a new line in a field of several lines"),
    bind(BROWSE, &[":"], Action::Commands, "find a view or an action by its name"),
    bind(BROWSE, &["?"], Action::Help, "list the keys, and explain the columns"),
    bind(ALL, &["ctrl-z"], Action::Suspend, "suspend to the shell"),
    bind(BROWSE, &["q"], Action::Quit, "quit; the agents and their guards keep running"),
    bind(ALL, &["ctrl-c"], Action::Quit, ""),
];

const NAMED_KEYS: [(KeyCode, &str); 13] = [
    (KeyCode::Char(' '), "space"),
    (KeyCode::Enter, "enter"),
    (KeyCode::Esc, "esc"),
    (KeyCode::Tab, "tab"),
    (KeyCode::BackTab, "shift-tab"),
    (KeyCode::Up, "up"),
    (KeyCode::Down, "down"),
    (KeyCode::Left, "left"),
    (KeyCode::Right, "right"),
    (KeyCode::PageUp, "pgup"),
    (KeyCode::PageDown, "pgdn"),
    (KeyCode::Home, "home"),
    (KeyCode::End, "end"),
];

pub struct Keymap {
    bound: Vec<Bound>,
}

#[derive(Clone)]
struct Bound {
    mode: Mode,
    key: String,
    action: Action,
}

impl Default for Keymap {
    fn default() -> Keymap {
        let mut bound = Vec::new();
        for Binding { modes, keys, action, .. } in DEFAULTS {
            for key in *keys {
                bound.extend(modes.iter().map(|mode| Bound { mode: *mode, key: (*key).to_owned(), action: *action }));
            }
        }
        Keymap { bound }
    }
}

impl Keymap {
    pub fn action(&self, mode: Mode, key: KeyEvent) -> Option<Action> {
        let name = name(key)?;
        self.bound.iter().find(|bound| bound.mode == mode && bound.key == name).map(|bound| bound.action)
    }

    /// The key that hints show.
    pub fn key(&self, action: Action) -> &str {
        self.bound.iter().find(|bound| bound.action == action).map_or("", |bound| &bound.key)
    }

    /// What the command palette offers: every action of a view, but for moving the cursor.
    pub fn commands() -> impl Iterator<Item = (Action, &'static str)> {
        let is_command = |binding: &&Binding| binding.modes == BROWSE && binding.action != Action::Commands;
        DEFAULTS.iter().filter(is_command).map(|binding| (binding.action, binding.help))
    }

    /// Each action with its keys, and what it does.
    pub fn help(&self) -> impl Iterator<Item = (Action, String, &str)> {
        DEFAULTS.iter().filter(|binding| !binding.help.is_empty()).map(|binding| {
            // An action's keys differ by mode, so the help shows those of its first mode.
            let own =
                self.bound.iter().filter(|bound| (bound.action, bound.mode) == (binding.action, binding.modes[0]));
            (binding.action, own.map(|bound| bound.key.as_str()).collect::<Vec<_>>().join(" "), binding.help)
        })
    }
}

/// A key as the table spells it.
fn name(key: KeyEvent) -> Option<String> {
    let base = match (NAMED_KEYS.iter().find(|(code, _)| *code == key.code), key.code) {
        (Some((_, name)), _) => (*name).to_owned(),
        (None, KeyCode::Char(c)) => c.to_string(),
        (None, KeyCode::F(number)) => format!("f{number}"),
        _ => return None,
    };
    let held = |modifier, prefix| if key.modifiers.contains(modifier) { prefix } else { "" };
    Some(format!("{}{}{base}", held(KeyModifiers::CONTROL, "ctrl-"), held(KeyModifiers::ALT, "alt-")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_has_two_meanings_in_one_mode() {
        for mode in ALL {
            let mut seen = std::collections::HashSet::new();
            for key in DEFAULTS.iter().filter(|binding| binding.modes.contains(mode)).flat_map(|binding| binding.keys) {
                assert!(seen.insert(key), "{key} is bound twice in {mode:?}");
            }
        }
    }
}
