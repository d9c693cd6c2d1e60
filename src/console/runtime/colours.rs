//! Crossterm names even the 16 basic colours by their 256-colour codes, which a 16-colour terminal misreads.

use std::io::{self, Write};

/// Holds a whole frame, so that it reaches the terminal in one piece, and gives those colours their own codes.
pub struct BasicColours<W> {
    frame: Vec<u8>,
    terminal: W,
}

impl<W> BasicColours<W> {
    pub fn new(terminal: W) -> Self {
        BasicColours { frame: Vec::new(), terminal }
    }
}

impl<W: Write> Write for BasicColours<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.frame.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        // No cell holds an ESC, so each one starts a sequence of crossterm's.
        let frame = std::mem::take(&mut self.frame);
        let pieces: Vec<String> = String::from_utf8_lossy(&frame).split('\x1b').map(respelled).collect();
        self.terminal.write_all(pieces.join("\x1b").as_bytes())?;
        self.terminal.flush()
    }
}

fn respelled(piece: &str) -> String {
    let style = piece.strip_prefix('[').and_then(|rest| rest.split_once('m'));
    let codes =
        style.and_then(|(codes, _)| codes.split(';').map(|code| code.parse().ok()).collect::<Option<Vec<u8>>>());
    let (Some((_, text)), Some(codes)) = (style, codes) else { return piece.to_owned() };
    let (mut basic, mut rest) = (Vec::new(), codes.as_slice());
    loop {
        let length = match *rest {
            [] => break,
            [layer @ (38 | 48), 5, colour @ 0..16, ..] => {
                basic.push(layer - 8 + colour % 8 + if colour < 8 { 0 } else { 60 });
                rest = &rest[3..];
                continue;
            }
            [38 | 48, 5, _, ..] => 3,
            [38 | 48, 2, _, _, _, ..] => 5,
            _ => 1,
        };
        basic.extend(&rest[..length]);
        rest = &rest[length..];
    }
    format!("[{}m{text}", basic.iter().map(u8::to_string).collect::<Vec<_>>().join(";"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_basic_colours_change() {
        let cases = [
            ("\x1b[38;5;1;48;5;15mmé", "\x1b[31;107mmé"),
            ("\x1b[38;5;9;49m38;5;9m", "\x1b[91;49m38;5;9m"),
            ("\x1b[38;5;38;48;5;0m", "\x1b[38;5;38;40m"),
            ("\x1b[38;2;38;5;1;49m", "\x1b[38;2;38;5;1;49m"),
            ("\x1b[38;5Hm\x1b[?25l", "\x1b[38;5Hm\x1b[?25l"),
        ];
        for (written, expected) in cases {
            let mut writer = BasicColours::new(Vec::new());
            written.bytes().for_each(|byte| writer.write_all(&[byte]).unwrap());
            writer.flush().unwrap();
            assert_eq!(String::from_utf8(writer.terminal).unwrap(), expected);
        }
    }
}
