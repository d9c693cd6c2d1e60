//! A silence on every machine of a fleet.

use crate::incidents::{start_storm, the_incident};
use crate::support::{Nats, Terminal, assert_mentions};

#[test]
#[ignore = "needs nats-server"]
fn a_silence_has_one_id_on_every_machine_and_is_undone_on_all() {
    let nats = Nats::open();
    let (mut machines, person) = (["a", "b", "c"].map(|name| nats.machine(name, "")), nats.person("on-call", ""));
    let _run = start_storm(&machines[0], "job", "interactive", 3);
    the_incident(&machines[0]);
    machines[2].stop_watch();
    let set = person.run(&["--fleet", "silence", "server:shop machine:a", "--for", "1h", "--yes"]).exited(1);
    assert_mentions(&set.stdout, &["silences 1 open incident", "did not reach c"]);

    let silence = machines[1].json(&["silence", "--list"])[0].clone();
    let id = silence["id"].as_str().unwrap();
    assert_eq!((&machines[0].json(&["silence", "--list"])[0]["id"], &silence["by"]), (&id.into(), &"on-call".into()));
    assert_mentions(&person.run(&["--fleet", "silence", "--list"]).stdout, &[&format!("a/{id}"), &format!("b/{id}")]);
    assert_mentions(&person.run(&["--fleet", "incidents"]).stdout, &["silenced"]);
    Terminal::spawn(&person.command(&["--fleet"])).wait_for("1 silence ");

    person.run(&["--fleet", "silence", "--undo", &format!("b/{id}")]).success();
    assert_eq!(the_incident(&machines[0])["silenced"], true);
    person.run(&["--fleet", "silence", "--undo", id]);
    assert_eq!(the_incident(&machines[0])["silenced"], false);
    assert_mentions(&machines[0].json(&["audit"]).to_string(), &["unsilence", "on-call"]);
}
