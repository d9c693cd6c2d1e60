//! One name's pattern as a regular expression.
//!
//! A tenant's id is literal, and matches whole: a wildcard beside it never takes a letter, digit, `_` or `-` next to
//! it.

use regex::bytes::Regex;

use crate::config::TENANT_PLACEHOLDER;

const NO_ID_CHARACTER: &str = r"[^\w\-]";
pub const ANY_BYTES: &str = r"(?s-u:.)*";

/// The pieces of the pattern around each id, as expressions. `star` is what a `*` before the first id may take.
pub fn pieces(pattern: &str, star: &str) -> Vec<String> {
    let pieces: Vec<&str> = pattern.split(TENANT_PLACEHOLDER).collect();
    let translate = |(index, piece): (usize, &&str)| {
        let (follows_id, precedes_id) = (index > 0, index + 1 < pieces.len());
        let star = if follows_id { ANY_BYTES } else { star };
        let after_lead = if follows_id { piece.trim_start_matches(['*', '?']) } else { piece };
        let middle = if precedes_id { after_lead.trim_end_matches(['*', '?']) } else { after_lead };
        let lead = &piece[..piece.len() - after_lead.len()];
        let trail = &after_lead[middle.len()..];
        let lead = beside_id(lead, star, |rest| format!("{NO_ID_CHARACTER}{rest}"));
        let trail = beside_id(trail, star, |rest| format!("{rest}{NO_ID_CHARACTER}"));
        format!("{lead}{}{trail}", wildcards(middle, star))
    };
    pieces.iter().enumerate().map(translate).collect()
}

pub fn whole(expression: &str) -> Result<Regex, regex::Error> {
    Regex::new(&format!("^(?:{expression})$"))
}

/// Translates a run of wildcards beside the id. The character that touches the id must not be one that ids contain.
fn beside_id(run: &str, star: &str, with_boundary: impl Fn(&str) -> String) -> String {
    match run {
        "" => String::new(),
        _ if run.contains('?') => with_boundary(&wildcards(&run.replacen('?', "", 1), star)),
        _ => format!("(?:{})?", with_boundary(star)),
    }
}

fn wildcards(glob: &str, star: &str) -> String {
    let translate = |c: char| match c {
        '*' => star.to_owned(),
        '?' => "(?s:.)".to_owned(),
        c => regex::escape(c.encode_utf8(&mut [0; 4])),
    };
    glob.chars().map(translate).collect()
}
