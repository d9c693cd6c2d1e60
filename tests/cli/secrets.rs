//! Secrets are planted wherever mcpops can meet one. They must pass on the wire, and reach nothing that it keeps,
//! prints or sends.

use std::collections::BTreeSet;
use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::meter::rig::{ANTHROPIC, GEMINI, Rig};
use crate::support::{
    Endpoint, Guard, McpClient, Sandbox, StandIn, assert_mentions, call_line, output, scrape, text_result, tool,
    wait_for, wait_until,
};

/// Every secret holds this, then where it was planted and its shape.
const MARK: &str = "ZQX";

/// Secrets of every shape, as they stand in a log or an error.
fn prose(place: &str) -> String {
    let secret = |shape| format!("{MARK}_{place}_{shape}");
    format!(
        "at {place}: DB_PASSWORD={} run --token {} with sk-ant-{}_0123456789 ghp_{}_0123456789 postgres://app:{}@db/x \
         https://h.test/?api_key={}&page=2 {{\"client_secret\": \"{}\"}} Bearer {} \
         SECRET_KEY_BASE={} <password>{}</password> IDENTIFIED BY '{}' mysql -p{}",
        secret("variable"),
        secret("flag"),
        secret("anthropic"),
        secret("github"),
        secret("password"),
        secret("query"),
        secret("json"),
        secret("bearer"),
        secret("qualified"),
        secret("element"),
        secret("sql"),
        secret("mysql"),
    )
}

fn words(place: &str) -> Vec<String> {
    let words = "--api-key @flag --password=@joined GITHUB_TOKEN=@variable sk-ant-@token_0123456789 \
                 redis://app:@password%db https://h.test/?token=@query";
    let words = words.replace('@', &format!("{MARK}_{place}_")).replace('%', "@");
    words.split(' ').map(str::to_owned).chain([format!("X-Api-Key: {MARK}_{place}_header")]).collect()
}

fn object(place: &str) -> Value {
    let secret = |shape| format!("{MARK}_{place}_{shape}");
    json!({
        "api_key": secret("key"),
        "headers": {"Authorization": secret("header"), "Cookie": secret("cookie")},
        "argv": ["deploy", "--token", secret("argv")],
        "env": [{"name": "API_KEY", "value": secret("pair")}],
        "fill": {"text": secret("form"), "element": "Password field"},
        "curl": ["curl", "-u", format!("app:{}", secret("login"))],
        "yaml": format!("env:\n- name: DB_PASSWORD\n  value: |\n    {}\n", secret("yaml")),
        "text": prose(place),
        "long": format!("{} {}", prose(place), "padding ".repeat(400)),
    })
}

fn sandbox_with_secret_variables() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.set_env("ANTHROPIC_API_KEY", format!("{MARK}_environment_key"));
    sandbox.set_env("PLAIN_NAME", format!("{MARK}_environment_plain"));
    sandbox
}

/// Everything that was shown or sent, by where it came from.
#[derive(Default)]
struct Seen(Vec<(String, String)>);

impl Seen {
    fn add(&mut self, source: &str, text: impl Into<String>) {
        self.0.push((source.to_owned(), text.into()));
    }

    /// Runs it for a person and for a script. Returns what the person saw.
    fn run(&mut self, sandbox: &Sandbox, args: &[&str]) -> String {
        let [_, shown] = [&["--json"][..], &[]].map(|format| {
            let printed = sandbox.run(&[args, format].concat());
            assert_ne!(printed.status, 2, "{printed:?}");
            self.add(&args.join(" "), printed.stdout.clone() + &printed.stderr);
            printed.stdout + &printed.stderr
        });
        shown
    }

    /// Adds every view of the session and every stored file, and then looks for the mark.
    #[track_caller]
    fn assert_clean(mut self, sandbox: &Sandbox, session: &str) {
        let views = format!(
            "sessions --all, incidents, audit, servers, tools, report, doctor, export {session}, writes {session}, \
             tail {session} --no-follow, recover {session} --dry-run"
        );
        views.split(", ").for_each(|view| _ = self.run(sandbox, &Vec::from_iter(view.split(' '))));
        for file in WalkDir::new(sandbox.state()).into_iter().flatten() {
            let name = file.path().strip_prefix(sandbox.state()).unwrap().display().to_string();
            let is_kept_whole = ["/stash.jsonl", "/review-", ".tools.json"].iter().any(|part| name.contains(part));
            let bytes = if is_kept_whole { Vec::new() } else { fs::read(file.path()).unwrap_or_default() };
            self.add(&name, format!("{name} {}", String::from_utf8_lossy(&bytes)));
        }
        let leaks = self.0.iter().flat_map(|(source, text)| {
            let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
            words.filter(|word| word.to_uppercase().contains(MARK)).map(move |secret| format!("{secret} in {source}"))
        });
        let leaks = BTreeSet::from_iter(leaks);
        assert!(leaks.is_empty(), "{leaks:#?}");
    }
}

fn pager_route(pager: &Endpoint) -> String {
    format!(
        "[[paging.routes]]\nkind = 'webhook'\nurl = '{}/{MARK}_pager_path'\nheaders.X-Key = '{MARK}_pager_header'\n",
        pager.url
    )
}

#[test]
fn a_failing_session_is_recorded_paged_killed_and_recovered_without_its_secrets() {
    let (sandbox, pager, mut seen) = (sandbox_with_secret_variables(), Endpoint::new(), Seen::default());
    sandbox.config(&pager_route(&pager));
    let shop = StandIn::new(&sandbox, "shop", &[]);
    shop.answer(
        "call-read",
        &json!({"content": [{"type": "text", "text": prose("result")}], "structuredContent": object("result")}),
    );
    shop.answer("call-flagged", &text_result(&prose("failure"), true));
    shop.fail("call-broken", -32603, &prose("error"));
    let notice = json!({"jsonrpc": "2.0", "method": "notifications/message", "params": object("notification")});
    sandbox.write("work/log", prose("stderr") + "\n");
    let agent = ["sh", "-c", "echo >up; sleep 600", "agent"].map(String::from);
    let goal = format!("false {}", shell_words::join(words("goal")));
    let run = ["run", "--session", "job", "--profile", "interactive", "--done-when", &goal];
    let mut run = Guard::spawn(&mut sandbox.around(&run, &[&agent[..], &words("agent")].concat()));
    sandbox.written("up");
    let watch = Guard::spawn(&mut sandbox.command(&["watch", "--metrics", "127.0.0.1:0"]));

    let noisy = ["sh", "-c", r#"cat log >&2; exec "$@""#, "server"].map(String::from);
    let server = [&noisy[..], &shop.command(), &words("server")].concat();
    let mut client = McpClient::connect(&mut sandbox.around(&["wrap", "--name", "shop", "--session", "job"], &server));
    // The stand-in takes the last "name" of a line for the tool.
    let calling = |tool: &str| json!({"arguments": object("arguments"), "name": tool});
    assert_eq!(client.request("tools/call", calling("read"))["result"]["structuredContent"], object("result"));
    assert_mentions(
        &fs::read_to_string(sandbox.root().join("shop/received")).unwrap(),
        &[&object("arguments").to_string()],
    );
    sandbox.write("shop/before", format!("{notice}\n{}\n", prose("stdout")));
    client.send_bytes(call_line(100, "flagged").as_bytes());
    (0..3).for_each(|_| assert_mentions(&String::from_utf8(client.receive_bytes()).unwrap(), &[MARK]));
    (0..3).for_each(|_| _ = client.request("tools/call", calling("broken")));
    seen.add("the page", String::from_utf8(pager.serve(500, &[], prose("pager")).body).unwrap());
    pager.serve(200, &[], "");
    seen.add("the metrics", wait_for("figures", || Some(scrape(&watch)).filter(|text| text.contains("shop"))));

    assert_mentions(&seen.run(&sandbox, &["kill", "job", "--dry-run"]), &["pid"]);
    assert_mentions(&seen.run(&sandbox, &["recover", "job", "--dry-run"]), &["--api-key", "[redacted]"]);
    let incident = crate::incidents::the_incident(&sandbox);
    let (incident, note) = (incident["id"].as_str().unwrap(), prose("operator"));
    seen.run(&sandbox, &["incidents", "resolve", incident, "--root-cause", &note, "--reason", &note]);
    assert_mentions(&seen.run(&sandbox, &["recover", "job", "--yes", "--reason", &note]), &["job"]);
    sandbox.session_when("job-retry1", "to run", |row| row["state"] == "running");
    // The supervisor still had the real command line.
    let retry =
        run.process().tree().into_iter().filter_map(|it| fs::read_to_string(format!("/proc/{}/cmdline", it.pid)).ok());
    assert!(retry.skip(1).any(|line| line.contains(&words("agent").join("\0"))));
    seen.run(&sandbox, &["kill", "job-retry1", "--yes"]);
    seen.add("run's log", run.finish().stderr);
    seen.add("watch's log", watch.stderr());
    client.child.finish();

    let places = ["arguments", "result", "failure", "error", "notification", "stdout", "stderr", "operator"];
    let stored = sandbox.stored_text();
    places.iter().for_each(|place| assert_mentions(&stored, &[&format!("at {place}: DB_PASSWORD=[redacted]")]));
    seen.assert_clean(&sandbox, "job");
}

#[test]
fn a_retry_that_would_need_a_secret_of_the_command_line_is_refused() {
    let secrets = words("agent");
    let in_command =
        secrets[2..].iter().map(std::slice::from_ref).chain([&secrets[..2]]).map(|words| (words, String::new()));
    let mysql = ["mysql".to_owned(), format!("-p{MARK}_mysql")];
    for (arguments, goal) in in_command.chain([(&mysql[..], String::new()), (&[][..], prose("goal"))]) {
        let (sandbox, mut seen) = (Sandbox::new(), Seen::default());
        let goal = format!("false {}", shell_words::quote(&goal));
        output(sandbox.around(&["run", "--session", "job", "--done-when", &goal], &["true"]).args(arguments)).exited(1);
        assert_mentions(
            &seen.run(&sandbox, &["recover", "job", "--yes"]),
            &["held a secret", "start it again yourself"],
        );
        assert_eq!(sandbox.sessions().len(), 1);
        assert!(!sandbox.stored_text().contains(MARK) && seen.0.iter().all(|(_, text)| !text.contains(MARK)));
    }
}

#[test]
fn a_command_that_only_looks_as_if_it_held_a_secret_is_retried() {
    let sandbox = Sandbox::new();
    let goal = "mkdir -p out && sort -u /dev/null && false ssh -p 22 docker run -p 80:80";
    let agent = ["true", "--max-tokens", "5", "-p", "Fix the password reset page and the mysql login"];
    output(&mut sandbox.around(&["run", "--session", "job", "--done-when", goal], &agent)).exited(1);
    let plan = sandbox.run(&["recover", "job", "--dry-run"]).success().stdout;
    assert_mentions(&plan, &["--max-tokens 5 -p"]);
    assert!(!plan.contains("held a secret") && !sandbox.stored_text().contains("[redacted]"), "{plan}");
}

#[test]
fn no_session_or_server_is_named_after_a_secret() {
    let sandbox = sandbox_with_secret_variables();
    sandbox.set_env("PATH", format!("{}:/usr/bin:/bin", sandbox.work().display()));
    ["node", "npx"].iter().for_each(|name| std::os::unix::fs::symlink("/bin/true", sandbox.work().join(name)).unwrap());
    for launcher in ["node", "npx"] {
        for secret in [&words("name")[..2], &words("name")[2..]] {
            let command = [&[launcher.to_owned()], secret, &["server@1.0.0".to_owned()]].concat();
            output(&mut sandbox.around(&["wrap", "--session", "job"], &command));
            output(&mut sandbox.around(&["wrap", "--session", "job", "--name", "named"], &command));
            output(&mut sandbox.around(&["run"], &command));
        }
    }
    Seen::default().assert_clean(&sandbox, "job");
}

#[test]
fn the_config_keeps_its_secrets_even_when_it_is_broken() {
    let (sandbox, pager, mut seen) = (sandbox_with_secret_variables(), Endpoint::new(), Seen::default());
    let (command, url) = (json!([&["true".to_owned()][..], &words("command")].concat()), &pager.url);
    let config = format!(
        "[servers.a]\ncommand = {command}\nenv.PLAIN = '{MARK}_env'\nreview = ['put']\n\
         [servers.b]\nurl = '{url}/{MARK}_path'\nheaders.Plain = '{MARK}_header'\n\
         [[servers.b.judges]]\ntools = ['a']\ncommand = {command}\n\
         [[servers.b.judges]]\ntools = ['b']\nmodel = {{ api = 'openai', url = '{url}', name = 'm', key = '{MARK}_judge' }}\n\
         [[servers.b.judges]]\ntools = ['c']\nmodel = {{ api = 'openai', url = '{url}/?key={MARK}_judge_url', name = 'm' }}\n\
         [[paging.routes]]\nkind = 'command'\ncommand = {command}\n\
         [[paging.routes]]\nkind = 'pagerduty'\nurl = '{url}'\nrouting_key = '{MARK}_routing'\n\
         [[caches]]\nname = 'c'\nkind = 'redis'\nurl = 'redis://:{MARK}_redis@127.0.0.1:1'\nkeys = ['{{tenant}}:*']\n"
    );
    sandbox.config(&config);
    sandbox.run(&["run", "--session", "job", "--", "true"]).success();
    assert_mentions(&sandbox.stored_text(), &["review"]);
    let mistakes = [
        format!("servers.a.headers = '{MARK}_text_for_table'"),
        format!("servers.a.command = 'server {MARK}_text_for_list'"),
        format!("paging.min_severity = 'sk-ant-{MARK}_variant_0123456789'"),
        format!("[servers.a.env]\nKEY = {MARK}_unquoted"),
        format!("[servers.a.env]\nKEY = \"{MARK}_unclosed"),
        format!("[[paging.routes]]\nkind = 'webhook'\nurl = 'x'\nheaders = '{MARK}_route'"),
    ];
    for mistake in mistakes {
        sandbox.config(&mistake);
        let tap = output(&mut sandbox.around(&["wrap"], &["true"])).success();
        assert_mentions(&tap.stderr, &["config.toml:"]);
        seen.add("the tap's log", tap.stderr);
    }
    sandbox.config("");
    seen.assert_clean(&sandbox, "job");
}

#[test]
fn checks_judges_and_rollbacks_do_not_repeat_what_a_server_let_slip() {
    let (sandbox, mut seen) = (sandbox_with_secret_variables(), Seen::default());
    let tools = |place: &str| {
        let schema =
            json!({"type": "string", "description": prose(place), "default": prose(place), "enum": [prose(place)]});
        let mut described = tool("put", "text", schema);
        described["description"] = prose(place).into();
        [described, tool("get", "sku", json!({})), tool("whoami", "", json!({}))]
    };
    let shop = StandIn::new(&sandbox, "shop", &tools("definition"));
    shop.answer("call-get", &json!({"content": [], "structuredContent": {"text": prose("stashed")}}));
    let say = |text: String| json!(["sh", "-c", r#"echo "$0"; echo "$0" >&2; exit 1"#, text]);
    let keys = format!(
        "stashes = [{{ write = 'put', read = 'get', key = ['sku', 'api_key'] }}]\nauth_probe = 'whoami'\n\
         judges = [{{ tools = ['judged'], command = {} }}]",
        say(format!("fail: {}", prose("judge")))
    );
    // Its last words are cut, and the cut must not part a secret from the key that gives it away.
    let dying = say(format!("TOKEN={}{MARK}_cut {}", "x".repeat(900), prose("dying")));
    sandbox.config(&format!("{}[servers.dying]\ncommand = {dying}", shop.config(&keys)));
    let mut client = shop.tapped("job", "interactive");
    let put = client.call("put", json!({"sku": 1, "api_key": format!("{MARK}_item_key"), "text": prose("written")}));
    assert_eq!(put["isError"], false, "{put}");
    client.call("judged", object("judged"));
    client.child.finish();

    shop.set_tools(&tools("changed"));
    shop.answer("call-whoami", &text_result(&format!("401 Unauthorized {}", prose("probe")), true));
    shop.fail("call-get", -32603, &prose("rollback"));
    assert_mentions(&seen.run(&sandbox, &["preflight"]), &["at dying", "put"]);
    assert_mentions(&seen.run(&sandbox, &["rollback", "job", "--yes"]), &["at rollback"]);
    seen.assert_clean(&sandbox, "job");
}

#[test]
fn a_proxy_passes_credentials_on_and_keeps_none() {
    for mode in [&[][..], &["--webhook"]] {
        let (sandbox, server, mut seen) = (sandbox_with_secret_variables(), Endpoint::new(), Seen::default());
        let upstream = format!("{}/mcp?code={MARK}_upstream_query", server.url);
        let mut proxy = sandbox.proxy(&upstream, &[&["--header", "X-Added: env:PLAIN_NAME"], mode].concat());
        let headers =
            ["Authorization", "Cookie", "X-Signature", "X-Plain"].map(|name| format!("{name}: {MARK}_client_header"));
        let mut headers = Vec::from_iter(headers.iter().map(String::as_str));
        let call = call_line(1, "fetch").replace("{}", &object("arguments").to_string());
        let result = json!({"jsonrpc": "2.0", "id": 1, "result": text_result(&prose("result"), false)}).to_string();
        let cookie = format!("Set-Cookie: id={MARK}_server_header");
        for (status, body) in [(200, &result), (200, &result), (200, &result), (401, &prose("denial"))] {
            headers.retain(|header| status == 200 || !header.starts_with("X-Signature"));
            let mut client = proxy.open(&format!("POST /mcp?plain={MARK}_client_query"), &headers, &call);
            let sent = server.serve(status, &["Content-Type: application/json", &cookie], body);
            assert_mentions(&sent.head, &["_upstream_query", "_client_query", "_client_header", "_environment_plain"]);
            assert_eq!(client.receive().status(), status);
        }
        let mut client = proxy.post(&headers, &call);
        drop(server.accept());
        client.receive();
        proxy.process.process().signal(Signal::TERM);
        seen.add("its log", proxy.process.finish().success().stderr);
        assert_mentions(&sandbox.stored_text(), &[if mode.is_empty() { "at denial" } else { "x-signature" }]);
        seen.assert_clean(&sandbox, "job");
    }
}

#[test]
fn the_meter_passes_credentials_on_and_keeps_none() {
    let mut rig = Rig::with(|sandbox, provider| {
        let with_user = provider.replace("://", &format!("://app:{MARK}_base_password@"));
        sandbox.set_env(ANTHROPIC, format!("{with_user}/{MARK}_base_path"));
    });
    let user = format!("app:{MARK}_base_password@");
    rig.variables.entry(ANTHROPIC.into()).and_modify(|url| *url = url.replace(&user, ""));
    let request =
        json!({"model": "claude-sonnet-4-6", "messages": [{"role": "user", "content": format!("{MARK}_prompt")}]});
    let error = json!({"error": {"type": "authentication_error", "message": prose("denial")}}).to_string();
    let gemini = format!("POST /v1beta/models/gemini-2.5-pro:generateContent?key={MARK}_query");
    for (base, call) in [(ANTHROPIC, "POST /v1/messages"), (GEMINI, &gemini)] {
        let mut client = rig.ask(base, call, &[&format!("X-Api-Key: {MARK}_header")], request.to_string());
        assert_mentions(&rig.serve(401, &[&format!("Set-Cookie: {MARK}_cookie")], &error).head, &["_header"]);
        assert_eq!(client.receive().body, error.as_bytes());
        let mut client = rig.ask(base, call, &[], request.to_string());
        drop(rig.accept());
        client.receive();
    }
    wait_until("the denial to be recorded", || rig.sandbox.stored_text().contains("at denial"));
    rig.end_agent();
    Seen::default().assert_clean(&rig.sandbox, "job");
}

#[test]
fn a_transcript_is_shown_without_its_secrets() {
    let sandbox = Sandbox::new();
    let mut asks = crate::transcripts::turn(0, "a", 1);
    asks["message"]["content"] =
        json!([{"type": "tool_use", "id": "t", "name": "mcp__shop__put", "input": object("arguments")}]);
    let result = json!([{"type": "tool_result", "tool_use_id": "t", "is_error": true, "content": prose("result")}]);
    let answers = json!({"type": "user", "timestamp": asks["timestamp"], "message": {"content": result}});
    crate::transcripts::claude(&sandbox, "talk", &[asks, answers]);
    let mut seen = Seen::default();
    assert_mentions(&seen.run(&sandbox, &["export", "talk"]), &["at arguments", "at result"]);
    seen.run(&sandbox, &["recover", "talk", "--yes"]);
    seen.assert_clean(&sandbox, "talk");
}
