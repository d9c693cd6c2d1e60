//! Which variables `run` points at the meter. A request and its key go only where they would have gone without it.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::rig::{ANTHROPIC, GEMINI, OPENAI, Rig};
use crate::support::{Endpoint, Sandbox, assert_mentions, output};

/// The path and the text of each file.
type Files<'a> = &'a [(&'a str, &'a str)];

const CHAT: &str = "POST /chat/completions";
const ISSUED_KEY: &str = "Authorization: Bearer sk-proj-dummy";

/// Unsets the base URLs. Whatever the meter then sends to a provider itself ends at this proxy.
fn without_base_urls(sandbox: &Sandbox, proxy: &str) {
    [ANTHROPIC, OPENAI, GEMINI].into_iter().for_each(|name| sandbox.unset_env(name));
    sandbox.set_env("HTTPS_PROXY", proxy);
    sandbox.set_env("ANTHROPIC_API_KEY", "sk-ant-dummy");
}

/// The environment of an agent that makes no request, and what `run` said. The command must print the former.
fn started(sandbox: &Sandbox, command: &[&str]) -> (BTreeMap<String, String>, String) {
    let ended = output(&mut sandbox.around(&["run", "--meter", "on"], command)).success();
    let pairs = ended.stdout.lines().filter_map(|line| line.split_once('='));
    (pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(), ended.stderr)
}

fn with_files(files: Files) -> Sandbox {
    let sandbox = Sandbox::new();
    without_base_urls(&sandbox, "http://127.0.0.1:1");
    for (path, text) in files {
        std::fs::set_permissions(sandbox.write(path, text), PermissionsExt::from_mode(0o755)).unwrap();
    }
    sandbox
}

#[test]
fn a_variable_that_the_agent_may_set_for_itself_is_left_unset() {
    let (line, script) = ("OPENAI_BASE_URL=http://gateway.invalid/v1", "#!/bin/sh\nenv\n");
    let fallback = "os.environ.setdefault('OPENAI_BASE_URL', GATEWAY)";
    let cases: [(Files, &[&str], &str); 11] = [
        (&[("work/.env", line)], &["env"], ".env"),
        (&[("work/.env.local", "A='\nexport OPENAI_BASE_URL = \"${GATEWAY}\"")], &["env"], ".env.local"),
        (&[(".env", "OPENAI_API_BASE=http://gateway.invalid")], &["env"], "OPENAI_API_BASE"),
        (&[("home/.env", line)], &["env"], "home/.env"),
        (&[("app/bin/agent", script), ("app/.env", line)], &["../app/bin/agent"], "app/.env"),
        (&[("work/app/prod.env", line)], &["sh", "-c", "cd app && env"], "prod.env"),
        (&[("work/keys/.env", line)], &["sh", "-c", "env", "--env-file=keys/.env"], "keys/.env"),
        (&[], &["sh", "-c", "env; : ${OPENAI_BASE_URL:=http://gateway.invalid}"], "the command"),
        (&[("work/agent.py", fallback)], &["sh", "-c", "env", "agent.py"], "agent.py"),
        (
            &[("work/app/__main__.py", "from .net import x"), ("work/app/net.py", fallback)],
            &["sh", "-c", "env", "app"],
            "net.py",
        ),
        (
            &[("work/a.js", "config({path: 'etc/a.env'})"), ("work/etc/a.env", line)],
            &["sh", "-c", "env", "a.js"],
            "a.env",
        ),
    ];
    for (files, command, place) in cases {
        let (variables, stderr) = started(&with_files(files), command);
        assert!(!variables.contains_key(OPENAI) && variables.contains_key(ANTHROPIC), "{place}: {variables:?}");
        assert_mentions(&stderr, &["requests to OpenAI are not metered", place]);
        assert!(!stderr.contains("gateway.invalid"), "{stderr}");
    }
}

#[test]
fn files_that_give_no_other_address_change_nothing() {
    let sandbox = with_files(&[
        ("work/.env", "# OPENAI_BASE_URL=http://gateway.invalid\nOPENAI_API_KEY=sk-proj-dummy\nOPENAI_API_BASE=\n"),
        ("work/.env.local", "OPENAI_BASE_URL=https://api.openai.com/v1"),
        ("work/.env.example", "OPENAI_BASE_URL=http://gateway.invalid"),
        ("work/agent.py", "url = os.environ.get('OPENAI_BASE_URL', 'https://api.openai.com/v1')"),
    ]);
    let (variables, stderr) =
        started(&sandbox, &["sh", "-c", "env; export OPENAI_API_BASE=$OPENAI_BASE_URL", "agent.py"]);
    let redirected = variables.iter().filter(|(name, url)| *name != "HTTPS_PROXY" && url.starts_with("http://127."));
    assert_eq!(redirected.map(|(name, _)| name.as_str()).collect::<Vec<_>>(), [ANTHROPIC, GEMINI, OPENAI]);
    assert!(!stderr.contains("not metered"), "{stderr}");
}

#[test]
fn a_gateway_in_dotenv_is_metered_for_requests_that_have_the_key_beside_it() {
    let gateway = Endpoint::new();
    let rig = Rig::with(|sandbox, proxy| {
        without_base_urls(sandbox, proxy);
        sandbox
            .write("work/.env", format!("export OPENAI_BASE_URL='{}/llm'\nOPENAI_API_KEY=\"gateways\"\n", gateway.url));
    });
    let mut client = rig.ask(OPENAI, CHAT, &["Authorization: Bearer gateways"], "{}");
    let request = gateway.serve(200, &[], json!({"usage": {"prompt_tokens": 1, "cost": 0.02}}).to_string());
    assert!(request.head.starts_with("POST /llm/chat/completions "), "{}", request.head);
    assert_eq!((client.receive().status(), &rig.session()["cost_usd"]), (200, &json!(0.02)));

    let refusal = rig.ask(OPENAI, CHAT, &[ISSUED_KEY], "{}").receive();
    assert_mentions(&refusal.json().to_string(), &["not from that file", OPENAI]);
    assert!(gateway.is_idle() && rig.provider.is_idle());
}

#[test]
fn a_key_from_elsewhere_does_not_show_that_dotenv_is_loaded() {
    let both = "OPENAI_BASE_URL=http://gateway.invalid\nOPENAI_API_KEY=gateways";
    let (in_environment, in_other_file) = (
        with_files(&[("work/.env", both)]),
        with_files(&[("work/.env", both), ("work/.env.local", "OPENAI_API_KEY=b")]),
    );
    in_environment.set_env("OPENAI_API_KEY", "gateways");
    for sandbox in [in_environment, in_other_file] {
        assert!(!started(&sandbox, &["env"]).0.contains_key(OPENAI));
    }
}

#[test]
fn the_providers_own_address_gets_only_its_own_keys() {
    let rig = Rig::with(without_base_urls);
    for (base, call, headers) in [
        (OPENAI, CHAT, &["Authorization: Bearer gateways"][..]),
        (OPENAI, CHAT, &[]),
        (OPENAI, "GET /models", &["Authorization: Bearer gateways"]),
        (ANTHROPIC, "POST /v1/messages", &["X-Api-Key: sk-ant-dummy", "Authorization: Bearer gateways"]),
        (ANTHROPIC, "POST /v1/messages", &["X-Api-Key: dummy"]),
        (GEMINI, "GET /v1beta/models?key=gateways", &[]),
    ] {
        let refusal = rig.ask(base, call, headers, "{}").receive();
        assert_eq!(refusal.status(), 400, "{call}");
        assert_mentions(&refusal.json().to_string(), &["sent this request nowhere", base]);
    }
    assert!(rig.provider.is_idle());
    for (base, call, key, host) in [
        (OPENAI, CHAT, ISSUED_KEY, "api.openai.com"),
        (ANTHROPIC, "POST /messages", "X-Api-Key: sk-ant-dummy", "api.anthropic.com"),
    ] {
        let _client = rig.ask(base, call, &[key], "{}");
        assert!(rig.accept().receive_head().head.starts_with(&format!("CONNECT {host}:443 ")));
    }
}

#[test]
fn behind_a_proxy_a_short_key_may_be_a_gateways_so_its_provider_is_left_unmetered() {
    for (proxy, key, base) in [
        ("HTTPS_PROXY", "OPENAI_API_KEY", OPENAI),
        ("https_proxy", "ANTHROPIC_AUTH_TOKEN", ANTHROPIC),
        ("ALL_PROXY", "GEMINI_API_KEY", GEMINI),
    ] {
        let sandbox = with_files(&[]);
        sandbox.unset_env("HTTPS_PROXY");
        sandbox.set_env(key, "sk-1234");
        assert!(started(&sandbox, &["env"]).0.contains_key(base), "without a proxy, each request's key is checked");
        sandbox.set_env(proxy, "http://127.0.0.1:1");
        let (variables, stderr) = started(&sandbox, &["env"]);
        assert!(!variables.contains_key(base), "{key}");
        assert_mentions(&stderr, &["not metered", key, &format!("set {base}")]);
    }
    assert!(!started(&with_files(&[("work/.env", "OPENAI_API_KEY=sk-1234")]), &["env"]).0.contains_key(OPENAI));
}

#[test]
fn each_alias_that_is_set_keeps_its_own_address() {
    let (aliased, azure) = (Endpoint::new(), Endpoint::new());
    let rig = Rig::with(|sandbox, _| {
        sandbox.unset_env(OPENAI);
        sandbox.set_env("OPENAI_API_BASE", &aliased.url);
        sandbox.set_env("ANTHROPIC_API_URL", &aliased.url);
        sandbox.set_env("AZURE_OPENAI_ENDPOINT", &azure.url);
        sandbox.set_env("OLLAMA_HOST", azure.url.trim_start_matches("http://"));
        sandbox.set_env("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", &azure.url);
        sandbox.set_env("AWS_BEARER_TOKEN_BEDROCK", "dummy");
    });
    assert!(!rig.variables.contains_key(OPENAI));
    for (base, upstream) in [
        ("OPENAI_API_BASE", &aliased),
        ("ANTHROPIC_API_URL", &aliased),
        (ANTHROPIC, &rig.provider),
        ("AZURE_OPENAI_ENDPOINT", &azure),
        ("OLLAMA_HOST", &azure),
        ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", &azure),
    ] {
        let mut client = rig.ask(base, CHAT, &[], "{}");
        upstream.serve(200, &[], "{}");
        client.receive();
    }
    assert_eq!(rig.session()["turns"], 6);
}

#[test]
fn a_variable_is_left_as_it_is_where_the_meters_would_change_what_its_client_does() {
    for (name, value, cause) in [
        ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "http://127.0.0.1:1", "they are signed"),
        ("CLAUDE_CODE_USE_BEDROCK", "1", "they are signed"),
        ("AWS_BEARER_TOKEN_BEDROCK", "dummy", "set ANTHROPIC_BEDROCK_BASE_URL"),
        ("OLLAMA_HOST", "127.0.0.1:0", "may start a server"),
        ("GOOGLE_VERTEX_BASE_URL", "https://aiplatform.googleapis.com", "other paths"),
        ("AZURE_API_BASE", "no URL", "no http"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.set_env(name, value);
        let (variables, stderr) = started(&sandbox, &["env"]);
        assert_eq!(variables[name], value);
        assert_mentions(&stderr, &["not metered", cause, "ceiling"]);
    }
}

#[test]
fn boto3_keeps_an_endpoint_that_has_tls() {
    let (sandbox, url) = (Sandbox::new(), "https://bedrock.invalid");
    sandbox.set_env("AWS_BEARER_TOKEN_BEDROCK", "dummy");
    ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "ANTHROPIC_BEDROCK_BASE_URL"]
        .iter()
        .for_each(|name| sandbox.set_env(name, url));
    let (variables, stderr) = started(&sandbox, &["env"]);
    assert!(variables["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"] == url && variables["ANTHROPIC_BEDROCK_BASE_URL"] != url);
    assert_mentions(&stderr, &["only over TLS"]);
}

#[test]
fn settings_and_keys_that_name_another_service_keep_a_provider_from_the_meter() {
    let host = "#!/bin/sh\nenv";
    let settings = r#"{"env": {"ANTHROPIC_BASE_URL": "http://gateway.invalid"}}"#;
    let chosen_login = r#"{"security": {"auth": {"selectedType": "gemini-api-key"}}}"#;
    let gemini = [("work/gemini", host), ("home/.gemini/settings.json", chosen_login)];
    let foreign_key = [("work/.env", "OPENAI_API_KEY=sk-or-v1-00000000000000000000000000000000")];
    let cases: [(Files, &str, &str); 5] = [
        (&[("work/claude", host), ("home/.claude/settings.json", settings)], "./claude", ANTHROPIC),
        (&[("home/.config/anthropic/configs/a.json", r#"{"base_url": "http://gateway.invalid"}"#)], "env", ANTHROPIC),
        (&[gemini[0], gemini[1], ("work/.gemini/.env", "GOOGLE_GEMINI_BASE_URL=http://a.invalid")], "./gemini", GEMINI),
        (&gemini[..1], "./gemini", GEMINI),
        (&foreign_key, "env", OPENAI),
    ];
    for (files, program, name) in cases {
        let (variables, stderr) = started(&with_files(files), &[program]);
        assert!(!variables.contains_key(name) && stderr.contains("not metered"), "{files:?}: {stderr}");
    }
    assert!(started(&with_files(&gemini), &["./gemini"]).0.contains_key(GEMINI));
}

#[test]
fn a_dotenv_that_is_a_pipe_is_not_read() {
    let sandbox = with_files(&[]);
    output(&mut sandbox.program(&["mkfifo", ".env"])).success();
    let (variables, stderr) = started(&sandbox, &["env"]);
    assert!(!variables.contains_key(OPENAI) && stderr.contains("cannot be read ahead"), "{stderr}");
}
