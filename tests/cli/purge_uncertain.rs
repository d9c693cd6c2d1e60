//! A purge keeps what may be another owner's, says so, and erases it only on request.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use proptest::prelude::*;
use serde_json::{Map, Value, json};

use crate::support::{Sandbox, Terminal, assert_mentions, through_the_binary};

const PURGE: [&str; 4] = ["purge", "acme", "--confirm", "acme"];
const INDEX: &str = "[[caches]]\nname = 'index'\nkind = 'json'\nfile = '~/index.json'\n";

fn files_cache(patterns: &[&str]) -> String {
    format!("[[caches]]\nname = 'files'\nkind = 'files'\nroot = '~/cache'\npaths = {patterns:?}\n")
}

/// The tenant's own file, then three entries that may be others'.
fn with_doubts() -> (Sandbox, [PathBuf; 4]) {
    let sandbox = Sandbox::new();
    sandbox.config(&files_cache(&["**/{tenant}.json", "{tenant}*"]));
    let files = ["acme.json", "globex/competitors/acme.json", "acme corp.json", "acme.com/logo.png"];
    let files = files.map(|file| sandbox.write(format!("home/cache/{file}"), "x"));
    (sandbox, files)
}

fn exist(files: &[PathBuf]) -> Vec<bool> {
    files.iter().map(|file| file.exists()).collect()
}

#[test]
fn uncertain_entries_stay_and_are_listed_until_they_are_included() {
    let (sandbox, files) = with_doubts();
    let listed = ["globex/competitors/acme.json", "acme corp.json", "acme.com/ (1 file)"];
    let stdout = sandbox.run(&PURGE).exited(1).stdout;
    assert_mentions(
        &stdout,
        &[&listed[..], &["1 item erased, and 3 uncertain items kept", "--include-uncertain"]].concat(),
    );
    assert_eq!(exist(&files), [false, true, true, true]);
    let receipts = fs::read_dir(sandbox.state().join("receipts")).unwrap().map(|entry| entry.unwrap().path());
    let [json, page] = BTreeSet::from_iter(receipts)
        .iter()
        .map(|it| fs::read_to_string(it).unwrap())
        .collect::<Vec<_>>()
        .try_into()
        .unwrap();
    assert_mentions(&json, &["acme corp.json", r#""status": "uncertain""#]);
    assert!(page.contains("3 items that may be another owner's") && !page.contains("globex"), "{page}");

    let stdout = sandbox.run(&[&PURGE[..], &["--include-uncertain"]].concat()).success().stdout;
    assert_mentions(&stdout, &[&listed[..], &["will be erased too", "3 items erased, verified"]].concat());
    assert_eq!(exist(&files), [false; 4]);
}

#[test]
fn what_appears_after_the_plan_is_not_included() {
    let (sandbox, files) = with_doubts();
    let mut terminal = Terminal::spawn(&sandbox.command(&["purge", "acme", "--include-uncertain"]));
    terminal.wait_for("Type acme");
    let late = sandbox.write("home/cache/initech/acme.json", "x");
    terminal.send("acme\r");
    assert_eq!(terminal.wait_exit(), 1);
    assert!(late.exists() && exist(&files) == [false; 4]);
}

#[test]
fn a_known_tenants_entry_is_never_included() {
    let (sandbox, files) = with_doubts();
    sandbox.config(&format!("tenants.aliases = {{ 'acme corp' = [] }}\n{}", files_cache(&["{tenant}*"])));
    let stdout = sandbox.run(&[&PURGE[..], &["--include-uncertain"]].concat()).exited(1).stdout;
    assert_mentions(&stdout, &["acme corp.json: it also matches the tenant acme corp"]);
    assert_eq!(exist(&files), [false, true, true, false]);
}

#[test]
fn the_wizard_asks_about_each() {
    let sandbox = Sandbox::new();
    sandbox.config(INDEX);
    let index = sandbox.write("home/index.json", r#"{"acme": 1, "acme.com": 2, "all": {"acme": 3, "bolt": 4}}"#);
    let mut terminal = Terminal::spawn(&sandbox.command(&[]));
    terminal.wait_for("mcpops");
    for (keys, shown) in [
        ("p", "Which tenant?"),
        ("acme\r", "[keep]  acme.com"),
        ("jm", "[erase] all.acme"),
        ("\r", "Type acme to confirm"),
        ("acme\r", "1 uncertain item kept"),
    ] {
        terminal.send(keys);
        terminal.wait_for(shown);
    }
    assert_eq!(fs::read_to_string(index).unwrap(), r#"{ "acme.com": 2, "all": { "bolt": 4}}"#);
}

#[test]
fn memory_does_not_grow_with_the_number_of_members() {
    let sandbox = Sandbox::new();
    sandbox.config(INDEX);
    // A list of these members would take over 150 MB.
    let index = sandbox.write("home/index.json", format!("[{}\"acme\"]", "0,".repeat(2_000_000)));
    let mut limited =
        sandbox.program(&["sh", "-c", "ulimit -d 100000; exec \"$@\"", "sh", env!("CARGO_BIN_EXE_mcpops")]);
    assert!(limited.args(PURGE).output().unwrap().status.success());
    assert!(fs::read_to_string(index).unwrap().ends_with("0,0]"));
}

/// A cache's patterns, and the paths of a tenant's files. `{other}` is any tenant's id, as in a file about a rival.
const LAYOUTS: [(&[&str], &[&str]); 6] = [
    (&["{tenant}.json", "{tenant}/**"], &["{id}.json", "{id}/{other}.json", "{id}/2026/{other}/x"]),
    (&["**/{tenant}.json"], &["{id}.json", "{id}/rivals/{other}.json", "{id}/{other}.json"]),
    (&["{tenant}*"], &["{id}.json", "{id}/{other}"]),
    (&["**/{tenant}/**"], &["{id}/x", "{id}/2026/{other}/report", "eu/{id}/{other}/x"]),
    (&["{tenant}-*.json", "{tenant}.*"], &["{id}-style.json", "{id}.yaml"]),
    (&["*{tenant}*"], &["v2.{id}.json", "{id}.{other}.json"]),
];
const IDS: [&str; 12] =
    ["acme", "acme corp", "acme.com", "acme-eu", "acme_eu", "Acme", "old acme", "globex", "12", "112", "12.03", "7"];

fn members_of(id: &str, other: &str) -> Map<String, Value> {
    let mentions = json!([format!("03/{other}/2026"), format!("https://x.example/{other}/"), {"client_id": other}]);
    Map::from_iter([
        (id.to_owned(), json!({"rivals": {other: 1}, "client_id": other, "notes": mentions})),
        (format!("{id}:{other}"), json!(format!("/shared/{other}/logo.png"))),
        (format!("{id}:day"), json!(format!("{other}/03/2026"))),
    ])
}

proptest! {
    #![proptest_config(through_the_binary(48))]

    #[test]
    fn no_other_tenants_byte_changes(
        ids in prop::sample::subsequence(&IDS[..], 2..7).prop_shuffle(),
        (patterns, paths) in prop::sample::select(&LAYOUTS[..]),
    ) {
        let (sandbox, tenant) = (Sandbox::new(), ids[0]);
        sandbox.config(&format!("{}{INDEX}", files_cache(patterns)));
        let (mut owners, mut members, mut theirs) = (BTreeMap::new(), Map::new(), Map::new());
        for (id, other) in ids.iter().flat_map(|id| ids.iter().map(move |other| (*id, *other))) {
            for path in paths {
                let path = format!("home/cache/{}", path.replace("{id}", id).replace("{other}", other));
                owners.insert(sandbox.write(path, id), id);
            }
            if other == tenant {
                members.extend(members_of(id, other));
                theirs.extend(members_of(id, other).into_iter().filter(|_| id != tenant));
            }
        }
        let index = sandbox.write("home/index.json", Value::from(members).to_string());

        let is_verified = sandbox.command(&["purge", tenant, "--confirm", tenant]).output().unwrap().status.success();
        for (file, owner) in &owners {
            match *owner == tenant {
                true => prop_assert!(!(is_verified && file.exists()), "verified, but {file:?} is left"),
                false => prop_assert_eq!(fs::read_to_string(file).ok(), Some(owner.to_string()), "{:?}", file),
            }
        }
        let left: Map<String, Value> = serde_json::from_slice(&fs::read(index).unwrap()).unwrap();
        prop_assert!(theirs.iter().all(|(key, value)| left.get(key) == Some(value)));
        prop_assert!(!left.contains_key(tenant) && (!is_verified || left == theirs));
    }
}
