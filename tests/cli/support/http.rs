//! HTTP on loopback, played by the test byte by byte.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::Value;

use super::{TIMEOUT, wait_for};

/// A server whose every answer the test gives.
pub struct Endpoint {
    pub listener: TcpListener,
    pub url: String,
}

impl Endpoint {
    pub fn new() -> Endpoint {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Endpoint { url: format!("http://{}", listener.local_addr().unwrap()), listener }
    }

    /// The server's end of the next connection.
    #[track_caller]
    pub fn accept(&self) -> Peer {
        Peer::new(wait_for("a request", || self.listener.accept().ok()).0)
    }

    /// Answers the next request in one piece, and returns it.
    #[track_caller]
    pub fn serve(&self, status: u16, headers: &[&str], body: impl AsRef<[u8]>) -> Message {
        let mut server = self.accept();
        let request = server.receive();
        server.send_message(&format!("HTTP/1.1 {status} X\r\nConnection: close"), headers, body.as_ref());
        request
    }

    pub fn is_idle(&self) -> bool {
        self.listener.accept().is_err()
    }
}

#[derive(Debug)]
pub struct Message {
    pub head: String,
    pub body: Vec<u8>,
}

impl Message {
    pub fn status(&self) -> u16 {
        self.head["HTTP/1.1 ".len()..][..3].parse().unwrap()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut fields = self.head.lines().filter_map(|line| line.split_once(": "));
        fields.find(|(field, _)| field.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

/// One end of an HTTP connection.
pub struct Peer(BufReader<TcpStream>);

impl Peer {
    pub fn new(stream: TcpStream) -> Peer {
        stream.set_nonblocking(false).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        Peer(BufReader::new(stream))
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.0.get_mut().write_all(bytes).unwrap();
    }

    pub fn send_message(&mut self, start: &str, headers: &[&str], body: &[u8]) {
        let head = [&[start], headers].concat().join("\r\n");
        self.send(&[format!("{head}\r\nContent-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat());
    }

    pub fn send_chunk(&mut self, chunk: &str) {
        self.send(format!("{:x}\r\n{chunk}\r\n", chunk.len()).as_bytes());
    }

    pub fn receive_head(&mut self) -> Message {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert!(self.0.read_line(&mut head).unwrap() > 0, "the connection closed after {head:?}");
        }
        Message { head, body: Vec::new() }
    }

    /// Empty at the proper end of a stream, and `None` if it was cut.
    pub fn receive_chunk(&mut self) -> Option<Vec<u8>> {
        let mut line = String::new();
        self.0.read_line(&mut line).ok()?;
        let mut chunk = self.receive_bytes(usize::from_str_radix(line.trim(), 16).ok()? + 2);
        chunk.truncate(chunk.len() - 2);
        Some(chunk)
    }

    /// Reads a stream up to and including this text.
    pub fn expect(&mut self, text: &str) {
        let mut seen = Vec::new();
        while seen.len() < text.len() {
            seen.extend(self.receive_chunk().unwrap());
        }
        assert_eq!(String::from_utf8_lossy(&seen), text);
    }

    pub fn receive(&mut self) -> Message {
        let mut message = self.receive_head();
        if message.header("transfer-encoding").is_some() {
            let chunks = std::iter::repeat_with(|| self.receive_chunk().unwrap());
            message.body = chunks.take_while(|chunk| !chunk.is_empty()).flatten().collect();
        } else {
            message.body = self.receive_bytes(message.header("content-length").map_or(0, |size| size.parse().unwrap()));
        }
        message
    }

    /// Waits for the other end to close, and returns whether it did.
    pub fn is_closed(&mut self) -> bool {
        match self.0.read(&mut [0]) {
            Ok(size) => size == 0,
            Err(error) => error.kind() == std::io::ErrorKind::ConnectionReset,
        }
    }

    fn receive_bytes(&mut self, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }
}

/// The metrics of a `watch`, from the address that it printed.
pub fn scrape(watch: &super::Guard) -> String {
    let address =
        super::wait_for("its address", || Some(watch.stderr().split_once("http://")?.1.split_once('/')?.0.to_owned()));
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(b"GET /metrics HTTP/1.1\r\nHost: test\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    response.split_once("\r\n\r\n").unwrap().1.to_owned()
}
