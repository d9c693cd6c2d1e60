//! `mcpops classify`. The rules' own cases are beside them, in `src/wire/classify`.

use std::fs::File;

use crate::support::{Sandbox, output};

fn classify(args: &[&str], body: &[u8]) -> String {
    let sandbox = Sandbox::new();
    let body = File::open(sandbox.write("body", body)).unwrap();
    output(sandbox.command(&[&["classify"], args].concat()).stdin(body)).success().stdout
}

#[test]
fn the_class_comes_from_the_body_and_the_status() {
    let body = br#"{"error":{"message":"Could not process image"}}"#;
    assert_eq!(classify(&[], body), "image_corruption\n");
    assert_eq!(classify(&["--status", "429"], body), "rate_limit\n");
    let printed: serde_json::Value = serde_json::from_str(&classify(&["--json"], body)).unwrap();
    assert_eq!(printed, serde_json::json!({"class": "image_corruption", "message": "Could not process image"}));
}

#[test]
fn any_bytes_get_a_class() {
    for body in [&b""[..], b"\x80\x00{\"", &b"{\"a\":".repeat(1_000_000)] {
        assert_eq!(classify(&[], body), "other\n");
    }
}

#[test]
fn an_impossible_status_is_bad_usage() {
    assert!(Sandbox::new().run(&["classify", "--status", "42"]).exited(2).stderr.contains("100..=599"));
}
