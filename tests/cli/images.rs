//! What `wrap` does with images, and what `tools` says of it.

mod scenarios;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Endpoint, MCPOPS, McpClient, Peer, Sandbox, assert_mentions, detections};
use crate::time_and_turns::as_claude;
use crate::transcripts::claude;
use scenarios::Picture;

/// A tap whose server keeps each line in `received`, and answers it with the file `reply`.
struct Tap<'a> {
    sandbox: &'a Sandbox,
    client: McpClient,
}

impl<'a> Tap<'a> {
    fn start(sandbox: &'a Sandbox, profile: &str) -> Tap<'a> {
        let server = r#"while read -r line; do printf '%s\n' "$line" >received; cat reply; done"#;
        let args = ["wrap", "--session", "s", "--name", "design", "--profile", profile];
        Tap { sandbox, client: McpClient::spawn(&mut sandbox.around_script(&args, server)) }
    }

    /// Sends a message, and returns what arrives when the server writes `reply`.
    fn exchange(&mut self, message: Value, reply: &str) -> String {
        // The server may still have the last reply open.
        let staged = self.sandbox.write("work/staged", format!("{reply}\n"));
        fs::rename(staged, self.sandbox.work().join("reply")).unwrap();
        self.client.send(&message);
        String::from_utf8(self.client.receive_bytes()).unwrap().trim_end().to_owned()
    }

    fn ask(&mut self, method: &str, params: Value, result: Value) -> String {
        self.exchange(request(method, params), &json!({"jsonrpc": "2.0", "id": 1, "result": result}).to_string())
    }

    fn call(&mut self, tool: &str, result: Value) -> String {
        self.ask("tools/call", json!({"name": tool, "arguments": {"tenant": "acme"}}), result)
    }
}

fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

fn bad_image() -> Value {
    json!({"type": "image", "mimeType": "image/png", "data": "bm90IGEgcG5n"})
}

fn good_image() -> Value {
    serde_json::from_str(&Picture::default().block()).unwrap()
}

#[track_caller]
fn saved_path(text: &str) -> PathBuf {
    text.split_once("saved at ").unwrap().1.split_once(" on the machine").unwrap().0.into()
}

#[track_caller]
fn assert_replaced(message: &str) {
    assert!(message.contains("mcpops removed an image") && !message.contains("bm90IGEgcG5n"), "{message}");
}

#[test]
fn a_bad_image_is_replaced_in_every_carrier_and_direction() {
    let sandbox = Sandbox::new();
    let mut tap = Tap::start(&sandbox, "interactive");
    let blob = json!({"uri": "file:///a", "mimeType": "image/png", "blob": "bm90IGEgcG5n"});
    let sampling = json!({"messages": [{"content": [{"type": "tool_result", "content": [bad_image()]}]}]});
    assert_replaced(&tap.call("embed", json!({"content": [{"type": "resource", "resource": blob}]})));
    assert_replaced(&tap.call("ask", json!({"inputRequests": {"q": {"params": sampling}}})));
    assert_replaced(&tap.ask("prompts/get", json!({}), json!({"messages": [{"content": bad_image()}]})));
    let read = tap.ask("resources/read", json!({}), json!({"contents": [blob]}));
    assert_replaced(&read);
    assert_mentions(&read, &[r#""uri":"file:///a""#]);

    tap.ask("tools/call", json!({"name": "ask", "inputResponses": {"q": {"content": bad_image()}}}), json!({}));
    assert_replaced(&sandbox.written("received"));
    let from_server = request("sampling/createMessage", sampling).to_string();
    assert_replaced(&tap.exchange(request("ping", json!({})), &from_server));
    tap.exchange(json!({"jsonrpc": "2.0", "id": 1, "result": {"content": bad_image()}}), "{}");
    assert_replaced(&sandbox.written("received"));
}

#[test]
fn a_form_that_looks_like_an_image_is_left_alone() {
    let sandbox = Sandbox::new();
    let params = json!({"name": "ask", "inputResponses": {"q": {"action": "accept", "content": {"type": "image"}}}});
    Tap::start(&sandbox, "interactive").ask("tools/call", params.clone(), json!({}));
    assert_eq!(sandbox.written("received").trim(), request("tools/call", params).to_string());
}

#[test]
fn a_tasks_result_belongs_to_its_tool_and_tenant_and_a_purge_erases_the_original() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.interactive]\nmax_images = 1\non_image_totals = 'refuse'");
    let mut tap = Tap::start(&sandbox, "interactive");
    tap.call("render", json!({"resultType": "task", "taskId": "t"}));
    let result = json!({"content": [good_image(), bad_image()]});
    let status = json!({"taskId": "t", "status": "completed", "result": result});
    let notification = json!({"jsonrpc": "2.0", "method": "notifications/tasks", "params": status});
    let deliveries = [
        tap.ask("tasks/get", json!({"taskId": "t"}), status),
        tap.ask("tasks/result", json!({"taskId": "t"}), result),
        tap.exchange(request("ping", json!({})), &notification.to_string()),
    ];
    let saved = saved_path(&deliveries[0]);
    for delivery in &deliveries {
        assert_replaced(delivery);
        assert_mentions(delivery, &[&good_image().to_string(), saved.to_str().unwrap(), "/tenant-acme/"]);
    }
    assert_eq!(fs::metadata(&saved).unwrap().permissions().mode() & 0o777, 0o600);
    let session = sandbox.session("s");
    assert_eq!(detections(&session), ["bad_image"]);
    assert_mentions(session["detections"][0]["message"].as_str().unwrap(), &["design/render, call 1 (image/png, 9 B)"]);
    let tool = &sandbox.json(&["tools", "s"])[0];
    assert_eq!(
        json!([tool["tool"], tool["image_risk"], tool["calls"], tool["images"]]),
        json!(["render", "inline", 1, 2])
    );
    sandbox.run(&["purge", "acme", "--confirm", "acme"]).success();
    assert!(!saved.exists());
}

#[test]
fn the_budget_is_shared_by_a_sessions_taps() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.interactive]\nmax_images = 1\non_image_totals = 'refuse'");
    let mut taps = [(); 2].map(|()| Tap::start(&sandbox, "interactive"));
    let replies = taps.each_mut().map(|tap| tap.call("shot", json!({"content": [good_image()]})));
    assert_eq!(replies.map(|reply| reply.contains("image 2 of the session")), [false, true]);
}

#[test]
fn a_compaction_in_the_transcript_makes_room_at_once() {
    for launcher in [&[][..], &[MCPOPS, "run", "--meter", "off", "--"]] {
        let sandbox = Sandbox::new();
        sandbox.config("[profiles.unattended]\nmax_images = 1");
        sandbox.write("work/server", "while read -r line; do cat reply; done");
        let host = as_claude(&sandbox, &format!("'{MCPOPS}' wrap --name design --profile unattended -- sh server"));
        let command = [launcher, &host.each_ref().map(String::as_str)].concat();
        let mut tap = Tap { sandbox: &sandbox, client: McpClient::spawn(&mut sandbox.program(&command)) };
        let mut is_replaced = |tool| tap.call(tool, json!({"content": [good_image()]})).contains("mcpops removed");
        claude(&sandbox, "talk", &[]);
        assert_eq!([is_replaced("a"), is_replaced("b")], [false, true]);
        let now = chrono::Utc::now().to_rfc3339();
        claude(
            &sandbox,
            "talk",
            &[json!({"type": "system", "subtype": "compact_boundary", "uuid": "c", "timestamp": now})],
        );
        assert_eq!([is_replaced("c"), is_replaced("d")], [false, true]);
    }
}

#[test]
fn the_meter_sees_an_agent_drop_its_images() {
    let (sandbox, provider) = (Sandbox::new(), Endpoint::new());
    sandbox.config("[profiles.unattended]\nmax_images = 1");
    sandbox.set_env("ANTHROPIC_BASE_URL", &provider.url);
    sandbox.write("work/server", "while read -r line; do cat reply; done");
    let agent = r#"echo "$ANTHROPIC_BASE_URL" >meter; "$0" wrap --name design -- sh server"#;
    let mut tap = Tap { sandbox: &sandbox, client: McpClient::spawn(&mut sandbox.around_script(&["run"], agent)) };
    let mut is_replaced = |tool| tap.call(tool, json!({"content": [good_image()]})).contains("mcpops removed");
    let meter = sandbox.written("meter");
    let (address, path) = meter.trim().trim_start_matches("http://").split_once('/').unwrap();
    let ask = |request: Value| {
        let mut client = Peer::new(std::net::TcpStream::connect(address).unwrap());
        let start = format!("POST /{path}/v1/messages HTTP/1.1\r\nHost: {address}");
        client.send_message(&start, &[], request.to_string().as_bytes());
        provider.serve(200, &[], "{}");
        client.receive();
    };
    assert!(!is_replaced("a"));
    ask(json!({"tools": [{}], "messages": [{"content": [{"type": "image"}]}]}));
    ask(json!({"messages": [{"content": "Give this a title."}]}));
    assert!(is_replaced("b"));
    ask(json!({"tools": [{}], "messages": [{"content": "A summary."}]}));
    assert!(!is_replaced("c"));
}

#[test]
fn totals_only_warn_in_an_interactive_session() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.interactive]\nmax_images = 1");
    let mut tap = Tap::start(&sandbox, "interactive");
    for tool in ["shot", "zoom"] {
        assert_mentions(&tap.call(tool, json!({"content": [good_image()]})), &[&good_image().to_string()]);
    }
    let found = &sandbox.session("s")["detections"][0];
    assert_eq!([&found["kind"], &found["severity"]], ["bad_image", "warning"]);
}

#[test]
fn a_block_is_replaced_even_when_it_cannot_be_saved() {
    let sandbox = Sandbox::new();
    let mut tap = Tap::start(&sandbox, "interactive");
    tap.ask("ping", json!({}), json!({}));
    sandbox.write(sandbox.state().join("sessions/s/content/tenant-acme"), "a file where the folder belongs");
    let reply = tap.call("shot", json!({"content": [bad_image()]}));
    assert_replaced(&reply);
    assert_mentions(&reply, &["could not be saved"]);
}

#[test]
fn a_large_blob_is_replaced_only_when_unattended() {
    let audio = json!({"content": [{"type": "audio", "mimeType": "audio/wav", "data": "AAAA".repeat(30_000)}]});
    for (profile, notes) in [("interactive", 0), ("unattended", 1)] {
        let sandbox = Sandbox::new();
        let reply = Tap::start(&sandbox, profile).call("record", audio.clone());
        assert_eq!(reply.matches("removed binary data").count(), notes);
        assert_eq!(sandbox.traffic_named("s", "replaced").len(), notes);
        assert!(detections(&sandbox.session("s")).is_empty());
    }
}

#[test]
fn tools_are_listed_riskiest_first() {
    let sandbox = Sandbox::new();
    let mut tap = Tap::start(&sandbox, "interactive");
    let text = |text: &str| json!([{"type": "text", "text": text}]);
    tap.call("browse", json!({"content": text("a.png\nb.png"), "isError": true}));
    tap.call("export", json!({"content": text("Saved to /srv/home.png")}));
    tap.call("shot", json!({"content": [good_image()]}));
    let tools = sandbox.json(&["tools"]);
    let rows: Value =
        tools.as_array().unwrap().iter().map(|row| json!([row["tool"], row["image_risk"], row["errors"]])).collect();
    assert_eq!(rows, json!([["shot", "inline", 0], ["export", "file", 0], ["browse", "none", 1]]));
    assert_mentions(&sandbox.run(&["tools", "s"]).success().stdout, &["IMAGE RISK", "to a file"]);
    assert_mentions(&sandbox.run(&["tools", "absent"]).stderr, &["absent"]);
}
