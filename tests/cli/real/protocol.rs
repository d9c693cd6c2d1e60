//! The official conformance suite and the official clients, through the taps.

use std::net::{TcpListener, TcpStream};
use std::path::Path;

use serde_json::Value;

use crate::support::{Guard, MCPOPS, Sandbox, output, wait_until};

const ECHO: &str = r#"servers.own.tools.echo.text = "Echo: {message}""#;

/// `server-everything` on one of its HTTP transports, and its URL.
fn everything(sandbox: &Sandbox, transport: &str, path: &str) -> (Guard, String) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let server =
        Guard::spawn(sandbox.program(&["mcp-server-everything", transport]).env("PORT", address.port().to_string()));
    wait_until("the server to listen", || TcpStream::connect(address).is_ok());
    (server, format!("http://{address}{path}"))
}

/// Each check's scenario, id and status.
fn conformance(url: &str, version: &str) -> Vec<[String; 3]> {
    let sandbox = super::sandbox();
    output(&mut sandbox.program(&["conformance", "server", "--url", url, "--requirements", version, "-o", "out"]));
    let mut all = Vec::new();
    for folder in std::fs::read_dir(sandbox.work().join("out")).unwrap().flatten() {
        // The folder's name ends with the time of the run.
        let scenario = folder.file_name().to_str().unwrap().rsplitn(7, '-').last().unwrap().to_owned();
        let checks: Vec<Value> =
            serde_json::from_slice(&std::fs::read(folder.path().join("checks.json")).unwrap()).unwrap();
        let field = |check: &Value, name: &str| check[name].as_str().unwrap().to_owned();
        all.extend(checks.iter().map(|check| [scenario.clone(), field(check, "id"), field(check, "status")]));
    }
    all.sort();
    all
}

/// The checks whose status differs through the proxy, as they are through it.
fn changed_by_the_proxy(sandbox: &Sandbox, url: &str, version: &str) -> Vec<[String; 3]> {
    let (direct, proxied) = (conformance(url, version), conformance(&sandbox.proxy(url, &[]).url, version));
    assert!(direct.iter().filter(|[_, _, status]| status == "SUCCESS").count() > 10, "{direct:#?}");
    assert_eq!(direct.len(), proxied.len(), "{direct:#?}\n{proxied:#?}");
    proxied.into_iter().zip(direct).filter(|(proxied, direct)| proxied != direct).map(|(proxied, _)| proxied).collect()
}

#[test]
#[ignore = "needs the conformance suite and server-everything"]
fn conformance_of_2025_11_25_is_the_same_through_the_proxy() {
    let sandbox = super::sandbox();
    let (_server, url) = everything(&sandbox, "streamableHttp", "/mcp");
    // This server fails the check of `Host`, which the proxy must make for itself.
    let gained = ["server-dns-rebinding-protection", "localhost-host-rebinding-rejected", "SUCCESS"];
    assert_eq!(changed_by_the_proxy(&sandbox, &url, "2025-11-25"), [gained]);
}

#[test]
#[ignore = "needs the conformance suite"]
fn conformance_of_2026_07_28_is_the_same_through_the_proxy() {
    let sandbox = super::sandbox();
    let server = sandbox.http_server(&sandbox.scenario("own", ECHO), "own");
    assert_eq!(changed_by_the_proxy(&sandbox, &server.url, "2026-07-28"), [[""; 3]; 0]);
}

/// Runs both clients, and checks that the tap has recorded their calls.
fn assert_both_clients_work(sandbox: &Sandbox, target: &[&str]) {
    for client in [["node", "client.mjs"], ["python3", "client.py"]] {
        assert_eq!(output(sandbox.program(&client).args(target)).success().stdout, "Echo: hello\n", "{client:?}");
    }
    let calls: u64 = sandbox.sessions().iter().map(|session| session["iterations"].as_u64().unwrap()).sum();
    assert_eq!(calls, 2);
}

fn with_clients() -> Sandbox {
    let sandbox = super::sandbox();
    sandbox.write("work/client.mjs", include_str!("client.mjs"));
    sandbox.write("work/client.py", include_str!("client.py"));
    let programs = std::env::var_os("MCPOPS_REAL_BIN").unwrap();
    std::os::unix::fs::symlink(Path::new(&programs).parent().unwrap(), sandbox.work().join("node_modules")).unwrap();
    sandbox
}

#[test]
#[ignore = "needs the official clients and server-everything"]
fn the_official_clients_work_through_both_taps() {
    assert_both_clients_work(&with_clients(), &[MCPOPS, "wrap", "--name", "all", "--", "mcp-server-everything"]);
    for (transport, path) in [("streamableHttp", "/mcp"), ("sse", "/sse")] {
        let sandbox = with_clients();
        let (_server, url) = everything(&sandbox, transport, path);
        assert_both_clients_work(&sandbox, &[&sandbox.proxy(&url, &[]).url]);
    }
    let sandbox = with_clients();
    let server = sandbox.http_server(&sandbox.scenario("own", ECHO), "own");
    assert_both_clients_work(&sandbox, &[&sandbox.proxy(&server.url, &[]).url]);
}

#[test]
#[ignore = "needs openssl"]
fn an_https_server_needs_a_trusted_certificate() {
    let sandbox = super::sandbox();
    let certificate = sandbox.certify();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let _server = Guard::spawn(
        &mut sandbox.script(&format!("cd; exec openssl s_server -www -cert cert -key key -accept {address}")),
    );
    wait_until("the server to listen", || TcpStream::connect(address).is_ok());
    let status =
        || sandbox.proxy(&format!("https://{address}/mcp"), &[]).open("GET /mcp", &[], "").receive_head().status();
    assert_eq!(status(), 502);
    sandbox.set_env("SSL_CERT_FILE", certificate);
    assert_eq!(status(), 200);
}
