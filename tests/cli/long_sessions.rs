//! A long session is read from its saved folds, and exported as a stream.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{McpClient, Sandbox, assert_mentions, output, wait_for};
use crate::transcripts::journal;

/// Answers each request with its own id.
const SERVER: &str = r#"exec sed -u 's/.*"id":\([0-9]*\).*/{"jsonrpc":"2.0","id":\1,"result":{"content":[],"n":\1}}/'"#;
/// Their records take more than the 256 KiB after which folds are saved.
const CALLS: u64 = 1_200;

/// A tap with no limits, in a session whose tenant is `acme`.
pub fn tap(sandbox: &Sandbox, id: &str) -> McpClient {
    McpClient::spawn(
        &mut sandbox.around_script(&["wrap", "--name", "shop", "--session", id, "--tenant", "acme"], SERVER),
    )
}

/// Returns the tap, and the files of the saved folds.
fn start_long(sandbox: &Sandbox, id: &str) -> (McpClient, Vec<PathBuf>) {
    let mut client = tap(sandbox, id);
    (0..CALLS).for_each(|number| _ = client.call("get", json!({"sku": format!("payload-{number}")})));
    let folds = wait_for("both folds to be saved", || {
        let files = fs::read_dir(sandbox.state().join("sessions").join(id).join("cache")).ok()?.flatten();
        let folds: Vec<_> = files.map(|file| file.path()).filter(|path| path.extension().is_some()).collect();
        (folds.len() == 2).then_some(folds)
    });
    (client, folds)
}

/// Replaces a call far from both ends of what the folds cover with a kill, which only a reader without them sees.
fn plant_kill(sandbox: &Sandbox, id: &str) {
    let path = sandbox.state().join("sessions").join(id).join("journal.jsonl");
    let text = fs::read_to_string(&path).unwrap();
    let call = text[20_000..].split('\n').skip(1).find(|line| line.contains(r#"{"call""#)).unwrap();
    let kill = format!("{:<1$}", r#"{"v":1,"at":1,"e":{"killed":{"operator":"planted"}}}"#, call.len());
    let file = fs::File::options().write(true).open(&path).unwrap();
    file.write_all_at(kill.as_bytes(), text.find(call).unwrap() as u64).unwrap();
}

#[test]
fn readers_taps_and_actions_start_from_the_saved_folds() {
    let sandbox = Sandbox::new();
    let (_first, folds) = start_long(&sandbox, "long");
    assert!(folds.iter().all(|fold| !fs::read_to_string(fold).unwrap().contains("payload")));
    plant_kill(&sandbox, "long");

    let mut second = tap(&sandbox, "long");
    second.call("get", json!({}));
    assert_eq!(sandbox.session("long")["iterations"], CALLS + 1);
    sandbox.run(&["hold", "--tenant", "acme", "--yes"]).success();
    assert_eq!(sandbox.session("long")["state"], "held");
    assert_mentions(&sandbox.run(&["kill", "long", "--yes"]).success().stdout, &["verified gone"]);
    let row = sandbox.session("long");
    assert!(row["state"] == "killed" && !row.to_string().contains("planted"), "{row}");
}

#[test]
fn a_fold_that_is_damaged_or_of_another_run_or_build_is_ignored() {
    let sandbox = Sandbox::new();
    let ((_long, folds), (_other, others)) = (start_long(&sandbox, "long"), start_long(&sandbox, "other"));
    plant_kill(&sandbox, "long");
    let is_used = || {
        let by_reader = sandbox.session("long")["state"] == "running";
        let refusal = sandbox.run(&["hold", "long"]).exited(1).stderr;
        assert_eq!(by_reader, !refusal.contains("was killed"), "{refusal}");
        by_reader
    };
    let saved: Vec<String> = folds.iter().map(|fold| fs::read_to_string(fold).unwrap()).collect();
    let of_other = |fold: &PathBuf| others.iter().find(|other| other.file_name() == fold.file_name()).unwrap();
    type Damage<'a> = &'a dyn Fn(&PathBuf, &str) -> String;
    let damages: [Damage<'_>; 5] = [
        &|_, _| String::new(),
        &|_, text| text[..text.len() / 2].to_owned(),
        &|_, text| text.replace("shop", "shoq"),
        &|_, text| text.replacen(r#""offset":2"#, r#""offset":1"#, 1),
        &|fold, _| fs::read_to_string(of_other(fold)).unwrap(),
    ];
    for (number, damage) in damages.iter().enumerate() {
        folds.iter().zip(&saved).for_each(|(fold, text)| fs::write(fold, damage(fold, text)).unwrap());
        assert!(!is_used(), "damage {number}");
    }
    folds.iter().zip(&saved).for_each(|(fold, text)| fs::write(fold, text).unwrap());
    assert!(is_used());

    let other_build = output(&mut sandbox.script("cp $0 ./copy && ./copy hold long")).exited(1);
    assert_mentions(&other_build.stderr, &["was killed"]);
}

#[test]
fn an_export_has_what_tail_has_however_late_a_reply_comes() {
    let sandbox = Sandbox::new();
    let call = |id: u64| json!({"call": {"id": id, "server": "s", "name": "t"}});
    let (answered, lost, open, retried) = (1, 1 << 32, 2, 3);
    let mut events = vec![json!({"opened": {}}), call(answered), call(lost), call(open), call(retried)];
    events.extend((10..14_000).map(|id| json!({"note": {"id": id, "server": "s", "kind": "stderr", "size": 1}})));
    events.extend([
        json!({"call": {"id": retried, "server": "s", "name": "t", "has_waited": true}}),
        json!({"reply": {"id": answered, "size": 7}}),
        json!({"reply": {"id": retried, "outcome": "refused"}}),
        json!({"tap_left": 1}),
    ]);
    journal(&sandbox, "long", &Vec::from_iter(events.into_iter().map(|event| (0, event))));
    for (tenant, side, text) in [("no-tenant", "request", "asked"), ("tenant-acme", "response", "told \u{9b}")] {
        let excerpt = json!({"id": answered, "side": side, "text": text});
        let path = sandbox.state().join(format!("sessions/long/content/{tenant}/excerpts.jsonl"));
        sandbox.write(path, format!("\n{excerpt}\n"));
    }

    let printed = sandbox.run(&["export", "long"]).success().stdout;
    let exported: Value = serde_json::from_str(&printed).unwrap();
    assert!(printed == format!("{exported:#}\n").replace('\u{9b}', r"\u009b"));
    let (traffic, mut tailed) = (exported["traffic"].as_array().unwrap(), sandbox.traffic("long"));
    let outcomes: Vec<_> = traffic[..4].iter().map(|entry| &entry["outcome"]).collect();
    assert_eq!(outcomes, ["ok", "lost", "pending", "refused"]);
    assert_eq!([&traffic[0]["request"], &traffic[0]["response"]], ["asked", "told \u{9b}"]);
    // `tail` gives up on the open calls of a session that has ended.
    tailed[2] = traffic[2].clone();
    assert!(*traffic == tailed);
}

#[test]
fn an_export_needs_far_less_memory_than_the_session_takes() {
    let sandbox = Sandbox::new();
    let notes = (0..10_000).map(|id| (0, json!({"note": {"id": id, "server": "s", "kind": "stderr", "size": 1}})));
    journal(&sandbox, "long", &Vec::from_iter(notes));
    let text = "x".repeat(4_000);
    let excerpts = (0..10_000).map(|id| format!("{{\"id\":{id},\"side\":\"response\",\"text\":\"{text}\"}}\n"));
    sandbox.write(sandbox.state().join("sessions/long/content/no-tenant/excerpts.jsonl"), String::from_iter(excerpts));
    output(&mut sandbox.script("ulimit -d 30000; $0 export long --output all.json")).success();
    assert!(sandbox.work().join("all.json").metadata().unwrap().len() > 40_000_000);
}
