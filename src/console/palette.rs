//! How many colours a terminal has, and the nearest of them to any other.

use ratatui::style::Color;

/// With their VGA values: the real ones are the terminal's secret.
const BASIC: [(Color, [u8; 3]); 16] = [
    (Color::Black, [0, 0, 0]),
    (Color::Red, [170, 0, 0]),
    (Color::Green, [0, 170, 0]),
    (Color::Yellow, [170, 85, 0]),
    (Color::Blue, [0, 0, 170]),
    (Color::Magenta, [170, 0, 170]),
    (Color::Cyan, [0, 170, 170]),
    (Color::Gray, [170, 170, 170]),
    (Color::DarkGray, [85, 85, 85]),
    (Color::LightRed, [255, 85, 85]),
    (Color::LightGreen, [85, 255, 85]),
    (Color::LightYellow, [255, 255, 85]),
    (Color::LightBlue, [85, 85, 255]),
    (Color::LightMagenta, [255, 85, 255]),
    (Color::LightCyan, [85, 255, 255]),
    (Color::White, [255, 255, 255]),
];

#[derive(Clone, Copy, Debug)]
pub enum Palette {
    None,
    Basic,
    Indexed,
    Full,
}

impl Palette {
    /// `set` reads a variable that is not empty.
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
        match (self, colour) {
            (Palette::None, _) => None,
            (Palette::Basic, Color::Indexed(index)) => closest(rgb(index), BASIC),
            (Palette::Basic, Color::Rgb(red, green, blue)) => closest([red, green, blue], BASIC),
            (Palette::Indexed, Color::Rgb(red, green, blue)) => {
                closest([red, green, blue], (16..=255).map(|index| (Color::Indexed(index), rgb(index))))
            }
            _ => Some(colour),
        }
    }
}

fn closest(wanted: [u8; 3], known: impl IntoIterator<Item = (Color, [u8; 3])>) -> Option<Color> {
    let distance = |other: [u8; 3]| wanted.iter().zip(other).map(|(a, b)| u32::from(a.abs_diff(b)).pow(2)).sum::<u32>();
    known.into_iter().min_by_key(|(_, other)| distance(*other)).map(|(colour, _)| colour)
}

/// After the basic colours, xterm's palette has a cube of 6 levels and a ramp of greys.
fn rgb(index: u8) -> [u8; 3] {
    match index {
        0..16 => BASIC[usize::from(index)].1,
        16..232 => [36, 6, 1].map(|step| [0, 95, 135, 175, 215, 255][usize::from((index - 16) / step % 6)]),
        232.. => [8 + (index - 232) * 10; 3],
    }
}
