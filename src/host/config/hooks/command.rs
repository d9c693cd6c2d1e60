//! The shell command by which a host starts `mcpops hook`.

use crate::host::config::server::{self, Launch};

/// Hosts block the call when a hook exits with 2, as an older mcpops does. Gemini CLI also blocks it when a missing
/// binary makes the shell print an error. A denial is JSON on stdout, so it is not affected.
const NEVER_FAILS: &str = " 2>/dev/null || true";

/// `options` are flags and their values.
pub fn command(binary: &str, host: &str, options: &[(&str, String)]) -> String {
    let options = options.iter().flat_map(|(flag, value)| [*flag, value.as_str()]);
    let words = [binary, "hook", host].into_iter().chain(options);
    // A word with `$` is in single quotes. Hosts expand `$NAME` even there, so the quotes are closed after the sign.
    shell_words::join(words).replace('$', "$''") + NEVER_FAILS
}

/// The words of a command, if it has the form that [`command`] gives for this host.
pub fn parse(command: &str, host: &str) -> Option<Launch> {
    let words = shell_words::split(command.strip_suffix(NEVER_FAILS)?).ok()?;
    let [program, verb, name, options @ ..] = words.as_slice() else { return None };
    let is_location = |option: &[String]| matches!(option, [flag, _] if flag == "--state-dir" || flag == "--config");
    let is_ours = server::is_mcpops_path(program) && verb == "hook" && name == host;
    (is_ours && options.chunks(2).all(is_location)).then_some(Launch(words))
}
