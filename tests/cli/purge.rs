//! `purge` erases one tenant and touches nothing else.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::{ANSWERING, McpClient, Sandbox, Terminal, assert_mentions};

const CONFIG: &str = r#"
tenants.aliases = { acme = ["0b9c"] }

[[caches]]
name = "style guides"
kind = "files"
root = "~/cache"
paths = ["{tenant}.json", "{tenant}/**"]
"#;
const OURS: [&str; 4] = ["0b9c.json", "acme.json", "acme/.hidden", "acme/deep/er/page"];
const THEIRS: [&str; 5] = ["acme.json.bak", "acme2.json", "acme_eu/page", "other/acme.json", "xacme.json"];

fn with_cache() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.config(CONFIG);
    OURS.iter().chain(&THEIRS).for_each(|file| _ = sandbox.write(format!("home/cache/{file}"), "x"));
    sandbox
}

fn cached(sandbox: &Sandbox) -> Vec<String> {
    let root = sandbox.home().join("cache");
    let entries = walkdir::WalkDir::new(&root).into_iter().flatten().filter(|entry| !entry.file_type().is_dir());
    let mut files: Vec<_> =
        entries.map(|entry| entry.path().strip_prefix(&root).unwrap().display().to_string()).collect();
    files.sort();
    files
}

#[test]
fn it_erases_the_tenant_under_every_name_and_no_look_alike() {
    let sandbox = with_cache();
    assert_mentions(
        &sandbox.run(&["purge", "acme", "--confirm", "acme"]).success().stdout,
        &["4 items erased, verified"],
    );
    assert_eq!(cached(&sandbox), THEIRS);
    assert!(!sandbox.home().join("cache/acme").exists());
    let audit = sandbox.json(&["audit"]);
    assert_eq!([&audit[1]["action"], &audit[1]["target"], &audit[1]["phase"]], ["purge", "acme", "done"]);
    assert_mentions(
        &sandbox.run(&["purge", "acme", "--confirm", "acme"]).success().stdout,
        &["nothing of acme was found", "0 items erased"],
    );
}

#[test]
fn a_mistyped_name_gets_the_nearest_tenants() {
    let sandbox = with_cache();
    sandbox.run(&["run", "--tenant", "initech", "--", "true"]).success();
    let plan = sandbox.run(&["purge", "initec", "--dry-run"]).success().stdout;
    assert_mentions(&plan, &["nothing of initec was found; did you mean `initech`?"]);
}

#[test]
fn nothing_goes_until_the_name_is_given_again() {
    let sandbox = with_cache();
    let before = cached(&sandbox);
    assert_mentions(&sandbox.run(&["purge", "acme", "--dry-run", "--confirm", "acme"]).success().stdout, &["4 files"]);
    assert_mentions(&sandbox.run(&["purge", "acme", "--yes"]).exited(1).stderr, &["--confirm acme"]);
    assert_eq!(sandbox.run(&["purge", "acme", "--confirm", "acme2"]).exited(1).stdout, "");
    for tenant in ["*", "", ".", "..", "../cache", "acme/deep"] {
        sandbox.run(&["purge", tenant, "--confirm", tenant]);
    }
    for (answer, status) in [("y\r", 1), ("acme\r", 0)] {
        assert_eq!(cached(&sandbox), before);
        let mut terminal = Terminal::spawn(&sandbox.command(&["purge", "acme", "--yes"]));
        assert_mentions(&terminal.wait_for("Type acme"), &["acme.json"]);
        terminal.send(answer);
        assert_eq!(terminal.wait_exit(), status);
    }
    assert_eq!(cached(&sandbox), THEIRS);
}

#[test]
fn a_symlink_goes_and_its_target_stays() {
    let sandbox = with_cache();
    let (outside, cache) = (sandbox.write("outside/file", "kept"), sandbox.home().join("cache"));
    symlink(&outside, cache.join("acme/file-link")).unwrap();
    symlink(cache.join("other"), cache.join("acme/folder-link")).unwrap();
    symlink(outside.parent().unwrap(), cache.join("0b9c")).unwrap();
    assert_mentions(&sandbox.run(&["purge", "acme", "--confirm", "acme"]).success().stdout, &["is a symlink"]);
    assert_eq!(fs::read_to_string(outside).unwrap(), "kept");
    assert_eq!(cached(&sandbox), THEIRS);
}

#[test]
fn a_plain_file_is_no_folder_of_the_tenant() {
    let sandbox = with_cache();
    let file = sandbox.write("home/cache/0b9c", "x");
    sandbox.run(&["purge", "acme", "--confirm", "acme"]).success();
    assert!(file.exists());
}

#[test]
fn stored_content_goes_and_the_figures_stay() {
    let sandbox = Sandbox::new();
    for tenant in ["acme", "acme_eu"] {
        let mut client =
            McpClient::spawn(&mut sandbox.around_script(&["wrap", "--session", tenant, "--tenant", tenant], ANSWERING));
        client.call("read", json!({"page": format!("plans of {tenant}.")}));
        client.child.finish().success();
    }
    assert_mentions(&sandbox.stored_text(), &["plans of acme."]);
    sandbox.run(&["purge", "acme", "--confirm", "acme"]).success();
    assert!(!sandbox.stored_text().contains("plans of acme."));
    assert_mentions(&sandbox.stored_text(), &["plans of acme_eu."]);
    assert_eq!(sandbox.session("acme")["iterations"], 1);
}

#[test]
fn a_cache_that_fails_is_reported_and_the_rest_are_purged() {
    let sandbox = with_cache();
    let unmounted =
        "[[caches]]\nname = 'archive'\nkind = 'files'\nroot = '~/unmounted'\npaths = ['{tenant}']\n[[caches]]";
    sandbox.config(&CONFIG.replace("[[caches]]", unmounted));
    assert_mentions(&sandbox.run(&["purge", "acme", "--confirm", "acme"]).exited(1).stdout, &["archive", "incomplete"]);
    assert_eq!(cached(&sandbox), THEIRS);
    assert_eq!(sandbox.json(&["audit"])[1]["phase"], "failed");
}

#[test]
fn with_no_audit_log_nothing_is_erased() {
    let sandbox = with_cache();
    fs::create_dir_all(sandbox.state().join("audit.jsonl")).unwrap();
    assert_mentions(&sandbox.run(&["purge", "acme", "--confirm", "acme"]).exited(1).stderr, &["nothing was done"]);
    assert_eq!(cached(&sandbox).len(), OURS.len() + THEIRS.len());
}
