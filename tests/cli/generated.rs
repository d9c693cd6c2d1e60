//! The completions, the man page and the example config, as the binary prints them.

use crate::support::{Sandbox, assert_mentions, output};

/// Every command that `--help` lists below this one, as the words that reach it.
fn commands(sandbox: &Sandbox, path: &str) -> Vec<String> {
    let help = sandbox.run(&path.split_whitespace().chain(["--help"]).collect::<Vec<_>>()).success().stdout;
    let rows = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names =
        rows.filter_map(|row| row.strip_prefix("  ")?.split(' ').next()).filter(|name| !["", "help"].contains(name));
    let paths = names.map(|name| format!("{path} {name}"));
    paths.flat_map(|path| [commands(sandbox, &path), vec![path]].concat()).collect()
}

#[test]
fn the_man_page_covers_every_command_and_no_hidden_one() {
    let sandbox = Sandbox::new();
    let page = sandbox.run(&["man"]).success().stdout;
    let mut covered: Vec<&str> =
        page.lines().filter_map(|line| line.strip_prefix(".SS \"mcpops")?.strip_suffix('"')).collect();
    let mut listed = commands(&sandbox, "");
    covered.sort_unstable();
    listed.sort_unstable();
    assert_eq!(covered, listed);
    assert!(covered.contains(&" review lift"));
    assert_mentions(&page, &[r"\-\-max\-iterations", r"\-\-state\-dir", r"mcpops purge client_a \-\-dry\-run"]);
}

#[test]
fn completions_offer_commands_and_flags_but_no_hidden_ones() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = sandbox.run(&["completions", shell]).success().stdout;
        assert_mentions(&script, &["rollback", "root-cause", "state-dir"]);
        assert!(!script.contains("retry-of") && !script.contains("model-api"), "{shell}");
    }
}

#[test]
fn the_example_config_loads_as_printed_and_switched_on() {
    let sandbox = Sandbox::new();
    for edit in ["", r"s/^#\([^ ]\)/\1/"] {
        let script = format!(r#""$0" config --example | sed '{edit}' >c.toml && "$0" --config c.toml review gates"#);
        let gates = output(&mut sandbox.script(&script)).success().stdout;
        assert_eq!(gates.contains("update_product"), !edit.is_empty(), "{gates}");
    }
}

#[test]
fn a_broken_config_or_a_closed_pipe_does_not_fail_them() {
    let sandbox = Sandbox::new();
    sandbox.config("broken");
    for args in [&["man"][..], &["completions", "zsh"], &["config", "--example"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended = sandbox.command(args).stdout(writer).output().unwrap();
        assert!(ended.status.success() && ended.stderr.is_empty(), "{args:?}: {ended:?}");
    }
}
