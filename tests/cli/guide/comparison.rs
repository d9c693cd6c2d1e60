//! Compares the output that a page shows with the real output.

use std::sync::LazyLock;

use regex::Regex;

use super::page::Step;

/// Stands for text that the page leaves out: part of a line, or any number of whole lines.
const OMISSION: &str = "…";

/// What differs from one run to the next.
static INCIDENTAL: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"\d{4}-\d\d-\d\d",
        r"\d\d:\d\d(:\d\d)?( [+-]\d\d:\d\d)?",
        r"\d+(\.\d+)? (ms|s|min)( \d+ s)?\b",
        // The parts of an incident's id, and a run's id.
        r"\d{8}-\d{6}",
        r"-[0-9a-f]{6}\b",
        r"run-[0-9a-f]{16}",
    ];
    Regex::new(&patterns.join("|")).unwrap()
});

/// The lines that have text, without what is incidental and without the padding of columns.
fn essence(lines: &[String]) -> Vec<String> {
    let squeezed = lines.iter().map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
    squeezed.filter(|line| !line.is_empty()).map(|line| INCIDENTAL.replace_all(&line, "*").into_owned()).collect()
}

fn pattern(line: &str) -> String {
    Vec::from_iter(line.split(OMISSION).map(regex::escape)).join(".*")
}

/// Says how the printed lines differ from those that the page shows, if they do.
pub fn difference(step: &Step, printed: &[String]) -> Option<String> {
    let (shown, printed) = (essence(&step.shown), essence(printed));
    for line in shown.iter().filter(|line| *line != OMISSION) {
        let whole = Regex::new(&format!("^{}$", pattern(line))).unwrap();
        if !printed.iter().any(|line| whole.is_match(line)) {
            return Some(format!("this line was not printed: {line}"));
        }
    }
    // An agent and its supervisor print side by side, so their lines come in no fixed order.
    let is_same = if step.command.starts_with("mcpops run") {
        shown.len() == printed.len() || shown.iter().any(|line| line == OMISSION)
    } else {
        let rows = shown.iter().map(|line| if line == OMISSION { "(.*\n)*".to_owned() } else { pattern(line) + "\n" });
        let printed = String::from_iter(printed.iter().flat_map(|line| [line.as_str(), "\n"]));
        Regex::new(&format!("^{}$", String::from_iter(rows))).unwrap().is_match(&printed)
    };
    (!is_same).then(|| "it printed more lines than the page shows, or in another order".to_owned())
}

#[test]
fn only_what_is_incidental_or_left_out_may_differ() {
    let lines = |text: &str| Vec::from_iter(text.lines().map(str::to_owned));
    let differs = |command: &str, shown, printed| {
        difference(&Step { command: command.to_owned(), shown: lines(shown) }, &lines(printed)).is_some()
    };
    assert!(!differs("ls", "at 02:00:01  took 9 s in …/a\n…\nend", "at 23:59:00 took 12 ms in /tmp/a\n\nmore\nend"));
    assert!(!differs("mcpops run", "a\nb", "b\na"));
    for (shown, printed) in [("$0.50", "$0.60"), ("", "error"), ("a", "a\nb"), ("a\n…", "b"), ("a…", "ba")] {
        assert!(differs("ls", shown, printed) && differs("mcpops run", shown, printed), "{shown} / {printed}");
    }
    assert!(differs("ls", "a\n…\nb", "b\na"));
}
