//! `[console.keys]`: each entry replaces all the keys of one action.

use anyhow::{Context, bail, ensure};

use super::{Action, Bound, DEFAULTS, Keymap, Mode, NAMED_KEYS};
use crate::config::Rebinding;
use crate::domain::text::suggestion;

/// The key that quits whatever is rebound.
const ALWAYS_QUITS: &str = "ctrl-c";

impl Keymap {
    pub fn rebound(rebindings: &[Rebinding]) -> anyhow::Result<Keymap> {
        let mut keymap = Keymap::default();
        let place = |rebinding: &Rebinding| rebinding.place.clone();
        for rebinding in rebindings {
            keymap.rebind(rebinding).with_context(|| place(rebinding))?;
        }
        let is_chosen = |bound: &Bound| rebindings.iter().any(|rebinding| rebinding.action == bound.action.name());
        let chosen: Vec<Bound> = keymap.bound.iter().filter(|bound| is_chosen(bound)).cloned().collect();
        keymap.bound.retain(|bound| {
            is_chosen(bound)
                || !bound.action.gives_up_its_key()
                || !chosen.iter().any(|other| bound.clashes_with(other))
        });
        // Clashes are checked after all rebindings, so that two actions can swap their keys.
        for rebinding in rebindings {
            keymap.check_clashes(action_named(&rebinding.action)?).with_context(|| place(rebinding))?;
        }
        Ok(keymap)
    }

    fn rebind(&mut self, rebinding: &Rebinding) -> anyhow::Result<()> {
        let (action, name) = (action_named(&rebinding.action)?, &rebinding.action);
        let keys: Vec<String> = rebinding.keys.iter().map(|key| spelling(key)).collect::<Result<_, _>>()?;
        ensure!(!keys.is_empty(), "`{name}` has no key; give it one, or remove the line");
        let old = self.bound.extract_if(.., |bound| bound.action == action && bound.key != ALWAYS_QUITS);
        let mut modes: Vec<Mode> = Vec::new();
        for Bound { mode, .. } in old {
            modes.extend((!modes.contains(&mode)).then_some(mode));
        }
        let mut keys: Vec<&String> = keys.iter().collect();
        if modes.contains(&Mode::Type) {
            // Hints show the first key, which must work in a text field too.
            keys.sort_by_key(|key| is_typed(key));
            let usual = Keymap::default().key(action).to_owned();
            ensure!(
                !is_typed(keys[0]),
                "`{name}` is also needed in text fields, so add a key that types nothing, such as {usual:?}"
            );
        }
        let all =
            keys.iter().flat_map(|key| modes.iter().map(|mode| Bound { mode: *mode, key: key.to_string(), action }));
        self.bound.splice(0..0, all.filter(|bound| bound.mode != Mode::Type || !is_typed(&bound.key)));
        Ok(())
    }

    fn check_clashes(&self, action: Action) -> anyhow::Result<()> {
        for ours in self.bound.iter().filter(|bound| bound.action == action) {
            let clash = self.bound.iter().find(|other| ours.clashes_with(other));
            if let Some(other) = clash {
                let (key, name, other) = (&ours.key, action.name(), other.action.name());
                ensure!(key != ALWAYS_QUITS, "{key:?} always quits; choose another key for `{name}`");
                bail!("{key:?} would be both `{name}` and `{other}`; choose another key, or rebind `{other}` too");
            }
        }
        Ok(())
    }
}

impl Bound {
    fn clashes_with(&self, other: &Bound) -> bool {
        // One key held down must not both ask for a plan and confirm it.
        let confirms = |a: &Bound, b: &Bound| a.action == Action::Confirm && b.action.changes_things();
        let meets = self.mode == other.mode || confirms(self, other) || confirms(other, self);
        self.action != other.action && self.key == other.key && meets
    }
}

fn action_named(name: &str) -> anyhow::Result<Action> {
    name.parse().ok().with_context(|| {
        format!("unknown action `{name}`; {}", suggestion(name, DEFAULTS.iter().map(|binding| binding.action.name())))
    })
}

fn is_typed(key: &str) -> bool {
    key == "space" || key.chars().count() == 1
}

/// A key as the keymap spells it, from any letter case, and with `+` or `-` after a modifier.
fn spelling(written: &str) -> anyhow::Result<String> {
    let is_character = |key: &str| key.chars().count() == 1 && !key.contains(|c: char| c.is_control() || c == ' ');
    if is_character(written) {
        return Ok(written.to_owned());
    }
    let key = written.to_lowercase().replace("ctrl+", "ctrl-").replace("alt+", "alt-").replace("shift+", "shift-");
    ensure!(
        !["ctrl-i", "ctrl-m", "ctrl-["].contains(&&*key),
        "terminals send {written:?} as another key; choose a different one"
    );
    let base = key.strip_prefix("ctrl-").unwrap_or(&key);
    let base = base.strip_prefix("alt-").unwrap_or(base);
    let is_function_key = (1..=12).any(|number| base == format!("f{number}"));
    let names = NAMED_KEYS.map(|(_, name)| name);
    ensure!(
        is_character(base) || is_function_key || names.contains(&base),
        "{written:?} is no key; write one character, f1 to f12 or one of {}, after an optional ctrl- or alt-",
        names.join(", ")
    );
    Ok(key)
}
