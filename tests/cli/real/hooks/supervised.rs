//! Hosts under `run`, which injects the hooks where the host allows it.

use serde_json::json;

use super::{Host, Kind};
use crate::real::real_tests;
use crate::support::{Guard, assert_mentions, detections, output};

fn host(kind: Kind, model: &str) -> Host {
    let host = Host::new(kind, model);
    if kind == Kind::Gemini {
        host.sandbox.run(&["install", "--yes"]).success();
    }
    host
}

fn a_shell_loop_is_stopped_within_15_requests(kind: Kind) {
    let host = host(kind, &kind.shell("echo not yet | tee -a log", 300));
    host.supervise(&[]).finish().exited(124);
    let session = host.session();
    assert_eq!(detections(&session), ["loop"]);
    assert!(host.requests() <= 15, "{} requests", host.requests());
    assert_eq!((&session["iterations"], &session["builtin_calls"]), (&json!(0), &json!(host.lines_in("log"))));
    let files = [".claude/settings.json", ".codex/hooks.json"].map(|file| host.sandbox.home().join(file));
    assert!(kind == Kind::Gemini || !files.iter().any(|file| file.exists()));
}

fn forty_honest_calls_finish(kind: Kind) {
    let host = host(kind, &kind.shell("echo item {n} | tee -a log", 40));
    host.supervise(&[]).finish().success();
    let session = host.session();
    assert_eq!((host.lines_in("log"), &session["builtin_calls"]), (40, &json!(40)));
    assert_eq!((&session["iterations"], &session["detections"]), (&json!(0), &json!([])));
}

fn a_loop_of_edits_that_match_nothing_is_stopped() {
    let steps = "steps = [
        { tool = 'Read', arguments.file_path = 'notes' },
        { tool = 'Edit', arguments = { file_path = 'notes', old_string = 'absent', new_string = 'x' }, times = 300 },
    ]";
    let host = host(Kind::Claude, steps);
    host.sandbox.write("work/notes", "text\n");
    host.supervise(&[]).finish().exited(124);
    assert!(host.requests() <= 20, "{} requests", host.requests());
}

/// Gemini CLI's policy denies a redirection after the hook before the call, and fires none after it.
fn a_loop_of_calls_that_the_host_denies_is_stopped() {
    let host = host(Kind::Gemini, &Kind::Gemini.shell("echo ran >>log", 300));
    host.supervise(&[]).finish().exited(124);
    assert!(host.requests() <= 20 && host.lines_in("log") == 0, "{} requests", host.requests());
}

/// The host reports success when a hook ends its turn.
fn a_turn_that_a_hook_ended_at_the_ceiling_exits_124() {
    let host = host(Kind::Claude, &Kind::Claude.shell("echo item {n}", 300));
    host.sandbox.config("[profiles.unattended]\non_cost_ceiling = 'refuse'");
    host.supervise(&["--max-cost", "0.003"]).finish().exited(124);
    assert_eq!(detections(&host.session()), ["cost_ceiling"]);
    assert!(host.requests() <= 15, "{} requests", host.requests());
}

fn installed_and_injected_hooks_count_once_and_the_users_plugins_stay() {
    let host = host(Kind::Claude, &Kind::Claude.shell("echo item {n}", 3));
    let plugin = |name: &str| {
        let hooks = json!({"PreToolUse": [{"hooks": [{"type": "command", "command": format!("echo >>{name}")}]}]});
        host.sandbox.write(format!("{name}/.claude-plugin/plugin.json"), json!({"name": name}).to_string());
        host.sandbox.write(format!("{name}/hooks/hooks.json"), json!({"hooks": hooks}).to_string());
        host.sandbox.root().join(name)
    };
    host.sandbox.set_env("CLAUDE_CODE_PLUGIN_DIRS", plugin("first"));
    host.sandbox.run(&["install", "--yes"]).success();
    let mut command = host.sandbox.around(&["run"], &Kind::Claude.command());
    output(command.arg("--plugin-dir").arg(plugin("second"))).success();
    assert_eq!((host.lines_in("first"), host.lines_in("second")), (3, 3));
    assert_eq!(host.session()["builtin_calls"], 3);
}

fn a_claude_that_a_script_starts_is_hooked() {
    let host = host(Kind::Claude, &Kind::Claude.shell("echo not yet", 300));
    let script = format!("{}; exit 0", Kind::Claude.command().join(" "));
    output(&mut host.sandbox.around_script(&["run", "--meter", "off"], &script)).exited(124);
    assert_mentions(&host.api.requests().last().unwrap()["body"].to_string(), &["mcpops"]);
    assert!(host.requests() <= 15, "{} requests", host.requests());
}

fn an_untrusted_hook_in_the_users_flags_stays_untrusted() {
    let host = host(Kind::Codex, &Kind::Codex.shell("echo item {n}; sleep 600", 1));
    let theirs = r#"hooks.PreToolUse=[{hooks=[{type="command",command="echo >>theirs"}]}]"#;
    let mut command = host.sandbox.around(&["run"], &Kind::Codex.command());
    let _run = Guard::spawn(command.args(["-c", theirs]));
    let session = host.session_when("its call", |session| session["builtin_calls"] == 1);
    assert_eq!(session["controls"], json!(["mcp_calls", "builtin_calls", "processes"]));
    assert_eq!(host.lines_in("theirs"), 0);
}

fn a_failed_command_is_an_error(kind: Kind) {
    let host = host(kind, &(kind.shell("ls absent-{n}", 2) + &kind.shell("ls", 1)));
    host.supervise(&["--session", "job"]).finish().success();
    let calls = host.sandbox.traffic("job").into_iter().filter(|entry| entry["tool"].is_string());
    assert_eq!(calls.map(|call| call["outcome"].clone()).collect::<Vec<_>>(), ["error", "error", "ok"]);
}

real_tests! {
    claude_is_stopped_in_a_shell_loop: a_shell_loop_is_stopped_within_15_requests(Kind::Claude);
    claude_finishes_honest_calls: forty_honest_calls_finish(Kind::Claude);
    claude_is_stopped_in_a_loop_of_edits: a_loop_of_edits_that_match_nothing_is_stopped();
    claude_exits_124_at_a_refusing_ceiling: a_turn_that_a_hook_ended_at_the_ceiling_exits_124();
    claude_keeps_its_plugins: installed_and_injected_hooks_count_once_and_the_users_plugins_stay();
    claude_is_hooked_under_a_script: a_claude_that_a_script_starts_is_hooked();
    codex_is_stopped_in_a_shell_loop: a_shell_loop_is_stopped_within_15_requests(Kind::Codex);
    codex_finishes_honest_calls: forty_honest_calls_finish(Kind::Codex);
    codex_counts_failed_commands: a_failed_command_is_an_error(Kind::Codex);
    codex_trusts_only_our_flags: an_untrusted_hook_in_the_users_flags_stays_untrusted();
    gemini_is_stopped_in_a_shell_loop: a_shell_loop_is_stopped_within_15_requests(Kind::Gemini);
    gemini_is_stopped_in_a_denied_loop: a_loop_of_calls_that_the_host_denies_is_stopped();
    gemini_finishes_honest_calls: forty_honest_calls_finish(Kind::Gemini);
}
