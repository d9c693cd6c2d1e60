//! SIGKILL at seeded moments. A moment is an amount of progress, since a delay means nothing on a loaded machine.

use std::fs;
use std::path::Path;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Caller, MIRROR, WRAP, assert_everything_opens, configured};
use crate::install::{every_config, is_wrapped};
use crate::support::{Guard, Sandbox, call_line, through_the_binary};
use crate::tenants::{STASH, Shop, original, product};

/// Kills it with all that it started, the moment that the condition holds.
fn kill_when(mut victim: Guard, mut condition: impl FnMut() -> bool) {
    let deadline = std::time::Instant::now() + crate::support::TIMEOUT;
    while !condition() && victim.try_wait().unwrap().is_none() {
        assert!(std::time::Instant::now() < deadline, "the moment never came: {}", victim.stderr());
        std::thread::yield_now();
    }
    // Finding the others takes long enough for a quick job to finish.
    victim.process().signal(rustix::process::Signal::STOP);
}

fn size(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut names: Vec<String> = entries.map(|entry| entry.file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

proptest! {
    #![proptest_config(through_the_binary(5))]

    #[test]
    fn taps_killed_as_they_append_leave_a_journal_that_others_go_on_with(growths in [0..30_000_u64, 0..30_000_u64]) {
        let sandbox = configured("");
        let (mut survivor, journal) = (Caller::tapped(&sandbox), sandbox.state().join("sessions/s/journal.jsonl"));
        survivor.passes(1);
        let calls = sandbox.write("work/calls", (0..2_000).map(|id| call_line(id, &format!("t{id}"))).collect::<String>());
        let server = format!("tee -a received | {}", MIRROR.replace(", ", ","));
        for growth in growths {
            let moment = size(&journal) + growth;
            let tap = Guard::spawn(sandbox.around_script(&WRAP, &server).stdin(fs::File::open(&calls).unwrap()));
            kill_when(tap, || size(&journal) > moment);
        }

        let counted = sandbox.session("s")["iterations"].as_u64().unwrap();
        let received = fs::read_to_string(sandbox.work().join("received")).unwrap_or_default().lines().count() as u64;
        prop_assert!(counted > received, "{received} calls reached a server, and {counted} were counted");
        survivor.passes(2);
        let session = sandbox.session("s");
        prop_assert_eq!(&session["iterations"], counted + 2);
        prop_assert!(session["dropped_records"].as_u64().unwrap() <= 2);
        assert_everything_opens(&sandbox);
        sandbox.traffic("s");
    }

    #[test]
    fn a_second_purge_finishes_what_a_killed_one_left(stage in 0..4, file in 0..300_usize) {
        let sandbox = Sandbox::new();
        sandbox.config(
            "[[caches]]\nname = 'f'\nkind = 'files'\nroot = '~/cache'\npaths = ['{tenant}/**']\n\
             [[caches]]\nname = 'j'\nkind = 'json'\nfile = '~/index/all.json'\n\
             [[caches]]\nname = 's'\nkind = 'sqlite'\nfile = '~/db'\ntable = 't'\ncolumn = 'c'",
        );
        let files: Vec<_> = (0..300).map(|n| sandbox.write(format!("home/cache/acme/{}/{n}", n % 7), "x")).collect();
        let neighbour = sandbox.write("home/cache/bolt/kept", "x");
        let kept = json!({"bolt": "y".repeat(1 << 20)});
        let index = sandbox.write("home/index/all.json", json!({"acme": 1, "bolt": kept["bolt"]}).to_string());
        let database = rusqlite::Connection::open(sandbox.home().join("db")).unwrap();
        database.execute_batch("CREATE TABLE t (c TEXT); INSERT INTO t VALUES ('acme'), ('bolt'), ('acme')").unwrap();
        let mut caller = Caller::spawn(&mut sandbox.around_script(&["wrap", "--tenant", "acme"], MIRROR));
        prop_assert_eq!(caller.send("PRIVATE"), caller.receive());
        caller.finish();

        let (purge, whole) = (["purge", "acme", "--confirm", "acme"], size(&index));
        kill_when(Guard::spawn(&mut sandbox.command(&purge)), || match stage {
            0 => size(&sandbox.state().join("audit.jsonl")) > 0,
            1 => !files[file].exists(),
            2 => names_in(index.parent().unwrap()).len() > 1 || size(&index) < whole,
            _ => sandbox.home().join("db-journal").exists(),
        });
        prop_assert!(serde_json::from_slice::<Value>(&fs::read(&index).unwrap()).is_ok());
        assert_everything_opens(&sandbox);

        sandbox.run(&purge).success();
        prop_assert!(neighbour.exists() && !sandbox.home().join("cache/acme").exists());
        prop_assert!(serde_json::from_slice::<Value>(&fs::read(&index).unwrap()).unwrap() == kept);
        prop_assert_eq!(names_in(index.parent().unwrap()), ["all.json"]);
        let rows: String = database.query_row("SELECT group_concat(c) FROM t", [], |row| row.get(0)).unwrap();
        prop_assert_eq!(rows, "bolt");
        prop_assert!(!sandbox.stored_text().contains("PRIVATE"));
    }

    #[test]
    fn a_second_rollback_finishes_what_a_killed_one_left(skus in prop::collection::vec(0..8_usize, 20), restored in 0..20_usize) {
        let shop = Shop::new(STASH);
        let mut agent = shop.tap("job");
        for (turn, sku) in skus.iter().enumerate() {
            agent.call("put", product(*sku, &format!("wrong {turn}")));
        }
        shop.act(&["hold", "job"]);
        let rollback = Guard::spawn(&mut shop.sandbox.command(&["rollback", "job", "--yes"]));
        kill_when(rollback, || shop.written().len() > skus.len() + restored);
        assert_everything_opens(&shop.sandbox);

        prop_assert!(!shop.act(&["rollback", "job"]).contains("skipped as changed"));
        prop_assert_eq!(shop.items(), skus.iter().copied().map(original).collect());
    }

    #[test]
    fn a_second_install_or_uninstall_finishes_what_a_killed_one_left(wrapped in 1..14_usize, unwrapped in 1..14_usize) {
        let sandbox = Sandbox::new();
        let configs = every_config(&sandbox);
        let leftover = sandbox.write("work/.vscode/mcp.json.mcpops-new", "{");
        let done = || configs.iter().filter(|(path, _)| is_wrapped(path)).count();
        let as_before = || configs.iter().filter(|(path, text)| fs::read_to_string(path).unwrap() == *text).count();

        kill_when(Guard::spawn(&mut sandbox.command(&["install", "--yes"])), || done() >= wrapped);
        prop_assert_eq!(done() + as_before(), configs.len());
        sandbox.run(&["install", "--yes"]).success();
        prop_assert!(done() == configs.len() && !leftover.exists());

        kill_when(Guard::spawn(&mut sandbox.command(&["uninstall", "--yes"])), || as_before() >= unwrapped);
        prop_assert_eq!(done() + as_before(), configs.len());
        sandbox.run(&["uninstall", "--yes"]).success();
        prop_assert_eq!(as_before(), configs.len());
        assert_everything_opens(&sandbox);
    }
}
