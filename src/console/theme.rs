//! Styles by role. Views name roles only, and each theme holds just its differences from `dark`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use ratatui::style::{Color, Modifier, Style};
use strum::VariantNames;
use toml::Spanned;

use super::palette::Palette;
use crate::config::bounded;
use crate::domain::event::detection::Severity;
use crate::domain::text::{lookalike_in_toml, suggestion};
use crate::wire::encoding;

const BUILT_IN: [(&str, &str); 4] = [
    ("dark", include_str!("../../themes/dark.toml")),
    ("light", include_str!("../../themes/light.toml")),
    ("high-contrast", include_str!("../../themes/high-contrast.toml")),
    ("colour-blind", include_str!("../../themes/colour-blind.toml")),
];

const MAX_FILE_BYTES: u64 = 64 * bounded::KIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Text,
    Muted,
    Strong,
    Border,
    Focus,
    Selected,
    Key,
    Ok,
    Info,
    Warning,
    Critical,
    Match,
    JsonKey,
    JsonString,
    JsonLiteral,
    #[strum(serialize = "series_1")]
    Series1,
    #[strum(serialize = "series_2")]
    Series2,
    #[strum(serialize = "series_3")]
    Series3,
    #[strum(serialize = "series_4")]
    Series4,
}

impl From<Severity> for Role {
    fn from(severity: Severity) -> Role {
        match severity {
            Severity::Info => Role::Info,
            Severity::Warning => Role::Warning,
            Severity::Critical => Role::Critical,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Theme {
    styles: [Style; Role::VARIANTS.len()],
    pub is_ascii: bool,
}

impl Theme {
    /// A built-in theme by its name, or the user's by its path.
    pub fn load(name: &str) -> anyhow::Result<Theme> {
        let mut theme = Theme { styles: Default::default(), is_ascii: false };
        theme.patch(BUILT_IN[0].1)?;
        let spelling = name.replace("color", "colour");
        match BUILT_IN.iter().find(|(known, _)| *known == spelling) {
            Some((_, source)) => theme.patch(source)?,
            None if name.contains('/') || name.ends_with(".toml") => {
                read(name).and_then(|source| theme.patch(&source)).with_context(|| format!("theme {name}"))?;
            }
            None => {
                let names = BUILT_IN.map(|(name, _)| name).join(", ");
                bail!("there is no theme {name:?}; use one of {names}, or the path of a .toml file");
            }
        }
        Ok(theme)
    }

    /// Replaces what the terminal cannot show. `variable` reads the environment.
    pub fn fitted(mut self, variable: impl Fn(&str) -> Option<String>) -> Theme {
        let set = |name: &str| variable(name).filter(|value| !value.is_empty());
        let palette = Palette::of_terminal(set);
        let shown = |colour: Option<Color>| palette.nearest(colour?);
        self.styles = self.styles.map(|style| Style { fg: shown(style.fg), bg: shown(style.bg), ..style });
        // ssh and sudo often pass on no locale at all, from terminals that show UTF-8 well.
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(set);
        self.is_ascii = locale.is_some_and(|locale| !locale.to_lowercase().replace('-', "").contains("utf8"));
        self
    }

    pub fn style(&self, role: Role) -> Style {
        self.styles[role as usize]
    }

    /// The style for bars and charts. A role's background becomes its foreground, since a full bar would look empty
    /// otherwise.
    pub fn chart_style(&self, role: Role) -> Style {
        let style = self.style(role);
        let fg = if role == Role::Text { style.fg } else { style.bg.or(style.fg) };
        let bg = self.style(Role::Text).bg.unwrap_or(Color::Reset);
        Style { fg, ..style }.bg(bg).remove_modifier(Modifier::REVERSED)
    }

    pub fn patch(&mut self, source: &str) -> anyhow::Result<()> {
        let line = |offset: usize| 1 + source.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        let entries: BTreeMap<String, Spanned<String>> = toml::from_str(source).map_err(|error| {
            let line = line(error.span().map_or(0, |span| span.start));
            let cause = source.lines().nth(line - 1).and_then(lookalike_in_toml).unwrap_or_else(|| {
                format!("{}; write one role a line, as in critical = \"bold red\"", error.message())
            });
            anyhow!("line {line}: {cause}")
        })?;
        for (name, words) in entries {
            let line = line(words.span().start);
            let Ok(role) = name.parse::<Role>() else {
                bail!("line {line}: there is no role {name:?}; {}", suggestion(&name, Role::VARIANTS.iter().copied()));
            };
            self.styles[role as usize] = parse_style(words.get_ref()).with_context(|| format!("line {line}"))?;
        }
        Ok(())
    }
}

fn read(path: &str) -> anyhow::Result<String> {
    Ok(encoding::decode(&bounded::read(Path::new(path), MAX_FILE_BYTES)?))
}

fn parse_style(words: &str) -> anyhow::Result<Style> {
    let colour = |word: &str| {
        word.parse::<Color>().map_err(|_| {
            anyhow!("{word:?} is no colour; use a name such as red or light-blue, a number up to 255, or #rrggbb")
        })
    };
    let mut style = Style::new();
    let mut words = words.split_whitespace();
    while let Some(word) = words.next() {
        style = match Modifier::from_name(&word.to_uppercase()) {
            Some(modifier) => style.add_modifier(modifier),
            None if word == "on" => style.bg(colour(words.next().unwrap_or_default())?),
            None => style.fg(colour(word)?),
        };
    }
    Ok(style)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from_file(source: impl AsRef<[u8]>) -> anyhow::Result<Theme> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, source).unwrap();
        Theme::load(file.path().to_str().unwrap())
    }

    fn environment(variables: &[(&str, &str)]) -> impl Fn(&str) -> Option<String> {
        |name| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string())
    }

    fn fitted(variables: &[(&str, &str)]) -> Theme {
        Theme::load("light").unwrap().fitted(environment(variables))
    }

    #[test]
    fn a_theme_reads_the_same_however_it_was_saved() {
        let text = "\u{feff}# Café\r\nok = 'blue'\r\n";
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [text.as_bytes(), &utf16, b"# Caf\xe9\rok = 'blue'"] {
            assert_eq!(from_file(saved).unwrap().style(Role::Ok).fg, Some(Color::Blue));
        }
    }

    #[test]
    fn colours_shrink_to_what_the_terminal_has() {
        let coral = |variables| from_file("ok = '#ff5f5a'").unwrap().fitted(environment(variables)).style(Role::Ok).fg;
        assert_eq!(coral(&[("COLORTERM", "truecolor")]), Some(Color::Rgb(255, 95, 90)));
        assert_eq!(coral(&[("TERM", "tmux-256color")]), Some(Color::Indexed(203)));
        assert_eq!(coral(&[("TERM", "linux")]), Some(Color::LightRed));
        assert_eq!(coral(&[("TERM", "vt100")]), None);
    }

    #[test]
    fn built_in_themes_keep_their_signals_apart_in_16_colours() {
        for (name, _) in BUILT_IN {
            let theme = Theme::load(name).unwrap().fitted(environment(&[("TERM", "linux")]));
            let signals = [Role::Text, Role::Ok, Role::Info, Role::Warning, Role::Critical];
            let styles: std::collections::HashSet<Style> = signals.map(|role| theme.style(role)).into();
            assert_eq!(styles.len(), signals.len(), "{name}");
            let series = [Role::Series1, Role::Series2, Role::Series3, Role::Series4];
            let styles: std::collections::HashSet<Style> = series.map(|role| theme.style(role)).into();
            assert_eq!(styles.len(), series.len(), "{name}");
        }
    }

    #[test]
    fn bars_are_never_drawn_in_reverse() {
        let critical = |name| Theme::load(name).unwrap().chart_style(Role::Critical);
        assert!(!critical("colour-blind").add_modifier.contains(Modifier::REVERSED));
        assert_eq!(
            (critical("high-contrast").fg, critical("high-contrast").bg),
            (Some(Color::Red), Some(Color::Black))
        );
    }

    #[test]
    fn a_users_file_holds_only_differences() {
        let theme = from_file("\u{feff}# mine\r\ncritical = \"bold #ff8800 on black\"\r\n").unwrap();
        assert_eq!(theme.style(Role::Critical), Style::new().bold().fg(Color::Rgb(255, 136, 0)).bg(Color::Black));
        assert_eq!(theme.style(Role::Ok), Theme::load("dark").unwrap().style(Role::Ok));
    }

    #[test]
    fn mistakes_name_the_line_and_the_fix() {
        let cases = [
            ("ok = \"red\"\ncritcal = \"red\"", "line 2: there is no role \"critcal\"; did you mean `critical`?"),
            ("ok = \"bold gren\"", "line 1: \"gren\" is no colour"),
            ("\nok = 3", "line 2: invalid type"),
        ];
        for (source, expected) in cases {
            let error = format!("{:#}", from_file(source).unwrap_err());
            assert!(error.contains(expected), "{error}");
        }
        assert!(Theme::load("drak").unwrap_err().to_string().contains("dark, light"));
    }

    #[test]
    fn only_an_explicit_locale_turns_utf8_off() {
        assert!(!fitted(&[]).is_ascii);
        assert!(!fitted(&[("LC_ALL", ""), ("LANG", "de_DE.utf8")]).is_ascii);
        assert!(fitted(&[("LC_ALL", "C"), ("LANG", "en_US.UTF-8")]).is_ascii);
    }

    #[test]
    fn no_color_keeps_emphasis() {
        assert_eq!(fitted(&[("NO_COLOR", "1")]).style(Role::Critical), Style::new().bold());
        assert!(fitted(&[("NO_COLOR", "")]).style(Role::Critical).fg.is_some());
    }
}
