//! The guide works as typed: its commands are pasted into a real terminal, and must print what its pages show.

mod comparison;
mod page;

use std::fs;
use std::path::Path;
use std::time::Instant;

use chrono::{Timelike, Utc};

use self::page::{Page, Step};
use crate::support::{Sandbox, TIMEOUT, Terminal, wait_until};

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
const PROMPT: &str = "demo$";
/// The commands that open the console. The test waits for it, and quits.
const CONSOLES: [&str; 2] = ["mcpops", "mcpops --fleet"];
/// How the commands start that read what a background process writes. A reader is slower than that process, and the
/// test repeats them until it has caught up.
const REPEATED: [&str; 3] = ["cat ~/pages.txt", "mcpops machines", "mcpops --fleet incidents"];

/// Follows the first `count` pages as a reader does, and then leaves the demo shell.
pub fn follow(sandbox: &Sandbox, count: usize) {
    // It is about noon in this zone, so no daily budget renews during the test.
    sandbox.set_env("TZ", format!("NOON{}", Utc::now().hour().cast_signed() - 12));
    let pages = Page::all();
    let mut steps = pages[..count].iter().flat_map(|page| page.steps().into_iter().map(move |step| (page, step)));

    let (_, opening) = steps.next().unwrap();
    let command = sandbox.command(&Vec::from_iter(opening.command.strip_prefix("mcpops ").unwrap().split(' ')));
    let mut shell = Shell(Terminal::sized(&command, 500, 80));
    let greeting = shell.output_after(0);
    assert_eq!(comparison::difference(&opening, &greeting), None, "{greeting:#?}");

    // All are reported together, since a changed message often shows on several pages.
    let mut faults = String::new();
    for (page, step) in steps {
        let deadline = Instant::now() + TIMEOUT;
        let is_repeated = REPEATED.iter().any(|start| step.command.starts_with(start));
        loop {
            let printed = shell.run(&step);
            let Some(difference) = comparison::difference(&step, &printed) else { break };
            if !is_repeated || Instant::now() > deadline {
                let (name, command, printed) = (&page.name, &step.command, printed.join("\n"));
                faults += &format!("\n{name}: {difference}\n$ {command}\n{printed}\n");
                break;
            }
        }
    }
    assert!(faults.is_empty(), "{faults}");
    shell.exit(sandbox);
}

struct Shell(Terminal);

impl Shell {
    /// Pastes the command on a cleared screen, and returns the lines that it printed.
    fn run(&mut self, step: &Step) -> Vec<String> {
        self.0.send("\x0c");
        self.0.wait_until("a clear screen", |screen| screen.trim() == PROMPT);
        self.0.send(&format!("\x1b[200~{}\x1b[201~\r", step.command));
        if CONSOLES.contains(&step.command.as_str()) {
            self.0.wait_for("q quit");
            self.0.send("q");
        }
        self.output_after(step.command.lines().count())
    }

    /// The lines between the typed ones and the next prompt, without bash's own notices about background jobs.
    fn output_after(&self, typed: usize) -> Vec<String> {
        let screen =
            self.0.wait_until("the prompt", |screen| screen.trim_end().lines().skip(typed).last() == Some(PROMPT));
        let is_notice = |line: &str| line.starts_with('[') && line[1..].starts_with(|c: char| c.is_ascii_digit());
        let lines = screen.lines().skip(typed).map(str::trim_end).take_while(|line| *line != PROMPT);
        lines.filter(|line| !is_notice(line)).map(str::to_owned).collect()
    }

    /// `exit` must leave no process or file, and the reader's own home must be as it was.
    fn exit(mut self, sandbox: &Sandbox) {
        let processes = self.0.process().tree();
        self.0.send("exit 0\r");
        assert_eq!(self.0.wait_exit(), 0);
        processes.iter().for_each(|process| process.wait_gone());
        for folder in [sandbox.tmp(), sandbox.home(), sandbox.work()] {
            wait_until("an empty folder", || fs::read_dir(&folder).unwrap().next().is_none());
        }
    }
}

#[test]
fn every_page_but_the_fleets_works_as_typed() {
    follow(&Sandbox::new(), 5);
}

#[test]
fn the_guide_and_the_readme_are_short() {
    let words = |text: &str| text.split_whitespace().count();
    let pages = Page::all();
    let guide: usize = pages.iter().map(|page| words(&page.text)).sum();
    let readme = words(&fs::read_to_string(Path::new(PROJECT).join("README.md")).unwrap());
    assert_eq!(pages.len(), 6);
    assert!(guide <= 5_000 && readme < 800, "the guide has {guide} words, and the README {readme}");
}

#[test]
fn only_a_real_agents_command_is_not_run() {
    let count: usize = Page::all().iter().map(|page| page.text.matches(page::NOT_RUN).count()).sum();
    assert_eq!(count, 1);
}
