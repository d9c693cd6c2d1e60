//! A client and a server that cost as little as they can, so that what stands between them shows.

use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use super::support::{Guard, Sandbox};

/// Every guard is armed, and no limit ends the run.
pub const CONFIG: &str = "[profiles.unattended]\nmax_iterations = 10000000\nmax_cost_usd = 'off'";
const WORDS: [&str; 12] =
    ["the", "spring", "catalogue", "lists", "a", "linen", "shirt", "and", "canvas", "shoes", "for", "sale,"];

pub fn compile(sandbox: &Sandbox, source: &str) -> PathBuf {
    let program = sandbox.root().join(source.replace(['/', '.'], "-"));
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "-O", "-Cstrip=symbols", "-o"]).arg(&program);
    assert!(rustc.arg(format!("{}/benches/{source}", env!("CARGO_MANIFEST_DIR"))).status().unwrap().success());
    program
}

/// Lines of words, with a quoted one and a number in each.
pub fn prose(bytes: usize) -> String {
    let line = |number: usize| {
        let words = (0..11).map(|word| WORDS[(number * 7 + word * word) % WORDS.len()]).collect::<Vec<_>>();
        format!("{} \"{}\" {}.\n", words.join(" "), WORDS[number % WORDS.len()], number % 1_000)
    };
    (0..).flat_map(|number| line(number).into_bytes()).take(bytes).map(char::from).collect()
}

/// The file for the server to answer with.
pub fn result_file(sandbox: &Sandbox, name: &str, text: &str) -> PathBuf {
    sandbox.write(name, serde_json::json!({"content": [{"type": "text", "text": text}]}).to_string())
}

pub struct Client {
    pub child: Guard,
    pub calls: u64,
    buffer: Vec<u8>,
}

impl Client {
    pub fn spawn(command: &mut Command) -> Client {
        Client { child: Guard::piped(command), calls: 0, buffer: vec![0; 64 * 1024] }
    }

    pub fn call(&mut self) -> Duration {
        self.call_with("")
    }

    pub fn call_for(&mut self, job: &str) -> Duration {
        self.call_with(&format!(r#","_meta":{{"dev.mcpops/session":"{job}"}}"#))
    }

    /// `members` go at the end of the params. No two calls are alike, so none is a loop.
    fn call_with(&mut self, members: &str) -> Duration {
        self.calls += 1;
        let (id, item) = (1_000_000 + self.calls, self.calls * 1_000 + u64::from(self.child.id() % 1_000));
        let params = format!(r#"{{"name":"get_item","arguments":{{"sku":"item{item}"}}{members}}}"#);
        let request = format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"tools/call\",\"params\":{params}}}\n");
        let start = Instant::now();
        self.child.stdin.as_mut().unwrap().write_all(request.as_bytes()).unwrap();
        let mut read = 0;
        while self.buffer[..read].last() != Some(&b'\n') {
            read = self.child.stdout.as_mut().unwrap().read(&mut self.buffer).unwrap();
            assert!(read > 0, "no reply came: {}", self.child.stderr());
        }
        start.elapsed()
    }
}
