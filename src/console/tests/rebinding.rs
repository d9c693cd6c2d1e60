//! The user's own keys.

use std::path::Path;

use super::TestConsole;
use crate::config::Config;
use crate::console::keymap::Keymap;

fn keymap(keys: &str) -> anyhow::Result<Keymap> {
    let config = Config::parse(&format!("[console.keys]\n{keys}"), Path::new("/c.toml"))?;
    Keymap::rebound(&config.console.rebindings)
}

#[test]
fn a_rebound_key_acts_and_shows_in_hints_and_help() {
    let mut ui = TestConsole::busy();
    ui.console.keymap = keymap("kill = ['K', 'Ctrl+K']\nhold = 'r'\nrecover = 'h'\nback = ['Z', 'esc']").unwrap();
    assert_eq!(ui.press("x"), []);
    ui.sees("K kill  h recover  r hold");
    ui.press("?");
    ui.sees("K ctrl-k");
    assert_eq!(ui.plan("ZK").1.request.verb(), "kill");
    ui.press("Z/Z");
    assert!(ui.console.prompt.is_some(), "a letter must stay a letter in a text field");
}

#[test]
fn a_chosen_key_is_taken_from_an_action_that_the_palette_still_reaches() {
    let mut ui = TestConsole::busy();
    ui.console.keymap = keymap("kill = 'E'\nhelp = '8'\ndetails = 'i'").unwrap();
    assert_eq!(ui.plan("E").1.request.verb(), "kill");
    ui.press("\x1b:spending\n");
    ui.sees("Spending]");
    assert!(keymap("kill = 'E'\nrerun = 'E'").is_err());
}

#[test]
fn a_mistake_names_the_line_and_the_fix() {
    let cases = [
        ("\nkil = 'K'", "/c.toml:3: unknown action `kil`; did you mean `kill`?"),
        ("kill = 'k'", "/c.toml:2: \"k\" would be both `kill` and `up`; choose another key, or rebind `up` too"),
        ("confirm = 'x'", "would be both `confirm` and `kill`"),
        ("kill = 'ctrl-c'", "always quits"),
        ("kill = 'hyper-x'", "is no key; write one character"),
        ("kill = 'ctrl-m'", "as another key"),
        ("kill = []", "has no key"),
        ("kill = 7", "/c.toml:2: `kill`: expected a key in quotes"),
        ("back = 'Z'", "add a key that types nothing, such as \"esc\""),
    ];
    for (keys, expected) in cases {
        let error = format!("{:#}", keymap(keys).err().unwrap());
        assert!(error.contains(expected), "{error}");
    }
}
