//! Input past a limit of docs/reference/limits.md is refused by name, in far less memory than it would fill.

use std::fs::{self, File};
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::support::{Endpoint, Guard, McpClient, Output, Sandbox, StandIn, assert_mentions, call_line, output};

/// RLIMIT_DATA, in KiB.
const CAPPED: &str = "ulimit -d 200000";
const HUGE: u64 = 1 << 30;
/// Just over the cap, since all of it is read.
const LONG_LINE: u64 = 210_000_000;

/// Runs a script in which `$0` is mcpops.
fn capped(sandbox: &Sandbox, script: &str) -> Output {
    output(&mut sandbox.script(&format!("{CAPPED}; {script}")))
}

/// It is sparse, and takes no room on the disk.
fn write_huge(sandbox: &Sandbox, path: &str) {
    File::options().write(true).open(sandbox.write(path, "")).unwrap().set_len(HUGE).unwrap();
}

/// `start`, a long line, and `end`.
fn write_around_a_huge_line(sandbox: &Sandbox, path: &str, start: &str, end: &str) {
    let mut file = File::options().append(true).open(sandbox.write(path, start)).unwrap();
    file.set_len(LONG_LINE).unwrap();
    write!(file, "\n{end}").unwrap();
}

#[test]
fn a_file_that_is_too_large_or_too_deep_is_refused_by_name() {
    let purge = "purge acme --confirm acme";
    let index = "[[caches]]\nname = 'c'\nkind = 'json'\nfile = '~/huge'";
    let keyed = "[[caches]]\nname = 'c'\nkind = 'redis'\nurl.file = '/dev/zero'\nkeys = ['{tenant}']";
    let deep = format!("a = {}", "[".repeat(100_000));
    let cases = [
        ("", "sessions --config ~/huge", 2, "limit of 4 MiB"),
        ("", "sessions --config /dev/zero", 2, "limit of 4 MiB"),
        (&deep, "sessions", 2, "config.toml:1"),
        (keyed, purge, 1, "limit of 4 MiB"),
        (index, purge, 1, "limit of 256 MiB"),
        ("tenants.job_configs = ['~/huge']", purge, 1, "limit of 64 MiB"),
        ("prices.litellm_file = '~/huge'", "run -- true", 2, "limit of 64 MiB"),
        ("", "--theme ~/huge.toml", 2, "limit of 64 KiB"),
        ("", "recover s --brief ~/huge --yes", 1, "20 KB"),
        ("", "sessions --filter $(printf %02000d 0)", 2, "at most 1000 bytes"),
        ("", "kill $(printf %0129d 0) --yes", 2, "1 to 128"),
    ];
    for (config, args, status, limit) in cases {
        let sandbox = Sandbox::new();
        sandbox.config(config);
        write_huge(&sandbox, "home/huge");
        write_huge(&sandbox, "home/huge.toml");
        let said = capped(&sandbox, &format!("$0 {args}")).exited(status);
        assert_mentions(&(said.stdout + &said.stderr), &[limit]);
    }
}

#[test]
fn a_host_config_that_is_too_large_or_too_deep_is_left_and_the_rest_are_done() {
    let sandbox = Sandbox::new();
    write_huge(&sandbox, "home/.claude.json");
    sandbox.write("home/.cursor/mcp.json", r#"{"a":"#.repeat(100_000));
    sandbox.write("home/.codex/config.toml", format!("a = {}", "{a=".repeat(100_000)));
    sandbox.write("work/.mcp.json", crate::install::JSON);
    let said = capped(&sandbox, "$0 install --yes").exited(1).stdout;
    assert_mentions(&said, &["limit of 100 MiB", "mcp.json is left", "config.toml is left", "Wrapped 1 server"]);
}

#[test]
fn classify_reads_the_start_of_an_endless_body() {
    let said = capped(&Sandbox::new(), "yes prompt is too long | $0 classify").success();
    assert_eq!(said.stdout, "context_overflow\n");
}

#[test]
fn an_incident_file_past_a_limit_is_refused_by_name() {
    let sandbox = Sandbox::new();
    sandbox.config("incident_dirs = ['~/ops']");
    let gzip = |bytes: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    sandbox.write("home/ops/good.jsonl.2.gz", [gzip(b"{\"id\":\"a\"}\n"), gzip(b"{\"id\":\"b\"}\n")].concat());
    sandbox.write("home/ops/cut.jsonl.gz", &gzip(b"{\"id\":\"c\"}\n")[..15]);
    sandbox.write("home/ops/bomb.jsonl.gz", gzip(&[b' '; 1 << 20]).repeat(1_024));
    write_huge(&sandbox, "home/ops/huge.jsonl");
    sandbox.write("home/ops/deep.json", "[".repeat(100_000));
    sandbox.write("home/ops/many.jsonl", "{\"id\":1}\n".repeat(20_001));
    sandbox.write("home/ops/wide.csv", format!("id{}\n1", ",x".repeat(1_000)));
    let levels = (1..10).map(|n| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(",")));
    sandbox.write("home/ops/aliases.yaml", format!("id: x\na0: &a0 [x]\n{}", levels.collect::<String>()));

    let said = capped(&sandbox, "$0 incidents --json").success();
    let incidents: Vec<Value> = serde_json::from_str(&said.stdout).unwrap();
    let mut ids: Vec<_> = incidents.iter().map(|incident| incident["id"].as_str().unwrap()).collect();
    ids.sort_unstable();
    assert_eq!((ids, said.stderr.lines().count()), (vec!["a", "b"], 7), "{}", said.stderr);
    let limits = ["levels of nesting", "20000 records", "1000 columns", "100 aliases"];
    assert_mentions(&said.stderr, &["cut.jsonl.gz", "bomb.jsonl.gz: it is over", "huge.jsonl: it is over"]);
    assert_mentions(&said.stderr, &limits);
}

#[test]
fn a_line_past_the_limit_of_a_journal_or_a_transcript_costs_only_itself() {
    let sandbox = Sandbox::new();
    let journal = "home/.local/state/mcpops/sessions/s/journal.jsonl";
    let call = r#"{"v":1,"at":2,"e":{"call":{"id":1,"server":"a","name":"b"}}}"#;
    write_around_a_huge_line(&sandbox, journal, "{\"v\":1,\"at\":1,\"e\":{\"opened\":{}}}\n", &format!("{call}\n"));
    let rows = include_str!("../../fixtures/transcripts/claude/projects/-srv-shop/mockups.jsonl");
    write_around_a_huge_line(&sandbox, "home/.claude/projects/p/mockups.jsonl", "", rows);

    let said = capped(&sandbox, "$0 sessions --all --json").success();
    let sessions: Vec<Value> = serde_json::from_str(&said.stdout).unwrap();
    for id in ["s", "mockups"] {
        let session = sessions.iter().find(|session| session["id"] == id).unwrap();
        assert!(session["iterations"] != 0 && session["dropped_records"] != 0, "{session}");
    }
}

#[test]
fn a_message_larger_than_the_taps_memory_streams_through_both_ways() {
    let sandbox = Sandbox::new();
    let message = format!("{{ head -c {LONG_LINE} /dev/zero; echo; }}");
    let said =
        capped(&sandbox, &format!("{message} | $0 wrap --session s -- cat | cksum; {message} | cksum")).success();
    let [relayed, direct] = said.stdout.lines().collect::<Vec<_>>()[..] else { panic!("{said:?}") };
    assert_eq!(relayed, direct);
    assert_eq!(sandbox.traffic_named("s", "uninspected").len(), 2);
}

#[test]
fn a_pre_flight_refuses_a_reply_larger_than_its_memory() {
    let sandbox = Sandbox::new();
    let (start, list) = (r#"printf '{"jsonrpc":"2.0","id":%s,"result":{"x":"' $id"#, "read -r line; id=${line#*:*:}");
    let huge = format!(r#"{list}; id=${{id%%,*}}; {start}; head -c {LONG_LINE} /dev/zero | tr '\0' a; echo '"}}}}'"#);
    sandbox.config(&format!("[servers.shop]\ncommand = {}", json!(["sh", "-c", huge])));
    assert_mentions(&capped(&sandbox, "$0 preflight").exited(1).stdout, &["16777216"]);

    let remote = Endpoint::new();
    sandbox.config(&format!("[servers.shop]\nurl = '{}'", remote.url));
    let mut preflight = Guard::spawn(&mut sandbox.script(&format!("{CAPPED}; exec $0 preflight")));
    let mut server = remote.accept();
    server.receive();
    server.send(format!("HTTP/1.1 200 OK\r\nContent-Length: {HUGE}\r\n\r\n").as_bytes());
    server.send(&vec![b' '; (16 << 20) + 1]);
    assert_mentions(&preflight.finish().exited(1).stdout, &["limit of 16 MiB"]);
}

#[test]
fn a_message_of_any_depth_is_relayed_and_counted() {
    let sandbox = Sandbox::new();
    let deep = format!("{}1{}", r#"{"content":["#.repeat(50_000), "]}".repeat(50_000));
    let reply = sandbox.write("work/reply", format!("{{\"id\":1,\"result\":{deep}}}\n"));
    sandbox.write("work/call", call_line(1, "read").replace("{}", &deep));
    let said = capped(&sandbox, "$0 wrap --session s -- sh -c 'cmp call && cat reply' <call").success();
    assert!(said.stdout == fs::read_to_string(reply).unwrap() && said.stderr.is_empty(), "{}", said.stderr);
    assert_eq!(sandbox.traffic_named("s", "read")[0]["outcome"], "ok");
}

#[test]
fn a_small_schema_that_stands_for_a_vast_one_is_not_unfolded() {
    let sandbox = Sandbox::new();
    let tool = |version: &str| {
        let alternatives: Value = (0..4_000).map(|n| json!({"const": n})).collect();
        let schema = json!({"anyOf": alternatives, "description": version.repeat(100_000)});
        [json!({"name": "t", "inputSchema": {"properties": {"x": schema}}})]
    };
    let server = StandIn::new(&sandbox, "files", &[]);
    let tap = format!("{CAPPED}; exec $0 wrap --session s -- {}", server.command().join(" "));
    let mut client = McpClient::connect(&mut sandbox.script(&tap));
    for version in ["a", "b"] {
        server.set_tools(&tool(version));
        assert_eq!(client.tool_names(), ["t"]);
    }
    let session = sandbox.session_when("s", "to see the drift", |session| session["detections"] != json!([]));
    assert_mentions(&session.to_string(), &["past the depth or size that is compared"]);
}
