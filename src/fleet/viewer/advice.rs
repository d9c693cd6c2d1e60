//! Rewrites the commands that a machine suggests, for a person who types them on another machine.

const START: &str = "`mcpops ";

/// The commands that refuse or ignore `--fleet`. Any other gets it, so a new read command needs no entry.
const WITHOUT_FLEET_FLAG: [&str; 17] = [
    "classify",
    "completions",
    "config",
    "demo",
    "doctor",
    "hook",
    "install",
    "machines",
    "man",
    "meter",
    "proxy",
    "prune",
    "review gates",
    "run",
    "uninstall",
    "watch",
    "wrap",
];

/// Adds `--fleet` to each suggested command that takes it. Without the flag, the command could hit a local session of
/// the same name.
pub fn with_fleet_flag(text: &str) -> String {
    let mut pieces = text.split(START);
    let mut rewritten = pieces.next().unwrap_or_default().to_owned();
    for command in pieces {
        let flag = if takes_fleet_flag(command) { "--fleet " } else { "" };
        rewritten.extend([START, flag, command]);
    }
    rewritten
}

/// `command` starts at the word after `mcpops`.
fn takes_fleet_flag(command: &str) -> bool {
    let is_named = |name: &&str| command.strip_prefix(name).is_some_and(|rest| rest.starts_with([' ', '`']));
    command.starts_with(|first: char| first.is_ascii_lowercase()) && !WITHOUT_FLEET_FLAG.iter().any(is_named)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_that_takes_the_flag_gets_it() {
        for command in [
            "kill job",
            "release job",
            "hold job",
            "extend job",
            "recover job --task TEXT",
            "rollback job",
            "review",
            "review approve ID",
            "preflight crm --accept",
            "purge acme",
            "sessions --all",
            "incidents",
            "export job",
            "writes job",
            "servers",
            "tail",
        ] {
            assert_eq!(
                with_fleet_flag(&format!("try `mcpops {command}`.")),
                format!("try `mcpops --fleet {command}`.")
            );
        }
    }

    #[test]
    fn other_commands_and_other_text_stay() {
        let kept =
            "mcpops kill; `mcpops doctor`, `mcpops run --meter on`, `mcpops review gates`, `mcpops --fleet audit`";
        assert_eq!(with_fleet_flag(&format!("{kept}, `mcpops audit`")), format!("{kept}, `mcpops --fleet audit`"));
    }
}
