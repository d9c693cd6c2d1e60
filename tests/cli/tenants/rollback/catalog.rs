//! An HTTP server of items with a proxy in front of it. A test takes over whichever requests it wants to.

use std::collections::BTreeMap;
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{Message, Output, Peer, Proxy, Sandbox, TIMEOUT, text_result, wait_until};

#[derive(Default)]
struct State {
    items: BTreeMap<u64, String>,
    /// Each is a tool or a method, whose next request goes to the test.
    intercepted: Vec<&'static str>,
    /// The tool or the method of every request so far.
    log: Vec<String>,
    /// What every `tasks/get` gets, by task id.
    tasks: BTreeMap<String, Value>,
}

pub struct Catalog {
    pub sandbox: Sandbox,
    pub url: String,
    pub proxy: Proxy,
    state: Arc<Mutex<State>>,
    requests: Receiver<Request>,
}

/// A request that the test answers. Dropping it closes the connection.
pub struct Request {
    pub message: Message,
    peer: Peer,
}

impl Request {
    pub fn http(mut self, status: u16, headers: &[&str], body: &str) {
        self.peer.send_message(&format!("HTTP/1.1 {status} X\r\nConnection: close"), headers, body.as_bytes());
    }

    fn send(self, member: &str, value: Value) {
        let body = json!({"jsonrpc": "2.0", "id": self.message.json()["id"], member: value});
        self.http(200, &["Content-Type: application/json"], &body.to_string());
    }

    pub fn result(self, result: Value) {
        self.send("result", result);
    }

    pub fn error(self, code: i32, message: &str) {
        self.send("error", json!({"code": code, "message": message}));
    }

    pub fn say(self, text: &str) {
        self.result(text_result(text, false));
    }

    pub fn start_task(self, id: &str) {
        let mut created = task(id, "working");
        created["resultType"] = "task".into();
        self.result(created);
    }
}

fn task(id: &str, status: &str) -> Value {
    let at = "2026-07-28T00:00:00Z";
    json!({"resultType": "complete", "taskId": id, "status": status, "createdAt": at, "lastUpdatedAt": at, "ttlMs": null, "pollIntervalMs": 50})
}

fn serve(stream: TcpStream, state: &Mutex<State>, test: &Sender<Request>) {
    let mut peer = Peer::new(stream);
    let request = Request { message: peer.receive(), peer };
    let body = request.message.json();
    let (params, mut state) = (&body["params"], state.lock().unwrap());
    let name = params["name"].as_str().or(body["method"].as_str()).unwrap();
    state.log.push(name.to_owned());
    if let Some(index) = state.intercepted.iter().position(|wanted| *wanted == name) {
        state.intercepted.remove(index);
        return test.send(request).unwrap();
    }
    let sku = params["arguments"]["sku"].as_u64().unwrap_or_default();
    match name {
        "initialize" => {
            let info = json!({"name": "catalog", "version": "1"});
            request.result(json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}));
        }
        "get" => request.say(&json!({"text": state.items.get(&sku).map_or("old", String::as_str)}).to_string()),
        "put" => {
            state.items.insert(sku, params["arguments"]["text"].as_str().unwrap().to_owned());
            request.say("done");
        }
        "tasks/get" => {
            let id = params["taskId"].as_str().unwrap();
            request.result(state.tasks.get(id).cloned().unwrap_or_else(|| task(id, "working")));
        }
        _ if body["id"].is_null() => request.http(202, &[], ""),
        _ => request.error(-32601, "no such method"),
    }
}

impl Catalog {
    /// Every item starts as `old`.
    pub fn new() -> Catalog {
        let (sandbox, listener) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let (state, (test, requests)) = (Arc::<Mutex<State>>::default(), mpsc::channel());
        let shared = state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (state, test) = (shared.clone(), test.clone());
                std::thread::spawn(move || serve(stream, &state, &test));
            }
        });
        configure(&sandbox, &url, "", "");
        Catalog { proxy: sandbox.proxy(&url, &["--tenant", "acme"]), sandbox, url, state, requests }
    }

    /// Adds keys to the server and to its stash, for the commands that follow.
    pub fn configure(&self, server: &str, stash: &str) {
        configure(&self.sandbox, &self.url, server, stash);
    }

    pub fn set(&self, sku: u64, text: &str) {
        self.state.lock().unwrap().items.insert(sku, text.to_owned());
    }

    pub fn get(&self, sku: u64) -> String {
        self.state.lock().unwrap().items.get(&sku).map_or("old".to_owned(), String::clone)
    }

    pub fn count(&self, name: &str) -> usize {
        self.state.lock().unwrap().log.iter().filter(|seen| *seen == name).count()
    }

    pub fn intercept(&self, name: &'static str) {
        self.state.lock().unwrap().intercepted.push(name);
    }

    pub fn intercepted(&self) -> Request {
        self.requests.recv_timeout(TIMEOUT).unwrap()
    }

    pub fn end_task(&self, id: &str, status: &str) {
        let mut ended = task(id, status);
        match status {
            "completed" => ended["result"] = text_result("done", false),
            "failed" => ended["error"] = json!({"code": -32603, "message": "broken"}),
            _ => {}
        }
        self.state.lock().unwrap().tasks.insert(id.to_owned(), ended);
    }

    /// Sends a write through the proxy. Returns the agent's connection, and the request as the server has it.
    pub fn start_write(&self, sku: u64, text: &str) -> (Peer, Request) {
        self.intercept("put");
        let params = json!({"name": "put", "arguments": {"sku": sku, "text": text}});
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        (self.proxy.post(&[], &call.to_string()), self.intercepted())
    }

    /// A write after which the item holds `stored`, and which the server ends with `answer`.
    pub fn write(&self, sku: u64, text: &str, stored: &str, answer: impl FnOnce(Request)) {
        let (mut agent, request) = self.start_write(sku, text);
        self.set(sku, stored);
        answer(request);
        agent.receive();
    }

    pub fn await_read_backs(&self, count: usize) {
        let stash = self.sandbox.state().join("sessions/job/content/tenant-acme/stash.jsonl");
        wait_until("the read back", || std::fs::read_to_string(&stash).unwrap().matches("{\"ended\"").count() == count);
    }

    pub fn hold(&self) {
        self.sandbox.run(&["hold", "job", "--yes"]).success();
    }

    pub fn roll_back(&self) -> Output {
        self.sandbox.run(&["rollback", "job", "--yes"])
    }
}

fn configure(sandbox: &Sandbox, url: &str, server: &str, stash: &str) {
    let stash = format!("[[servers.crm.stashes]]\nwrite = 'put'\nread = 'get'\nkey = ['sku']\n{stash}");
    sandbox.config(&format!("[servers.crm]\nurl = '{url}'\n{server}\n{stash}"));
}
