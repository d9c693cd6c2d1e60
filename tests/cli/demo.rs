//! `mcpops demo`, in a real terminal.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;

use crate::support::{Process, Sandbox, Terminal, assert_mentions, detections, wait_for, wait_until};

struct Demo {
    terminal: Terminal,
    root: PathBuf,
    sandbox: Sandbox,
}

impl Demo {
    fn open(flags: &[&str]) -> Demo {
        let sandbox = Sandbox::new();
        let terminal = Terminal::sized(&sandbox.command(&[&["demo"], flags].concat()), 140, 60);
        for session in ["design-mockups", "intel-scrape", "weekly-refresh", "api-refactor"] {
            terminal.wait_for(session);
        }
        Demo { terminal, root: entries(&sandbox.tmp()).remove(0), sandbox }
    }

    fn wait_for_status(&self, session: &str, status: &str) {
        let shows_it = |screen: &str| screen.lines().any(|row| row.contains(session) && row.contains(status));
        self.terminal.wait_until(&format!("{session} as {status}"), shows_it);
    }

    fn session_when(&self, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
        self.sandbox.set_env("MCPOPS_STATE_DIR", self.root.join("state"));
        wait_for(what, || self.sandbox.sessions().into_iter().find(&condition))
    }

    /// Moves the cursor to the session, presses the key, and confirms the plan. Gives the plan's screen.
    fn act(&mut self, key: &str, session: &str) -> String {
        // Rows move as statuses change, so counting steps would race with them.
        let filter = format!("session:{session}");
        self.terminal.send(&format!("/{filter}\r"));
        self.terminal.wait_for(&filter);
        self.terminal.wait_for(&format!("│▶ {session} "));
        self.terminal.send("\x1b");
        self.terminal.wait_until("the filter to clear", |screen| !screen.contains(&filter));
        self.terminal.send(key);
        let plan = self.terminal.wait_for("[ Cancel ]");
        self.terminal.send("y");
        self.wait_for_no_dialog();
        plan
    }

    fn kill(&mut self, session: &str) {
        self.act("x", session);
        self.wait_for_status(session, "killed");
    }

    fn wait_for_no_dialog(&self) {
        self.terminal.wait_until("the dialog to close", |screen| screen.matches('╭').count() == 1);
    }

    /// The retry must not meet the image again, and must make the page that is missing.
    fn expect_good_recovery(&self) {
        let has_ended = |row: &Value| row["recovery_of"] == "design-mockups" && row["state"] == "ended";
        let retry = self.session_when("the recovery to end", has_ended);
        assert_eq!((retry["iterations"].as_u64(), detections(&retry)), (Some(4), vec![]));
        assert!(self.root.join("work/design-mockups/pages/checkout.html").exists());
    }

    /// After `end`, which is given every process of the demo, no process or file may be left.
    fn end_by(mut self, end: impl FnOnce(&mut Terminal, &[Process])) {
        let processes = self.terminal.process().tree();
        end(&mut self.terminal, &processes);
        self.terminal.wait_exit();
        processes.iter().for_each(|process| process.wait_gone());
        wait_until("the directory to go", || entries(&self.sandbox.tmp()).is_empty());
        assert!(entries(&self.sandbox.home()).is_empty() && entries(&self.sandbox.work()).is_empty());
    }
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

#[test]
fn an_operator_kills_recovers_and_purges() {
    let mut demo = Demo::open(&[]);
    demo.wait_for_status("design-mockups", "stuck");
    demo.wait_for_status("intel-scrape", "25/25");
    demo.wait_for_status("intel-scrape", "loop");
    let session =
        demo.session_when("a healthy session", |row| row["id"] == "api-refactor" && row["cost_usd"].is_number());
    assert_eq!((session["state"].as_str(), detections(&session)), (Some("running"), vec![]));

    demo.session_when("the broken contract", |row| row["id"] == "order-sync" && detections(row) == ["schema_drift"]);

    demo.kill("intel-scrape");

    assert!(demo.act("r", "design-mockups").contains("home.html"));
    demo.expect_good_recovery();

    let cache = demo.root.join("caches/style-guide");
    demo.terminal.send("p");
    demo.terminal.wait_for("Which tenant?");
    demo.terminal.send("client_a\r");
    demo.terminal.wait_for("adopt as aliases");
    demo.terminal.send("m");
    demo.terminal.wait_for("Type client_a to confirm");
    demo.terminal.send("client_a\r");
    demo.terminal.wait_for("Verified");
    demo.terminal.send("\r");
    demo.wait_for_no_dialog();
    assert_eq!(
        entries(&cache),
        ["acme.json", "client_ab.json", "client_b", "client_b.json"].map(|name| cache.join(name))
    );

    demo.end_by(|terminal, _| {
        terminal.send("q");
        assert_eq!(terminal.wait_exit(), 0);
        assert!(terminal.is_restored());
    });
}

#[test]
fn it_has_a_history_a_failed_job_a_budget_near_its_end_and_a_builtin_loop() {
    let demo = Demo::open(&[]);
    let looping = demo.session_when("the loop", |row| row["id"] == "fix-login-test" && detections(row) == ["loop"]);
    assert!(looping["iterations"] == 0 && looping["builtin_calls"].as_u64() > Some(1), "{looping}");
    let failed = demo.session_when("the failed job", |row| row["id"] == "nightly-report" && row["outcome"] == "failed");
    assert_eq!(failed["exit_status"], 1);

    let sandbox = &demo.sandbox;
    sandbox.set_env("MCPOPS_CONFIG", demo.root.join("config.toml"));
    sandbox.set_env("HOME", demo.root.join("home"));
    let days = sandbox.json(&["report", "--by", "day", "--since", "30d"]).to_string();
    assert!(days.matches("cost_usd").count() > 5, "{days}");
    assert_mentions(&sandbox.run(&["show", "nightly-report.6"]).success().stdout, &["sales report", "412 orders"]);
    assert_mentions(&sandbox.run(&["compare", "nightly-report.6", "nightly-report"]).stdout, &["sum_sales"]);
    let budgets = sandbox.run(&["budgets"]).stdout;
    assert!(budgets.lines().any(|row| row.contains("globex") && row.contains("$18.")), "{budgets}");
    demo.end_by(|terminal, _| terminal.send("q"));
}

#[test]
fn a_detached_recovery_stays_inside_the_demo_and_ends_with_it() {
    let mut demo = Demo::open(&[]);
    demo.wait_for_status("design-mockups", "stuck");
    demo.wait_for_status("intel-scrape", "25/25");
    demo.kill("design-mockups");
    demo.act("r", "design-mockups");
    demo.expect_good_recovery();

    demo.kill("intel-scrape");
    demo.act("r", "intel-scrape");
    // The runaway's retry runs away again, so it is still there to be cleaned up.
    demo.session_when("the runaway's retry", |row| row["recovery_of"] == "intel-scrape" && row["iterations"] == 12);
    demo.end_by(|terminal, _| terminal.send("q"));
}

#[test]
fn an_operator_approves_a_review_and_undoes_the_wrong_tenant() {
    let mut demo = Demo::open(&[]);
    for (session, status) in [("design-mockups", "stuck"), ("intel-scrape", "loop"), ("spring-launch", "review")] {
        demo.wait_for_status(session, status);
    }
    demo.session_when("the wrong tenant", |row| detections(row) == ["tenant_mismatch"]);
    assert!(demo.act("v", "spring-launch").contains("Lighter layers"));
    demo.kill("weekly-refresh");
    demo.terminal.send("u");
    demo.terminal.wait_for("Restores 12 writes");
    demo.terminal.send("y");
    demo.terminal.wait_for("12 writes restored and verified");
    demo.end_by(|terminal, _| terminal.send("\x03"));
}

#[test]
fn ctrl_c_leaves_nothing() {
    Demo::open(&[]).end_by(|terminal, _| terminal.send("\x03"));
}

#[test]
fn a_signal_leaves_nothing() {
    for signal in [Signal::TERM, Signal::HUP, Signal::KILL] {
        Demo::open(&[]).end_by(|terminal, _| terminal.process().signal(signal));
    }
}

#[test]
fn killing_the_whole_job_leaves_nothing() {
    Demo::open(&[]).end_by(|terminal, _| {
        kill_process_group(Pid::from_raw(terminal.process().pid.cast_signed()).unwrap(), Signal::KILL).unwrap();
    });
}

#[test]
fn killing_the_stage_leaves_nothing() {
    Demo::open(&[]).end_by(|_, processes| processes[1].signal(Signal::KILL));
}

#[test]
fn the_console_gets_its_flags() {
    let demo = Demo::open(&["--read-only"]);
    demo.terminal.wait_until("the read-only mark", |screen| screen.to_lowercase().contains("read-only"));
    demo.end_by(|terminal, _| terminal.send("q"));

    let sandbox = Sandbox::new();
    let mut terminal = Terminal::spawn(&sandbox.command(&["demo", "--theme", "no-such-theme"]));
    assert_eq!(terminal.wait_exit(), 2);
    assert!(terminal.screen().contains("no-such-theme") && entries(&sandbox.tmp()).is_empty());
}

#[test]
fn without_a_terminal_it_says_so_in_one_line() {
    let sandbox = Sandbox::new();
    let refusal = sandbox.run(&["demo"]).exited(2);
    assert!(refusal.stderr.contains("needs a terminal"), "{refusal:#?}");
    assert_eq!(refusal.stderr.lines().count(), 1);
    assert!(entries(&sandbox.tmp()).is_empty());
}

#[test]
fn the_stage_refuses_a_directory_with_files_in_it() {
    let sandbox = Sandbox::new();
    let file = sandbox.write("work/notes", "mine");
    sandbox.run(&["demo", "stage", ".", &std::process::id().to_string()]).exited(1);
    assert!(file.exists());
}
