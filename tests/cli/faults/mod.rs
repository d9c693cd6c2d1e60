//! Whatever breaks around a tap, traffic goes on byte for byte, the cap holds, and the gap is reported.

mod crashes;
#[cfg(target_os = "linux")]
mod disk;
mod neighbours;
#[cfg(debug_assertions)]
mod panics;
mod servers;

use std::process::Command;

use crate::support::{McpClient, Sandbox, assert_mentions};

pub const CAP: usize = 6;

/// Turns each call into its reply and changes no other byte, so a reply proves both directions. It writes no file.
pub const MIRROR: &str = r#"exec sed -u 's|"method":"tools/call", "params"|"result"|'"#;

/// Its profile `capped` kills nobody, and goes on with these lines of config.
pub fn configured(lines: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.config(&format!("[profiles.capped]\nextends = 'interactive'\nrefusals_before_kill = 'off'\n{lines}"));
    sandbox
}

pub fn capped() -> Sandbox {
    configured(&format!("max_iterations = {CAP}"))
}

pub const WRAP: [&str; 7] = ["wrap", "--name", "files", "--session", "s", "--profile", "capped"];

/// A client whose calls no parser would write back as they are.
pub struct Caller {
    pub client: McpClient,
    calls: usize,
}

impl Caller {
    pub fn spawn(command: &mut Command) -> Caller {
        Caller { client: McpClient::spawn(command), calls: 0 }
    }

    /// Behind a tap of session `s`.
    pub fn tapped(sandbox: &Sandbox) -> Caller {
        Caller::spawn(&mut sandbox.around_script(&WRAP, MIRROR))
    }

    /// Returns the reply that the mirror would give.
    pub fn send(&mut self, note: &str) -> String {
        self.calls += 1;
        let (id, pid) = (self.calls, self.client.child.id());
        let body = format!(r#"{{"name":"t{pid}-{id}","arguments":{{"n":1.50e3,"note":"\u00e9\/é {note}"}}}}"#);
        let line = |key: &str| format!("{{ \"id\":{id},{key}:{body},\t\"jsonrpc\":\"2.0\"}}\r\n");
        self.client.send_bytes(line(r#""method":"tools/call", "params""#).as_bytes());
        line(r#""result""#)
    }

    pub fn receive(&mut self) -> String {
        String::from_utf8(self.client.receive_bytes()).unwrap()
    }

    #[track_caller]
    pub fn passes(&mut self, calls: usize) {
        for _ in 0..calls {
            assert_eq!(self.send("plain"), self.receive());
        }
    }

    #[track_caller]
    pub fn meets_the_cap(&mut self) {
        self.send("plain");
        assert_mentions(&self.receive(), &["\"isError\":true", &format!("limit is {CAP}")]);
    }

    /// Returns its stderr.
    #[track_caller]
    pub fn finish(mut self) -> String {
        self.client.child.finish().success().stderr
    }
}

/// What reads the state directory must work, whatever a fault left there.
#[track_caller]
pub fn assert_everything_opens(sandbox: &Sandbox) {
    for command in [&["sessions", "--all"][..], &["incidents"], &["audit"], &["servers"], &["report"]] {
        sandbox.json(command);
    }
}
