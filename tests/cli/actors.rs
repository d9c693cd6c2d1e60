//! The scripted actors, on which the demo and the other tests stand.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::{Guard, McpClient, Sandbox, output, wait_until};

const DESIGN: &str = r#"
task = "Draw."

[model]
steps = [
  { tool = "design/code", arguments = { screen = "s{n}" }, times = 2 },
  { tool = "design/missing" },
  { tool = "design/code", arguments = { screen = "twin" }, parallel = 2 },
  { tool = "design/save", arguments = { page = "home" }, unless_told = "home.html" },
  { tool = "design/render" },
]

[servers.design.tools]
code = { text = "{screen} at call {n}", annotations = { readOnlyHint = true } }
save = { text = "<h1>{page}</h1>", writes = "{page}.html" }
render = { image = 16 }
broken = { error = "no {screen}" }
"#;

#[test]
fn the_server_follows_its_script() {
    let sandbox = Sandbox::new();
    let mut client = McpClient::connect(&mut sandbox.program(&sandbox.scenario("design", DESIGN).server("design")));
    assert_eq!(client.tool_names(), ["broken", "code", "render", "save"]);
    assert_eq!(client.request("tools/list", json!({}))["result"]["tools"][1]["annotations"]["readOnlyHint"], true);

    for call in 1..=2 {
        let result = client.call("code", json!({"screen": "home"}));
        assert_eq!(result["content"][0]["text"], format!("home at call {call}"));
    }
    let failure = client.call("broken", json!({"screen": "cart"}));
    assert_eq!((&failure["isError"], &failure["content"][0]["text"]), (&json!(true), &json!("no cart")));

    let png = BASE64_STANDARD.decode(client.call("render", json!({}))["content"][1]["data"].as_str().unwrap());
    assert_eq!(image::load_from_memory(&png.unwrap()).unwrap().width(), 16);

    client.call("save", json!({"page": "home"}));
    assert_eq!(fs::read_to_string(sandbox.work().join("home.html")).unwrap(), "<h1>home</h1>");
    assert_eq!(client.call("save", json!({"page": "../home"}))["isError"], true);
    client.child.finish().success();
}

#[test]
fn the_agent_makes_the_offered_calls_streamed_or_plain() {
    for stream in [true, false] {
        let sandbox = Sandbox::new();
        let scenario = sandbox.scenario("design", &format!("{DESIGN}\n[agent]\nstream = {stream}"));
        let api = sandbox.model_api(&scenario);
        assert_eq!(output(&mut sandbox.program(&scenario.agent())).success().stdout, "Done.\n");

        let requests = api.requests();
        let history = &requests.last().unwrap()["body"]["messages"];
        assert_eq!(history[4]["content"][0]["content"][0]["text"], "s2 at call 2");
        assert_eq!(history[6]["content"].as_array().unwrap().len(), 2);
        assert!(sandbox.work().join("home.html").exists());
        assert_eq!(api.tokens(), json!({"input": 600, "output": 120, "cache_read": 6000, "cache_write": 300}));
        assert!(requests.windows(2).all(|pair| pair[0]["id"] != pair[1]["id"]));
    }
}

#[test]
fn the_agent_heeds_its_brief() {
    let sandbox = Sandbox::new();
    let scenario = sandbox.scenario("design", DESIGN);
    let _api = sandbox.model_api(&scenario);
    sandbox.set_env("MCPOPS_BRIEF", sandbox.write("brief", "Already made: home.html"));
    output(&mut sandbox.program(&scenario.agent())).success();
    assert!(!sandbox.work().join("home.html").exists());
}

#[test]
fn an_image_poisons_every_later_request() {
    let sandbox = Sandbox::new();
    let rule = r#"error = { when = "image", status = 400, message = "Bad image" }"#;
    let scenario = sandbox.scenario("design", &DESIGN.replace("[model]", &format!("[model]\n{rule}")));
    let api = sandbox.model_api(&scenario);
    assert!(output(&mut sandbox.program(&scenario.agent())).stderr.contains("Bad image"));
    let statuses: Vec<_> = api.requests().iter().map(|request| request["status"].as_u64().unwrap()).collect();
    assert_eq!(statuses, [200, 200, 200, 200, 200, 400, 400, 400, 400]);
}

#[test]
fn actors_end_when_their_scenario_is_removed() {
    let sandbox = Sandbox::new();
    let endless = DESIGN.replace("[model]", "[model]\nrounds = \"forever\"\ndelay_ms = 50");
    let scenario = sandbox.scenario("design", &format!("{endless}\n[agent]\nattempts = \"forever\""));
    let api = sandbox.model_api(&scenario);
    let agent = Guard::spawn(&mut sandbox.program(&scenario.agent()));
    wait_until("a second round", || api.requests().len() > 5);

    let tree = agent.process().tree();
    fs::remove_dir_all(sandbox.root().join("scenarios")).unwrap();
    tree.into_iter().for_each(|process| process.wait_gone());
}
