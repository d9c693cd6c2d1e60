//! Clients that stop reading large replies.

use super::*;

const STALLED: usize = 40;
/// Room for the bound in docs/reference/limits.md, the inspection and the program itself. The replies alone are 305 MiB.
const MAX_PEAK_MIB: u64 = 260;

fn peak_mib(proxy: &Proxy) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", proxy.process.id())).unwrap();
    status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<u64>().unwrap() >> 10
}

fn large_reply(resolved: &str) -> String {
    let signed = json!({"requested": {"client_id": "b"}, "resolved": {"client_id": resolved}});
    let result = json!({"content": [{"type": "text", "text": "TEXT"}], "structuredContent": signed});
    json!({"jsonrpc": "2.0", "id": 1, "result": result}).to_string().replace("TEXT", &"a".repeat(8_000_000))
}

/// Answers all the calls at once. Returns their clients, which have read nothing.
fn answer_at_once(remote: &Remote, jobs: std::ops::Range<usize>, content_type: &str, body: &str) -> Vec<Peer> {
    let call = |job| remote.proxy.post(&[&format!("Mcpops-Session: job-{job}")], &call_line(1, "find"));
    let clients: Vec<Peer> = jobs.map(call).collect();
    let head =
        format!("HTTP/1.1 200 OK\r\nConnection: close\r\n{content_type}\r\nContent-Length: {}\r\n\r\n", body.len());
    std::thread::scope(|scope| {
        for mut server in clients.iter().map(|_| remote.server.accept()) {
            let head = &head;
            scope.spawn(move || {
                server.receive();
                [head, body].iter().for_each(|part| server.send(part.as_bytes()));
            });
        }
    });
    clients
}

fn stalled_clients_cost_bounded_memory(content_type: &str, frame: fn(&str) -> String) {
    let remote = Remote::new(&["--profile", "unattended"]);
    let body = frame(&large_reply("b"));
    let mut stalled = answer_at_once(&remote, 0..STALLED, content_type, &body);
    stalled.iter_mut().skip(1).for_each(|client| _ = client.receive_head());

    let healthy = answer_at_once(&remote, 100..101, content_type, &body)[0].receive();
    assert!(healthy.body == body.as_bytes());
    let foreign = answer_at_once(&remote, 101..102, content_type, &frame(&large_reply("a")))[0].receive();
    assert!(foreign.body.len() < 1000 && text(&foreign).contains("withheld"));
    assert!(stalled[0].receive().body == body.as_bytes());
    let peak = peak_mib(&remote.proxy);
    assert!(peak < MAX_PEAK_MIB, "{peak} MiB");
}

#[test]
fn stalled_readers_of_json_lose_nothing_and_delay_nobody() {
    stalled_clients_cost_bounded_memory(JSON, str::to_owned);
}

#[test]
fn stalled_readers_of_events_lose_nothing_and_delay_nobody() {
    stalled_clients_cost_bounded_memory("Content-Type: text/event-stream", event);
}
