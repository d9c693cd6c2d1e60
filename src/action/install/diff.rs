//! A change as people are shown it: each server's command line before and after, with secrets masked.
//!
//! No line of the file is quoted, so environments, headers and comments cannot reach the screen at all.

use crate::domain::view::plan::Line;
use crate::host::config::{Change, Launch};
use crate::wire::redact::{MASK, is_secret_key, redact_command};

/// Short flags that commonly take a password, a key or a token.
const SECRET_FLAGS: [&str; 5] = ["-p", "-k", "-t", "-a", "--pat"];
const SHORTEST_OPAQUE: usize = 16;

pub fn lines(label: &str, change: &Change) -> Vec<Line> {
    let mut lines =
        vec![format!("@@ {label}"), format!("- {}", shown(&change.before)), format!("+ {}", shown(&change.after))];
    if let Some(forwarding) = change.forwarding {
        let sign = if change.after.is_tapped() { '+' } else { '-' };
        lines.push(format!("{sign} {}: {}", forwarding.list, forwarding.variable));
    }
    lines.extend(change.reason.iter().map(|reason| format!("unwrapped, because {reason}")));
    lines.into_iter().map(Line::Item).collect()
}

fn shown(launch: &Launch) -> String {
    let own_words = launch.server_start().unwrap_or(0);
    let (tap, server) = launch.0.split_at(own_words);
    let words = tap.iter().cloned().chain(masked(server));
    let quote =
        |word: String| if word.contains(char::is_whitespace) || word.is_empty() { format!("'{word}'") } else { word };
    words.map(quote).collect::<Vec<_>>().join(" ")
}

/// Masks more than is masked in stored traffic, since the reader only needs to recognise the server.
fn masked(words: &[String]) -> Vec<String> {
    let mut masked = redact_command(words);
    for (index, word) in masked.iter_mut().enumerate() {
        let flag = index.checked_sub(1).map_or("", |before| words[before].as_str());
        let takes_secret =
            SECRET_FLAGS.contains(&flag) || flag.starts_with('-') && !flag.contains('=') && is_secret_key(flag);
        *word = if takes_secret && !word.starts_with('-') { MASK.to_owned() } else { masked_word(word) };
    }
    masked
}

fn masked_word(word: &str) -> String {
    // In a variable, a header, a flag's value, a script or JSON, all but the start may be secret.
    let value = word.find(['=', ':', '{', ' ']);
    match value.map(|at| word.split_at(at)) {
        Some((scheme, rest)) if rest.starts_with("://") => {
            let (authority, path) =
                rest[3..].split_at(rest[3..].find(['/', '?', '#', ';', ' ']).unwrap_or(rest.len() - 3));
            let host = authority.rsplit('@').next().filter(|_| !path.contains('@')).unwrap_or_default();
            let hides_more = path.len() > 1 || host != authority;
            if hides_more { format!("{scheme}://{host}/{MASK}") } else { word.to_owned() }
        }
        Some((start, rest)) => format!("{}{}{MASK}", masked_word(start), &rest[..1]),
        None if is_opaque(word) => MASK.to_owned(),
        None => word.to_owned(),
    }
}

/// Whether the word looks like a generated token: long, with digits, and neither a path nor a package's name.
fn is_opaque(word: &str) -> bool {
    let is_path = word.starts_with(['/', '.', '~', '@', '$']);
    let is_mixed = word.contains(|c: char| c.is_ascii_digit()) && !word.contains('@');
    !is_path && word.len() >= SHORTEST_OPAQUE && is_mixed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_secret_in_a_command_line_is_shown() {
        let cases = [
            "docker run -e ANYTHING=HIDDEN image",
            "bridge --header 'X-Team: HIDDEN' --header=X-Team:HIDDEN",
            "bridge https://h.test/s/HIDDEN/mcp https://h.test?v=HIDDEN",
            "db postgres://app:HIDDEN@db.test postgres://app:HIDDEN/x@db.test/x",
            "sh -c 'login HIDDEN && serve'",
            "server --api-key HIDDEN -p HIDDEN -token HIDDEN 0a1b2c3dHIDDEN4e5f",
            r#"server --config '{"team":"HIDDEN"}'"#,
        ];
        for case in cases {
            let shown = shown(&Launch(shell_words::split(case).unwrap()));
            assert!(!shown.contains("HIDDEN") && shown.contains(MASK), "{shown}");
        }
    }

    #[test]
    fn an_everyday_command_line_is_shown_whole() {
        let line =
            "npx -y @modelcontextprotocol/server-filesystem@2026.8.31 /srv/docs2026/team-handbook https://h.test";
        assert_eq!(shown(&Launch(shell_words::split(line).unwrap())), line);
    }
}
