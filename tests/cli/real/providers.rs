//! The providers' own SDKs and the LiteLLM proxy, through the meter, against a stand-in for the models.

use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

use crate::support::{Endpoint, Guard, Output, Peer, Sandbox, assert_mentions, output, wait_for, wait_until};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/real");

struct Providers {
    sandbox: Sandbox,
    url: String,
    websocket_url: String,
    _stand_in: Guard,
}

/// A program that `.ci/real` installed apart from the others, and named in this variable.
fn program(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; run these tests with .ci/real"))
}

impl Providers {
    fn new() -> Providers {
        let sandbox = super::sandbox();
        // A kill would end the client before it showed what its SDK makes of a refusal.
        sandbox.config("[profiles.unattended]\non_cost_ceiling = 'refuse'");
        sandbox.set_env("MCPOPS_LOG", "debug");
        let script = format!("{FOLDER}/provider_stand_in.py");
        let stand_in = Guard::spawn(&mut sandbox.program(&[program("MCPOPS_SDK_PYTHON"), script]));
        let line = wait_for("the stand-in's addresses", || stand_in.stdout().strip_suffix('\n').map(str::to_owned));
        let (url, websocket_url) = line.split_once(' ').unwrap();
        Providers { url: url.to_owned(), websocket_url: websocket_url.to_owned(), sandbox, _stand_in: stand_in }
    }

    fn run(&self, client: &str) -> (Output, Value) {
        let command = [program("MCPOPS_SDK_PYTHON"), format!("{FOLDER}/provider_client.py"), client.to_owned()];
        (output(&mut self.sandbox.around(&["run", "--session", "job"], &command)), self.sandbox.session("job"))
    }

    /// Checks that the client gets this many answers at this cost, then one refusal that it does not retry.
    fn stops(&self, client: &str, answers: u64, cost: f64, error: &str) -> Value {
        let (ended, session) = self.run(client);
        let ended = ended.exited(124);
        let expected = format!("{}{error}", "hello\n".repeat(answers as usize));
        assert!(ended.stdout.starts_with(&expected), "{ended:#?}");
        assert_mentions(&ended.stdout, &["ceiling is $0.50"]);
        // A refusal on a WebSocket is an event, which is not logged as an answer.
        assert!(
            ended.stderr.matches("the meter answered a request itself").count() == usize::from(client != "websocket"),
            "{ended:#?}"
        );
        let bill = json!([session["tokens"]["input"], session["tokens"]["output"], session["cost_usd"]]);
        assert_eq!(bill, json!([40_000 * answers, 100 * answers, cost]));
        assert_eq!(session["cost_is_estimate"], false);
        session
    }
}

#[test]
#[ignore = "needs the providers' SDKs; .ci/real runs it"]
fn each_clouds_sdk_stops_at_the_ceiling() {
    for (client, variable, path, answers, cost, error) in [
        ("azure", "AZURE_OPENAI_ENDPOINT", "", 3, 0.609, "BadRequestError"),
        ("converse", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "", 3, 0.66825, "ValidationException"),
        ("invoke", "ANTHROPIC_BEDROCK_BASE_URL", "", 3, 0.66825, "BadRequestError"),
        ("vertex_claude", "ANTHROPIC_VERTEX_BASE_URL", "/v1", 3, 0.6075, "BadRequestError"),
        ("vertex_gemini", "GOOGLE_VERTEX_BASE_URL", "", 4, 0.648, "ClientError"),
    ] {
        let providers = Providers::new();
        providers.sandbox.set_env(variable, format!("{}{path}", providers.url));
        providers.sandbox.set_env("AWS_BEARER_TOKEN_BEDROCK", "dummy");
        providers.stops(client, answers, cost, error);
    }
}

#[test]
#[ignore = "needs the providers' SDKs; .ci/real runs it"]
fn responses_over_a_websocket_stop_at_the_ceiling() {
    let providers = Providers::new();
    providers.sandbox.set_env("OPENAI_BASE_URL", format!("{}/v1", providers.websocket_url));
    providers.stops("websocket", 3, 0.609, "RuntimeError");
}

#[test]
#[ignore = "needs the providers' SDKs; .ci/real runs it"]
fn a_gateway_from_dotenv_gets_its_requests_and_its_reported_cost_counts() {
    let providers = Providers::new();
    providers.sandbox.unset_env("OPENAI_BASE_URL");
    providers.sandbox.write("work/.env", format!("OPENAI_BASE_URL={}/api/v1\nOPENAI_API_KEY=dummy", providers.url));
    providers.stops("gateway", 2, 0.6, "BadRequestError");
}

#[test]
#[ignore = "needs the providers' SDKs; .ci/real runs it"]
fn ollama_is_counted_and_free() {
    let providers = Providers::new();
    providers.sandbox.set_env("OLLAMA_HOST", providers.url.trim_start_matches("http://"));
    let (ended, session) = providers.run("ollama");
    assert_eq!(ended.success().stdout, "hello\n".repeat(5));
    assert_eq!(json!([session["tokens"]["input"], session["cost_usd"]]), json!([200_000, 0.0]));
}

#[test]
#[ignore = "needs the providers' SDKs; .ci/real runs it"]
fn signed_requests_go_past_the_meter_and_the_run_says_so() {
    let providers = Providers::new();
    providers.sandbox.set_env("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", &providers.url);
    ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
        .into_iter()
        .for_each(|name| providers.sandbox.set_env(name, "dummy"));
    let (ended, session) = providers.run("signed_converse");
    assert_eq!((&*ended.stdout, &session["cost_usd"]), (&*"hello\n".repeat(5), &Value::Null));
    assert_mentions(&ended.stderr, &["Bedrock are not metered", "signed"]);
}

#[test]
#[ignore = "needs a fixed port, and so a network of its own; .ci/real runs it"]
fn an_open_model_on_ollamas_port_is_free_in_any_api() {
    let (sandbox, listener) = (super::sandbox(), TcpListener::bind("127.0.0.1:11434").unwrap());
    let ollama = Endpoint { url: "http://127.0.0.1:11434".to_owned(), listener };
    let (_meter, address) = sandbox.meter(&ollama.url, &[]);
    for (model, pricing) in [("qwen3-coder", "local"), ("claude-opus-5", "bundled")] {
        let mut client = Peer::new(TcpStream::connect(&address).unwrap());
        let job = format!("Mcpops-Session: {model}");
        client.send_message("POST /v1/messages HTTP/1.1\r\nHost: localhost", &[&job], b"{}");
        ollama.serve(200, &[], json!({"model": model, "usage": {"input_tokens": 9}}).to_string());
        client.receive();
        assert_eq!(sandbox.session(model)["pricing"], json!([pricing]));
    }
}

#[test]
#[ignore = "needs the LiteLLM proxy; .ci/real runs it"]
fn the_litellm_proxys_own_prices_count() {
    let providers = Providers::new();
    let model = json!({"model": "openai/gpt-5.5", "api_base": format!("{}/v1", providers.url), "api_key": "dummy",
        "input_cost_per_token": 0.000_004, "output_cost_per_token": 0.0001});
    let config = json!({"model_list": [{"model_name": "alias", "litellm_params": model}],
        "litellm_settings": {"include_cost_in_streaming_usage": true}, "general_settings": {"master_key": "sk-dummy"}});
    let config = providers.sandbox.write("litellm.yaml", config.to_string());
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = providers.sandbox.program(&[program("MCPOPS_LITELLM")]);
    command.args(["--host", "127.0.0.1", "--port", &address.port().to_string(), "--config"]).arg(config);
    let _proxy = Guard::spawn(command.env("LITELLM_LOCAL_MODEL_COST_MAP", "True"));
    wait_until("LiteLLM to listen", || TcpStream::connect(address).is_ok());

    providers.sandbox.set_env("OPENAI_BASE_URL", format!("http://{address}/v1"));
    providers.sandbox.set_env("OPENAI_API_KEY", "sk-dummy");
    assert_eq!(providers.stops("gateway", 3, 0.51, "BadRequestError")["pricing"], json!(["reported"]));
}
