//! The server config that is shipped, over TLS.

use std::sync::mpsc;

use super::IDLE;
use crate::support::{Nats, TIMEOUT, assert_mentions};

#[test]
#[ignore = "needs nats-server and openssl"]
fn a_viewer_sees_everything_and_cannot_kill() {
    let nats = Nats::with_roles();
    let (machine, viewer, operator) =
        (nats.joining("worker-1", ""), nats.person("viewer", ""), nats.person("on-call", ""));
    machine.wait_to_say("no bucket yet");
    operator.run(&["machines"]).success();
    let mut agent = machine.supervise("job", IDLE);
    viewer.sees("worker-1/job", "ok");
    viewer.run(&["--fleet", "tail", "worker-1/job", "--no-follow"]).success();
    let kill = ["--fleet", "kill", "worker-1/job", "--yes"];
    assert_mentions(&viewer.run(&kill).exited(1).stderr, &["viewer was refused", "does not allow"]);
    viewer.run(&["--fleet", "purge", "acme", "--confirm", "acme"]).exited(1);
    machine.run(&kill).exited(1);
    assert!(agent.process().is_alive());

    assert_mentions(&operator.run(&["doctor"]).stdout, &["takes this login"]);
    operator.run(&kill).success();
    agent.finish().exited(124);
    assert!(!machine.stored_text().contains("dummy"));
}

#[test]
#[ignore = "needs nats-server and openssl"]
fn nobody_can_speak_for_another() {
    let nats = Nats::with_roles();
    let machine = ["$KV.mcpops.worker-1.beat.own", "mcpops.act.worker-1.worker-2", "mcpops.reply.on-call.worker-1.7"];
    let viewer = ["$KV.mcpops.worker-1.beat.own", "mcpops.act.worker-1.on-call", "$JS.API.STREAM.PURGE.KV_mcpops"];
    let operator = ["$KV.mcpops.worker-1.beat.own", "mcpops.act.worker-1.viewer", "$JS.API.DIRECT.GET.KV_mcpops"];
    for (user, subjects) in [("worker-2", machine), ("viewer", viewer), ("on-call", operator)] {
        let (sender, events) = mpsc::channel();
        let (runtime, client) = nats.client(user, move |event| _ = sender.send(event));
        let is_refused =
            |subject: &str| std::iter::from_fn(|| events.recv_timeout(TIMEOUT).ok()).any(|it| it.contains(subject));
        let orders =
            if user == "on-call" { "mcpops.orders.viewer".to_owned() } else { format!("mcpops.orders.{user}") };
        for subject in subjects.map(str::to_owned).into_iter().chain([orders]) {
            runtime.block_on(client.publish(subject.clone(), "{}".into())).unwrap();
            assert!(is_refused(&subject), "{user} may publish to {subject}");
        }
        for subject in ["mcpops.act.worker-1.*", "mcpops.reply.>"] {
            let _within = runtime.enter();
            let _subscription = runtime.block_on(client.subscribe(subject)).unwrap();
            assert!(is_refused(subject), "{user} may read {subject}");
        }
    }
}

#[test]
#[ignore = "needs nats-server and openssl"]
fn people_may_ask_how_much_of_the_bucket_is_left_to_read() {
    let nats = Nats::with_roles();
    for user in ["viewer", "on-call"] {
        let (runtime, client) = nats.client(user, drop);
        let request = async_nats::Request::new().inbox(format!("mcpops.inbox.person.{user}.1"));
        let reply = runtime.block_on(client.send_request("$JS.API.CONSUMER.INFO.KV_mcpops.mine", request)).unwrap();
        assert_mentions(&String::from_utf8_lossy(&reply.payload), &["consumer_info_response"]);
    }
}

#[test]
#[ignore = "needs nats-server and openssl"]
fn a_server_with_an_untrusted_certificate_or_another_password_is_refused() {
    let nats = Nats::with_roles();
    let person = nats.person("on-call", "");
    let trusted = format!("ca_file = {:?}", nats.home.home().join("cert"));
    for (keys, words) in
        [("password = 'dummy'".to_owned(), "certificate"), (format!("password = 'x'\n{trusted}"), "authorization")]
    {
        person.config(&format!("[fleet]\nurl = 'tls://127.0.0.1:{}'\nuser = 'on-call'\n{keys}", nats.port));
        assert_mentions(&person.run(&["machines"]).exited(1).stderr, &[words]);
    }
}
