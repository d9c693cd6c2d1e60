//! Generates the pages of the manual that list the commands, the console's keys and the config's keys. It is test code:
//! each test fails if the committed page differs, and rewrites the page under the variable that rewrites snapshots.

mod commands;
mod config_keys;
mod example;

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::console::Keymap;

const REWRITE: &str = "INSTA_UPDATE=always cargo test --lib cli::reference";
const LINE_WIDTH: usize = 120;

#[test]
fn the_page_of_commands_is_current() {
    check_page("commands.md", "Commands", "the text of `--help`, in `src/cli/`", &commands::page());
}

#[test]
fn the_page_of_console_keys_is_current() {
    check_page("keys.md", "Console keys", "`src/console/keymap.rs`", &Keymap::reference_page());
}

#[test]
fn the_page_of_config_keys_is_current() {
    check_page("config-keys.md", "Config keys", "`data/example-config.toml`", &config_keys::page());
}

fn check_page(file: &str, title: &str, source: &str, body: &str) {
    let notice = format!("> This page is generated from {source}.\n> To change it, edit that and run `{REWRITE}`.");
    let page = format!("# {title}\n\n{notice}\n\n{}\n", body.trim());
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/reference").join(file);
    if std::env::var("INSTA_UPDATE").is_ok_and(|update| update == "always") {
        fs::write(&path, &page).unwrap();
    }
    assert!(fs::read_to_string(&path).is_ok_and(|committed| committed == page), "{file} is out of date; run {REWRITE}");
}

/// Turns plain text into Markdown. Flags, variables, paths and quoted values become code, a page of the manual becomes
/// a link, and characters that GitHub would take as markup are escaped.
fn markdown(text: &str) -> String {
    static SPECIAL: LazyLock<Regex> = LazyLock::new(|| {
        let code =
            r#"\B'[^' ][^']*'|"[^"]*"|\B--[a-z][a-z-]*|\$?\b[A-Z]+_[A-Z_]+\b|~/[\w./-]*\w|\b(?:env|file):[A-Z]+"#;
        Regex::new(&format!(r"`[^`]*`|docs/reference/(?<page>[\w-]+\.md)|(?<code>{code})|(?<markup>[*~$<\[])")).unwrap()
    });
    let convert = |found: &Captures| match (found.name("page"), found.name("code"), found.name("markup")) {
        (Some(page), ..) => format!("[{0}]({0})", page.as_str()),
        (_, Some(code), _) => format!("`{}`", code.as_str()),
        (.., Some(markup)) => format!("\\{}", markup.as_str()),
        _ => found[0].to_owned(),
    };
    SPECIAL.replace_all(text, convert).into_owned()
}

/// Markdown text as a paragraph, with its lines wrapped and a blank line after it.
fn paragraph(text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut().filter(|line| line.len() + word.len() < LINE_WIDTH) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(word.to_owned()),
        }
    }
    lines.join("\n") + "\n\n"
}

/// A Markdown table with a blank line after it, or nothing if it has no rows. A column with no text is left out.
fn table(header: &[&str], rows: &[Vec<String>]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let used: Vec<usize> = (0..header.len()).filter(|column| rows.iter().any(|row| !row[*column].is_empty())).collect();
    let line = |cell: &dyn Fn(usize) -> String| {
        format!("| {} |\n", used.iter().map(|column| cell(*column).replace('|', r"\|")).collect::<Vec<_>>().join(" | "))
    };
    let body: String = rows.iter().map(|row| line(&|column| row[column].clone())).collect();
    format!("{}|{}\n{body}\n", line(&|column| header[column].to_owned()), "---|".repeat(used.len()))
}
