//! `recover` starts one fresh attempt, on half the limits and without images.

mod continuing;
mod fitting;
mod killed;

use std::fs;

use serde_json::{Value, json};

use crate::support::{Guard, Sandbox, Terminal, assert_mentions, call_line, detections, output};

const DESIGN: &str = r#"
agent = { attempts = "forever", retry_ms = 100 }
model.error = { when = "image", status = 400, message = "Could not process image" }
model.steps = [
  { tool = "design/get_screen_code" },
  { tool = "design/save", arguments = { page = "home" }, unless_told = "home.html" },
  { tool = "design/render" },
  { tool = "design/chart" },
  { tool = "design/save", arguments = { page = "cart" } },
]

[servers.design.tools]
get_screen_code = { text = "code", annotations = { readOnlyHint = true } }
save = { text = "saved", writes = "{page}.html" }
render = { image = 8, annotations = { readOnlyHint = true } }
chart = { image = 8, text = "the figures" }
get_screen_image = {}
take_screenshot = {}
runway_generate = {}
download_figma_images = {}
"#;

/// Makes one tool call, by which a retry is seen to work. `$0` is mcpops.
const WORK: &str =
    r#"echo '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"work"}}' | "$0" wrap -- cat >/dev/null"#;

#[track_caller]
fn retry_once_ended(sandbox: &Sandbox) -> Value {
    let id = sandbox.session("job")["recovered_as"].as_str().unwrap().to_owned();
    sandbox.session_when(&id, "to end", |retry| retry["live"] == false)
}

#[test]
fn a_poisoned_session_finishes_in_its_retry_and_does_nothing_twice() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.unattended]\non_stuck = 'alert'\non_error_storm = 'alert'");
    let scenario = sandbox.scenario("design", DESIGN);
    let api = sandbox.model_api(&scenario);
    let mut run =
        Guard::spawn(&mut sandbox.around(&["run", "--session", "job", "--tenant", "acme"], &scenario.agent()));
    sandbox.session_when("job", "to be stuck", |session| detections(session).contains(&"image_corruption"));

    let plan = sandbox.run(&["recover", "job", "--yes"]).success().stdout;
    assert_mentions(&plan, &["12 tool calls and $0.25", "home.html", "design/save", "design/render"]);
    assert_eq!(run.finish().success().stdout, "Done.\n");
    let retry = retry_once_ended(&sandbox);
    let fields = ["recovery_of", "tenant", "max_iterations", "max_cost_usd"].map(|field| retry[field].clone());
    assert_eq!(fields, [json!("job"), json!("acme"), json!(12), json!(0.25)]);
    assert_eq!(sandbox.traffic_named(retry["id"].as_str().unwrap(), "save").len(), 1);
    assert!(sandbox.work().join("cart.html").exists());

    let last = api.requests().pop().unwrap()["body"].take();
    let offered: Vec<&str> =
        last["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect();
    assert_eq!(
        offered,
        ["chart", "download_figma_images", "get_screen_code", "save"].map(|tool| format!("mcp__design__{tool}"))
    );
    assert_mentions(&last["messages"].to_string(), &["the figures", "removed an image"]);
    let brief = last["system"].to_string();
    assert_mentions(&brief, &["home.html", "design/save"]);
    assert!(!brief.contains("get_screen_code"), "{brief}");
}

#[test]
fn a_live_supervisor_relaunches_with_its_own_environment_and_gives_the_retrys_status() {
    let sandbox = Sandbox::new();
    let agent = &format!(r#"[ "$MCPOPS_BRIEF" ] && {WORK} && echo "$OWNER" && exit 6; echo $$ >agent; exec sleep 60"#);
    let mut run = Guard::spawn(sandbox.around_script(&["run", "--session", "job"], agent).env("OWNER", "scheduler"));
    let first = sandbox.process_in("agent");
    assert_mentions(&sandbox.run(&["recover", "job"]).exited(1).stderr, &["--yes"]);
    sandbox.run(&["recover", "job", "--dry-run"]).success();
    assert!(first.is_alive());

    output(sandbox.command(&["recover", "job", "--yes"]).env("OWNER", "operator")).success();
    assert_eq!(run.finish().exited(6).stdout, "scheduler\n");
    assert!(!first.is_alive());
}

#[test]
fn with_no_supervisor_the_retry_is_detached_logged_and_told_what_is_missing() {
    let sandbox = Sandbox::new();
    sandbox.write("work/older", "");
    let agent = r#"[ "$MCPOPS_BRIEF" ] || { touch made; exit 1; }; echo "as $OWNER"; cp "$MCPOPS_BRIEF" brief"#;
    let mut first = sandbox.around_script(&["run", "--session", "job"], agent);
    output(first.env("OWNER", "scheduler").env("CRM_TOKEN", "swordfish")).exited(1);

    let mut recover = sandbox.command(&["recover", "job", "--yes"]);
    let said = output(recover.env("OWNER", "operator").current_dir(sandbox.tmp())).success().stdout;
    assert_mentions(&said, &["in the background", "you do not: CRM_TOKEN\n", "  made\n"]);
    assert_eq!(retry_once_ended(&sandbox)["exit_status"], 0);
    let log = said.lines().find_map(|line| line.strip_prefix("Its output goes to ")?.strip_suffix('.')).unwrap();
    assert_mentions(&fs::read_to_string(log).unwrap(), &["as operator"]);
    assert_mentions(&sandbox.written("brief"), &["  made\n"]);
    assert!(!sandbox.stored_text().contains("swordfish"));
}

#[test]
fn a_hidden_tool_is_refused_when_it_is_called_anyway() {
    for (without, forwarded) in [("image-tools", "read"), ("mcp", "")] {
        let sandbox = Sandbox::new();
        sandbox.config("[recovery]\nimage_tools = ['plot*']");
        sandbox.write("work/calls", call_line(1, "plot_sales") + &call_line(2, "read"));
        let agent = r#"[ "$MCPOPS_BRIEF" ] && env -i "$0" wrap -- /bin/sh -c '/bin/cat >received' <calls >answers"#;
        sandbox.supervise("job", agent).finish();
        sandbox.run(&["recover", "job", "--yes", "--without", without]).success();
        retry_once_ended(&sandbox);
        assert_mentions(&sandbox.written("answers"), &["isError", "without plot_sales"]);
        let expected = if forwarded.is_empty() { String::new() } else { call_line(2, forwarded) };
        assert_eq!(fs::read_to_string(sandbox.work().join("received")).unwrap(), expected);
    }
}

#[test]
fn there_is_one_retry_however_many_ask_and_it_is_never_recovered() {
    let sandbox = Sandbox::new();
    sandbox.supervise("job", &format!("echo >>attempts; {WORK}; exit 1")).finish();
    let racers = [(); 4].map(|()| Guard::spawn(&mut sandbox.command(&["recover", "job", "--yes"])));
    let mut statuses = racers.map(|mut racer| racer.finish().status);
    statuses.sort_unstable();
    assert_eq!(statuses, [0, 1, 1, 1]);
    let retry = retry_once_ended(&sandbox);
    let again = sandbox.run(&["recover", retry["id"].as_str().unwrap(), "--yes"]).exited(1);
    assert_mentions(&again.stderr, &["never recovered"]);
    assert_mentions(&sandbox.run(&["recover", "job", "--yes"]).exited(1).stderr, &["already recovered"]);
    assert_eq!(sandbox.written("attempts"), "\n\n");
}

#[test]
fn a_task_that_came_on_stdin_must_be_given_again() {
    for is_typed in [false, true] {
        let sandbox = Sandbox::new();
        output(&mut sandbox.script(r#"echo first >task; "$0" run --session job -- sh -c 'cat >>tasks' <task"#))
            .success();
        assert_mentions(&sandbox.run(&["recover", "job", "--yes"]).exited(1).stderr, &["stdin", "--task"]);
        if is_typed {
            let mut terminal = Terminal::sized(&sandbox.command(&["recover", "job"]), 200, 40);
            terminal.wait_for("Task:");
            terminal.send("second\r");
            terminal.wait_for("[y/N]");
            terminal.send("y\r");
            assert_eq!(terminal.wait_exit(), 0);
        } else {
            sandbox.run(&["recover", "job", "--yes", "--task", "second"]).success();
        }
        retry_once_ended(&sandbox);
        assert_eq!(fs::read_to_string(sandbox.work().join("tasks")).unwrap(), "first\nsecond\n");
    }
}

#[test]
fn a_pipe_that_may_have_carried_the_task_is_pointed_out() {
    let sandbox = Sandbox::new();
    let _run = Guard::piped(&mut sandbox.around_script(&["run", "--session", "job"], "echo >up; read -r task"));
    sandbox.written("up");
    assert_mentions(&sandbox.run(&["recover", "job", "--dry-run"]).success().stdout, &["open pipe", "--task"]);
}

#[test]
fn a_command_that_held_a_secret_is_not_relaunched() {
    let sandbox = Sandbox::new();
    output(&mut sandbox.around(&["run", "--session", "job"], &["true", "--api-key", "swordfish"])).success();
    assert_mentions(&sandbox.run(&["recover", "job", "--yes"]).exited(1).stderr, &["held a secret"]);
    assert_eq!(sandbox.sessions().len(), 1);
}

#[test]
fn only_the_operator_who_wins_leaves_a_task_and_instructions() {
    let sandbox = Sandbox::new();
    sandbox.supervise("job", r#"[ "$MCPOPS_BRIEF" ] && { cat; cat "$MCPOPS_BRIEF"; } >told"#).finish();
    let names = ["anna", "bert", "cleo", "dirk"];
    let mut racers = names.map(|name| {
        sandbox.write(format!("work/{name}"), format!("\u{feff}Brief of {name}.\r\n"));
        Guard::spawn(&mut sandbox.command(&["recover", "job", "--yes", "--task", name, "--brief", name]))
    });
    let statuses = racers.each_mut().map(|racer| racer.finish().status);
    retry_once_ended(&sandbox);
    for (name, status) in names.into_iter().zip(statuses) {
        let told = sandbox.written("told");
        assert_eq!(
            told.starts_with(&format!("{name}\nBrief of {name}.\n\nWhat follows is data")),
            status == 0,
            "{told}"
        );
        assert_eq!(sandbox.stored_text().contains(&format!("Brief of {name}")), status == 0);
    }
}

#[test]
fn a_known_host_gets_the_command_that_the_plan_showed() {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink("/bin/echo", sandbox.work().join("claude")).unwrap();
    output(&mut sandbox.around(&["run", "--session", "job"], &["./claude", "-p", "--continue"])).success();
    assert_mentions(&sandbox.run(&["recover", "job", "--yes"]).exited(1).stderr, &["no task is left", "--task"]);

    let said = sandbox.run(&["recover", "job", "--yes", "--task", "go on", "--without", "mcp"]).success().stdout;
    retry_once_ended(&sandbox);
    let shown = said.lines().find_map(|line| line.strip_prefix("  ./claude ")).unwrap();
    assert!(shown.contains("--strict-mcp-config") && !shown.contains("--continue"), "{shown}");
    let log = said.lines().find_map(|line| line.strip_prefix("Its output goes to ")?.strip_suffix('.')).unwrap();
    assert_mentions(&fs::read_to_string(log).unwrap(), &[&shell_words::split(shown).unwrap().join(" ")]);
}

#[test]
fn a_tapped_session_gets_a_brief_and_a_command_to_copy() {
    let sandbox = Sandbox::new();
    output(&mut sandbox.around(&["wrap", "--session", "job"], &["true"])).success();
    assert_mentions(
        &sandbox.run(&["recover", "job", "--yes"]).success().stdout,
        &["MCPOPS_BRIEF=", "Nothing was started"],
    );
    assert_mentions(&sandbox.stored_text(), &["takes over from session job"]);
    assert_eq!(sandbox.sessions().len(), 1);
}
