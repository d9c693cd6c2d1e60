//! The `command` cache: an argument list, run with no shell, once for each of the tenant's names.

use std::time::Duration;

use anyhow::ensure;

use super::{Holdings, Place, Subject};
use crate::config::{CommandCache, TENANT_PLACEHOLDER};
use crate::domain::text::prefix;
use crate::net;

const TIMEOUT: Duration = Duration::from_secs(300);

pub struct Command<'a>(pub &'a CommandCache);

fn run_for_each(words: &[String], subject: &Subject, role: &str) -> anyhow::Result<()> {
    for name in subject.names.iter().map(|name| name.as_str()) {
        let is_option = name.starts_with('-') && words.iter().any(|word| word.starts_with(TENANT_PLACEHOLDER));
        ensure!(!is_option, "{name} would be read as an option; write the argument as --tenant={TENANT_PLACEHOLDER}");
        let words: Vec<String> = words.iter().map(|word| word.replace(TENANT_PLACEHOLDER, name)).collect();
        let output = net::command::run(&words, b"", TIMEOUT)?;
        let said = prefix(output.stderr.trim(), 200);
        ensure!(output.status == 0, "its {role} command exited with {} for {name}: {said}", output.status);
    }
    Ok(())
}

impl Place for Command<'_> {
    fn name(&self) -> String {
        format!("{} (command)", self.0.name)
    }

    fn unit(&self) -> Option<&'static str> {
        None
    }

    fn erase(&self, subject: &Subject, _: &mut dyn FnMut(u64)) -> anyhow::Result<()> {
        run_for_each(&self.0.command.0, subject, "purge")
    }

    fn verify(&self, subject: &Subject) -> anyhow::Result<Option<Holdings>> {
        self.0
            .verify
            .as_ref()
            .map(|words| run_for_each(&words.0, subject, "verify").map(|()| Holdings::default()))
            .transpose()
    }
}
