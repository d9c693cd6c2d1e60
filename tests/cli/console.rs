//! The console in a real terminal.

use std::io::Read;

use rustix::process::Signal;

use crate::incidents::{record, start_storm, the_incident};
use crate::support::{Guard, MCPOPS, Sandbox, Terminal, assert_mentions, wait_for, wait_until};

/// Presses the keys, and says yes to the plan that they bring.
fn confirm(terminal: &mut Terminal, keys: &str, result: &str) {
    terminal.send(keys);
    terminal.confirm(result);
}

const EMPTY: &str = "sudo -u USER -H mcpops";

fn open(sandbox: &Sandbox, args: &[&str]) -> Terminal {
    Terminal::spawn(&sandbox.command(args))
}

/// A supervised agent that has started, and waits to be stopped.
fn idle_agent(sandbox: &Sandbox, id: &str) -> Guard {
    let run = sandbox.supervise(id, &format!("echo >{id}; exec sleep 600"));
    sandbox.written(id);
    run
}

#[test]
fn with_nothing_to_show_it_says_where_it_looked() {
    let sandbox = Sandbox::new();
    let terminal = Terminal::sized(&sandbox.command(&[]), 200, 50);
    terminal.wait_for(EMPTY);
    terminal.wait_for(sandbox.state().to_str().unwrap());
}

#[test]
fn a_terminal_of_no_size_gets_columns_and_lines_or_else_80_by_24() {
    let sandbox = Sandbox::new();
    for (size, width, height) in [("", 80, 24), ("COLUMNS=100 LINES=30", 100, 30), ("COLUMNS=wide LINES=0", 80, 24)] {
        let script = format!("stty rows 0 cols 0; exec env {size} {MCPOPS}");
        let terminal = Terminal::sized(&sandbox.program(&["sh", "-c", &script]), 120, 40);
        let screen = terminal.wait_for("q quit");
        let lines: Vec<&str> = screen.trim_end().lines().collect();
        assert_eq!((lines[1].trim_end().chars().count(), lines.len()), (width, height), "{screen}");
    }
}

#[test]
fn what_keeps_it_from_starting_gets_one_line() {
    let cases = [
        (&[][..], "stdout is not one"),
        (&["--theme", "drak"], "dark, light"),
        (&["--read-only", "classify"], "belong to the console"),
    ];
    for (args, cause) in cases {
        let output = Sandbox::new().run(args).exited(2);
        assert!(output.stdout.is_empty() && output.stderr.lines().count() == 1, "{output:?}");
        assert!(output.stderr.contains(cause), "{output:?}");
    }
}

#[test]
fn the_config_rebinds_keys_and_a_clash_names_its_fix() {
    let sandbox = Sandbox::new();
    sandbox.config("[console.keys]\nquit = 'x'");
    assert_mentions(&sandbox.run(&[]).exited(2).stderr, &["config.toml:2", "rebind `kill` too"]);
    sandbox.run(&["sessions"]).success();
    sandbox.config("[console]\ntheme = 'drak'");
    assert_mentions(&sandbox.run(&[]).exited(2).stderr, &["drak", "dark, light"]);

    sandbox.config("[console]\ntheme = 'light'\nkeys = { quit = 'f10' }");
    let mut terminal = open(&sandbox, &[]);
    terminal.wait_for("f10 quit");
    terminal.send("\x1b[21~");
    assert_eq!(terminal.wait_exit(), 0);
}

#[test]
fn an_action_logs_its_steps_but_not_its_reason() {
    let sandbox = Sandbox::new();
    let _agent = idle_agent(&sandbox, "nightly");
    sandbox.set_env("MCPOPS_LOG", "debug");
    let log = sandbox.run(&["hold", "nightly", "--yes", "--reason", "HIDDEN"]).success().stderr;
    assert_mentions(&log, &["planned", "checked the target", "audited the intent", "verified=true", "the outcome"]);
    assert!(!log.contains("HIDDEN"), "{log}");
}

#[test]
fn the_log_stays_off_the_screen_but_reaches_a_file() {
    let sandbox = Sandbox::new();
    let _agent = idle_agent(&sandbox, "nightly");
    sandbox.set_env("MCPOPS_LOG", "debug");
    let mut terminal = open(&sandbox, &[]);
    terminal.wait_for("nightly");
    confirm(&mut terminal, "h", "Holding nightly");
    assert!(!terminal.screen().contains("DEBUG"), "{}", terminal.screen());

    let log = sandbox.write("log", "");
    let mut terminal =
        Terminal::spawn(&sandbox.program(&["sh", "-c", "exec \"$0\" 2>\"$1\"", MCPOPS, log.to_str().unwrap()]));
    terminal.wait_for("h release");
    confirm(&mut terminal, "h", "Released nightly");
    assert_mentions(&std::fs::read_to_string(log).unwrap(), &["audited the outcome"]);
}

#[test]
fn a_small_terminal_is_told_the_size_needed() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::sized(&sandbox.command(&[]), 50, 10);
    terminal.wait_for("too small: 50x10, needs 60x16");
    terminal.send("q");
    assert_eq!(terminal.wait_exit(), 0);
}

#[test]
fn every_way_out_restores_the_terminal() {
    let script = r#"before=$(stty -g); "$0"; echo "status $?"; [ "$(stty -g)" = "$before" ] && echo "same modes""#;
    for (way_out, status) in [(Ok("q"), 0), (Ok("\x03"), 0), (Err(Signal::TERM), 143), (Err(Signal::HUP), 129)] {
        let sandbox = Sandbox::new();
        let mut terminal = Terminal::spawn(&sandbox.program(&["sh", "-c", script, MCPOPS]));
        terminal.wait_for(EMPTY);
        match way_out {
            Ok(keys) => terminal.send(keys),
            Err(signal) => terminal.process().tree()[1].signal(signal),
        }
        terminal.wait_for(&format!("status {status}"));
        terminal.wait_for("same modes");
        assert!(terminal.is_restored());
    }
}

#[test]
fn ctrl_z_gives_the_terminal_back_until_fg() {
    let sandbox = Sandbox::new();
    let script = r#"set -m; "$0"; echo "in the shell"; read -r line; fg"#;
    let mut terminal = Terminal::spawn(&sandbox.program(&["sh", "-c", script, MCPOPS]));
    terminal.wait_for(EMPTY);
    terminal.send("\x1a");
    terminal.wait_for("in the shell");
    assert!(terminal.is_restored());
    terminal.send("\r");
    terminal.wait_for(EMPTY);
    terminal.send("q");
    assert_eq!(terminal.wait_exit(), 0);
}

#[test]
fn a_closed_terminal_ends_it_even_without_a_signal() {
    let sandbox = Sandbox::new();
    let pty = portable_pty::native_pty_system().openpty(portable_pty::PtySize::default()).unwrap();
    // It is not the console's controlling terminal, so closing it sends no HUP.
    let mut command = sandbox.program(&["sh", "-c", r#"exec "$0" <"$1" >"$1" 2>"$1""#, MCPOPS]);
    let console = Guard::spawn(command.arg(pty.master.tty_name().unwrap()));
    pty.master.try_clone_reader().unwrap().read_exact(&mut [0]).unwrap();
    drop(pty);
    console.process().wait_gone();
}

#[test]
fn a_kill_needs_a_yes_given_after_its_plan_is_shown() {
    let sandbox = Sandbox::new();
    let mut terminal = open(&sandbox, &[]);
    terminal.wait_for(EMPTY);
    let agent = idle_agent(&sandbox, "nightly");
    terminal.wait_for("● ok");

    terminal.send("xy");
    terminal.wait_for("[ Cancel ]");
    terminal.send("\x1b[200~y\x1b[201~\r");
    terminal.wait_for("Cancelled: did not kill nightly");
    assert_eq!(sandbox.session("nightly")["state"], "running");

    terminal.send("x");
    terminal.wait_for("[ Cancel ]");
    terminal.send("y");
    terminal.wait_for("✔");
    terminal.wait_for("■ killed");
    agent.process().wait_gone();
}

#[test]
fn a_read_only_console_says_so_and_does_not_act() {
    let sandbox = Sandbox::new();
    let _agent = idle_agent(&sandbox, "nightly");
    let mut terminal = open(&sandbox, &["--read-only"]);
    terminal.wait_for("● ok");
    terminal.send("xy");
    terminal.wait_for("this console is read-only");
    assert_eq!(sandbox.session("nightly")["state"], "running");
}

#[test]
fn a_recovery_starts_one_retry() {
    let sandbox = Sandbox::new();
    let _agent = idle_agent(&sandbox, "nightly");
    let mut terminal = open(&sandbox, &[]);
    terminal.wait_for("● ok");
    terminal.send("r");
    terminal.wait_for("[ Recover (y) ]");
    terminal.send("y");
    terminal.wait_for("It is the retry of nightly");
    let is_retry = |row: &serde_json::Value| row["recovery_of"] == "nightly";
    assert_eq!(wait_for("the retry", || sandbox.sessions().into_iter().find(is_retry))["max_iterations"], 12);
}

#[test]
fn the_wizard_purges_one_tenant_and_spares_its_neighbour() {
    let sandbox = Sandbox::new();
    let [departed, neighbour] = ["client_a", "client_ab"].map(|id| sandbox.write(format!("cache/{id}.json"), "{}"));
    let root = sandbox.root().join("cache");
    sandbox
        .config(&format!("[[caches]]\nname = 'guides'\nkind = 'files'\nroot = {root:?}\npaths = ['{{tenant}}.json']"));
    let mut terminal = open(&sandbox, &[]);
    terminal.wait_for(EMPTY);
    terminal.send("pclient_a\r");
    terminal.wait_for("Type client_a to confirm");
    terminal.send("client_a\tcontract ended\r");
    terminal.wait_for("✔ Verified");
    assert!(!departed.exists() && neighbour.exists());
    wait_until("the reason in the audit log", || sandbox.json(&["audit"]).to_string().contains("contract ended"));
}

#[test]
fn another_systems_incident_appears_as_it_is_filed() {
    let sandbox = Sandbox::new();
    sandbox.config(&format!("incident_dirs = [{:?}]", sandbox.work()));
    let mut terminal = open(&sandbox, &[]);
    terminal.wait_for(EMPTY);
    sandbox.write("work/41.md", "---\ntitle: Queue is backing up\nseverity: high\n---\nSince \x1b[2Jnoon.\n");
    terminal.wait_for("Queue is backing up");
    terminal.send("\t\r");
    terminal.wait_for("Since noon.");
}

#[test]
fn two_keys_stop_the_session_in_trouble_and_the_audit_view_shows_it() {
    let sandbox = Sandbox::new();
    let _healthy = idle_agent(&sandbox, "healthy");
    let _storm = start_storm(&sandbox, "job", "interactive", 3);
    the_incident(&sandbox);
    let mut terminal = open(&sandbox, &[]);
    terminal.wait_for("x kills it");
    confirm(&mut terminal, "x", "✔ Killed job");
    assert_eq!(sandbox.session("healthy")["state"], "running");
    terminal.send("6");
    terminal.wait_for("Intent    Kill job?");
    terminal.wait_for("✔ done");
    assert_eq!(terminal.bells(), 0, "the incident was there at the start");
}

#[test]
fn an_incident_rings_once_and_is_handled_to_its_end() {
    let sandbox = Sandbox::new();
    let mut terminal = open(&sandbox, &[]);
    terminal.wait_for(EMPTY);
    let _storm = start_storm(&sandbox, "job", "interactive", 3);
    terminal.wait_for("1 open incident");
    confirm(&mut terminal, "3a", "✔ Acknowledged");
    confirm(&mut terminal, "tpaged the shop team\r", "✔ Added the note");
    confirm(&mut terminal, "Ran expired index\rrebuilt it\r", "✔ Resolved");
    let incident = the_incident(&sandbox);
    assert_eq!(incident["status"], "resolved");
    assert_mentions(&record(&incident), &["acknowledged_by", "paged the shop team", "an expired index", "rebuilt it"]);
    assert_eq!(terminal.bells(), 1);
}

#[test]
fn marked_sessions_are_extended_blocked_and_killed_together() {
    let sandbox = Sandbox::new();
    let _agents = ["batch-1", "batch-2", "other"].map(|id| idle_agent(&sandbox, id));
    let mut terminal = open(&sandbox, &[]);
    terminal.wait_for("3 live");
    confirm(&mut terminal, "/batch\r*+40\r\r", "extend succeeded for 2 of 2");
    confirm(&mut terminal, "*bshop/fetch\r", "block succeeded for 2 of 2");
    confirm(&mut terminal, "*x", "kill succeeded for 2 of 2");
    for (id, state, cap) in [("batch-1", "killed", 40), ("batch-2", "killed", 40), ("other", "running", 25)] {
        let session = sandbox.session(id);
        assert_eq!((&session["state"], &session["max_iterations"]), (&state.into(), &cap.into()));
    }
}

#[test]
fn a_sessions_page_has_its_charts_and_its_processes() {
    let sandbox = Sandbox::new();
    let _storm = start_storm(&sandbox, "job", "interactive", 2);
    sandbox.written("stormed");
    let mut terminal = Terminal::sized(&sandbox.command(&[]), 200, 50);
    terminal.wait_for("▶ job");
    terminal.send("\r");
    for words in ["Calls 2", "peak 2", "shop/fetch: 2 calls", "╰ pid", "sleep 60"] {
        terminal.wait_for(words);
    }
}

#[test]
fn the_tenants_view_purges_and_then_shows_the_retirement() {
    let sandbox = Sandbox::new();
    let cached = sandbox.write("cache/client_a.json", "{}");
    let root = sandbox.root().join("cache");
    sandbox.config(&format!(
        "tenants.aliases.client_a = ['old-name']\n[[caches]]\nname = 'c'\nkind = 'files'\nroot = {root:?}\npaths = ['{{tenant}}.json']"
    ));
    let mut terminal = open(&sandbox, &[]);
    terminal.wait_for(EMPTY);
    terminal.send("5");
    terminal.wait_for("Aliases   old-name");
    terminal.send("p");
    terminal.wait_for("Type client_a to confirm");
    terminal.send("client_a\r");
    terminal.wait_for("✔ Verified");
    terminal.send("\r");
    terminal.wait_for("■ retired");
    assert!(!cached.exists());
}

#[test]
fn the_servers_view_finds_drift_and_accepts_it() {
    let sandbox = Sandbox::new();
    let serve =
        |tool: &str| sandbox.scenario("shop", &format!("[servers.shop.tools.{tool}]\ntext = 'ok'")).server("shop");
    sandbox.config(&format!("[servers.shop]\ncommand = {:?}", serve("fetch")));
    sandbox.run(&["preflight"]).success();
    serve("fetch_page");
    let mut terminal = open(&sandbox, &[]);
    terminal.wait_for(EMPTY);
    terminal.send("4");
    terminal.wait_for("▶ shop");
    confirm(&mut terminal, "P", "Not verified");
    terminal.send("\r");
    terminal.wait_for("A accepts the new ones");
    confirm(&mut terminal, "A", "● ok");
    sandbox.run(&["preflight"]).success();
}

#[test]
fn an_action_on_a_session_that_was_long_over_shows() {
    let sandbox = Sandbox::new();
    sandbox.supervise("job", "true").finish().success();
    let mut console = Terminal::spawn(&sandbox.command(&[]));
    console.wait_for("Succeeded");
    console.send("2");
    console.wait_for("[2 Traffic]");
    sandbox.run(&["recover", "job", "--yes"]).success();
    console.wait_for("Recovered as job-retry1");
}

#[test]
fn an_open_console_purges_by_the_config_as_it_is_now() {
    let sandbox = Sandbox::new();
    let [first, second] = ["first", "second"].map(|cache| sandbox.write(format!("home/{cache}/acme.json"), "{}"));
    let cache =
        |name| format!("[[caches]]\nname = '{name}'\nkind = 'files'\nroot = '~/{name}'\npaths = ['{{tenant}}.json']\n");
    let mut terminal = Terminal::sized(&sandbox.command(&[]), 200, 50);
    terminal.wait_for(EMPTY);

    sandbox.config(&cache("first"));
    terminal.send("pacme\r");
    assert_mentions(&terminal.wait_for("Type acme to confirm"), &["first): 1 file"]);
    sandbox.config(&(cache("first") + &cache("second")));
    terminal.send("acme\r");
    terminal.wait_for("the config has changed");
    assert!(first.exists() && second.exists());

    terminal.send("\rpacme\r");
    terminal.wait_for("Type acme to confirm");
    terminal.send("acme\r");
    terminal.wait_for("✔ Verified");
    assert!(!first.exists() && !second.exists());
}

#[test]
fn an_open_console_sees_new_aliases_and_job_configs() {
    let sandbox = Sandbox::new();
    sandbox.write("home/jobs.yaml", "tenant: old-name");
    let mut terminal = Terminal::sized(&sandbox.command(&[]), 200, 50);
    terminal.wait_for(EMPTY);
    sandbox.config("[tenants]\njob_configs = ['~/jobs.yaml']\naliases.acme = ['old-name']");
    terminal.send("5");
    terminal.wait_for("Aliases   old-name");
    terminal.send("p");
    terminal.wait_for("acme cannot be purged yet");
}

#[test]
fn a_config_that_breaks_under_an_open_console_stops_a_purge_but_no_hold_or_kill() {
    let sandbox = Sandbox::new();
    let mut agent = idle_agent(&sandbox, "job");
    let mut terminal = Terminal::sized(&sandbox.command(&[]), 200, 50);
    terminal.wait_for("1 live");
    terminal.send("h");
    terminal.wait_for("[ Cancel ]");
    sandbox.config("[[cachez]]");
    terminal.send("y");
    terminal.wait_for("Holding job");
    confirm(&mut terminal, "x", "Killed job");
    agent.finish().exited(124);
    terminal.send("pacme\r");
    terminal.wait_for("config.toml:1");
}
