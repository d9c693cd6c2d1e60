//! The console on 200 machines of 50 sessions. One machine is real, and the others repeat what it published.
#![allow(clippy::unwrap_used, reason = "a benchmark fails as a test does")]

mod common;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use async_nats::Client;
use common::support::{ANSWERING, Guard, McpClient, Nats, Sandbox, Terminal, call_line};
use common::{core_use, mebibytes, millis, percentile, report, time_until};
use futures_util::StreamExt;
use serde_json::{Value, json};

const MACHINES: u64 = 200;
const SESSIONS: u64 = 50;
/// Each session changes this often, as with one tool call or model turn.
const CHANGE_EVERY: Duration = Duration::from_secs(5);

/// A session of five servers that has used two tools of each.
fn real_session(machine: &Sandbox) -> Vec<McpClient> {
    let tap = |server| {
        let mut tap =
            McpClient::spawn(&mut machine.around_script(&["wrap", "--name", server, "--session", "real"], ANSWERING));
        for tool in ["search_items", "get_item_details"] {
            tap.send_bytes(call_line(1, tool).as_bytes());
            tap.receive();
        }
        tap
    };
    ["scraper", "catalogue", "style-guide", "tickets", "storage"].map(tap).into()
}

async fn simulate(client: Client, machine: u64, mut session: Value, mut beat: Value, sent: Arc<AtomicU64>) {
    let mut pace = tokio::time::interval(CHANGE_EVERY / SESSIONS as u32);
    let started = session["body"]["value"]["started_at"].as_u64().unwrap();
    for turn in 0.. {
        let value = &mut session["body"]["value"];
        value["id"] = json!(format!("job-{}", turn % SESSIONS));
        (value["iterations"], value["started_at"]) = (json!(turn / SESSIONS), json!(started + 1 + machine));
        let key = |key: &str| format!("$KV.mcpops.worker-{machine}.{key}");
        client.publish(key(&format!("session.{:016x}", turn % SESSIONS)), session.to_string().into()).await.unwrap();
        if turn % SESSIONS == SESSIONS - 1 {
            beat["body"]["value"]["at"] = json!(chrono::Utc::now().timestamp_millis());
            client.publish(key("beat.own"), beat.to_string().into()).await.unwrap();
        }
        sent.fetch_add(1, Ordering::Relaxed);
        if turn >= SESSIONS {
            pace.tick().await;
        } else {
            pace.reset();
        }
    }
}

fn main() {
    if !common::is_wanted() {
        return;
    }
    let nats = Nats::open();
    let (runtime, wire) = nats.client("", drop);
    let mut published = runtime.block_on(wire.subscribe("$KV.mcpops.>")).unwrap();
    let (machine, person) = (nats.person("worker-0", "machine = 'worker-0'"), nats.person("on-call", ""));
    let mut taps = real_session(&machine);
    let _watch = Guard::spawn(&mut machine.command(&["watch"]));
    let [session, beat] = [".session.", ".beat."].map(|kind| {
        let mut messages = std::iter::from_fn(|| runtime.block_on(published.next()));
        // An empty message deletes a key.
        let message = messages.find(|it| it.subject.contains(kind) && !it.payload.is_empty());
        let payload = message.unwrap().payload;
        println!("one {} message: {} B", kind.trim_matches('.'), payload.len());
        serde_json::from_slice::<Value>(&payload).unwrap()
    });
    runtime.block_on(published.unsubscribe()).unwrap();

    let sent = Arc::new(AtomicU64::new(0));
    for machine in 1..=MACHINES {
        let client = runtime.block_on(async_nats::connect(format!("127.0.0.1:{}", nats.port))).unwrap();
        runtime.spawn(simulate(client, machine, session.clone(), beat.clone(), sent.clone()));
    }
    let total = MACHINES * SESSIONS + 1;
    common::support::wait_until("every session", || person.fleet_rows(&["sessions"]).len() as u64 == total);

    let open = || {
        let (start, console) = (Instant::now(), Terminal::sized(&person.command(&["--fleet"]), 200, 50));
        (time_until(&console, start, |screen| screen.contains(&format!("{total} live"))), console)
    };
    let mut starts: Vec<Duration> = (0..5).map(|_| open().0).collect();
    let (console, before, start) = (open().1, sent.load(Ordering::Relaxed), Instant::now());
    let mut changes = Vec::new();
    let busy = core_use(console.process(), || {
        for call in 11..=50 {
            // Unevenly, so that the calls fall on every phase of the publisher's pace.
            std::thread::sleep(Duration::from_millis(call * 37 % 500));
            let start = Instant::now();
            taps[0].send_bytes(call_line(1, "search_items").replace("{}", &format!("{{\"page\":{call}}}")).as_bytes());
            taps[0].receive();
            let is_shown = |row: &str| row.contains("worker-0 ") && row.split(' ').any(|cell| cell == call.to_string());
            changes.push(time_until(&console, start, |screen| screen.lines().any(is_shown)));
        }
    });
    let rate = (sent.load(Ordering::Relaxed) - before) as f64 / start.elapsed().as_secs_f64();
    println!("load: {rate:.0} summaries a second, for {busy:.0}% of a core in the console");
    report("Console complete, slowest of 5", millis(percentile(&mut starts, 100)), 2_000.0, "ms");
    report("Tool call to screen, median", millis(percentile(&mut changes, 50)), 1_000.0, "ms");
    report("Tool call to screen, slowest of 40", millis(percentile(&mut changes, 100)), 1_000.0, "ms");
    report("Console, peak memory", mebibytes(console.process(), "VmHWM"), 150.0, "MiB");
}
