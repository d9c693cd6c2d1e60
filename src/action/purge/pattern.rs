//! Path patterns with a tenant in them, matched one folder at a time.
//!
//! `*` and `?` stay within a name, and `**` crosses folders. A tenant's id is literal, and matches whole: a
//! wildcard beside it never takes a letter, digit, `_` or `-` next to it.

use regex::bytes::Regex;

use crate::config::{PathPattern, TENANT_PLACEHOLDER};
use crate::domain::id::TenantId;

const NO_ID_CHARACTER: &str = r"[^\w\-]";
const ANY_BYTES: &str = r"(?s-u:.)*";

enum Segment {
    AnyFolders,
    Name(Regex),
}

struct Compiled {
    segments: Vec<Segment>,
    /// It ended in `/**`.
    wants_folder: bool,
}

pub struct Matcher(Vec<Compiled>);

/// How far each pattern has got along a path, as (pattern, segment).
#[derive(Clone, Debug, Default)]
pub struct Position(Vec<(usize, usize)>);

impl Position {
    /// Whether anything below this path can match.
    pub fn leads_on(&self) -> bool {
        !self.0.is_empty()
    }
}

impl Matcher {
    pub fn new(patterns: &[PathPattern], tenants: &[TenantId]) -> Result<Matcher, regex::Error> {
        let any_id = any_of(tenants);
        let compile = |PathPattern(pattern): &PathPattern| {
            let stem = pattern.trim_end_matches('/').trim_end_matches("/**");
            let parts = stem.split('/').filter(|part| !part.is_empty() && *part != ".");
            let segments = parts.map(|part| {
                if part == "**" { Ok(Segment::AnyFolders) } else { name_regex(part, &any_id).map(Segment::Name) }
            });
            Ok(Compiled { segments: segments.collect::<Result<_, _>>()?, wants_folder: stem != pattern })
        };
        patterns.iter().filter(|_| !tenants.is_empty()).map(compile).collect::<Result<_, _>>().map(Matcher)
    }

    pub fn root(&self) -> Position {
        Position((0..self.0.len()).map(|pattern| (pattern, 0)).collect())
    }

    /// Whether the entry matches, with all that is below it, and the position inside it.
    pub fn step(&self, from: &Position, name: &[u8], is_plain_file: bool) -> (bool, Position) {
        let (mut matches, mut next) = (false, Vec::new());
        for &(index, start) in &from.0 {
            let Compiled { segments, wants_folder } = &self.0[index];
            for (at, segment) in segments.iter().enumerate().skip(start) {
                let Segment::Name(regex) = segment else {
                    next.push((index, at));
                    continue;
                };
                match (regex.is_match(name), at + 1 == segments.len()) {
                    (true, true) => matches |= !(*wants_folder && is_plain_file),
                    (true, false) => next.push((index, at + 1)),
                    (false, _) => {}
                }
                break;
            }
        }
        next.sort_unstable();
        next.dedup();
        (matches, Position(next))
    }
}

pub fn any_of(tenants: &[TenantId]) -> String {
    let ids: Vec<String> = tenants.iter().map(|tenant| regex::escape(tenant.as_str())).collect();
    format!("(?:{})", ids.join("|"))
}

/// For one name in a path, or a whole key.
pub fn name_regex(part: &str, any_id: &str) -> Result<Regex, regex::Error> {
    let pieces: Vec<&str> = part.split(TENANT_PLACEHOLDER).collect();
    let translate = |(index, piece): (usize, &&str)| {
        let (follows_id, precedes_id) = (index > 0, index + 1 < pieces.len());
        let after_lead = if follows_id { piece.trim_start_matches(['*', '?']) } else { piece };
        let middle = if precedes_id { after_lead.trim_end_matches(['*', '?']) } else { after_lead };
        let lead = &piece[..piece.len() - after_lead.len()];
        let trail = &after_lead[middle.len()..];
        let lead = beside_id(lead, |rest| format!("{NO_ID_CHARACTER}{rest}"));
        let trail = beside_id(trail, |rest| format!("{rest}{NO_ID_CHARACTER}"));
        format!("{lead}{}{trail}", wildcards(middle))
    };
    Regex::new(&format!("^{}$", pieces.iter().enumerate().map(translate).collect::<Vec<_>>().join(any_id)))
}

/// A run of wildcards whose character next to the id is a boundary.
fn beside_id(run: &str, with_boundary: impl Fn(&str) -> String) -> String {
    match run {
        "" => String::new(),
        _ if run.contains('?') => with_boundary(&wildcards(&run.replacen('?', "", 1))),
        _ => format!("(?:{})?", with_boundary(ANY_BYTES)),
    }
}

fn wildcards(glob: &str) -> String {
    let translate = |c: char| match c {
        '*' => ANY_BYTES.to_owned(),
        '?' => "(?s:.)".to_owned(),
        c => regex::escape(c.encode_utf8(&mut [0; 4])),
    };
    glob.chars().map(translate).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, tenant: &str, path: &str) -> bool {
        let matcher = Matcher::new(&[PathPattern(pattern.to_owned())], &[tenant.parse().unwrap()]).unwrap();
        let (mut position, last) = (matcher.root(), path.matches('/').count());
        path.split('/').enumerate().any(|(depth, name)| {
            let matches;
            (matches, position) = matcher.step(&position, name.as_bytes(), depth == last);
            matches
        })
    }

    #[test]
    fn ids_match_whole_and_literally() {
        let cases = [
            ("{tenant}.json", "client_a", "client_a.json", true),
            ("{tenant}.json", "client_a", "client_ab.json", false),
            ("*{tenant}*", "client_a", "v2.client_a.json", true),
            ("*{tenant}*", "client_a", "client_ab.json", false),
            ("*{tenant}*", "client_a", "old-client_a", false),
            ("{tenant}?*", "client_a", "client_ab", false),
            ("{tenant}/**", "client_a", "client_a/x/y", true),
            ("{tenant}/**", "client_a", "client_a", false),
            ("**/{tenant}/*.json", "client_a", "a/b/client_a/x.json", true),
            ("**/{tenant}/*.json", "client_a", "client_a/x.txt", false),
            ("{tenant}.json", "client_*", "client_a.json", false),
            ("{tenant}.json", "a[1]|b", "a[1]|b.json", true),
        ];
        for (pattern, tenant, path, expected) in cases {
            assert_eq!(matches(pattern, tenant, path), expected, "{pattern} for {tenant} on {path}");
        }
    }
}
