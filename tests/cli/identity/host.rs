//! A fake agent host: a shell under the host's name, which starts taps when the test tells it to.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use crate::support::{Guard, MCPOPS, McpClient, Process, Sandbox, output};

/// Makes names and arguments that never repeat.
fn fresh() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub struct Host<'a> {
    sandbox: &'a Sandbox,
    pub shell: Guard,
    pub process: Process,
    /// The base URL of its model API.
    model: String,
}

impl<'a> Host<'a> {
    /// The command's first word is the name that it goes by.
    pub fn start(sandbox: &'a Sandbox, command: &str) -> Host<'a> {
        Host::under(sandbox, &[], command)
    }

    /// Behind a launcher, such as `mcpops run --`.
    pub fn under(sandbox: &'a Sandbox, launcher: &[&str], command: &str) -> Host<'a> {
        let mut words = command.split(' ');
        let folder = format!("host-{}", fresh());
        let program = sandbox.write(format!("work/{folder}/facts"), "").with_file_name(words.next().unwrap());
        std::os::unix::fs::symlink("/bin/sh", &program).unwrap();
        let argv = [launcher, &[program.to_str().unwrap(), "-s"], &Vec::from_iter(words)].concat();
        let mut shell = Guard::piped(&mut sandbox.program(&argv));
        writeln!(shell.stdin.as_mut().unwrap(), "echo $$ $ANTHROPIC_BASE_URL >{folder}/facts").unwrap();
        let facts = sandbox.written(&format!("{folder}/facts"));
        let (pid, model) = facts.trim().split_once(' ').unwrap();
        Host { sandbox, shell, process: Process::of(pid.parse().unwrap()), model: model.to_owned() }
    }

    /// Starts `mcpops wrap FLAGS` on a server with the tool `echo`.
    pub fn tap(&mut self, flags: &str) -> Tap {
        self.tap_behind("", flags)
    }

    pub fn tap_behind(&mut self, launcher: &str, flags: &str) -> Tap {
        let name = format!("tap-{}", fresh());
        let server = self.sandbox.scenario(&name, "servers.any.tools.echo.text = '{word}'").server("any").join("' '");
        output(&mut self.sandbox.script(&format!("mkfifo {name}.in {name}.out"))).success();
        let line =
            format!("{launcher} '{MCPOPS}' wrap {flags} -- '{server}' <{name}.in >{name}.out & echo $! >{name}.pid");
        writeln!(self.shell.stdin.as_mut().unwrap(), "{line}").unwrap();
        let client = McpClient::connect(&mut self.sandbox.script(&format!("cat {name}.out & exec cat >{name}.in")));
        Tap { client, process: self.sandbox.process_in(&format!("{name}.pid")) }
    }

    /// Writes the note in which Claude Code says which conversation it is in.
    pub fn enter(&self, conversation: &str) {
        let note = json!({"sessionId": conversation, "startedAt": chrono::Utc::now().timestamp_millis()});
        let staged = self.sandbox.write("home/.claude/sessions/staged", note.to_string());
        std::fs::rename(&staged, staged.with_file_name(format!("{}.json", self.process.pid))).unwrap();
    }

    /// Sends a model request, and returns the whole HTTP response.
    pub fn ask_model(&self, job: &str) -> String {
        let address = self.model.trim_start_matches("http://");
        let (address, prefix) = address.split_at(address.find('/').unwrap_or(address.len()));
        let body = json!({"model": "claude-sonnet-5-5", "messages": []}).to_string();
        let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
        let head =
            format!("Host: {address}\r\nConnection: close\r\nMcpops-Session: {job}\r\nContent-Length: {}", body.len());
        stream.write_all(format!("POST {prefix}/v1/messages HTTP/1.1\r\n{head}\r\n\r\n{body}").as_bytes()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
    }
}

pub struct Tap {
    client: McpClient,
    pub process: Process,
}

impl Tap {
    /// The error is the refusal.
    pub fn call_with(&mut self, meta: &Value) -> Result<(), String> {
        let word: String = fresh().to_string().bytes().map(|digit| char::from(digit - b'0' + b'g')).collect();
        let params = json!({"name": "echo", "arguments": {"word": word}, "_meta": meta});
        let reply = self.client.request("tools/call", params);
        if reply["result"]["content"][0]["text"] == word { Ok(()) } else { Err(reply.to_string()) }
    }

    pub fn call(&mut self) -> Result<(), String> {
        self.call_with(&json!({}))
    }

    pub fn call_for(&mut self, job: &str) -> Result<(), String> {
        self.call_with(&json!({"dev.mcpops/session": job}))
    }

    pub fn server(&self) -> Process {
        self.process.tree()[1]
    }

    pub fn close(self) {
        drop(self.client);
        self.process.wait_gone();
    }
}
