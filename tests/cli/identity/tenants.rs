//! A tap never joins a session of another tenant.

use super::assert_rows;
use super::host::Host;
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
