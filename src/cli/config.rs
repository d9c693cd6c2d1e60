//! `mcpops config`.

use std::io::{self, Write};
use std::process::ExitCode;

/// The example config. A comment in it starts with `# `, and a disabled setting with `#` alone.
const EXAMPLE: &str = include_str!("../../data/example-config.toml");

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops config --example > config.toml")]
pub struct Args {
    /// Print every section and key, commented out, with its meaning and its default
    #[arg(long, required = true)]
    example: bool,
}

pub fn run() -> anyhow::Result<ExitCode> {
    io::stdout().write_all(EXAMPLE.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::EXAMPLE;
    use crate::config::{Config, ConfigPath};
    use crate::console::Launch;
    use crate::domain::event::policy::Policy;

    fn settings() -> Vec<&'static str> {
        let is_setting = |rest: &&str| !rest.is_empty() && !rest.starts_with(' ');
        EXAMPLE.lines().filter_map(|line| line.strip_prefix('#').filter(is_setting)).collect()
    }

    #[test]
    fn as_printed_it_sets_nothing() {
        assert_eq!(EXAMPLE.parse::<toml::Table>().unwrap(), toml::Table::new());
    }

    #[test]
    fn switched_on_it_loads_and_its_profile_shows_the_defaults() {
        let config = Config::parse(&settings().join("\n"), Path::new("/etc/mcpops.toml")).unwrap();
        assert_eq!(config.policy("unattended").unwrap(), Policy::unattended());
        Launch::configure(&config, None, false).unwrap();
    }

    /// An unknown key makes the parser list those that the table takes.
    #[test]
    fn it_shows_every_key_of_every_section() {
        let lines = settings();
        let shown: Vec<&str> = lines.iter().flat_map(|line| line.split(['[', ']', '.', ' '])).collect();
        let table_starts = (1..=lines.len()).filter(|next| lines[next - 1].starts_with('['));
        let mut missing = Vec::new();
        for start in std::iter::once(0).chain(table_starts) {
            let text = [&lines[..start], &["unheard_of = 'f5'"], &lines[start..]].concat().join("\n");
            let Err(error) = ConfigPath::resolving(Path::new("/etc/mcpops.toml"), || toml::from_str::<Config>(&text))
            else {
                assert_eq!(lines[start - 1], "[console.keys]", "this table takes any key");
                continue;
            };
            let valid = error.message().split('`').skip(3).step_by(2);
            missing.extend(valid.filter(|key| !shown.contains(key)).map(str::to_owned));
        }
        assert!(missing.is_empty(), "data/example-config.toml lacks {missing:?}");
    }
}
