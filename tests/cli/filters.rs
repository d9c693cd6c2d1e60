//! `--filter` on the reading commands.

use crate::incidents::{start_storm, the_incident};
use crate::support::{Sandbox, assert_mentions};

#[test]
fn every_reading_command_takes_a_filter() {
    let sandbox = Sandbox::new();
    let _run = start_storm(&sandbox, "job", "interactive", 8);
    sandbox.written("stormed");
    sandbox.run(&["incidents", "ack", the_incident(&sandbox)["id"].as_str().unwrap()]).success();
    let cases = [
        (&["sessions"][..], "tenant:acme status:error tool:fe* calls>=2", "cost<100"),
        (&["tail", "--no-follow"], "tenant:acme status:error reply:broke", "-server:shop"),
        (&["incidents"], "session:job age<1h", "tenant:acm"),
        (&["audit"], "status:done", "age>1d"),
    ];
    for (command, keeping, dropping) in cases {
        let shown = |filter| sandbox.run(&[command, &["--filter", filter]].concat()).success().stdout;
        assert!(!shown(keeping).is_empty(), "{command:?}");
        assert_eq!(shown(dropping), "", "{command:?}");
        let refusal = sandbox.run(&[command, &["--filter", "staus:ok"]].concat()).exited(2);
        assert_mentions(&refusal.stderr, &["staus", "did you mean status?"]);
    }
    assert_eq!(sandbox.json(&["sessions", "--filter", "tenant:other"]), serde_json::json!([]));
}
