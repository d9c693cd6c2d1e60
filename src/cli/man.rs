//! `mcpops man`: one page for every command, made from the same definitions as `--help`.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Inline, Roff, bold, roman};

use super::TERMS;

const SUMMARY: &str = "mcpops - a console and guards for AI agents that use MCP servers";

pub const ENVIRONMENT: [(&str, &str); 6] = [
    ("MCPOPS_CONFIG", "The config file, unless --config is given."),
    ("MCPOPS_STATE_DIR", "The state directory, unless --state-dir is given."),
    ("MCPOPS_SESSION", "The session that a tap or a hook joins. `mcpops run` sets it for its agent."),
    ("MCPOPS_BRIEF", "The path of the brief. mcpops sets it for an agent that is retried or resumed."),
    ("MCPOPS_LOG", "How much mcpops logs on stderr: off, error, warn, info, debug or trace."),
    ("NO_COLOR", "If it is set, the console uses no colour."),
];

const FILES: [(&str, &str); 2] = [
    ("~/.config/mcpops/config.toml", "The optional config. `mcpops config --example` prints every key."),
    ("~/.local/state/mcpops", "Sessions, incidents and the audit log. It must be on a local filesystem."),
];

const EXIT_STATUSES: [(&str, &str); 5] = [
    ("0", "Success."),
    ("1", "A check failed, or an action was refused."),
    ("2", "The command line or the config has a mistake."),
    ("124", "`run`: the agent was killed or reached a limit, or the model API kept rejecting its conversation."),
    ("other", "`run` and `wrap` exit with the status of the command that they started."),
];

pub fn run(mcpops: &Command) -> anyhow::Result<ExitCode> {
    let mut page = Vec::new();
    let source = format!("mcpops {}", mcpops.get_version().unwrap_or_default());
    Roff::new()
        .control("TH", ["MCPOPS", "1", "\"\"", &source])
        // A flag must not be hyphenated, and a long one cannot be justified.
        .control("nh", [])
        .control("ad", ["l"])
        .control("SH", ["NAME"])
        .text([roman(SUMMARY)])
        .control("SH", ["SYNOPSIS"])
        .text([usage(mcpops.clone())])
        .to_writer(&mut page)?;
    let man = Man::new(mcpops.clone());
    man.render_description_section(&mut page)?;
    let terms: Vec<_> = TERMS.lines().filter_map(|line| line.trim().split_once("  ")).collect();
    list("TERMS", &terms).to_writer(&mut page)?;
    man.render_options_section(&mut page)?;
    examples(mcpops).control("SH", ["COMMANDS"]).to_writer(&mut page)?;
    write_commands(mcpops, mcpops.get_name(), &mut page)?;
    list("ENVIRONMENT", &ENVIRONMENT).to_writer(&mut page)?;
    list("FILES", &FILES).to_writer(&mut page)?;
    list("EXIT STATUS", &EXIT_STATUSES).to_writer(&mut page)?;
    io::stdout().write_all(&page)?;
    Ok(ExitCode::SUCCESS)
}

fn write_commands(parent: &Command, path: &str, page: &mut Vec<u8>) -> io::Result<()> {
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set() && command.get_name() != "help") {
        let path = format!("{path} {}", command.get_name());
        // Building it apart from its parent declares its own deferred arguments, but not the global ones.
        let mut alone = command.clone().bin_name(&path).disable_help_flag(true);
        alone.build();
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        let mut heading = Roff::new();
        heading.control("SS", [path.as_str()]).text([roman(about)]).control("PP", []).text([usage(alone.clone())]);
        heading.to_writer(page)?;
        let mut options = Vec::new();
        Man::new(alone.clone()).render_options_section(&mut options)?;
        // The options belong to the command's subsection, so their own heading is removed.
        write!(page, "{}", String::from_utf8_lossy(&options).replace(".SH OPTIONS\n", ""))?;
        examples(&alone).to_writer(page)?;
        write_commands(&alone, &path, page)?;
    }
    Ok(())
}

fn usage(mut command: Command) -> Inline {
    bold(command.render_usage().to_string().trim_start_matches("Usage: "))
}

fn examples(command: &Command) -> Roff {
    let mut roff = Roff::new();
    roff.control("PP", []).control("nf", []);
    for line in command.get_after_help().map(ToString::to_string).unwrap_or_default().lines() {
        roff.text([roman(line)]);
    }
    roff.control("fi", []);
    roff
}

fn list(title: &str, items: &[(&str, &str)]) -> Roff {
    let mut roff = Roff::new();
    roff.control("SH", [title]);
    for (term, meaning) in items {
        roff.control("TP", []).text([bold(*term)]).text([roman(meaning.trim())]);
    }
    roff
}
