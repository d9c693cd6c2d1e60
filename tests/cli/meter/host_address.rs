//! The meter's address on a host's command line, which other users of the machine can read.

use std::net::TcpStream;
use std::os::unix::process::CommandExt;

use regex::Regex;

use crate::support::{Endpoint, Guard, Peer, Sandbox, output};

const HOST: &str = r#"echo "$GOOGLE_GEMINI_BASE_URL" >variable; echo "$@" >arguments; sleep 600"#;

/// Returns the run, the meter's port, and the path that the host got on its command line.
fn start(sandbox: &Sandbox, command: &[&str]) -> (Guard, String, String) {
    // A shell under the host's name takes its first operand for a script.
    std::os::unix::fs::symlink("/bin/bash", sandbox.work().join(command[0])).unwrap();
    sandbox.write("work/exec", HOST);
    sandbox.write("work/task", HOST);
    let run = Guard::spawn(&mut sandbox.around(&["run", "--session", "job", "--no-hooks", "--meter", "on"], command));
    let arguments = sandbox.written("arguments");
    assert!(!arguments.contains("HIDDEN"), "{arguments}");
    let address = Regex::new(r#"http://127\.0\.0\.1:(\d+)(/[^"]*)"#).unwrap().captures(&arguments).unwrap();
    (run, address[1].to_owned(), address[2].to_owned())
}

fn post(port: &str, path: &str) -> Peer {
    let mut client = Peer::new(TcpStream::connect(format!("127.0.0.1:{port}")).unwrap());
    client.send_message(&format!("POST {path} HTTP/1.1\r\nHost: meter"), &[], b"{}");
    client
}

#[test]
fn it_shows_no_login_and_serves_only_the_hosts_own_upstream_and_user() {
    for command in [["./codex", "exec", "task"], ["./claude", "-p", "task"]] {
        let (sandbox, gateway) = (Sandbox::new(), Endpoint::new());
        let url = gateway.url.replace("://", "://me:HIDDEN@") + "/v1?key=HIDDEN";
        sandbox.write("home/.codex/config.toml", format!("openai_base_url = '{url}'"));
        sandbox.write("home/.claude/settings.json", format!(r#"{{"env": {{"ANTHROPIC_BASE_URL": "{url}"}}}}"#));
        let (_run, port, path) = start(&sandbox, &command);

        let mut client = post(&port, &format!("{path}/responses"));
        let request = gateway.serve(200, &[], "{}");
        assert!(request.head.starts_with("POST /v1/responses?key=HIDDEN "), "{}", request.head);
        assert_eq!((request.header("authorization"), client.receive().status()), (Some("Basic bWU6SElEREVO"), 200));

        let token = path.split('/').nth(1).unwrap();
        assert!(!sandbox.written("variable").contains(token));
        assert_eq!(post(&port, &format!("/{token}/google_gemini_base_url/models")).receive().status(), 404);

        // Only root can start a client as another user.
        if cfg!(target_os = "linux") && rustix::process::geteuid().is_root() {
            let script = format!(
                r"exec 3<>/dev/tcp/127.0.0.1/{port}; printf 'GET {path}/models HTTP/1.1\r\nHost: m\r\n\r\n' >&3; head -1 <&3"
            );
            let answer = output(sandbox.program(&["bash", "-c", &script]).current_dir("/").uid(65534)).success();
            assert!(answer.stdout.starts_with("HTTP/1.1 403") && gateway.is_idle(), "{answer:?}");
        }
    }
}
