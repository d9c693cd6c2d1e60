//! The manual's page of keys. A test in `cli` compares it with the committed one.

use super::{ALL, ANSWER, BROWSE, Binding, DEFAULTS, Keymap, Mode, NAMED_KEYS, NOT_TYPING, TYPE};

const INTRODUCTION: &str = "\
These are the default keys of [the console](console.md). In the console, `?` lists them and `:` finds an action by its
name. To [change a key](console.md#your-own-keys), use the action's name from these tables.
";

const GROUPS: [(&str, &[Mode]); 5] = [
    ("In a view", BROWSE),
    ("In a dialog with no text field", ANSWER),
    ("In a text field", TYPE),
    ("Everywhere but in a text field", NOT_TYPING),
    ("Everywhere", ALL),
];

impl Keymap {
    pub fn reference_page() -> String {
        let mut page = INTRODUCTION.to_owned();
        assert!(DEFAULTS.iter().all(|binding| GROUPS.iter().any(|(_, modes)| binding.modes == *modes)));
        for (title, modes) in GROUPS {
            page += &format!("\n## {title}\n\n| Key | Action | What it does |\n|---|---|---|\n");
            page.extend(DEFAULTS.iter().filter(|binding| binding.modes == modes).map(row));
        }
        let yielding = DEFAULTS.iter().filter(|binding| binding.action.gives_up_its_key());
        page + &format!(
            "\n## Keys in the config\n\n\
            A key is one character, `f1` to `f12`, or one of these names, after an optional `ctrl-` or `alt-`:\n{}.\n\n\
            A key cannot have two meanings. These actions give up their default key if you bind it to another action:\n\
            {}.\n",
            code(NAMED_KEYS.map(|(_, name)| name)),
            code(yielding.map(|binding| binding.action.name())),
        )
    }
}

fn row(binding: &Binding) -> String {
    // A binding without help adds keys to an action that another binding explains.
    let explained = DEFAULTS.iter().find(|other| other.action == binding.action && !other.help.is_empty()).unwrap();
    let (first, rest) = explained.help.split_at(1);
    let (keys, name) = (code(binding.keys.iter().copied()), binding.action.name());
    format!("| {keys} | `{name}` | {}{} |\n", first.to_uppercase(), rest.replace('*', r"\*"))
}

fn code<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words.into_iter().map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", ")
}
