//! The ways to log in beside a password.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use nkeys::KeyPair;
use serde_json::{Value, json};

use super::IDLE;
use crate::support::Nats;

/// With these keys in the `[fleet]` of both sides, a kill arrives. Without them, nobody gets in.
fn assert_needs(nats: &Nats, always: &str, login: &str) {
    nats.person("on-call", always).run(&["machines"]).exited(1);
    let keys = format!("{always}\n{login}");
    let (machine, person) = (nats.machine("a", &keys), nats.person("on-call", &keys));
    let mut agent = machine.supervise("job", IDLE);
    person.sees("a/job", "ok");
    person.run(&["--fleet", "kill", "a/job", "--yes"]).success();
    agent.finish().exited(124);
}

/// As Windows saves it.
fn credentials_file(nats: &Nats, text: &str) -> String {
    format!("credentials_file = {:?}", nats.home.write("login", format!("\u{feff}{text}\n").replace('\n', "\r\n")))
}

/// What `nsc` would issue.
fn token(issuer: &KeyPair, subject: &KeyPair, mut claims: Value) -> String {
    claims["version"] = 2.into();
    let body = json!({"iat": 1, "iss": issuer.public_key(), "sub": subject.public_key(), "nats": claims});
    let signed = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), body].map(|it| URL_SAFE_NO_PAD.encode(it.to_string()));
    let signed = signed.join(".");
    format!("{signed}.{}", URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

#[test]
#[ignore = "needs nats-server"]
fn an_nkey_logs_in() {
    let key = KeyPair::new_user();
    let nats = Nats::with(|_| format!("jetstream {{}}\nauthorization {{ users: [{{ nkey: {} }}] }}", key.public_key()));
    assert_needs(&nats, "", &credentials_file(&nats, &key.seed().unwrap()));
}

#[test]
#[ignore = "needs nats-server"]
fn a_creds_file_logs_in() {
    let (operator, system, account, user) =
        (KeyPair::new_operator(), KeyPair::new_account(), KeyPair::new_account(), KeyPair::new_user());
    let limits = json!({"subs": -1, "data": -1, "payload": -1, "conn": -1, "wildcards": true,
        "disk_storage": -1, "streams": -1, "consumer": -1});
    let accounts = [(&system, json!({})), (&account, limits)].map(|(key, limits)| {
        format!("{}: {:?}", key.public_key(), token(&operator, key, json!({"type": "account", "limits": limits})))
    });
    let nats = Nats::with(|_| {
        format!(
            "jetstream {{}}\noperator: {:?}\nsystem_account: {}\nresolver: MEMORY\nresolver_preload: {{ {} }}",
            token(&operator, &operator, json!({"type": "operator"})),
            system.public_key(),
            accounts.join(", "),
        )
    });
    let block = |name, text| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n\n");
    let claims = json!({"type": "user", "subs": -1, "data": -1, "payload": -1});
    let file = block("NATS USER JWT", token(&account, &user, claims)) + &block("USER NKEY SEED", user.seed().unwrap());
    assert_needs(&nats, "", &credentials_file(&nats, &file));
}

#[test]
#[ignore = "needs nats-server and openssl"]
fn a_client_certificate_logs_in() {
    let nats = Nats::with(|home| {
        let (cert, key) = (home.certify(), home.home().join("key"));
        let files = format!("cert_file: {cert:?}, key_file: {key:?}, ca_file: {cert:?}");
        format!("jetstream {{}}\ntls {{ {files}, verify: true, timeout: 30 }}")
    });
    let [cert, key] = ["cert", "key"].map(|name| nats.home.home().join(name));
    assert_needs(&nats, &format!("ca_file = {cert:?}"), &format!("cert_file = {cert:?}\nkey_file = {key:?}"));
}
