//! What the meter adds to a stream's first token, and its memory with 1,000 open streams, each of its own job.
//!
//! The provider is this program, and answers at once, so that it hides nothing of what the meter adds.
#![allow(clippy::unwrap_used, reason = "a benchmark fails as a test does")]

mod common;

use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use common::support::{Peer, Sandbox};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

const SAMPLES: usize = 2_000;
const STREAMS: usize = 1_000;
/// A short prompt, and one of about 25,000 tokens.
const PROMPT_BYTES: [usize; 2] = [2_000, 100_000];

const HEAD: &str = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";
const FIRST: &str = "data: {\"id\":\"c\",\"model\":\"gpt-5\",\"choices\":[{\"delta\":{\"content\":\"Hello\"}}]}\n\n";
const LAST: &str = "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":1,\"completion_tokens\":1}}\n\ndata: [DONE]\n\n";

fn connect(stream: TcpStream) -> Peer {
    stream.set_nodelay(true).expect("the socket is open");
    Peer::new(stream)
}

/// Sends a stream's first token. The stream then ends, unless its request asks for it to stay open.
fn serve(stream: TcpStream) {
    let probe = stream.try_clone().expect("the socket is open");
    let mut client = connect(stream);
    while probe.peek(&mut [0]).is_ok_and(|read| read > 0) {
        let request = client.receive();
        client.send(format!("{HEAD}{:x}\r\n{FIRST}\r\n", FIRST.len()).as_bytes());
        if request.header("x-stay-open").is_none() {
            // A model takes longer, so recording the end never delays the first token.
            std::thread::sleep(Duration::from_millis(2));
            client.send_chunk(LAST);
            client.send_chunk("");
        }
    }
}

fn request(prompt_bytes: usize) -> String {
    let turn = json!({"role": "user", "content": "Some \"quoted\" words of a prompt, in a line.\n".repeat(10)});
    let messages = vec![&turn; prompt_bytes.div_ceil(turn.to_string().len())];
    json!({"model": "gpt-5", "stream": true, "messages": messages}).to_string()
}

fn first_token(client: &mut Peer, headers: &[&str], request: &str) -> Duration {
    let start = Instant::now();
    client.send_message("POST /v1/chat/completions HTTP/1.1\r\nHost: localhost", headers, request.as_bytes());
    assert_eq!(client.receive_head().status(), 200);
    client.expect(FIRST);
    start.elapsed()
}

/// The median for each address. They take turns, and each keeps its connection, as an SDK does.
fn first_tokens(addresses: [&str; 2], request: &str) -> [Duration; 2] {
    let mut routes = addresses.map(|address| (connect(TcpStream::connect(address).expect("it listens")), Vec::new()));
    for _ in 0..SAMPLES {
        for (client, times) in &mut routes {
            times.push(first_token(client, &[], request));
            while client.receive_chunk().is_some_and(|chunk| !chunk.is_empty()) {}
        }
    }
    routes.map(|(_, mut times)| common::median(&mut times))
}

fn main() {
    if !common::is_wanted() {
        return;
    }
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).expect("the soft limit can be raised");
    let listener = TcpListener::bind("127.0.0.1:0").expect("loopback has a free port");
    let provider = listener.local_addr().expect("it is bound").to_string();
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| _ = std::thread::spawn(|| serve(stream)))
    });

    for bytes in PROMPT_BYTES {
        let (sandbox, request, size) = (Sandbox::new(), request(bytes), format!("{} kB prompts", bytes / 1000));
        let (meter, address) = sandbox.meter(&format!("http://{provider}"), &[]);
        if common::is_chosen("latency") {
            let [direct, metered] = first_tokens([&provider, &address], &request);
            let added = common::millis(metered.saturating_sub(direct));
            common::report(&format!("added to the first token, median, {size}"), added, 1.0, "ms");
        }
        if common::is_chosen("memory") {
            let open = |job: usize| {
                let mut client = connect(TcpStream::connect(&address).expect("the meter listens"));
                first_token(&mut client, &["X-Stay-Open: yes", &format!("Mcpops-Session: job-{job}")], &request);
                client
            };
            let _streams: Vec<Peer> = (0..STREAMS).map(open).collect();
            let peak = common::mebibytes(meter.process(), "VmHWM");
            common::report(&format!("peak memory with {STREAMS} open streams, {size}"), peak, 64.0, "MiB");
        }
    }
}
