//! How many colours a terminal has, and the nearest of them to any other.

use anstyle::{Ansi256Color, AnsiColor, RgbColor};
use anstyle_lossy::palette::VGA;
use anstyle_lossy::{rgb_to_ansi, rgb_to_xterm, xterm_to_ansi};
use ratatui::style::Color;

/// The basic colours, by ANSI number. They are matched by their VGA values, since a terminal's own are unknown.
const BASIC: [Color; 16] = {
    use Color::*;
    [
        Black,
        Red,
        Green,
        Yellow,
        Blue,
        Magenta,
        Cyan,
        Gray,
        DarkGray,
        LightRed,
        LightGreen,
        LightYellow,
        LightBlue,
        LightMagenta,
        LightCyan,
        White,
    ]
};

#[derive(Clone, Copy, Debug)]
pub enum Palette {
    None,
    Basic,
    Indexed,
    Full,
}

impl Palette {
    /// Detects the terminal's palette. `set` gives the value of a variable that is set and not empty.
    pub fn of_terminal(set: impl Fn(&str) -> Option<String>) -> Palette {
        let term = set("TERM").unwrap_or_default();
        let is_rich =
            ["256", "kitty", "ghostty", "alacritty", "foot", "wezterm"].iter().any(|name| term.contains(name));
        match set("COLORTERM").as_deref() {
            _ if set("NO_COLOR").is_some() || matches!(term.as_str(), "dumb" | "vt100" | "vt102" | "vt220") => {
                Palette::None
            }
            Some("truecolor" | "24bit") => Palette::Full,
            _ if term.ends_with("-direct") => Palette::Full,
            _ if is_rich => Palette::Indexed,
            _ => Palette::Basic,
        }
    }

    pub fn nearest(self, colour: Color) -> Option<Color> {
        let basic = |colour: AnsiColor| BASIC[usize::from(Ansi256Color::from_ansi(colour).0)];
        Some(match (self, colour) {
            (Palette::None, _) => return None,
            (Palette::Basic, Color::Indexed(index)) => basic(xterm_to_ansi(Ansi256Color(index), VGA)),
            (Palette::Basic, Color::Rgb(r, g, b)) => basic(rgb_to_ansi(RgbColor(r, g, b), VGA)),
            (Palette::Indexed, Color::Rgb(r, g, b)) => Color::Indexed(rgb_to_xterm(RgbColor(r, g, b)).0),
            _ => colour,
        })
    }
}
