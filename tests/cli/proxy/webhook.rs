//! `proxy --webhook`.

use super::*;
use crate::support::wait_until;

const PAID: &str = r#"{"type":"paid", "amount":9007199254740993, "customer":{"email":"a@b.example"}}"#;

fn deliver(remote: &Remote, signature: &str, body: &str) {
    let [sent, got] = remote.exchange(&[&format!("{signature}: abc")], body, (204, &[], ""));
    assert_eq!((sent.header(signature), text(&sent), got.status()), (Some("abc"), body.to_owned(), 204));
}

fn stop(remote: &mut Remote) {
    remote.proxy.process.process().signal(rustix::process::Signal::TERM);
    remote.proxy.process.finish().success();
}

#[test]
fn a_renamed_header_or_a_lost_field_is_drift_even_after_a_restart() {
    let without_email = PAID.replace("email", "mail");
    for (signature, body, names) in [
        ("X-Signature-256", PAID, ["x-signature", "x-signature-256"]),
        ("X-Signature", &without_email, ["customer.email", "customer.mail"]),
    ] {
        let mut remote = Remote::new(&["--webhook"]);
        (0..3).for_each(|_| deliver(&remote, "X-Signature", PAID));
        deliver(&remote, "X-Signature", r#"{"type":"refunded"}"#);
        stop(&mut remote);
        assert_eq!(remote.sandbox.json(&["incidents"]), json!([]));
        assert!(!remote.sandbox.stored_text().contains("a@b.example"));

        let mut remote = Remote::in_sandbox(remote.sandbox, &["--webhook"]);
        deliver(&remote, signature, body);
        stop(&mut remote);
        let incidents = remote.sandbox.json(&["incidents"]);
        assert_eq!(incidents[0]["category"], "schema_drift");
        assert_mentions(&incidents.to_string(), &names);
        remote.sandbox.run(&["proxy", "--name", "crm", "--accept"]).success();
        assert_mentions(&remote.sandbox.run(&["audit"]).success().stdout, &["accept"]);
    }
}

#[test]
fn drift_is_the_sessions_status_until_it_is_accepted_and_can_come_back() {
    let remote = Remote::new(&["--webhook", "--profile", "unattended"]);
    let session = || remote.sandbox.session("job");
    let incidents = || remote.sandbox.json(&["incidents"]).as_array().unwrap().len();
    let baselines = remote.sandbox.state().join("webhooks");
    for round in 1..=2 {
        deliver(&remote, "X-Signature", PAID);
        wait_until("a baseline", || baselines.read_dir().is_ok_and(|mut files| files.next().is_some()));
        deliver(&remote, "X-Signature-256", PAID);
        wait_until("the drift", || session()["status"] == "drift" && incidents() == round);
        assert_eq!(session()["detections"][0]["response"], "alert");
        remote.sandbox.run(&["proxy", "--name", "crm", "--accept"]).success();
        wait_until("the acceptance", || session()["status"] == "ok");
    }
}
