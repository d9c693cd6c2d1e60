use super::*;
use crate::domain::time::Time;

const NO_READ: &str =
    "'Read(//**/*.png)' 'Read(//**/*.jpg)' 'Read(//**/*.jpeg)' 'Read(//**/*.gif)' 'Read(//**/*.webp)'";
const NO_IMAGES: &str = "-c features.view_image=false -c features.image_generation=false";
const CODEX_CONFIG: &str = "[mcp_servers.ev]\ncommand = 'x'\ndisabled_tools = ['rm']\n[mcp_servers.fs]\ncommand = 'y'";

fn prepare(command: &str, without: Option<Without>, input: Input, brief: &str) -> anyhow::Result<Prepared> {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("config.toml"), CODEX_CONFIG).unwrap();
    std::fs::write(home.path().join("own.md"), "Own.").unwrap();
    let link =
        Link { host: "codex".into(), conversation: "c".parse().unwrap(), home: home.path().into(), since: Time(0) };
    let image_tools = ["ev", "unlisted"].map(|server| ToolRef { server: server.into(), tool: "shot".into() });
    let restart = Restart {
        brief,
        brief_file: Path::new("/b"),
        without: without.as_ref(),
        image_tools: &image_tools,
        input,
        directory: home.path(),
        link: Some(&link),
    };
    restart.prepare(&shell_words::split(command).unwrap().into_iter().map(OsString::from).collect::<Vec<_>>())
}

#[track_caller]
fn assert_becomes(command: &str, without: Option<Without>, expected: &str) {
    let prepared = prepare(command, without, Input::Nothing, "B").unwrap().command;
    assert_eq!(prepared, shell_words::split(expected).unwrap().into_iter().map(OsString::from).collect::<Vec<_>>());
}

#[test]
fn claude_starts_afresh_and_no_option_swallows_its_task() {
    let added = format!("--disallowedTools mcp__ev__shot mcp__unlisted__shot {NO_READ} --append-system-prompt-file /b");
    for resuming in ["--continue", "--resume abc --fork-session", "--resume=abc", "-rabc", "--session-id abc"] {
        let command = format!("npx claude -p --allowedTools A {resuming} 'the task'");
        assert_becomes(
            &command,
            Some(Without::ImageTools),
            &format!("npx claude -p --allowedTools A {added} -- 'the task'"),
        );
    }
    assert_becomes(
        "claude -pc task --mcp-config a b",
        Some(Without::Mcp),
        &format!("claude -p --disallowedTools {NO_READ} --strict-mcp-config --append-system-prompt-file /b -- task"),
    );
}

#[test]
fn codex_starts_afresh_and_only_servers_that_it_knows_are_named() {
    let added = format!(r#"-c 'mcp_servers.ev.disabled_tools=["rm","shot"]' {NO_IMAGES}"#);
    for rest in ["--json task", "resume --last --json task", "--json resume abc task", "task --json -i a.png b.png"] {
        let expected = format!("codex --search exec -c a=1 --json {added} -- task");
        assert_becomes(&format!("codex --search -c a=1 exec {rest}"), Some(Without::ImageTools), &expected);
    }
    let off = ["ev", "fs", "new"].map(|server| format!("-c mcp_servers.{server}.enabled=false")).join(" ");
    assert_becomes(
        "codex exec -c mcp_servers.new.command=z task",
        Some(Without::Mcp),
        &format!("codex exec -c mcp_servers.new.command=z {off} {NO_IMAGES} -- task"),
    );
}

#[test]
fn gemini_starts_afresh_under_a_policy() {
    let expected = "gemini -m pro --admin-policy /gemini-policy.toml --allowed-mcp-server-names none --prompt task";
    assert_becomes("gemini -m pro --resume latest -p task", Some(Without::Mcp), expected);
    let (_, policy) = prepare("gemini task", Some(Without::ImageTools), Input::Nothing, "B").unwrap().file.unwrap();
    assert_eq!(policy.parse::<toml::Table>().unwrap()["rule"][2]["toolName"].as_str(), Some("shot"));
}

#[test]
fn a_resumed_run_keeps_its_options_and_its_own_instructions() {
    for own in ["--append-system-prompt Own.", "--append-system-prompt-file own.md"] {
        let command = format!("claude -c {own} task");
        assert_becomes(&command, None, "claude -c --append-system-prompt-file /joined-brief.txt -- task");
        let file = prepare(&command, None, Input::Nothing, "B").unwrap().file;
        assert_eq!(file, Some(("/joined-brief.txt".into(), "Own.\n\nB".to_owned())));
    }
    let own = "-c developer_instructions=Own.";
    let both = r#"'developer_instructions="Own.\n\nBefore anything else, read /b and follow it."'"#;
    let expected = format!("codex exec resume --last {own} -c {both} -- task");
    assert_becomes(&format!("codex exec resume --last {own} task"), None, &expected);
    assert_becomes("python3 agent.py --resume", Some(Without::Mcp), "python3 agent.py --resume");
}

#[test]
fn a_command_that_only_resumes_needs_a_task() {
    for command in ["claude -p -c --model m", "claude -p -r abc", "codex exec resume abc", "gemini -r latest"] {
        let with = |input| prepare(command, Some(Without::ImageTools), input, "B");
        assert!(with(Input::Nothing).unwrap_err().to_string().contains("no task is left"), "{command}");
        assert!(with(Input::Task).is_ok(), "{command}");
    }
    assert!(prepare("claude -c", Some(Without::ImageTools), Input::Person, "B").is_ok());
}

#[test]
fn a_brief_reaches_every_host_and_never_as_an_argument() {
    let cases = [
        ("claude -p task", Input::Nothing, false),
        ("claude --append-system-prompt Own. task", Input::Person, false),
        ("codex exec task", Input::Nothing, true),
        ("codex exec -", Input::Task, true),
        ("codex exec task", Input::Unknown, false),
        ("codex exec review", Input::Nothing, false),
        ("codex task", Input::Person, false),
        ("gemini -p task", Input::Person, true),
        ("gemini", Input::Task, true),
        ("gemini task", Input::Person, false),
    ];
    for (command, input, is_on_stdin) in cases {
        for without in [None, Some(Without::Nothing), Some(Without::ImageTools)] {
            let prepared = prepare(command, without, input, "PRIVATE").unwrap();
            let words = format!("{:?}", prepared.command);
            assert!(!words.contains("PRIVATE"), "{words}");
            assert_eq!(prepared.takes_brief_on_stdin, is_on_stdin, "{command}");
            assert_eq!(words.contains("/b") || words.contains("/joined-brief.txt"), !is_on_stdin, "{words}");
        }
    }
}

#[test]
fn a_retry_without_one_tool_loses_that_tool_and_keeps_its_images() {
    let without = |server: &str, tool: &str| Some(Without::Tool(ToolRef { server: server.into(), tool: tool.into() }));
    let claude = |denied| format!("claude -p {denied} --append-system-prompt-file /b -- task");
    assert_becomes("claude -pc task", without("ev", "find"), &claude("--disallowedTools mcp__ev__find"));
    assert_becomes("claude -p task", without("builtin", "WebFetch"), &claude("--disallowedTools WebFetch"));
    assert_becomes("claude -pc task", Some(Without::Nothing), &claude(""));
    let codex = r#"codex exec -i a.png -c 'mcp_servers.ev.disabled_tools=["rm","find"]' -- task"#;
    assert_becomes("codex exec task -i a.png", without("ev", "find"), codex);
    let (_, policy) = prepare("gemini -p task", without("ev", "find"), Input::Nothing, "B").unwrap().file.unwrap();
    assert_eq!(policy.trim(), "[[rule]]\nmcpName = \"ev\"\ntoolName = \"find\"\ndecision = \"deny\"\npriority = 999");
    assert_becomes("gemini -r latest -p task", Some(Without::Nothing), "gemini --prompt task");
}
