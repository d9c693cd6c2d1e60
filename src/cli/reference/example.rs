//! Reads the example config, and checks what it says against the config's parser.
//!
//! Blank lines divide the file into blocks. A block is a heading, or a comment with the lines that it explains. A
//! comment starts with `# `, and a disabled line with `#` alone.

use std::path::Path;

use regex::Regex;

use crate::cli::config::EXAMPLE;
use crate::config::{Config, ConfigError, ConfigPath};
use crate::console::Launch;
use crate::domain::event::policy::Policy;

pub const UNATTENDED: &str = "[profiles.unattended]";
const PATH: &str = "/etc/mcpops.toml";

pub enum Item {
    Heading { level: usize, title: &'static str },
    Comment(String),
    Section { section: Section, comment: String, line: usize },
    Setting(Setting),
}

/// What decides the keys that a section takes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Section {
    /// Its header, with `NAME` for a name that the user chooses, as in `[jobs.NAME]`.
    pub header: String,
    /// Its `kind` in quotes, or that of the entry which it lies in.
    pub kind: Option<&'static str>,
}

impl Section {
    fn path(&self) -> &str {
        self.header.trim_matches(['[', ']'])
    }

    /// Whether this section is the value of `key` in `outer`.
    fn is_value_of(&self, key: &str, outer: &Section) -> bool {
        let path = self.path().trim_end_matches(".NAME");
        path.rsplit_once('.').unwrap_or(("", path)) == (outer.path(), key)
            && outer.kind.is_none_or(|kind| self.kind == Some(kind))
    }
}

pub struct Setting {
    /// The line that opens its section.
    pub header: &'static str,
    pub key: &'static str,
    pub value: &'static str,
    pub comment: String,
    /// `None` for a line that only completes an example.
    pub note: Option<Note>,
    line: usize,
}

/// The remark after a value.
#[derive(Clone, Copy)]
pub enum Note {
    /// The value is the default. The `interactive` profile may have another.
    Default {
        interactive: Option<&'static str>,
    },
    /// The value is an example, and these words give the default.
    DefaultIs(&'static str),
    Required(&'static str),
}

impl Note {
    fn parse(text: &'static str) -> Note {
        match text.split_once(": ") {
            None if text == "default" => Note::Default { interactive: None },
            None if text.starts_with("required") => Note::Required(text),
            Some(("default; interactive", value)) => Note::Default { interactive: Some(value) },
            Some(("default", words)) => Note::DefaultIs(words),
            _ => panic!("`{text}` is not a default, and does not say that the key is required"),
        }
    }
}

pub fn items() -> Vec<Item> {
    let lines: Vec<&'static str> = EXAMPLE.lines().collect();
    let chosen_name = Regex::new(r"(profiles|servers|jobs)\.\w+").unwrap();
    let (mut items, mut comment, mut header, mut kind) = (Vec::new(), Vec::new(), "", None);
    for (line, &text) in lines.iter().enumerate() {
        let mut take_comment = || std::mem::take(&mut comment).join(" ");
        let heading = |mark: &str| text.strip_prefix("# ")?.strip_prefix(mark)?.strip_suffix(mark).map(str::trim);
        match (heading("===="), heading("----"), enabled(text)) {
            (Some(title), ..) => items.push(Item::Heading { level: 2, title }),
            (_, Some(title), _) => items.push(Item::Heading { level: 4, title }),
            (.., Some(text)) if text.starts_with('[') => {
                // A table inside an entry of a list has that entry's kind.
                let is_inside = text.trim_matches(['[', ']']).starts_with(header.trim_matches(['[', ']']));
                let inherited = kind.filter(|_| is_inside && !text.starts_with("[["));
                (header, kind) = (text, lines[line + 1].strip_prefix("#kind = ").or(inherited));
                let section = Section { header: chosen_name.replace(text, "$1.NAME").into_owned(), kind };
                items.push(Item::Section { section, comment: take_comment(), line });
            }
            (.., Some(text)) => {
                let (assignment, note) = text.split_once("  # ").map_or((text, None), |(it, note)| (it, Some(note)));
                let (key, value) = assignment.split_once(" = ").unwrap();
                let (comment, note) = (take_comment(), note.map(Note::parse));
                assert_eq!(comment.is_empty(), note.is_none(), "`{key}` needs both a comment and a note");
                items.push(Item::Setting(Setting { header, key, value, comment, note, line }));
            }
            _ if text.is_empty() => items.extend(Some(take_comment()).filter(|it| !it.is_empty()).map(Item::Comment)),
            _ => comment.push(text.trim_start_matches(['#', ' '])),
        }
    }
    items
}

/// A disabled line without its `#`.
fn enabled(line: &str) -> Option<&str> {
    line.strip_prefix('#').filter(|rest| !rest.is_empty() && !rest.starts_with(' '))
}

fn settings() -> impl Iterator<Item = Setting> {
    items().into_iter().filter_map(|item| if let Item::Setting(setting) = item { Some(setting) } else { None })
}

/// The file with every line enabled, and then passed through `edit` with its index.
fn switched_on(edit: impl Fn(usize, &str) -> String) -> String {
    EXAMPLE.lines().enumerate().map(|(index, line)| edit(index, enabled(line).unwrap_or(line)) + "\n").collect()
}

fn load(text: &str) -> Result<Config, ConfigError> {
    Config::parse(text, Path::new(PATH))
}

/// The names that the parser offers in place of an unknown key or `kind`. `None` if it finds nothing unknown.
fn offered(text: &str) -> Option<Vec<String>> {
    let error = ConfigPath::resolving(Path::new(PATH), || toml::from_str::<Config>(text)).err()?;
    let names = error.message().split('`').skip(3).step_by(2).map(str::to_owned);
    error.message().starts_with("unknown").then(|| names.collect())
}

fn with_line(line: usize, edit: impl Fn(&str) -> String) -> String {
    switched_on(|index, text| if index == line { edit(text) } else { text.to_owned() })
}

#[test]
fn as_printed_it_sets_nothing() {
    assert_eq!(EXAMPLE.parse::<toml::Table>().unwrap(), toml::Table::new());
}

#[test]
fn switched_on_it_loads_and_shows_the_defaults_of_both_profiles() {
    let config = load(&switched_on(|_, line| line.to_owned())).unwrap();
    assert_eq!(config.policy("unattended").unwrap(), Policy::unattended());
    Launch::configure(&config, None, false).unwrap();

    let line = |setting: Setting| match setting.note {
        Some(Note::Default { interactive }) => format!("{} = {}\n", setting.key, interactive.unwrap_or(setting.value)),
        _ => panic!("`{}` does not show its default", setting.key),
    };
    let keys: String = settings().filter(|setting| setting.header == UNATTENDED).map(line).collect();
    let config = load(&format!("[profiles.interactive]\n{keys}")).unwrap();
    assert_eq!(config.policy("interactive").unwrap(), Policy::interactive());
}

#[test]
fn removing_a_key_does_what_its_note_says() {
    let whole = load(&switched_on(|_, line| line.to_owned())).unwrap();
    for Setting { header, key, note, line, .. } in settings() {
        let Some(note) = note else { continue };
        // Spaces keep the offsets that the config remembers for its error messages.
        let without = load(&with_line(line, |text| " ".repeat(text.len())));
        let effect = |config: &Config| match header.strip_prefix("[profiles.") {
            Some(name) => format!("{:?}", config.policy(name.trim_end_matches(']'))),
            None => format!("{config:?}"),
        };
        let is_unchanged = without.ok().map(|config| effect(&config) == effect(&whole));
        let expected = match note {
            Note::Default { .. } => Some(true),
            Note::DefaultIs(_) => Some(false),
            Note::Required(_) => None,
        };
        assert_eq!(is_unchanged, expected, "`{key}` in {header}");
    }
}

#[test]
fn it_explains_every_key_of_every_section() {
    let at_top = offered(&with_line(0, |_| "unheard_of = 'f5'".to_owned())).unwrap();
    let mut accepted: Vec<(Section, String)> = at_top.into_iter().map(|key| (Section::default(), key)).collect();
    let (mut sections, mut explained) = (Vec::new(), Vec::new());
    for item in items() {
        match item {
            Item::Section { section, line, .. } => {
                let keys = offered(&with_line(line, |header| format!("{header}\nunheard_of = 'f5'")));
                assert_eq!(keys.is_none(), section.header == "[console.keys]", "{section:?} takes any key");
                accepted.extend(keys.into_iter().flatten().map(|key| (section.clone(), key)));
                sections.push(section);
            }
            Item::Setting(Setting { key, note: Some(_), .. }) => {
                explained.push((sections.last().cloned().unwrap_or_default(), key.to_owned()));
            }
            _ => {}
        }
    }
    accepted.retain(|entry| !explained.contains(entry));
    accepted.retain(|(outer, key)| !sections.iter().any(|section| section.is_value_of(key, outer)));
    assert!(accepted.is_empty(), "data/example-config.toml does not explain {accepted:?}");
}

#[test]
fn it_shows_every_kind_and_hides_no_section_in_a_value() {
    for Setting { header, key, value, line, .. } in settings() {
        if key == "kind" {
            for kind in offered(&with_line(line, |_| "kind = 'unheard_of'".to_owned())).unwrap() {
                assert!(EXAMPLE.contains(&format!("#{header}\n#kind = \"{kind}\"")), "{header} lacks the kind {kind}");
            }
        } else if value.starts_with("{ ") {
            let keys = offered(&with_line(line, |text| text.replacen("{ ", "{ unheard_of = 1, ", 1)));
            assert_eq!(keys, None, "write `{key}` as a section, so that its keys are explained");
        }
    }
}
