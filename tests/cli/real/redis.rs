//! Purges against a real `redis-server`.

use std::net::{TcpListener, TcpStream};

use proptest::prelude::*;

use crate::support::{Guard, Sandbox, assert_mentions, through_the_binary, wait_until};

/// `flags` ends with the option that takes the port.
pub fn serve(sandbox: &Sandbox, flags: &str) -> (Guard, u16) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let server = Guard::spawn(&mut sandbox.script(&format!("cd; exec redis-server --bind 127.0.0.1 {flags} {port}")));
    wait_until("Redis to listen", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    (server, port)
}

fn configure(sandbox: &Sandbox, url: &str, more: &str) {
    sandbox
        .config(&format!("[[caches]]\nname = 'r'\nkind = 'redis'\nurl = '{url}'\nkeys = ['s:{{tenant}}:*']\n{more}"));
}

#[test]
#[ignore = "needs redis-server"]
fn no_other_tenants_key_changes() {
    let sandbox = Sandbox::new();
    let (_server, port) = serve(&sandbox, "--requirepass hush --port");
    let url = format!("redis://:hush@127.0.0.1:{port}");
    configure(&sandbox, &url, "");
    let config = through_the_binary(16);
    proptest!(config, |(ids in prop::collection::btree_set(r"a[ab*?\[\]_]{0,3}", 2..12), pick: usize)| {
        let mut connection = redis::Client::open(url.as_str()).unwrap().get_connection().unwrap();
        let mut ids = Vec::from_iter(ids);
        redis::cmd("FLUSHALL").exec(&mut connection).unwrap();
        ids.iter().for_each(|id| redis::cmd("SET").arg(format!("s:{id}:x")).arg(1).exec(&mut connection).unwrap());
        let tenant = ids.remove(pick % ids.len());
        sandbox.run(&["purge", &tenant, "--confirm", &tenant]).success();
        let left: std::collections::BTreeSet<String> = redis::cmd("KEYS").arg("*").query(&mut connection).unwrap();
        prop_assert_eq!(left, ids.iter().map(|id| format!("s:{id}:x")).collect());
    });
    assert!(!sandbox.stored_text().contains("hush"));
}

#[test]
#[ignore = "needs redis-server and openssl"]
fn tls_needs_a_trusted_certificate() {
    let sandbox = Sandbox::new();
    sandbox.certify();
    let (_server, port) =
        serve(&sandbox, "--port 0 --tls-cert-file cert --tls-key-file key --tls-auth-clients no --tls-port");
    for (trust, status) in [("", 1), ("ca_file = '~/cert'", 0)] {
        configure(&sandbox, &format!("rediss://127.0.0.1:{port}"), trust);
        sandbox.run(&["purge", "acme", "--confirm", "acme"]).exited(status);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_cluster_is_refused() {
    let sandbox = Sandbox::new();
    let bus = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let (_server, port) = serve(&sandbox, &format!("--cluster-enabled yes --cluster-port {bus} --port"));
    configure(&sandbox, &format!("redis://127.0.0.1:{port}"), "");
    assert_mentions(&sandbox.run(&["purge", "acme", "--confirm", "acme"]).exited(1).stdout, &["Redis cluster"]);
}

pub fn connect(port: u16) -> redis::Connection {
    redis::Client::open(format!("redis://127.0.0.1:{port}")).unwrap().get_connection().unwrap()
}

fn keys(connection: &mut redis::Connection) -> Vec<String> {
    Vec::from_iter(redis::cmd("KEYS").arg("*").query::<std::collections::BTreeSet<String>>(connection).unwrap())
}

#[test]
#[ignore = "needs redis-server"]
fn a_key_that_may_be_another_tenants_stays_until_it_is_included() {
    let sandbox = Sandbox::new();
    let (_server, port) = serve(&sandbox, "--port");
    sandbox.config(&format!(
        "[[caches]]\nname = 'r'\nkind = 'redis'\nurl = 'redis://127.0.0.1:{port}'\nkeys = ['*:{{tenant}}:*']"
    ));
    let mut connection = connect(port);
    for key in ["cache:12:order:3:a", "cache:7:order:12:a", "cache:7:order:3:a"] {
        redis::cmd("SET").arg(key).arg(1).exec(&mut connection).unwrap();
    }
    let stdout = sandbox.run(&["purge", "12", "--confirm", "12"]).exited(1).stdout;
    assert_mentions(&stdout, &["erased 1 key; kept 1 uncertain item", "cache:7:order:12:a"]);
    assert_eq!(keys(&mut connection), ["cache:7:order:12:a", "cache:7:order:3:a"]);
    sandbox.run(&["purge", "12", "--confirm", "12", "--include-uncertain"]).success();
    assert_eq!(keys(&mut connection), ["cache:7:order:3:a"]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_user_without_dangerous_commands_can_purge_but_never_a_replica() {
    // The replica's primary is a listener of ours that never answers.
    let primary = TcpListener::bind("127.0.0.1:0").unwrap();
    let user = "--user purger on '>hush' '~*' +@all -@dangerous";
    for (flags, login) in [(user, "purger:hush@"), ("--rename-command HELLO GREET", "")] {
        let sandbox = Sandbox::new();
        let (_server, port) = serve(&sandbox, &format!("{flags} --port"));
        configure(&sandbox, &format!("redis://{login}127.0.0.1:{port}"), "");
        let mut connection = connect(port);
        redis::cmd("SET").arg("s:acme:x").arg(1).exec(&mut connection).unwrap();
        assert_mentions(&sandbox.run(&["purge", "acme", "--confirm", "acme"]).success().stdout, &["erased 1 key"]);
        redis::cmd("REPLICAOF")
            .arg("127.0.0.1")
            .arg(primary.local_addr().unwrap().port())
            .exec(&mut connection)
            .unwrap();
        assert_mentions(&sandbox.run(&["purge", "acme", "--confirm", "acme"]).exited(1).stdout, &["it is a replica"]);
    }
}
