//! Other systems' incident files, as people really save them.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use serde_json::Value;

use crate::support::{Sandbox, Terminal, assert_mentions, output};

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.config("incident_dirs = ['~/ops']");
    sandbox.set_env("TZ", "UTC");
    sandbox
}

fn list(sandbox: &Sandbox) -> (Vec<Value>, String) {
    let said = sandbox.run(&["incidents", "--json"]).success();
    (serde_json::from_str(&said.stdout).unwrap(), said.stderr)
}

fn ids(incidents: &[Value]) -> String {
    let mut ids: Vec<_> = incidents.iter().map(|incident| incident["id"].as_str().unwrap()).collect();
    ids.sort_unstable();
    ids.join(" ")
}

#[test]
fn every_format_reads_the_same_in_every_encoding_and_none_is_merged() {
    let (sandbox, mut files) = (sandbox(), 0);
    for fixture in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/incidents")).unwrap().flatten() {
        let text = fs::read_to_string(fixture.path()).unwrap();
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let latin = text.chars().map(|c| u8::try_from(c).unwrap()).collect();
        for bytes in [text.into_bytes(), windows.into_bytes(), utf16, latin] {
            files += 1;
            sandbox.write(Path::new(&format!("home/ops/{files}")).join(fixture.file_name()), bytes);
        }
    }
    let (incidents, problems) = list(&sandbox);
    assert_eq!(problems, "");
    let (open, closed) = incidents.split_at(files);
    for incident in open {
        assert_eq!(
            ["id", "title", "time", "severity", "status", "session"].map(|field| &incident[field]),
            ["INC-1", "Café export stalled", "2026-03-14T14:30:00.000Z", "high", "open", "nightly"],
            "{incident}"
        );
    }
    assert_eq!(ids(closed), ["INC-2"; 16].join(" "));
}

#[test]
fn slips_of_typing_and_pasting_change_nothing() {
    let sandbox = sandbox();
    sandbox.write("home/ops/a.json", r#"{"id": "a", "title": "NaN,]", "rate": NaN, "severity": "High.",}"#);
    sandbox.write("home/ops/b.yaml", "```yaml\nid:\u{a0}b\ntitle: NaN,]\nseverity: ＨＩＧＨ\n```\n");
    sandbox.write("home/ops/c.csv", "id,title,severity\nc,\"NaN,]\0\",high\n\0\0\0");
    sandbox.write("home/ops/d.json", "[{id: 'd', /* pasted */ title: 'NaN,]', severity: NaN, level: 'high'}]");
    sandbox.write("home/ops/e.jsonl", r#"{"id": "e", "title": "NaN,]", "level": "high"} # checked"#);
    let (incidents, problems) = list(&sandbox);
    assert_eq!([ids(&incidents), problems], ["a b c d e", ""]);
    for incident in incidents {
        assert_eq!([&incident["title"], &incident["severity"]], ["NaN,]", "high"]);
    }
}

#[test]
fn a_broken_record_is_named_and_hides_no_other() {
    let cases = [
        ("a.jsonl", "{\"id\":\"a\"}\n{\"id\":\n{\"id\":\"b\"}\n", 2),
        ("a.jsonl", "{\"id\":\"a\"}\n{\"id\":\"x\",\"title\":\"cu\n{\"id\":\"b\"}\n", 2),
        ("a.json", "[{\"id\":\"a\"},{\"id\":\"b\"},{\"id\":\"", 1),
        ("a.json", "[\n {\"id\":\"a\"},\n {\"id\" 1},\n {\"id\":\"b\"}\n]", 3),
        ("a.json", "{\"incidents\": [\n {\"id\":\"a\"},\n {\"id\" 1},\n {\"id\":\"b\"}\n]}", 3),
        ("a.yaml", "id: a\n---\nid: x: y\n---\nid: b\n", 3),
        ("a.yaml", "incidents:\n  - id: a\n  - id: x: y\n  - id: b\n", 3),
        ("a.csv", "id,title\na,One\n\nx,\"Two\nb,Three\n", 4),
        ("a.csv", "sep=;\nMarch, by team\n\nID;Title\na;\"One\nmore\"\n;\nx;y;z\nb;5\" disk\n", 8),
    ];
    for (name, text, line) in cases {
        let sandbox = sandbox();
        sandbox.write(format!("home/ops/{name}"), text);
        let (incidents, problems) = list(&sandbox);
        assert_eq!((ids(&incidents).as_str(), problems.lines().count()), ("a b", 1), "{text}: {problems}");
        assert_mentions(&problems, &[&format!("{name}: line {line}: ")]);
    }
}

#[test]
fn an_ambiguous_date_is_left_unknown_unless_its_file_settles_it() {
    let sandbox = sandbox();
    sandbox.write("home/ops/a.csv", "id,date\na,01/02/2026\n");
    let (incidents, problems) = list(&sandbox);
    assert_eq!((ids(&incidents).as_str(), &incidents[0]["time"]), ("a", &Value::Null));
    assert_mentions(&problems, &["a.csv: line 2", "01/02/2026", "ambiguous"]);
    for (other, time) in [("25/12/2025", "2026-02-01T00:00:00.000Z"), ("12/25/2025", "2026-01-02T00:00:00.000Z")] {
        sandbox.write("home/ops/a.csv", format!("id,date\na,01/02/2026\nb,{other}\n"));
        let (incidents, problems) = list(&sandbox);
        assert_eq!((incidents[0]["time"].as_str(), problems.as_str()), (Some(time), ""));
    }
}

#[test]
fn a_half_written_line_waits_but_not_for_ever() {
    for (name, text) in [("a.jsonl", "{\"id\":\"a\"}\n{\"id\":\"b"), ("a.csv", "id,title\na,One\nb,\"Tw")] {
        let sandbox = sandbox();
        let path = sandbox.write(format!("home/ops/{name}"), text);
        let (incidents, problems) = list(&sandbox);
        assert_eq!([ids(&incidents), problems], ["a", ""]);
        fs::File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        assert_mentions(&list(&sandbox).1, &[name, "line"]);
    }
}

#[test]
fn backups_are_passed_over_and_a_pipe_is_refused() {
    let sandbox = sandbox();
    sandbox.write("home/ops/good.md", "# Fine");
    for skipped in [".good.md.swp", "good.md~", "#good.md#", "~$good.csv", "good.md.tmp", "README.md"] {
        sandbox.write(format!("home/ops/{skipped}"), "# Not an incident");
    }
    output(&mut sandbox.script("mkfifo ~/ops/pipe.md")).success();
    let (incidents, problems) = list(&sandbox);
    assert_eq!((ids(&incidents).as_str(), problems.lines().count()), ("good", 1), "{problems}");
    assert_mentions(&problems, &["pipe.md: it is not"]);
}

#[test]
fn the_console_follows_new_folders_appends_rotation_and_renames() {
    let sandbox = sandbox();
    let terminal = Terminal::sized(&sandbox.command(&[]), 200, 50);
    terminal.wait_for("1 problem");
    let log = sandbox.write("home/ops/team/x.jsonl", "{\"id\":1,\"title\":\"First\"}\n{\"id\":1,\"tit");
    terminal.wait_for("First");
    output(&mut sandbox.script(r#"echo 'le":"Second"}' >>~/ops/team/x.jsonl"#)).success();
    terminal.wait_for("Second");
    fs::rename(&log, log.with_extension("jsonl.1")).unwrap();
    fs::rename(sandbox.write("home/ops/team/x.jsonl.tmp", "{\"id\":1,\"title\":\"Third\"}\n"), &log).unwrap();
    terminal.wait_until("all three", |screen| screen.contains("Third") && screen.contains("3 open incidents"));
    fs::remove_dir_all(sandbox.home().join("ops/team")).unwrap();
    terminal.wait_until("none", |screen| !screen.contains("open incident"));
}
