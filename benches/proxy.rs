//! Measures the proxy's round trip against nginx as a plain reverse proxy, and its memory with 1,000 open streams.
//!
//! The server is this program, and answers at once, so that it hides nothing of what a proxy adds.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

const BATCHES: usize = 50;
const CALLS_PER_BATCH: usize = 200;
const STREAMS: usize = 1_000;

struct Running(Child, SocketAddr);

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

struct Connection(BufReader<TcpStream>);

impl Connection {
    fn new(stream: TcpStream) -> Result<Connection> {
        stream.set_nodelay(true)?;
        Ok(Connection(BufReader::new(stream)))
    }

    fn send(&mut self, head: &str, body: &str) -> Result<()> {
        let message =
            format!("{head}\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        Ok(self.0.get_mut().write_all(message.as_bytes())?)
    }

    /// The body of the next message.
    fn receive(&mut self) -> Result<String> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            ensure!(self.0.read_line(&mut head)? > 0, "the connection has closed");
        }
        let length = head.to_lowercase().lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        self.0.read_exact(&mut body)?;
        Ok(String::from_utf8(body)?)
    }
}

/// Echoes a call's arguments, so that no guard sees a loop. A request with no body opens a stream.
fn serve(mut client: Connection) -> Result<()> {
    loop {
        let Ok(call) = serde_json::from_str::<serde_json::Value>(&client.receive()?) else {
            let head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";
            client.0.get_mut().write_all(head.as_bytes())?;
            continue;
        };
        let content = [json!({"type": "text", "text": call["params"]["arguments"]["text"]})];
        client.send(
            "HTTP/1.1 200 OK",
            &json!({"jsonrpc": "2.0", "id": call["id"], "result": {"content": content}}).to_string(),
        )?;
    }
}

fn start(home: &Path, program: &str, arguments: impl Fn(SocketAddr) -> Result<String>) -> Result<Running> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let mut command = Command::new(program);
    command.args(arguments(address)?.split(' ')).current_dir(home).stderr(Stdio::null());
    command.env_clear().env("HOME", home).env("PATH", "/usr/sbin:/usr/bin:/usr/local/bin");
    let mut running = Running(command.spawn().with_context(|| format!("cannot start {program}"))?, address);
    while TcpStream::connect(address).is_err() {
        ensure!(running.0.try_wait()?.is_none(), "{program} has exited");
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(running)
}

fn nginx(home: &Path, server: SocketAddr) -> Result<Running> {
    start(home, "nginx", |address| {
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; \
             client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .; \
             upstream mcp {{ server {server}; keepalive 8; keepalive_requests 1000000; }} \
             server {{ listen {address}; keepalive_requests 1000000; location / {{ proxy_pass http://mcp; \
             proxy_http_version 1.1; proxy_set_header Connection ''; proxy_buffering off; }} }} }}"
        );
        std::fs::write(home.join("nginx.conf"), config)?;
        Ok("-p . -c nginx.conf -e stderr".to_owned())
    })
}

/// The median for each address, in microseconds. They take turns, a batch at a time.
fn round_trips(addresses: [SocketAddr; 3]) -> Result<[f64; 3]> {
    let mut routes = Vec::new();
    for address in addresses {
        routes.push((Connection::new(TcpStream::connect(address)?)?, Vec::new()));
    }
    for batch in 0..BATCHES {
        for (connection, times) in &mut routes {
            for id in batch * CALLS_PER_BATCH..(batch + 1) * CALLS_PER_BATCH {
                let text = format!("item {id} {}", "some words ".repeat(17));
                let params = json!({"name": "echo", "arguments": {"text": text}});
                let call = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).to_string();
                let start = Instant::now();
                connection.send("POST /mcp HTTP/1.1\r\nHost: localhost", &call)?;
                let reply = connection.receive()?;
                times.push(start.elapsed());
                ensure!(reply.contains(&text), "a call was not relayed: {reply}");
            }
        }
    }
    routes.iter_mut().for_each(|(_, times)| times.sort());
    Ok(std::array::from_fn(|route| routes[route].1[BATCHES * CALLS_PER_BATCH / 2].as_secs_f64() * 1e6))
}

fn mebibytes_with_streams(proxy: &Running) -> Result<f64> {
    let open = |_| {
        let mut stream = Connection::new(TcpStream::connect(proxy.1)?)?;
        stream.send("GET /mcp HTTP/1.1\r\nHost: localhost", "")?;
        ensure!(stream.receive()?.is_empty(), "a stream was refused");
        Ok(stream)
    };
    let _streams = (0..STREAMS).map(open).collect::<Result<Vec<_>>>()?;
    let status = std::fs::read_to_string(format!("/proc/{}/status", proxy.0.id()))?;
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")?.trim().parse::<f64>().ok());
    Ok(peak.context("the kernel gives no peak memory")? / 1024.0)
}

fn main() -> Result<()> {
    // `cargo test --all-targets` runs it too, without this flag.
    if std::env::args().all(|word| word != "--bench") {
        return Ok(());
    }
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    let (home, listener) = (tempfile::tempdir()?, TcpListener::bind("127.0.0.1:0")?);
    let server = listener.local_addr()?;
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            std::thread::spawn(|| serve(Connection::new(client)?));
        }
    });
    let nginx = nginx(home.path(), server)?;
    let proxy = start(home.path(), env!("CARGO_BIN_EXE_mcpops"), |address| {
        Ok(format!("proxy --name bench --listen {address} --upstream http://{server}/mcp"))
    })?;
    let [direct, plain, tapped] = round_trips([server, nginx.1, proxy.1])?;
    let (ratio, memory) = (tapped / plain, mebibytes_with_streams(&proxy)?);
    println!("median round trip: direct {direct:.0} µs, nginx {plain:.0} µs, mcpops {tapped:.0} µs ({ratio:.2} times)");
    println!("peak memory with {STREAMS} open streams: {memory:.1} MiB");
    ensure!(ratio <= 2.0 && memory < 64.0, "the targets are 2 times, and 64 MiB");
    Ok(())
}
