//! Amounts as people type them: `$0.20`, `1.5s`, `200kb`.

/// What an amount is counted in once it is read.
#[derive(Clone, Copy, Debug)]
pub enum Unit {
    Count,
    Nanodollars,
    Bytes,
    Microseconds,
}

impl Unit {
    pub fn read(self, text: &str) -> Option<u64> {
        let text = text.to_ascii_lowercase();
        let text = text.strip_prefix('$').filter(|_| matches!(self, Unit::Nanodollars)).unwrap_or(&text);
        let (number, suffix) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let (_, scale) = self.suffixes().iter().find(|(known, _)| *known == suffix.trim())?;
        let amount = number.parse::<f64>().ok()? * scale;
        // A fractional count is refused, since 1.5 calls would be rounded and compare as 2.
        let is_part = matches!(self, Unit::Count) && (amount - amount.round()).abs() > 1e-6;
        (!is_part).then_some(amount.round() as u64)
    }

    pub fn example(self) -> &'static str {
        match self {
            Unit::Count => "a whole number, such as 10 or 50k",
            Unit::Nanodollars => "dollars, such as 0.20",
            Unit::Bytes => "a size, such as 500, 20kb or 1.5mb",
            Unit::Microseconds => "a time with its unit, such as 250ms, 2s, 5m, 1h or 7d",
        }
    }

    fn suffixes(self) -> &'static [(&'static str, f64)] {
        match self {
            Unit::Count => &[("", 1.0), ("k", 1e3), ("m", 1e6)],
            Unit::Nanodollars => &[("", 1e9)],
            Unit::Bytes => &[
                ("", 1.0),
                ("b", 1.0),
                ("k", 1e3),
                ("kb", 1e3),
                ("kib", 1024.0),
                ("m", 1e6),
                ("mb", 1e6),
                ("mib", 1_048_576.0),
                ("gb", 1e9),
            ],
            // No bare number: it would mean milliseconds to one reader and seconds to the next.
            Unit::Microseconds => {
                &[("ms", 1e3), ("s", 1e6), ("m", 60e6), ("min", 60e6), ("h", 3_600e6), ("d", 86_400e6)]
            }
        }
    }
}
