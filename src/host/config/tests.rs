use proptest::prelude::*;

use super::*;
use crate::host::Host;
use crate::host::claude::Claude;
use crate::host::codex::Codex;
use crate::host::cursor::Cursor;
use crate::host::gemini::Gemini;
use crate::host::vs_code::VsCode;

fn file(host: &'static dyn Host, bytes: impl Into<Vec<u8>>) -> ConfigFile {
    ConfigFile::parse(&Place { host, path: "config".into() }, bytes.into()).unwrap()
}

fn tap() -> Tap {
    Tap { binary: "/bin/mcpops".into(), forwarded: vec!["CODEX_HOME"], ..Tap::default() }
}

/// Also checks that wrapping again changes nothing, and that unwrapping restores every byte.
#[track_caller]
fn wrapped(host: &'static dyn Host, bytes: &[u8]) -> String {
    let original = file(host, bytes);
    let text = wrap(&original, &tap()).unwrap().text;
    let edited = file(host, original.with_mark(&text));
    assert!(edited.servers().iter().all(|server| server.launch().unwrap().is_tapped()), "{text}");
    assert_eq!(wrap(&edited, &tap()).unwrap().text, text);
    let restored = unwrap(&edited).unwrap().text;
    assert_eq!(restored, original.text());
    assert_eq!(edited.with_mark(&restored), bytes);
    text
}

#[test]
fn new_words_follow_the_layout_around_them() {
    let before = "{\"servers\": {\r\n\t\"a\": {\r\n\t\t\"command\": \"x\"\r\n\t}}}";
    let after = "\"command\": \"/bin/mcpops\",\r\n\t\t\"args\": [\"wrap\", \"--name\", \"a\", \"--\", \"x\"]\r\n\t}";
    assert!(wrapped(&VsCode, before.as_bytes()).contains(after));
}

#[test]
fn every_toml_layout_comes_back_byte_for_byte() {
    let layouts = [
        "[mcp_servers.a]\ncommand = 'C:\\x' # why\n[mcp_servers.a.env]\nA = 'b'\n",
        "[mcp_servers.\"a b\"]\r\nargs = [\r\n  # first\r\n  'y',\r\n]\r\ncommand = 'x'",
        "[mcp_servers.a]\ncommand = 'x'\nargs = []\nenv_vars = []\n",
        "[mcp_servers.a]\ncommand = 'x'\nenv_vars = ['CODEX_HOME']\n",
        "[mcp_servers.a]\nenv_vars = ['A']\ncommand = 'x'\n",
        "mcp_servers.a.command = 'x'\nmcp_servers.b.command = 'y'",
        "[mcp_servers]\n-a = { command = 'x' }\nb = {command='x',args=['--']}",
    ];
    for layout in layouts {
        assert!(wrapped(&Codex, layout.as_bytes()).contains("CODEX_HOME"));
    }
}

#[test]
fn a_byte_order_mark_and_crlf_are_kept() {
    let json = "\u{feff}{\"mcpServers\": {\r\n\"café\": {\"command\": \"x\"}}}\r\n";
    let toml = "\u{feff}[mcp_servers.'café']\r\ncommand = 'x'\r\n";
    for (host, text) in [(&Cursor as &dyn Host, json), (&Codex, toml)] {
        assert!(wrapped(host, text.as_bytes()).contains("\"--name\", \"café\""));
    }
}

#[test]
fn a_file_that_is_not_utf8_is_refused_with_the_fix() {
    let text = "{\"mcpServers\": {\"café\": {\"command\": \"x\"}}}";
    let marked = format!("\u{feff}{text}");
    let files: [Vec<u8>; 3] = [
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        text.chars().map(|c| c as u8).collect(),
    ];
    for bytes in files {
        let error = ConfigFile::parse(&Place { host: &Cursor, path: "config".into() }, bytes).unwrap_err();
        assert!(error.to_string().contains("save it as UTF-8"), "{error}");
    }
}

#[test]
fn a_file_that_the_first_release_wrapped_is_restored() {
    let config = |server: &str| format!("\u{feff}{{\"mcpServers\": {{\r\n\"café\": {{{server}}}}}}}\r\n");
    let released = config(r#""command": "/bin/mcpops", "args": ["wrap", "--name", "café", "--", "x"]"#);
    let released = file(&Cursor, released);
    assert_eq!(released.with_mark(&unwrap(&released).unwrap().text), config(r#""command": "x""#).as_bytes());
}

#[test]
fn a_file_that_its_host_reformatted_is_still_unwrapped() {
    let text = wrapped(&Claude, br#"{"mcpServers":{"a":{"command":"x","args":[]},"b":{"command":"x","args":["y"]}}}"#);
    let pretty = |text: &str| format!("{:#}", text.parse::<serde_json::Value>().unwrap());
    let restored = unwrap(&file(&Claude, pretty(&text))).unwrap().text;
    assert_eq!(restored, pretty(r#"{"mcpServers":{"a":{"command":"x","args":[]},"b":{"command":"x","args":["y"]}}}"#));
}

#[test]
fn servers_that_a_tap_would_break_are_left_alone() {
    let servers = [
        r#"{"type": "http", "url": "https://h.test"}"#,
        r#"{"httpUrl": "https://h.test", "command": "x"}"#,
        r#"{"command": "npx -y server"}"#,
        r#"{"command": "x", "args": [8080]}"#,
        r#"{"command": "x", "args": null}"#,
        r#"{"command": "x", "sandboxEnabled": true}"#,
        r#"{"command": "x", "experimental_environment": "remote"}"#,
        "null",
    ];
    for server in servers {
        let rewrite = wrap(&file(&VsCode, format!(r#"{{"servers": {{"a": {server}}}}}"#)), &tap()).unwrap();
        assert!(matches!(rewrite.verdicts[..], [(_, Verdict::LeftAlone(_))]), "{server}");
    }
}

#[test]
fn a_tap_written_by_hand_is_neither_doubled_nor_removed() {
    let text = r#"{"mcpServers": {"a": {"command": "mcpops", "args": ["wrap", "--tenant", "t", "--", "x"]}}}"#;
    let by_hand = file(&Gemini, text);
    assert_eq!([wrap(&by_hand, &tap()).unwrap().text, unwrap(&by_hand).unwrap().text], [text, text]);
}

#[test]
fn a_string_that_javascript_cut_short_does_not_spoil_the_file() {
    let text = br#"{"history": "\ud83d", "mcpServers": {"\ud83d\ude00\\ud83d": {"command": "x"}}}"#;
    assert!(wrapped(&Claude, text).contains("\"--name\", \"\u{1f600}\\\\ud83d\""));
}

#[test]
fn a_write_since_the_read_is_never_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let place = Place { host: &Cursor, path: folder.path().join("mcp.json") };
    std::fs::write(&place.path, "{}").unwrap();
    let read = ConfigFile::read(&place).unwrap();
    std::fs::write(&place.path, "{ }").unwrap();
    assert!(read.replace("{\"ours\": 1}").unwrap_err().to_string().contains("just changed it"));
    assert_eq!(std::fs::read_to_string(&place.path).unwrap(), "{ }");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

proptest! {
    #[test]
    fn any_json_layout_comes_back_byte_for_byte(
        gaps in prop::collection::vec("( |\n  |\r\n\t|/\\* c \\*/| // c\n){0,2}", 8),
        arguments in prop::sample::select(vec![None, Some(""), Some(r#""--", "\u00e9""#), Some(r#""y","#)]),
        arguments_come_first: bool,
    ) {
        let [a, b, c, d, e, f, g, h] = &gaps[..] else { unreachable!() };
        let mut members = vec![format!(r#"{a}"command"{b}:{c}"\/bin\/x"{d}"#)];
        members.extend(arguments.map(|words| format!(r#"{e}"args":[{f}{words}{g}]{h}"#)));
        if arguments_come_first {
            members.reverse();
        }
        wrapped(&VsCode, format!(r#"{{"servers":{{"a":{{{}}}}}}}"#, members.join(",")).as_bytes());
    }
}
