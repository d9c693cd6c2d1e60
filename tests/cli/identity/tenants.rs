//! A tap never joins a session of another tenant.

use super::assert_rows;
use super::host::{Host, Tap};
use crate::support::{MCPOPS, Sandbox, assert_mentions, output};

fn content_folders(sandbox: &Sandbox, id: &str) -> Vec<String> {
    let folders = sandbox.state().join(format!("sessions/{id}/content")).read_dir().unwrap();
    folders.map(|folder| folder.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn each_tenant_of_one_program_has_its_own_guess() {
    let sandbox = Sandbox::new();
    sandbox.config("tenants.aliases.acme = ['0b9c']");
    let mut host = Host::start(&sandbox, "crawler");
    for flags in ["--tenant acme", "--tenant globex", "", "--tenant 0b9c"] {
        let mut tap = host.tap(flags);
        tap.call().unwrap();
        tap.close();
    }
    let mut globex = host.tap("--tenant globex");
    sandbox.run(&["kill", "--tenant", "acme", "--yes"]).success();
    globex.call().unwrap();

    let guess = format!("crawler-{}", host.process.pid);
    let (second, third) = (format!("{guess}+globex"), format!("{guess}+no-tenant"));
    assert_rows(&sandbox, &[(&guess, 2), (&second, 2), (&third, 1)]);
    assert_eq!(content_folders(&sandbox, &second), ["tenant-globex"]);
}

#[test]
fn a_conversation_and_a_job_name_are_split_by_tenant() {
    let sandbox = Sandbox::new();
    let mut host = Host::start(&sandbox, "claude");
    host.enter("chat");
    let mut taps = [host.tap("--tenant acme"), host.tap("--tenant globex")];
    for tap in &mut taps {
        tap.call().unwrap();
        tap.call_for("job").unwrap();
    }
    assert_rows(&sandbox, &[("chat", 1), ("chat+globex", 1), ("job", 1), ("job+globex", 1)]);
    sandbox.run(&["kill", "--tenant", "globex", "--yes"]).success();
    taps[0].call_for("job").unwrap();
    assert_mentions(&taps[1].call_for("job").unwrap_err(), &["killed"]);
}

#[test]
fn a_named_session_or_a_run_of_another_tenant_is_refused() {
    let sandbox = Sandbox::new();
    let mut host = Host::start(&sandbox, "crawler");
    let _tap = host.tap("--session nightly --tenant acme");
    let named = sandbox.command(&["wrap", "--session", "nightly", "--tenant", "globex", "--", "touch", "started"]);
    let wrap = [MCPOPS, "wrap", "--tenant", "globex", "--", "touch", "started"];
    for mut command in [named, sandbox.around(&["run", "--tenant", "acme", "--meter", "off"], &wrap)] {
        let refused = output(&mut command).exited(1);
        assert_mentions(&refused.stderr, &["belongs to tenant acme, and this tap is for tenant globex", "--session"]);
    }
    assert!(!sandbox.work().join("started").exists());
}

#[test]
fn in_a_session_with_no_tenant_a_tap_files_its_content_under_its_own() {
    let sandbox = Sandbox::new();
    let mut host = Host::under(&sandbox, &[MCPOPS, "run", "--session", "outer", "--meter", "off", "--"], "crawler");
    host.tap("--tenant acme").call().unwrap();
    assert_rows(&sandbox, &[("outer", 1)]);
    assert!(content_folders(&sandbox, "outer").contains(&"tenant-acme".to_owned()));
}

/// A run with no tenant, whose agent has a tap for each of two tenants.
fn run_for_two(sandbox: &Sandbox) -> (Host<'_>, [Tap; 2]) {
    sandbox.config("tenants.aliases.acme = ['0b9c']");
    let mut host = Host::under(sandbox, &[MCPOPS, "run", "--session", "outer", "--meter", "off", "--"], "crawler");
    let taps = [host.tap("--tenant 0b9c"), host.tap("--tenant globex")];
    (host, taps)
}

#[test]
fn a_stop_of_a_tenant_names_the_session_with_no_tenant_that_it_leaves() {
    let sandbox = Sandbox::new();
    let (_host, mut taps) = run_for_two(&sandbox);
    let left = "outer has no tenant, but one of its taps works for";
    assert_mentions(&sandbox.run(&["kill", "--tenant", "acme", "--yes"]).exited(1).stderr, &[left, "--future"]);

    let mut other = Host::start(&sandbox, "indexer");
    let _tap = other.tap("--session own --tenant acme");
    for verb in ["hold", "kill"] {
        let said = sandbox.run(&[verb, "--tenant", "acme", "--yes"]).exited(1).stdout;
        assert_mentions(&said, &[left, "did not reach outer", "succeeded for 1 of 1 session"]);
    }
    taps.iter_mut().for_each(|tap| tap.call().unwrap());
}

#[test]
fn a_standing_order_refuses_its_tenants_tap_in_a_session_with_no_tenant() {
    for (verb, advice) in [("hold", "try again later"), ("kill", "do not retry")] {
        let sandbox = Sandbox::new();
        let (mut host, [mut acme, mut globex]) = run_for_two(&sandbox);
        let plan = sandbox.run(&[verb, "--tenant", "acme", "--future", "--yes", "--json"]).success().stdout;
        assert_mentions(&plan, &["the calls of its taps for acme are refused"]);
        for tap in [&mut acme, &mut host.tap("--tenant acme")] {
            assert_mentions(&tap.call().unwrap_err(), &["the work for tenant acme", advice]);
        }
        globex.call().unwrap();

        sandbox.run(&["release", "--tenant", "acme", "--yes"]).success();
        sandbox.run(&[verb, "--tenant", "acme", "--server", "other", "--future", "--yes"]).success();
        acme.call().unwrap();
    }
}

#[test]
fn a_pruned_sessions_number_is_not_used_again() {
    let sandbox = Sandbox::new();
    let run = || sandbox.run(&["run", "--session", "cron", "--meter", "off", "--", "true"]).success();
    (0..3).for_each(|_| _ = run());
    ["cron.1", "cron.2"]
        .iter()
        .for_each(|id| std::fs::remove_dir_all(sandbox.state().join("sessions").join(id)).unwrap());
    run();
    assert_rows(&sandbox, &[("cron", 0), ("cron.3", 0)]);
}
