//! A purge lists the hosts' transcripts of the tenant's sessions, and erases those that are wholly its own on request.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_mentions};
use crate::transcripts::{claude, journal, linked, outputs, turn};

const PURGE: [&str; 4] = ["purge", "acme", "--confirm", "acme"];
const ERASE: [&str; 5] = ["purge", "acme", "--confirm", "acme", "--transcripts"];

/// A session that links the conversation `talk`, from one second after noon to another.
fn session(sandbox: &Sandbox, id: &str, tenant: Option<&str>, [start, end]: [i64; 2]) {
    session_with(sandbox, id, tenant, [start, end], &[linked(sandbox, start)]);
}

fn session_with(sandbox: &Sandbox, id: &str, tenant: Option<&str>, [start, end]: [i64; 2], events: &[Value]) {
    let opened = json!({"opened": {"tenant": tenant}});
    let mut all: Vec<_> = std::iter::once(&opened).chain(events).map(|event| (start, event.clone())).collect();
    all.push((end, json!({"tap_left": 1})));
    journal(sandbox, id, &all);
}

fn prompt(second: i64) -> Value {
    json!({"type": "user", "timestamp": turn(second, "", 0)["timestamp"], "message": {"content": "Go on."}})
}

fn receipts(sandbox: &Sandbox) -> String {
    let files = fs::read_dir(sandbox.state().join("receipts")).unwrap().map(|entry| entry.unwrap().path());
    files.map(|file| fs::read_to_string(file).unwrap()).collect()
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

#[test]
fn a_transcript_is_listed_and_goes_only_on_request_and_the_cost_stays() {
    let sandbox = Sandbox::new();
    let talk = claude(&sandbox, "talk", &[prompt(1), turn(2, "a", 100), turn(102, "b", 20)]);
    claude(&sandbox, "talk/subagents/agent-1", &[turn(3, "c", 3)]);
    sandbox.write(talk.with_extension("").join("tool-results/1.txt"), "saved");
    let other = claude(&sandbox, "talk2", &[turn(2, "d", 7)]);
    session(&sandbox, "first", Some("acme"), [0, 10]);
    session(&sandbox, "second", Some("acme"), [100, 110]);
    let figures = || (outputs(&sandbox), ["first", "second"].map(|id| sandbox.session(id)["cost_usd"].clone()));
    let (before, path) = (figures(), talk.to_str().unwrap());
    assert_eq!(before.0, json!({"first": 103, "second": 20, "talk2": 7}));

    assert_mentions(&sandbox.run(&["purge", "acme", "--dry-run"]).success().stdout, &[path, "--transcripts"]);
    sandbox.run(&PURGE).success();
    assert_mentions(&receipts(&sandbox), &[path]);
    assert_mentions(&sandbox.run(&[&ERASE[..], &["--dry-run"]].concat()).success().stdout, &[path, "3 files"]);
    assert_eq!(files_below(&sandbox.home().join(".claude")).len(), 4);

    assert_mentions(&sandbox.run(&ERASE).success().stdout, &["3 items erased, verified"]);
    assert_mentions(&receipts(&sandbox), &["Erased the transcript"]);
    assert_eq!(files_below(&sandbox.home().join(".claude")), [other]);
    assert_eq!(figures(), before);
}

#[test]
fn one_that_is_not_wholly_the_tenants_stays_with_the_reason() {
    type Arrange = fn(&Sandbox);
    let cases: [(&str, Arrange); 9] = [
        ("another tenant's session", |sandbox| session(sandbox, "later", Some("bolt"), [100, 110])),
        ("had no tenant", |sandbox| session(sandbox, "later", None, [100, 110])),
        ("outside the tenant's sessions", |sandbox| _ = claude(sandbox, "talk", &[turn(-1, "a", 1), turn(2, "b", 1)])),
        ("outside the tenant's sessions", |sandbox| _ = claude(sandbox, "talk", &[turn(2, "a", 1), prompt(60)])),
        ("outside the tenant's sessions", |sandbox| _ = claude(sandbox, "talk/subagents/agent-1", &[turn(60, "b", 1)])),
        ("was resumed", |sandbox| {
            session_with(sandbox, "job", Some("acme"), [0, 10], &[linked(sandbox, 0), json!("resumed")])
        }),
        ("cannot be told apart", |sandbox| session(sandbox, "beside", Some("acme"), [1, 5])),
        ("is a symlink", |sandbox| {
            let folder = sandbox.write("elsewhere/file", "kept").with_file_name("");
            std::os::unix::fs::symlink(folder, sandbox.home().join(".claude/projects/-srv-shop/talk")).unwrap();
        }),
        ("still being written", |sandbox| {
            let note = json!({"sessionId": "talk", "startedAt": chrono::Utc::now().timestamp_millis()});
            sandbox.write(format!("home/.claude/sessions/{}.json", std::process::id()), note.to_string());
        }),
    ];
    for (reason, arrange) in cases {
        let sandbox = Sandbox::new();
        let talk = claude(&sandbox, "talk", &[turn(2, "a", 1)]);
        session(&sandbox, "job", Some("acme"), [0, 10]);
        arrange(&sandbox);
        let before = files_below(&sandbox.home().join(".claude"));
        assert_mentions(&sandbox.run(&ERASE).success().stdout, &[talk.to_str().unwrap(), reason]);
        assert_mentions(&receipts(&sandbox), &[reason]);
        assert!(!receipts(&sandbox).contains("bolt"));
        assert_eq!(files_below(&sandbox.home().join(".claude")), before, "{reason}");
    }
}

#[test]
fn a_session_with_no_tenant_is_listed_only_if_it_called_for_the_tenant() {
    for (tenant, is_listed) in [("acme", true), ("bolt", false)] {
        let sandbox = Sandbox::new();
        let talk = claude(&sandbox, "talk", &[turn(2, "a", 1)]);
        let call = json!({"call": {"id": 1, "server": "shop", "name": "get", "tenant": tenant}});
        session_with(&sandbox, "job", None, [0, 10], &[linked(&sandbox, 0), call]);
        assert_eq!(sandbox.run(&ERASE).success().stdout.contains(talk.to_str().unwrap()), is_listed);
        assert!(talk.exists());
    }
}

#[test]
fn codex_and_gemini_transcripts_go_with_their_sub_agents_and_saved_results() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/transcripts");
    for (host, conversation) in [("codex", "research"), ("gemini", "queries")] {
        let sandbox = Sandbox::new();
        let home = sandbox.home().join(format!(".{host}"));
        for file in files_below(&fixtures.join(host)) {
            sandbox.write(home.join(file.strip_prefix(fixtures.join(host)).unwrap()), fs::read(&file).unwrap());
        }
        if host == "gemini" {
            sandbox.write(home.join("tmp/shop/tool-outputs/session-queries/1.txt"), "saved");
        }
        let other = sandbox.write(home.join("tmp/shop/tool-outputs/session-other/1.txt"), "kept");
        let link = json!({"linked": {"host": host, "conversation": conversation, "home": home, "since": 0}});
        session_with(&sandbox, "job", Some("acme"), [0, 3_600], &[link]);
        let before = sandbox.session("job");
        assert!(before["cost_usd"].as_f64() > Some(0.0));
        sandbox.run(&ERASE).success();
        assert_eq!(files_below(&home), [other]);
        let after = sandbox.session("job");
        ["cost_usd", "tokens", "iterations"].iter().for_each(|figure| assert_eq!(after[figure], before[figure]));
    }
}
