//! A page goes out although its container ends with the process that filed it.

use rustix::process::Signal;

use crate::support::{Endpoint, Guard, MCPOPS, Sandbox, assert_mentions, call_line, wait_until};

const DENYING: &str =
    r#"while read -r line; do echo '{"jsonrpc":"2.0","id":1,"error":{"code":-1,"message":"401 Unauthorized"}}'; done"#;
const TAP: &str = r#""$0" wrap --name crm -- sh server <call"#;

fn paging(routes: &[&Endpoint]) -> Sandbox {
    let sandbox = Sandbox::new();
    let route = |pager: &&Endpoint| format!("[[paging.routes]]\nkind = 'webhook'\nurl = '{}'\n", pager.url);
    sandbox.config(&routes.iter().map(route).collect::<String>());
    sandbox.write("work/server", DENYING);
    sandbox.write("work/call", call_line(1, "find"));
    sandbox
}

/// Runs the script as pid 1 of a new namespace.
fn contained(sandbox: &Sandbox, script: &str) -> Guard {
    let namespace = ["unshare", "--pid", "--mount-proc", "--kill-child", "sh", "-c", script, MCPOPS];
    Guard::spawn(&mut sandbox.program(&namespace))
}

/// The first attempt fails, so the page needs a sender that lives for another second.
#[track_caller]
fn assert_paged(pager: &Endpoint) {
    pager.serve(503, &[], "");
    assert_eq!(pager.serve(200, &[], "").json()["incident"]["category"], "auth");
}

#[test]
#[ignore = "needs a pid namespace"]
fn run_and_wrap_deliver_as_pid_1_and_below_an_init() {
    let run = format!(r#""$0" run -- sh -c '{TAP}' "$0""#);
    for script in [format!("exec {run}"), format!("timeout 50 {run}; true"), format!("exec {TAP}")] {
        let pager = Endpoint::new();
        let sandbox = paging(&[&pager]);
        let mut container = contained(&sandbox, &script);
        assert_paged(&pager);
        container.finish().success();
    }
}

#[test]
#[ignore = "needs a pid namespace"]
fn a_proxy_that_is_told_to_stop_delivers_first() {
    let (pager, server) = (Endpoint::new(), Endpoint::new());
    let sandbox = paging(&[&pager]);
    let process =
        contained(&sandbox, &format!(r#"exec "$0" proxy --name crm --listen 0 --upstream {}/mcp"#, server.url));
    wait_until("the proxy", || process.stderr().contains(", as session"));
    let url = process.stderr().split_once("listening on ").unwrap().1.split(' ').next().unwrap().to_owned();
    let mut proxy = crate::support::Proxy { url, process };
    let mut client = proxy.post(&[], &call_line(1, "find"));
    server.serve(401, &[], "no");
    client.receive();
    proxy.process.process().tree()[1].signal(Signal::TERM);
    assert_paged(&pager);
    proxy.process.finish().success();
}

#[test]
#[ignore = "needs a pid namespace"]
fn a_route_that_never_answers_gives_way_and_bounds_the_exit() {
    let (dead, next) = (Endpoint::new(), Endpoint::new());
    let script = format!(r#"exec "$0" run -- sh -c '{TAP}; exit 3' "$0""#);
    let sandbox = paging(&[&dead, &next]);
    let mut container = contained(&sandbox, &script);
    next.serve(200, &[], "");
    assert!(!container.finish().exited(3).stderr.contains("no route"));

    let sandbox = paging(&[&dead]);
    assert_mentions(&contained(&sandbox, &script).finish().exited(3).stderr, &["no route has taken the page"]);
}

#[test]
#[ignore = "needs a pid namespace"]
fn a_page_that_a_silence_kept_back_is_sent_from_the_next_container() {
    let waiting = "exec sleep 600";
    let commands = [
        format!("run -- sh -c '{waiting}'"),
        format!("wrap --name other -- sh -c '{waiting}'"),
        "proxy --name other --listen 0 --upstream http://127.0.0.1:1/mcp".to_owned(),
    ];
    for command in commands {
        let pager = Endpoint::new();
        let sandbox = paging(&[&pager]);
        let id = sandbox.json(&["silence", "server:crm", "--for", "1h", "--yes"])["target"].clone();
        let first = contained(&sandbox, &format!(r#"exec "$0" run -- sh -c '{TAP}' "$0""#)).finish().success();
        assert_mentions(&first.stderr, &["a silence keeps back 1 page"]);
        assert!(pager.is_idle());

        let _next = contained(&sandbox, &format!(r#"sleep 600 | "$0" {command}"#));
        // Unlike `--undo`, the silence's own end starts no sender.
        std::fs::remove_file(sandbox.state().join(format!("silences/{}.json", id.as_str().unwrap()))).unwrap();
        assert_eq!(pager.serve(200, &[], "").json()["incident"]["category"], "auth");
    }
}
