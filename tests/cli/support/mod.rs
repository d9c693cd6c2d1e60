//! The harness. Every process runs in a [`Sandbox`], every wait is for a condition, and whatever a test starts ends
//! with it.

mod actors;
mod child;
mod http;
mod mcp;
mod nats;
mod proxy;
mod sandbox;
mod scripts;
mod spending;
mod stand_in;
mod terminal;

use std::time::{Duration, Instant};

pub use actors::ModelApi;
pub use child::{Guard, Output, Process, output};
pub use http::{Endpoint, Message, Peer, scrape};
pub use mcp::McpClient;
pub use nats::{Machine, Nats};
pub use proxy::Proxy;
pub use sandbox::{MCPOPS, Sandbox};
pub use scripts::{ANSWERING, assert_mentions, call_line};
pub use spending::{Spender, ask_at, monthly_budget, priced_api, spend_at};
pub use stand_in::{StandIn, text_result, tool};
pub use terminal::Terminal;

/// Only a failing test waits this long, so it is sized for a loaded machine.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Polls until the probe gives a value, or patience runs out.
fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        match probe() {
            None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(20)),
            found => return found,
        }
    }
}

#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(found) = poll(probe) else { panic!("gave up waiting for {what}") };
    found
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// The kinds of a session's detections, from its row in `sessions --json`.
pub fn detections(session: &serde_json::Value) -> Vec<&str> {
    session["detections"].as_array().into_iter().flatten().filter_map(|found| found["kind"].as_str()).collect()
}

/// For a property whose every case starts processes. `.cargo/config.toml` has the seed.
pub fn through_the_binary(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config { cases, max_shrink_iters: 16, failure_persistence: None, ..Default::default() }
}
