//! Files that people and other programs write.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{strict, two_parts};
use crate::config::Config;
use crate::config::prices::parse_litellm;
use crate::console::{Keymap, Theme};
use crate::domain::event::Link;
use crate::domain::event::usage::Tokens;
use crate::domain::time::Time;
use crate::host::config::{self as host, ConfigFile, Place, Tap};
use crate::host::{Pricer, Rows, Transcript};
use crate::wire::incident::{self, Name, Reading, Source};
use crate::wire::usage::Billable;

fn read_incidents(file: &str, bytes: &[u8], is_settled: bool) -> Option<Reading> {
    let (name, zone) =
        (&Name::parse(file)?, |time: chrono::NaiveDateTime| Some(Time(time.and_utc().timestamp_millis())));
    Some(incident::read(
        bytes,
        &Source {
            path: Path::new(file),
            name,
            modified: Time(0),
            now: Time(if is_settled { i64::MAX / 2 } else { 0 }),
            ours: false,
            zone,
        },
    ))
}

/// A name, then the file. It reads the same as Windows saves it, and nothing waits once it has settled.
pub fn incident_file(bytes: &[u8]) {
    let (name, bytes) = two_parts(bytes);
    let name = String::from_utf8_lossy(name);
    read_incidents(&name, bytes, false);
    let Some(reading) = read_incidents(&name, bytes, true) else { return };
    assert_eq!(reading.outdated_at, None);
    let windows = format!("\u{feff}{}", crate::wire::encoding::decode(bytes).replace('\n', "\r\n"));
    assert_eq!(format!("{:?}", read_incidents(&name, windows.as_bytes(), true).unwrap()), format!("{reading:?}"));
}

/// A time is read or else reported, and one that was read reads the same as we write it.
pub fn dates(bytes: &[u8]) {
    let read = |time: &str| {
        let file = json!([{"id": "a", "time": time}]).to_string();
        let reading = read_incidents("a.json", file.as_bytes(), true).unwrap();
        (reading.incidents[0].time, reading.problems.len())
    };
    let text = String::from_utf8_lossy(bytes);
    match read(&text) {
        (None, problems) => assert_eq!(problems, usize::from(!["", "NaN"].contains(&text.trim()))),
        // A zone can move a time out of the years that are read.
        (Some(time), _) if !(0..7_258_118_400_000).contains(&time.0) => {}
        (Some(time), _) => assert_eq!(read(&time.rfc3339()), (Some(time), 0)),
    }
}

/// Wrapping twice is wrapping once, and unwrapping gives back every byte.
pub fn host_config(bytes: &[u8]) {
    let tap = Tap { binary: "/bin/mcpops".into(), forwarded: vec!["CODEX_HOME"], ..Tap::default() };
    for name in ["claude", "vs_code", "codex"] {
        let place = Place { host: crate::host::named(name).unwrap(), path: "config".into() };
        let parse = |bytes: Vec<u8>| ConfigFile::parse(&place, bytes);
        let Ok(original) = parse(bytes.to_vec()) else { continue };
        let (Ok(wrapped), _) = (host::wrap(&original, &tap), host::unwrap(&original)) else { continue };
        let edited = parse(original.with_mark(&wrapped.text)).unwrap();
        assert_eq!(host::wrap(&edited, &tap).unwrap().text, wrapped.text);
        let had_tap = original.servers().iter().any(|server| server.launch().is_ok_and(|launch| launch.is_tapped()));
        if !had_tap && !original.text().contains("'''CODEX_HOME") {
            assert_eq!(host::unwrap(&edited).unwrap().text, original.text());
        }
    }
}

/// A mistake is one line, and a config that loads has profiles that can be halved.
pub fn config(bytes: &[u8]) {
    match Config::parse(&String::from_utf8_lossy(bytes), Path::new("/etc/mcpops.toml")) {
        Err(error) => assert!(!error.to_string().contains(char::is_control)),
        Ok(config) => {
            for policy in ["unattended", "interactive", "batch"].iter().filter_map(|name| config.policy(name).ok()) {
                assert!(policy.halved().max_cost <= policy.max_cost);
                _ = (policy.limits_in_words(), policy.idle_gap(), policy.error_window());
            }
        }
    }
}

/// Keys that are accepted leave every action a key, and a way out.
pub fn key_bindings(bytes: &[u8]) {
    let text = format!("[console.keys]\n{}", String::from_utf8_lossy(bytes));
    let Ok(config) = Config::parse(&text, Path::new("/etc/mcpops.toml")) else { return };
    let Ok(keymap) = Keymap::rebound(&config.console.rebindings) else { return };
    for (action, keys, _) in keymap.help() {
        assert!(!keys.is_empty() && !keymap.key(action).is_empty(), "{action:?}");
        assert_eq!(keys.split(' ').any(|key| key == "ctrl-c"), action.name() == "quit", "{action:?}");
    }
}

/// A mistake names its line, and a theme that loads can be fitted to any terminal.
pub fn theme(bytes: &[u8]) {
    let mut theme = Theme::load("dark").unwrap();
    match theme.patch(&String::from_utf8_lossy(bytes)) {
        Err(error) => assert!(error.to_string().starts_with("line ")),
        Ok(()) => {
            for term in ["linux", "xterm-256color"] {
                _ = theme.clone().fitted(|name| (name == "TERM").then(|| term.to_owned()));
            }
        }
    }
}

/// Whatever rates a price file gives, a response costs an amount of dollars.
pub fn price_file(bytes: &[u8]) {
    let tokens = Tokens { input: u64::MAX, output: 1, cache_read: 1, cache_write: 2 };
    for rates in parse_litellm(bytes).unwrap_or_default() {
        let dollars = rates.dollars(&Billable { tokens, long_cache_write: 1, ..Billable::default() });
        assert!(dollars.is_finite() && dollars >= 0.0);
    }
}

/// No name that a process gives itself can change whose child it is, or when it started.
pub fn process_stat(name: &[u8]) {
    #[cfg(target_os = "linux")]
    {
        use crate::process::{parse_stat, start_ticks};
        parse_stat(7, name);
        let stat = [b"7 (", name, b") S 3 5 5 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 99 0\n"].concat();
        let process = parse_stat(7, &stat).unwrap();
        assert_eq!((process.parent, process.group, start_ticks(process.id)), (3, 5, Some(99)));
    }
    #[cfg(not(target_os = "linux"))]
    let _ = name;
}

/// A transcript gives the same rows whether it is read whole, or as it grows.
pub fn transcript(bytes: &[u8]) {
    static PRICER: LazyLock<Pricer> = LazyLock::new(|| Pricer::new(&Default::default()));
    for host in ["claude", "codex", "gemini"] {
        let read = |size: usize| {
            let home = tempfile::tempdir().unwrap();
            let link = Link {
                host: host.into(),
                conversation: "c".parse().unwrap(),
                home: home.path().into(),
                since: Time(0),
            };
            let (mut transcript, mut out) = (Transcript::new(link).unwrap(), Rows::new(&PRICER, true));
            let mut file = File::create(home.path().join("c.jsonl")).unwrap();
            transcript.add(home.path().join("c.jsonl"));
            let mut written = 0;
            for chunk in bytes.chunks(size) {
                file.write_all(chunk).unwrap();
                written += chunk.len();
                // A whole object counts without its line ending, and no host goes on in the same line.
                if written == bytes.len() || !bytes[..written].trim_ascii_end().ends_with(b"}") {
                    assert!(!transcript.read(&mut out));
                }
            }
            let rows: Vec<_> = out.rows.into_iter().map(|row| (row.record, row.request, row.response)).collect();
            (rows, transcript.unreadable_rows())
        };
        assert_eq!(read(usize::MAX), read(1 + bytes.len() / 3));
    }
}

/// A purge leaves an index valid, without the tenant's key, and with every member that does not mention it.
pub fn cache_index(bytes: &[u8]) {
    let Ok(text) = str::from_utf8(bytes) else { return };
    let (Some(edited), Some(before)) = (crate::action::index_without(text, "acme"), strict(bytes)) else { return };
    // A line with a `type` is a record of JSON Lines, which goes or stays whole.
    if before.get("type").is_some() {
        return;
    }
    let after = strict(edited.as_bytes()).unwrap();
    assert!(after.get("acme").is_none());
    let is_others = |value: &&Value| !value.to_string().contains("acme");
    for (key, value) in before.as_object().into_iter().flatten() {
        assert!(key.contains("acme") || !is_others(&value) || after.get(key) == Some(value));
    }
    let others = |list: &Value| list.as_array().into_iter().flatten().filter(is_others).cloned().collect::<Vec<_>>();
    assert_eq!(others(&after), others(&before));
}
