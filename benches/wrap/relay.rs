//! The floor: two threads that copy 64 KiB at a time and parse nothing. It is compiled alone, so that it stays small.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};

fn copy(mut from: impl Read, mut to: impl Write) {
    let mut buffer = vec![0; 64 * 1024];
    while let Ok(read @ 1..) = from.read(&mut buffer) {
        to.write_all(&buffer[..read]).unwrap();
    }
}

fn main() {
    let mut words = std::env::args().skip(1);
    let mut server = Command::new(words.next().unwrap());
    let mut server = server.args(words).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (to_server, from_server) = (server.stdin.take().unwrap(), server.stdout.take().unwrap());
    let from_client = File::from(std::io::stdin().as_fd().try_clone_to_owned().unwrap());
    std::thread::spawn(move || copy(from_client, to_server));
    copy(from_server, File::from(std::io::stdout().as_fd().try_clone_to_owned().unwrap()));
    server.wait().unwrap();
}
