//! Purges against a real `redis-server`.

use std::net::{TcpListener, TcpStream};

use proptest::prelude::*;

use crate::support::{Guard, Sandbox, assert_mentions, through_the_binary, wait_until};

/// `flags` ends with the option that takes the port.
fn serve(sandbox: &Sandbox, flags: &str) -> (Guard, u16) {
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
