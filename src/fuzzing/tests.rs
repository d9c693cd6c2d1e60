use proptest::prelude::*;
use serde_json::{Value, json};

use super::CHECKS;
use super::state::{assert_is_outline, folded, folded_from_caches};
use crate::domain::event::policy::Policy;
use crate::domain::event::{Event, Opening, Record};
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::store::files;
use crate::store::journal::{Fold, Journal};

/// The inputs that fuzzing starts from, and those that once failed.
fn seeds() -> impl Iterator<Item = (&'static str, Vec<u8>)> {
    let lines = include_str!("../../fixtures/fuzz-seeds.txt").lines().filter(|line| !line.starts_with('#'));
    lines.filter_map(|line| line.split_once(' ')).map(|(name, seed)| (name, seed.replace('⏎', "\n").into_bytes()))
}

#[test]
fn every_check_has_seeds_and_holds_for_them() {
    assert!(seeds().all(|(name, _)| CHECKS.iter().any(|(known, _)| *known == name)));
    for (name, check) in CHECKS {
        let own = seeds().filter(|(owner, _)| owner == name);
        assert!(own.inspect(|(_, seed)| check(seed)).count() > 0, "{name} has no seed");
    }
}

/// Ids, tools and results come from small sets, so that replies meet their calls and guards trip.
fn event() -> impl Strategy<Value = Event> {
    (0..20, 0..6_u64, 0..3_u64).prop_map(|(sort, id, n)| {
        let call = json!({"id": id, "server": "s", "name": format!("t{n}"), "arguments": n});
        let by = json!({"operator": "é"});
        let tokens = json!({"input": n, "output": 1, "cache_read": 0, "cache_write": 0});
        let event: Value = match sort {
            0..7 => json!({"call": call}),
            7..11 => json!({"reply": {"id": id, "result": n}}),
            11 | 12 => json!({"reply": {"id": id, "outcome": {"error": "other"}, "result": 1}}),
            13 => json!({"observed": [call, {"id": id}]}),
            14 => json!({"turn": {"id": id, "model": "m", "tokens": tokens, "cost": n * 200_000_000,
                "source": "meter", "pricing": "bundled", "partial": false}}),
            15 => json!({"model_error": {"id": id, "model": "m", "class": "image_corruption", "fingerprint": n,
                "source": "meter", "retry": false, "gave_up": false}}),
            16 => [json!({"held": by}), json!({"blocked": "t1"}), json!({"killed": by})][n as usize].take(),
            17 => json!({"released": by}),
            18 => json!({"extended": {"max_iterations": id * 5}}),
            _ => [json!("resumed"), json!({"tap_left": 0}), json!({"gap": id})][n as usize].take(),
        };
        serde_json::from_value(event).unwrap()
    })
}

fn records() -> impl Strategy<Value = Vec<Record>> {
    prop::collection::vec(event(), 0..80).prop_map(|events| {
        let opened = Event::Opened(Box::new(Opening { policy: Policy::unattended(), ..Opening::default() }));
        [opened].into_iter().chain(events).zip(0..).map(|(event, n)| Record::new(Time(n * 700), event)).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn neither_split_reads_nor_a_cache_change_the_fold(records in records(), torn: Vec<u8>, cuts: [u16; 12]) {
        let lines = records.iter().enumerate().map(|(index, record)| {
            let line = format!("\n{}\n", json!(record)).into_bytes();
            if torn.contains(&(index as u8)) { line[..line.len() / 2].to_vec() } else { line }
        });
        let bytes: Vec<u8> = lines.flatten().collect();
        let mut ends = cuts.map(|cut| usize::from(cut) % bytes.len()).to_vec();
        ends.extend([0, bytes.len()]);
        ends.sort_unstable();
        let (writes, whole) = (|| ends.windows(2).map(|pair| &bytes[pair[0]..pair[1]]), folded([&bytes[..]]));
        prop_assert_eq!(&folded(writes()), &whole);
        prop_assert_eq!(&folded_from_caches(writes(), Fold::Whole), &whole);
        assert_is_outline(&folded_from_caches(writes(), Fold::Outline), &whole);
    }

    #[test]
    fn writers_that_take_turns_reach_the_verdicts_of_one_reader(records in records(), turns: [u8; 81]) {
        let folder = tempfile::tempdir().unwrap();
        let file = || files::open_append(&folder.path().join("journal")).unwrap();
        let open = || Journal::cached(file(), folder.path(), Fold::Whole);
        let (mut writers, mut reader) = ([(); 3].map(|()| (open(), Session::default())), Session::default());
        for (record, turn) in records.iter().zip(turns) {
            let (journal, session) = &mut writers[usize::from(turn) % 3];
            prop_assert_eq!(journal.append(record, session).unwrap(), reader.apply(record));
        }
        for (mut journal, mut session) in writers {
            journal.catch_up(&mut session).unwrap();
            prop_assert_eq!(&session, &reader);
        }
    }
}

proptest! {
    #[test]
    fn no_text_around_a_secret_saves_it(
        text in r#"(token|Bearer |--key|-----BEGIN PRIVATE KEY|a://|[=:"'\\ @{}\[\],é1x\n]){0,10}"#,
        padding in prop_oneof![Just(0), 0..1_500_usize],
    ) {
        super::redaction(text.as_bytes());
        super::excerpts(format!("{}{text}", "a ".repeat(padding)).as_bytes());
    }
}
