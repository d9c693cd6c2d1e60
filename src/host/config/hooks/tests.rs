use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

const THEIRS: &str = r#"{"matcher":"Bash","hooks":[{"type":"command","command":"lint"}]}"#;

fn entries(binary: &str, events: &[&str]) -> Vec<Entry> {
    let command = command(binary, "claude", &[]);
    events.iter().map(|event| Entry { event: event.to_string(), command: command.clone(), timeout: 9 }).collect()
}

fn ours() -> Vec<Entry> {
    entries("/bin/mcpops", &["SessionStart", "PreToolUse", "PostToolUse"])
}

fn edited(text: Option<&str>, wanted: &[Entry]) -> Option<String> {
    rewrite(text, "claude", wanted).unwrap().text
}

/// Installs, updates to another binary with other events, and uninstalls.
#[track_caller]
fn assert_comes_back(text: Option<&str>) {
    let first = edited(text, &ours());
    assert!(!rewrite(first.as_deref(), "claude", &ours()).unwrap().has_changes());
    assert_eq!(installed(first.as_deref().unwrap(), "claude").unwrap().len(), 3);
    assert_eq!(edited(first.as_deref(), &[]).as_deref(), text, "{first:?}");
    let second = edited(first.as_deref(), &entries("/opt/mcpops", &["PreToolUse", "SessionEnd"]));
    assert_eq!(edited(second.as_deref(), &[]).as_deref(), text, "{second:?}");
}

#[test]
fn a_missing_or_empty_file_comes_back() {
    assert_comes_back(None);
    for text in ["", "\n", " \r\n", "// mine\n", "{}", "{}\n", "{} \n", "{ }", "{\n}\n", "{ \n}", "{/* mine */}"] {
        assert_comes_back(Some(text));
    }
}

proptest! {
    #[test]
    fn every_layout_comes_back(
        gaps in prop::collection::vec(
            prop::sample::select(&["", "", " ", "\n", " \n  ", "\n\t", "\r\n    ", " // a, b\n", "/* , */"][..]),
            16,
        ),
        template in prop::sample::select(&[
            r#"~{~"model"~:~"x"~}~"#,
            r#"~{~"hooks":~{~}~,~"model":"x"~}~"#,
            r#"{~"hooks":{~"PreToolUse":[~]~,~"PostToolUse":[~]~}~}"#,
            r#"{~"hooks":{~"PreToolUse":[~THEIRS~]~,~"PostToolUse":[~],~"Stop":[~THEIRS,~THEIRS~]~}~}"#,
            r#"{~"hooks":1,~"hooks":{~"SessionStart":[~{"hooks":[~]}~]~}~}"#,
        ][..]),
    ) {
        let text: String = template.split('~').zip(gaps).flat_map(|(part, gap)| [part, gap]).collect();
        assert_comes_back(Some(&text.replace("THEIRS", THEIRS)));
    }
}

#[test]
fn only_our_hooks_leave_a_file_that_was_edited_and_formatted_again() {
    let theirs: Value = THEIRS.parse().unwrap();
    let mut settings: Value = edited(None, &ours()).unwrap().parse().unwrap();
    settings["hooks"]["PreToolUse"].as_array_mut().unwrap().push(theirs.clone());
    settings["hooks"]["PostToolUse"][0]["hooks"].as_array_mut().unwrap().push(theirs["hooks"][0].clone());
    settings["model"] = json!("x");
    let left = json!({"hooks": {"PreToolUse": [theirs], "PostToolUse": [{"hooks": theirs["hooks"]}]}, "model": "x"});
    for text in [format!("{settings}"), format!("{settings:#}")] {
        let rewrite = rewrite(Some(&text), "claude", &[]).unwrap();
        assert_eq!(rewrite.text.unwrap().parse::<Value>().unwrap(), left);
        assert!(rewrite.moves_others);
    }
}

#[test]
fn comments_beside_our_hooks_stay() {
    let group = ours()[1].group();
    let text =
        format!("{{\"hooks\": {{\"PreToolUse\": [{THEIRS} /* a, b */, // c\n{group}], \"Stop\": [{group} /* d */]}}}}");
    let left = format!("{{\"hooks\": {{\"PreToolUse\": [{THEIRS} /* a, b */ // c\n], \"Stop\": [ /* d */]}}}}");
    assert_eq!(edited(Some(&text), &[]), Some(left));
}

#[test]
fn a_similar_command_is_not_ours() {
    for command in [
        "mcpops hook claude 2>/dev/null || true",
        "/bin/mcpops hook claude",
        "/bin/other hook claude 2>/dev/null || true",
        "/bin/mcpops hook claude | tee log 2>/dev/null || true",
    ] {
        let text = json!({"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": command}]}]}});
        assert_comes_back(Some(&text.to_string()));
    }
}

#[test]
fn hooks_of_the_wrong_shape_are_named() {
    for (text, cause) in [(r#"{"hooks": []}"#, "not an object"), (r#"{"hooks": {"PreToolUse": {}}}"#, "not a list")] {
        assert!(rewrite(Some(text), "claude", &ours()).unwrap_err().to_string().contains(cause));
        assert_eq!(edited(Some(text), &[]).as_deref(), Some(text));
    }
}
