//! A model API whose responses cost what their requests ask for, and a meter in front of it.

use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

use super::{Guard, Message, Peer, Sandbox};

/// The input tokens of `claude-opus-5` that cost one cent.
const TOKENS_PER_CENT: u64 = 2_000;

/// Starts the API, which lasts as long as the test, and returns its URL. All its responses have one id, as those of some
/// gateways do, unless the request names another.
pub fn priced_api() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut meter = Peer::new(stream);
            let request = meter.receive();
            let tokens = request.header("x-cents").unwrap().parse::<u64>().unwrap() * TOKENS_PER_CENT;
            let (id, usage) =
                (request.header("x-id").unwrap_or("msg"), json!({"input_tokens": tokens, "output_tokens": 0}));
            let body = json!({"id": id, "model": "claude-opus-5", "usage": usage}).to_string();
            meter.send_message("HTTP/1.1 200 OK", &["Connection: close"], body.as_bytes());
        }
    });
    url
}

/// Asks the meter at this base URL for a response of this cost.
pub fn ask_at(base: &str, cents: u64, headers: &[&str]) -> Peer {
    let base = base.trim_start_matches("http://");
    let (address, prefix) = base.split_at(base.find('/').unwrap_or(base.len()));
    let mut client = Peer::new(TcpStream::connect(address).unwrap());
    let start = format!("POST {prefix}/v1/messages HTTP/1.1\r\nHost: {address}\r\nX-Cents: {cents}");
    client.send_message(&start, headers, br#"{"model":"claude-opus-5","messages":[]}"#);
    client
}

pub fn spend_at(base: &str, cents: u64, headers: &[&str]) -> Message {
    ask_at(base, cents, headers).receive()
}

/// `mcpops meter` in front of a [`priced_api`].
pub struct Spender {
    pub process: Guard,
    pub address: String,
}

impl Spender {
    pub fn new(sandbox: &Sandbox) -> Spender {
        let (process, address) = sandbox.meter(&priced_api(), &[]);
        Spender { process, address }
    }

    /// Whether the request went through.
    pub fn tries(&self, cents: u64, headers: &[&str]) -> bool {
        spend_at(&self.address, cents, headers).status() == 200
    }

    #[track_caller]
    pub fn spends(&self, cents: u64, headers: &[&str]) {
        let reply = spend_at(&self.address, cents, headers);
        assert_eq!(reply.status(), 200, "{}", String::from_utf8_lossy(&reply.body));
    }

    /// The sentence of the refusal, which no client may take as a reason to retry.
    #[track_caller]
    pub fn is_refused(&self, headers: &[&str]) -> String {
        let reply = spend_at(&self.address, 1, headers);
        assert_eq!((reply.status(), reply.header("x-should-retry")), (400, Some("false")));
        reply.json()["error"]["message"].as_str().unwrap().to_owned()
    }
}

/// The config of a budget named `cap`. Its window is a month.
pub fn monthly_budget(per: &str, dollars: f64) -> String {
    format!("[[budgets]]\nname = 'cap'\nper = '{per}'\nwindow = 'month'\nmax_cost_usd = {dollars:?}\n")
}

impl Sandbox {
    /// An account's row in `budgets --json`.
    #[track_caller]
    pub fn budget(&self, target: &str) -> Value {
        let rows = self.json(&["budgets"]);
        rows.as_array()
            .unwrap()
            .iter()
            .find(|row| row["target"] == target)
            .cloned()
            .unwrap_or_else(|| panic!("{rows:#}"))
    }

    /// The severity and the status of each incident about a budget, sorted.
    #[track_caller]
    pub fn budget_incidents(&self) -> Vec<String> {
        let all = self.json(&["incidents"]);
        let ours = all.as_array().unwrap().iter().filter(|incident| incident["category"] == "budget");
        let word = |value: &Value| value.as_str().unwrap().to_owned();
        let mut found: Vec<String> = ours.map(|it| word(&it["severity"]) + " " + &word(&it["status"])).collect();
        found.sort();
        found
    }
}
