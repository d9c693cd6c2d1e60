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

/// The only incident of a file, and what was said on stderr.
fn read_one(name: &str, text: &str) -> (Value, String) {
    let sandbox = sandbox();
    sandbox.set_env("TZ", "XXX-3");
    sandbox.write(format!("home/ops/{name}"), text);
    let (mut incidents, problems) = list(&sandbox);
    assert_eq!(incidents.len(), 1, "{name}: {text}: {problems}");
    (incidents.remove(0), problems)
}

#[test]
fn a_postmortem_with_no_stated_time_is_dated_by_its_timeline_title_or_name() {
    let table = "| Time | Event |\n|:--|--|\n| 2024-05-06 08:10 | Alerts fired |\n| 2024-05-06 09:00 | Over |";
    let cases = [
        ("a.md", format!("# Cold\n{table}"), "05-06T05:10"),
        ("a.md", format!("# Cold\n## Timeline\nAll times in UTC.\n{table}"), "05-06T08:10"),
        ("a.md", format!("# Cold\n{}", table.replace("Time", "Date and Time in CET")), "05-06T07:10"),
        ("a.md", format!("# Cold\n{table}\n\nDate: 2024-05-01"), "04-30T21:00"),
        ("a.md", format!("# Cold\n{}", table.replace("08:10", "HH:mm")), "05-05T21:00"),
        ("2024-05-07-cold.md", format!("# Cold\n{}", table.replace("2024-05-06 ", "")), "05-07T05:10"),
        ("a.md", "# Cold\n## Timeline\n- **2024-05-06 08:10 UTC** - Alerts fired".to_owned(), "05-06T08:10"),
        ("a.md", "# Cold\n| Date | 2024-05-06 08:10 |\n|-|-|\n| Status | open |".to_owned(), "05-06T05:10"),
        ("2024-06-01.md", "# Report of May 6 2024: the disk filled".to_owned(), "05-05T21:00"),
        ("outage_20240506.txt", "The disk filled".to_owned(), "05-05T21:00"),
        ("6-may-2024.yaml", "title: The disk filled".to_owned(), "05-05T21:00"),
        ("a.csv", "Service,Outage Start (CET)\nmail,2024-05-06 08:10".to_owned(), "05-06T07:10"),
    ];
    for (name, text, time) in cases {
        let (incident, problems) = read_one(name, &text);
        assert_eq!([&incident["time"], &problems.into()], [&format!("2024-{time}:00.000Z"), ""], "{name}: {text}");
    }
}

#[test]
fn an_implied_time_that_is_in_doubt_is_unknown_and_reported() {
    let table = "| Time | Event |\n|--|--|\n| 2024-05-06 08:10 | Alerts fired |";
    let cases = [
        ("a.md", format!("# Cold\nAll times are IST.\n{table}"), "line 5"),
        ("a.md", format!("# Cold\n{}", table.replace("2024", "20244")), "line 4"),
        ("05-06-2024.md", "# Cold".to_owned(), "ambiguous"),
        ("a.csv", "id,Start (PT)\na,2024-05-06 08:10".to_owned(), "line 2"),
    ];
    for (name, text, cause) in cases {
        let (incident, problems) = read_one(name, &text);
        assert_eq!(incident["time"], Value::Null, "{text}");
        assert_mentions(&problems, &[name, cause]);
    }
}

#[test]
fn an_end_in_the_past_or_a_tag_resolves_an_incident_that_states_no_status() {
    let feed = r#"[{"id": "k7", "created": "2024-05-06T09:00Z", "begin": "2024-05-06T08:10Z",
        "end": "2024-05-06T10:00Z", "external_desc": "Slow replies"}]"#;
    let (incident, _) = read_one("a.json", feed);
    let shown = ["title", "time", "status"].map(|field| &incident[field]);
    assert_eq!(shown, ["Slow replies", "2024-05-06T08:10:00.000Z", "resolved"]);
    let cases = [
        ("a.yaml", "id: a\nresolved_at: 2024-05-06", "resolved"),
        ("a.md", "# Cold\n**Resolved:** May 6, 2024", "resolved"),
        ("a.csv", "outage_start,outage_end\n2024-05-06 08:10,01/06/2024", "resolved"),
        ("a.csv", "date,start time,end time\n2024-05-06,08:10,09:30", "resolved"),
        ("a.json", r#"{"summary": "[RESOLVED] Slow uploads", "status": "1"}"#, "resolved"),
        ("a.md", "# Resolved: slow uploads", "resolved"),
        ("a.json", r#"{"summary": "Slow uploads", "status": 1}"#, "1"),
        ("a.json", r#"{"summary": "[RESOLVED] Slow uploads", "status": "reopened"}"#, "reopened"),
        ("a.md", "# Names are not resolved (complete outage)", "open"),
        ("a.yaml", "id: a\nend: 2199-01-01", "open"),
        ("a.yaml", "id: a\nend: ongoing", "open"),
        ("a.yaml", "id: a\nend: 1970-01-01T00:00:00Z", "open"),
        ("a.json", r#"{"startsAt": "2024-05-06T08:10:00Z", "endsAt": "0001-01-01T00:00:00Z"}"#, "open"),
        ("a.csv", "start,end\n2024-05-06 08:10,1/1/0001 12:00:00 AM", "open"),
        ("a.yaml", "id: a\nend: 2024-05-06\nresolved: false", "open"),
        ("a.yaml", "id: a\nweekend: 2024-05-06", "open"),
    ];
    for (name, text, status) in cases {
        let (incident, problems) = read_one(name, text);
        assert_eq!([&incident["status"], &problems.into()], [status, ""], "{text}");
    }
}

#[test]
fn a_template_is_passed_over_unless_it_has_a_real_date() {
    let sandbox = sandbox();
    sandbox.write("home/ops/_TEMPLATE.yaml", "title: TITLE\ndate: YYYY-MM-DD");
    sandbox.write("home/ops/IncidentTemplate.yaml", "title: {{ title }}: x");
    sandbox.write("home/ops/template-report.md", "# Title\n| Time | Event |\n|-|-|\n| 20xx-MM-DD | What |");
    sandbox.write("home/ops/template-broke.md", "# The mail template broke\nDate: 2024-05-06");
    sandbox.write("home/ops/2024-05-06-template.md", "# It broke again");
    let (incidents, problems) = list(&sandbox);
    assert_eq!([ids(&incidents), problems], ["2024-05-06-template template-broke", ""]);
}

#[test]
fn a_service_that_is_down_is_critical() {
    let sandbox = sandbox();
    sandbox.write("home/ops/a.md", "---\ntitle: No mail\nseverity: down\n---");
    sandbox.write("home/ops/b.md", "---\ntitle: Slow mail\nseverity: disrupted\n---");
    let critical = sandbox.run(&["incidents", "--json", "--filter", "severity:critical"]).success().stdout;
    assert_eq!(ids(&serde_json::from_str::<Vec<Value>>(&critical).unwrap()), "a");
}

#[test]
fn a_tab_in_yaml_is_named_on_its_line() {
    for text in ["id: a\n\ttitle: Cold\nstatus: open\n", "labels:\n\tid: a\n", "- id: a\n  \ttitle: b\n  time: 1\n"] {
        let sandbox = sandbox();
        sandbox.write("home/ops/a.yaml", text);
        assert_mentions(&list(&sandbox).1, &["a.yaml: line 2: ", "tab"]);
    }
}

#[test]
fn the_exports_of_other_trackers_get_their_own_time_severity_and_status() {
    let alert = r#"{"labels": {"alertname": "CPU", "severity": "critical"}, "startsAt": "2024-05-06T08:10:00Z"}"#;
    let webhook = format!(r#"{{"receiver": "web", "title": "[FIRING:1]", "alerts": [{alert}]}}"#);
    let coded = r#"{"number": "INC4", "sys_created_on": "2024-05-06 11:10:00", "state": {"display_value": "Closed", "value": "7"}}"#;
    let cases = [
        ("a.json", webhook.as_str(), "critical open"),
        ("a.json", coded, "unknown closed"),
        (
            "a.csv",
            "opened_at,short_description,priority,severity\n2024-05-06 11:10,Down,1 - Critical,3 - Low",
            "1 - critical open",
        ),
        ("a.md", "# Cold\nDate: 2024-05-06 11:10\nImpact: 4 of our customers lost data", "unknown open"),
        ("a.md", "# Cold\n## Date\n2024-05-06 11:10\n## Status\nResolved\n## Severity\nSEV-1", "sev-1 resolved"),
        ("a.md", "# Cold\n**Date:** 2024-05-06 11:10 | **Severity:** SEV-1 | **Status:** Final", "sev-1 final"),
        (
            "a.md",
            "# Cold\n- Date: 2024-05-20\n- Incident start: 2024-05-06 08:10 UTC\n## Impact\nAll of it was lost",
            "unknown open",
        ),
        (
            "a.md",
            "# Cold\nDate: 2024-05-06 | 08:10 UTC\nImpact: Major outage\n## Status\nStatus: Fixed",
            "major outage fixed",
        ),
        (
            "a.md",
            "# Cold\nStarted: 2024-05-06 11:10\nGET: /x | Status: 500 Error | Time: 30s\n## Time\n2024-05-07",
            "unknown open",
        ),
        ("a.csv", "created_at,impact_start,timezone\n2024-05-06 11:10,N/A,N/A", "unknown open"),
        ("a.yaml", "id: a\ntime: 2024-05-06 08:10\ntimezone: Etc/UTC", "unknown open"),
        ("a.yaml", "id: a\ntime: 2024-05-06T08:10:00Z\ntimezone: America/New_York", "unknown open"),
    ];
    for (name, text, words) in cases {
        let (incident, problems) = read_one(name, text);
        let [time, severity, status] = ["time", "severity", "status"].map(|key| incident[key].as_str().unwrap());
        assert_eq!(
            format!("{} {severity} {status}{problems}", &time[..16]),
            format!("2024-05-06T08:10 {words}"),
            "{text}"
        );
    }
    let (incident, problems) = read_one("a.yaml", "id: a\ntime: 2024-05-06 08:10\ntimezone: America/New_York");
    assert!(incident["time"].is_null() && problems.contains("America/New_York"), "{problems}");
}

#[test]
fn another_systems_incident_is_open_to_a_filter_until_it_is_closed() {
    let sandbox = sandbox();
    sandbox.write("home/ops/all.csv", "id,status\na,firing\nb,In Progress\nc,Normal\nd,Final\ne,Final fix pending");
    assert_eq!(ids(sandbox.json(&["incidents", "--filter", "status:open"]).as_array().unwrap()), "a b e");
}
