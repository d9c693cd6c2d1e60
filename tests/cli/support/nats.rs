//! A real `nats-server` on loopback, with machines and people around it.

use std::net::{TcpListener, TcpStream};
use std::ops::Deref;

use async_nats::{Client, ConnectOptions};
use rustix::process::Signal;
use serde_json::Value;
use tokio::runtime::Runtime;

use super::{Guard, Sandbox, wait_for, wait_until};

pub struct Nats {
    pub home: Sandbox,
    pub port: u16,
    pub server: Option<Guard>,
    /// What each `[fleet]` needs beyond its address.
    trust: String,
}

/// With a state directory of its own.
pub struct Machine {
    sandbox: Sandbox,
    pub watch: Guard,
}

impl Nats {
    /// With no TLS and no logins.
    pub fn open() -> Nats {
        Nats::with(|_| "jetstream {}".to_owned())
    }

    /// On the config that is shipped. Every password is `dummy`.
    pub fn with_roles() -> Nats {
        Nats::with_edited_roles(|config| config)
    }

    pub fn with_edited_roles(edit: impl FnOnce(String) -> String) -> Nats {
        let mut nats = Nats::with(|home| {
            let cert = home.certify();
            for user in ["WORKER_1", "WORKER_2", "VIEWER", "ON_CALL"] {
                home.set_env(&format!("{user}_PASSWORD"), "dummy");
            }
            edit(include_str!("../../../deploy/nats-server.conf").to_owned())
                .replace("/etc/nats/server.crt", cert.to_str().unwrap())
                .replace("/etc/nats/server.key", cert.with_file_name("key").to_str().unwrap())
                // The server gives a handshake and a login 2 s each, which a loaded machine can miss.
                .replace("\ntls {", "\ntls {\n  timeout: 30")
                .replace("\nauthorization {", "\nauthorization {\n  timeout: 30")
                .replace("store_dir: \"/var/lib/nats\"", "")
        });
        nats.trust = format!("password = 'dummy'\nca_file = {:?}", nats.home.home().join("cert"));
        nats
    }

    /// The servers of one cluster. Each is ready, though they may not have met yet.
    pub fn cluster() -> [Nats; 3] {
        let routes = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()).map(|it| it.local_addr().unwrap());
        let all = routes.map(|route| format!("nats://{route}"));
        routes.map(|own| {
            let cluster = format!("cluster {{ name: c, listen: \"{own}\", routes: {all:?} }}");
            Nats::with(|_| format!("jetstream {{}}\nserver_name: n{}\n{cluster}", own.port()))
        })
    }

    pub fn with(config: impl FnOnce(&Sandbox) -> String) -> Nats {
        let home = Sandbox::new();
        home.set_env("PATH", std::env::var_os("PATH").unwrap());
        home.write("work/nats.conf", config(&home));
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut nats = Nats { home, port, server: None, trust: String::new() };
        nats.start();
        nats
    }

    pub fn start(&mut self) {
        let command = format!("exec nats-server -c nats.conf -a 127.0.0.1 -p {} -sd store", self.port);
        let server = self.server.insert(Guard::spawn(&mut self.home.script(&command)));
        wait_until("NATS to be ready", || server.stderr().contains("Server is ready"));
        wait_until("NATS to listen", || TcpStream::connect(("127.0.0.1", self.port)).is_ok());
    }

    pub fn signal(&self, signal: Signal) {
        self.server.as_ref().unwrap().process().signal(signal);
    }

    /// `more` goes on in `[fleet]`.
    pub fn person(&self, user: &str, more: &str) -> Sandbox {
        let (sandbox, Nats { port, trust, .. }) = (Sandbox::new(), self);
        sandbox.config(&format!("[fleet]\nurl = 'nats://127.0.0.1:{port}'\nuser = '{user}'\n{trust}\n{more}"));
        sandbox
    }

    /// Returns once it is in the fleet.
    pub fn machine(&self, name: &str, more: &str) -> Machine {
        let machine = self.joining(name, more);
        machine.wait_to_say("in the fleet as");
        machine
    }

    pub fn joining(&self, name: &str, more: &str) -> Machine {
        let sandbox = self.person(name, &format!("machine = '{name}'\nheartbeat_seconds = 2\n{more}"));
        Machine { watch: Guard::spawn(&mut sandbox.command(&["watch", "--metrics", "127.0.0.1:0"])), sandbox }
    }

    /// A client that is not mcpops. The server's refusals go to `on_error`.
    pub fn client(&self, user: &str, on_error: impl Fn(String) + Send + Sync + 'static) -> (Runtime, Client) {
        let (runtime, mut options) = (Runtime::new().unwrap(), ConnectOptions::new());
        if !self.trust.is_empty() {
            options = options.user_and_password(user.into(), "dummy".into());
            options = options.add_root_certificates(self.home.home().join("cert"));
        }
        let options = options.event_callback(move |event| {
            on_error(event.to_string());
            async {}
        });
        let client = runtime.block_on(options.connect(format!("127.0.0.1:{}", self.port))).unwrap();
        (runtime, client)
    }

    /// Every byte that the server has stored.
    pub fn stored(&self) -> String {
        let files = walkdir::WalkDir::new(self.home.work().join("store")).into_iter().flatten();
        files
            .map(|file| String::from_utf8_lossy(&std::fs::read(file.path()).unwrap_or_default()).into_owned())
            .collect()
    }
}

impl Machine {
    pub fn wait_to_say(&self, words: &str) {
        wait_until(words, || self.watch.stderr().contains(words));
    }

    pub fn stop_watch(&mut self) {
        self.watch.process().signal(Signal::TERM);
        self.watch.finish().success();
    }
}

impl Deref for Machine {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Sandbox {
    /// What `mcpops --fleet ARGS --json` lists.
    #[track_caller]
    pub fn fleet_rows(&self, args: &[&str]) -> Vec<Value> {
        serde_json::from_value(self.json(&[&["--fleet"], args].concat())).unwrap()
    }

    /// The first row of a fleet's list that meets the condition, as soon as there is one.
    #[track_caller]
    pub fn fleet_row(&self, args: &[&str], condition: impl Fn(&Value) -> bool) -> Value {
        wait_for(&format!("a row of {args:?}"), || self.fleet_rows(args).into_iter().find(&condition))
    }

    #[track_caller]
    pub fn sees(&self, name: &str, status: &str) -> Value {
        self.fleet_row(&["sessions"], |row| row["name"] == name && row["status"] == status)
    }
}
