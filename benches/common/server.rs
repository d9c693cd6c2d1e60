//! A server that answers each call at once, with the result in the file that it is given. It is compiled alone.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;

fn main() {
    let result = std::fs::read_to_string(std::env::args().nth(1).unwrap()).unwrap();
    let mut reply = format!("{{\"jsonrpc\":\"2.0\",\"id\":1000000,\"result\":{result}}}\n").into_bytes();
    let mut output = File::from(std::io::stdout().as_fd().try_clone_to_owned().unwrap());
    for request in std::io::stdin().lines() {
        // Every id has seven digits, and stands in the same place as in the reply.
        reply[22..29].copy_from_slice(&request.unwrap().as_bytes()[22..29]);
        output.write_all(&reply).unwrap();
    }
}
