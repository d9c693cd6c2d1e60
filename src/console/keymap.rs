//! Keys name actions. This one table drives dispatch, the hints and the help page.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    Follow,
    NextMatch,
    PreviousMatch,
    FoldAll,
    Copy,
    Details,
    Evidence,
    Problems,
    LastResult,
    Kill,
    Recover,
    Hold,
    Purge,
    Review,
    Writes,
    Rollback,
    Confirm,
    OtherMode,
    EditBrief,
    NewLine,
    Help,
    Suspend,
    Quit,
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

/// In the order of the help page. A binding without help adds keys to an action that has some.
const DEFAULTS: &[Binding] = &[
    bind(BROWSE, &["x"], Action::Kill, "kill the selected session, after showing the plan"),
    bind(BROWSE, &["r"], Action::Recover, "recover it: one fresh attempt on half the limits"),
    bind(BROWSE, &["h"], Action::Hold, "hold its calls, or release them"),
    bind(BROWSE, &["p"], Action::Purge, "purge a tenant's caches and stored content"),
    bind(BROWSE, &["v"], Action::Review, "review a write that waits, to approve or reject it"),
    bind(BROWSE, &["w"], Action::Writes, "list a session's writes, or an incident's blast radius"),
    bind(BROWSE, &["u"], Action::Rollback, "undo the session's stashed writes"),
    bind(ANSWER, &["y"], Action::Confirm, "confirm the plan on screen"),
    bind(ANSWER, &["m"], Action::OtherMode, "in a plan: kill the host too, go without MCP, or reject"),
    bind(ANSWER, &["b"], Action::EditBrief, "in a recovery's plan: edit the brief"),
    bind(ALL, &["enter"], Action::Open, "open the selected session, call or incident"),
    bind(ALL, &["esc"], Action::Back, "go back, cancel a dialog, or clear the filter"),
    bind(ANSWER, &["n", "q"], Action::Back, ""),
    bind(BROWSE, &["e"], Action::Evidence, "show the evidence for the session's detection"),
    bind(BROWSE, &["d"], Action::Details, "show the session's details and every detection"),
    bind(BROWSE, &["/"], Action::Filter, "filter: word !word tenant:acme tool:get_* cost>0.2"),
    bind(BROWSE, &["f"], Action::Follow, "pause the traffic, or follow it again"),
    bind(BROWSE, &["c"], Action::Copy, "copy a call's reply or request"),
    bind(BROWSE, &["z"], Action::FoldAll, "in a call: fold or unfold everything"),
    bind(BROWSE, &["n"], Action::NextMatch, "in a call: the search's next match"),
    bind(BROWSE, &["N"], Action::PreviousMatch, "in a call: its previous match"),
    bind(BROWSE, &["!"], Action::Problems, "list what could not be read or recorded"),
    bind(BROWSE, &["o"], Action::LastResult, "show the last action's outcome in full"),
    bind(ALL, &["tab"], Action::Next, "next panel, field or button"),
    bind(ALL, &["shift-tab"], Action::Previous, "previous panel, field or button"),
    bind(ANSWER, &["right"], Action::Next, ""),
    bind(ANSWER, &["left"], Action::Previous, ""),
    bind(ALL, &["down"], Action::Down, "move down"),
    bind(ALL, &["up"], Action::Up, "move up; in the traffic, stop following"),
    bind(NOT_TYPING, &["j"], Action::Down, ""),
    bind(NOT_TYPING, &["k"], Action::Up, ""),
    bind(ALL, &["pgdn"], Action::PageDown, "a page down"),
    bind(ALL, &["pgup"], Action::PageUp, "a page up"),
    bind(NOT_TYPING, &["g", "home"], Action::First, "to the top: the worst session"),
    bind(NOT_TYPING, &["G", "end"], Action::Last, "to the bottom; in the traffic, follow again"),
    bind(TYPE, &["ctrl-j", "alt-enter"], Action::NewLine, "start a new line in a task or a brief"),
    bind(BROWSE, &["?"], Action::Help, "this help"),
    bind(ALL, &["ctrl-z"], Action::Suspend, "suspend to the shell"),
    bind(BROWSE, &["q"], Action::Quit, "quit; the agents and their guards go on"),
    bind(ALL, &["ctrl-c"], Action::Quit, ""),
];

pub struct Keymap {
    bindings: &'static [Binding],
}

impl Default for Keymap {
    fn default() -> Keymap {
        Keymap { bindings: DEFAULTS }
    }
}

impl Keymap {
    pub fn action(&self, mode: Mode, key: KeyEvent) -> Option<Action> {
        let name = name(key)?;
        let is_bound = |binding: &&Binding| binding.modes.contains(&mode) && binding.keys.contains(&name.as_str());
        self.bindings.iter().find(is_bound).map(|binding| binding.action)
    }

    /// The key that hints show.
    pub fn key(&self, action: Action) -> &str {
        self.keys(action, ALL).next().unwrap_or_default()
    }

    /// Each action's keys, and what it does.
    pub fn help(&self) -> impl Iterator<Item = (String, &str)> {
        // An action's keys differ by mode; those of its first mode stand for it.
        let explained = self.bindings.iter().filter(|binding| !binding.help.is_empty());
        explained
            .map(|binding| (self.keys(binding.action, &binding.modes[..1]).collect::<Vec<_>>().join(" "), binding.help))
    }

    fn keys(&self, action: Action, modes: &[Mode]) -> impl Iterator<Item = &str> {
        let applies =
            move |binding: &&Binding| binding.action == action && binding.modes.iter().any(|mode| modes.contains(mode));
        self.bindings.iter().filter(applies).flat_map(|binding| binding.keys.iter().copied())
    }
}

/// A key as the table spells it.
fn name(key: KeyEvent) -> Option<String> {
    let base = match key.code {
        KeyCode::Char(c) => &c.to_string(),
        KeyCode::Enter => "enter",
        KeyCode::Esc => "esc",
        KeyCode::Tab => "tab",
        KeyCode::BackTab => "shift-tab",
        KeyCode::Up => "up",
        KeyCode::Down => "down",
        KeyCode::Left => "left",
        KeyCode::Right => "right",
        KeyCode::PageUp => "pgup",
        KeyCode::PageDown => "pgdn",
        KeyCode::Home => "home",
        KeyCode::End => "end",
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

    #[test]
    fn the_manual_lists_every_key() {
        let manual = include_str!("../../docs/console.md");
        for key in DEFAULTS.iter().flat_map(|binding| binding.keys) {
            assert!(manual.contains(&format!("`{key}`")), "docs/console.md lacks `{key}`");
        }
    }
}
