//! Patterns with a tenant in them, and how certain a match is.
//!
//! `*` and `?` stay within a name, and `**` crosses folders. A match is uncertain when a wildcard before the id took
//! text that could be another owner's id, or when the name also reads as that of a longer id.

mod glob;
#[cfg(test)]
mod tests;

use regex::bytes::Regex;

use super::Subject;
use super::ids::{SEPARATORS, is_extensions, is_opaque};
use crate::config::{PathPattern, TENANT_PLACEHOLDER};
use crate::domain::id::TenantId;

const AFTER_WILDCARD: &str = "what comes before the id may name another owner";
const LONGER_ID: &str = "the id may be the start of a longer one";
/// What a `*` before the id may take in a certain match: nothing, or a word that is nobody's id.
const NO_OWNER: &str = "(?:caches?|tenants?|prod|production|staging|v[0-9]+)?";

/// Whether a path or key belongs to one of a matcher's tenants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Claim<'a> {
    None,
    /// Holds the reason why the match is uncertain.
    Uncertain(&'static str),
    Certain(&'a TenantId),
}

impl<'a> Claim<'a> {
    fn or_stronger(self, other: Claim<'a>) -> Claim<'a> {
        match (self, other) {
            (Claim::None, _) | (Claim::Uncertain(_), Claim::Certain(_)) => other,
            _ => self,
        }
    }
}

enum Segment {
    AnyFolders,
    /// A name before the one with the id. `plain` matches when no wildcard took a possible id.
    Before {
        any: Regex,
        plain: Regex,
    },
    Owner(Owner),
    After(Regex),
}

/// The first name in a pattern that holds the id.
struct Owner {
    any: Regex,
    /// The whole name, when no wildcard before the id took a possible id. Its one group is the id.
    plain: Regex,
    head: Regex,
    tail: Regex,
    has_wildcard_after: bool,
}

struct Compiled {
    segments: Vec<Segment>,
    /// The pattern ended in `/**`, so it matches only folders.
    wants_folder: bool,
}

pub struct Matcher {
    patterns: Vec<Compiled>,
    tenants: Vec<TenantId>,
}

/// How far one pattern has got along a path.
#[derive(Clone, Copy, PartialEq)]
struct Progress<'a> {
    pattern: usize,
    segment: usize,
    /// The claim that a full match would be. `None` while neither the id nor a doubt has been met.
    claim: Claim<'a>,
}

/// The state of matching after some names of a path.
pub struct Position<'a> {
    /// The strongest claim on this path or on a folder above it.
    pub claim: Claim<'a>,
    open: Vec<Progress<'a>>,
}

impl Position<'_> {
    /// Whether this path matches, or anything below it can.
    pub fn leads_on(&self) -> bool {
        self.claim != Claim::None || !self.open.is_empty()
    }
}

impl Matcher {
    /// The subject's matcher, and that of the other known tenants.
    pub fn for_paths(patterns: &[PathPattern], subject: &Subject) -> Result<(Matcher, Matcher), regex::Error> {
        let patterns = patterns.iter().map(|PathPattern(pattern)| {
            let stem = pattern.trim_end_matches('/').trim_end_matches("/**");
            (stem.split('/').filter(|part| !part.is_empty() && *part != ".").collect(), stem != pattern)
        });
        Matcher::pair(&patterns.collect::<Vec<_>>(), subject)
    }

    /// As `for_paths`, for keys, which are one name each.
    pub fn for_keys(patterns: &[&str], subject: &Subject) -> Result<(Matcher, Matcher), regex::Error> {
        Matcher::pair(&patterns.iter().map(|pattern| (vec![*pattern], false)).collect::<Vec<_>>(), subject)
    }

    fn pair(patterns: &[(Vec<&str>, bool)], subject: &Subject) -> Result<(Matcher, Matcher), regex::Error> {
        let matcher = |tenants: &[TenantId]| {
            let mut tenants = tenants.to_vec();
            // When one id is a prefix of another, the longer one must match first.
            tenants.sort_by_key(|id| std::cmp::Reverse(id.as_str().len()));
            let ids = tenants.iter().map(|id| regex::escape(id.as_str())).collect::<Vec<_>>().join("|");
            let compile = |(names, wants_folder): &(Vec<&str>, bool)| {
                Ok(Compiled { segments: segments(names, &ids)?, wants_folder: *wants_folder })
            };
            let patterns = patterns.iter().filter(|_| !tenants.is_empty()).map(compile).collect::<Result<_, _>>()?;
            Ok(Matcher { patterns, tenants })
        };
        Ok((matcher(&subject.names)?, matcher(&subject.others)?))
    }

    pub fn root(&self) -> Position<'_> {
        let start = |pattern| Progress { pattern, segment: 0, claim: Claim::None };
        Position { claim: Claim::None, open: (0..self.patterns.len()).map(start).collect() }
    }

    /// The position of an entry in the folder at `from`.
    pub fn step<'a>(&'a self, from: &Position<'a>, name: &[u8], is_plain_file: bool) -> Position<'a> {
        let mut next = Position { claim: from.claim, open: Vec::new() };
        if matches!(from.claim, Claim::Certain(_)) {
            return next;
        }
        let mut keep_open = |progress| {
            if !next.open.contains(&progress) {
                next.open.push(progress);
            }
        };
        for &Progress { pattern, segment: start, claim } in &from.open {
            let Compiled { segments, wants_folder } = &self.patterns[pattern];
            let doubted = claim.or_stronger(Claim::Uncertain(AFTER_WILDCARD));
            for (at, segment) in segments.iter().enumerate().skip(start) {
                let claim = match segment {
                    Segment::AnyFolders => {
                        keep_open(Progress { pattern, segment: at, claim: doubted });
                        continue;
                    }
                    Segment::Before { plain, .. } if plain.is_match(name) => claim,
                    Segment::Before { any, .. } if any.is_match(name) => doubted,
                    Segment::Owner(owner) if owner.any.is_match(name) => match claim {
                        Claim::None => self.claim_on_name(owner, name, is_plain_file),
                        doubt => doubt,
                    },
                    Segment::After(any) if any.is_match(name) => claim,
                    _ => break,
                };
                if at + 1 < segments.len() {
                    keep_open(Progress { pattern, segment: at + 1, claim });
                } else if !(*wants_folder && is_plain_file) {
                    next.claim = next.claim.or_stronger(claim);
                }
                break;
            }
        }
        next
    }

    /// The claim on a file or folder, by its path below the root.
    pub fn claim_on_path<'a>(&'a self, names: &[&[u8]], is_plain_file: bool) -> Claim<'a> {
        let step = |from, (at, name): (usize, &&[u8])| self.step(&from, name, is_plain_file && at + 1 == names.len());
        names.iter().enumerate().fold(self.root(), step).claim
    }

    pub fn matches_key(&self, key: &[u8]) -> bool {
        self.owners().any(|owner| owner.any.is_match(key))
    }

    pub fn claim_on_key(&self, key: &[u8]) -> Claim<'_> {
        let claims =
            self.owners().filter(|owner| owner.any.is_match(key)).map(|owner| self.claim_on_name(owner, key, true));
        claims.fold(Claim::None, Claim::or_stronger)
    }

    fn owners(&self) -> impl Iterator<Item = &Owner> {
        self.patterns.iter().flat_map(|pattern| &pattern.segments).filter_map(|segment| match segment {
            Segment::Owner(owner) => Some(owner),
            _ => None,
        })
    }

    /// The claim on a name that `owner.any` matches.
    fn claim_on_name(&self, owner: &Owner, name: &[u8], may_have_extension: bool) -> Claim<'_> {
        let id = owner.plain.captures(name).and_then(|groups| groups.get(1));
        let found =
            id.and_then(|id| Some((id, self.tenants.iter().find(|it| it.as_str().as_bytes() == id.as_bytes())?)));
        let Some((id, tenant)) = found else { return Claim::Uncertain(AFTER_WILDCARD) };
        if !owner.has_wildcard_after || is_opaque(tenant.as_str()) {
            return Claim::Certain(tenant);
        }
        // A longer id counts if any pattern of the cache would then match the name.
        let field = name[id.end()..].split(|byte| SEPARATORS.contains(&char::from(*byte))).next().unwrap_or_default();
        let ends_longer_id = |length: usize| {
            let more = String::from_utf8_lossy(&field[..length]);
            let (head, tail) = (&name[..id.start()], &name[id.end() + length..]);
            let is_no_id = more.ends_with(['.', ' ']) || may_have_extension && is_extensions(&more);
            !is_no_id && self.owners().any(|owner| owner.tail.is_match(tail) && owner.head.is_match(head))
        };
        if (1..=field.len()).any(ends_longer_id) { Claim::Uncertain(LONGER_ID) } else { Claim::Certain(tenant) }
    }
}

/// Compiles a pattern's names. `ids` is a regex alternation of the tenants' ids.
fn segments(names: &[&str], ids: &str) -> Result<Vec<Segment>, regex::Error> {
    let owner_at = names.iter().position(|name| name.contains(TENANT_PLACEHOLDER)).unwrap_or(names.len());
    let any_id = format!("(?:{ids})");
    let segment = |(at, name): (usize, &&str)| {
        let (any, plain) = (glob::pieces(name, glob::ANY_BYTES), glob::pieces(name, NO_OWNER));
        let (whole, tail) = (glob::whole(&any.join(&any_id))?, any[1..].join(&any_id));
        Ok(match at.cmp(&owner_at) {
            _ if *name == "**" => Segment::AnyFolders,
            std::cmp::Ordering::Less => Segment::Before { any: whole, plain: glob::whole(&plain[0])? },
            std::cmp::Ordering::Equal => Segment::Owner(Owner {
                any: whole,
                plain: glob::whole(&format!("{}({ids}){tail}", plain[0]))?,
                head: glob::whole(&any[0])?,
                tail: glob::whole(&tail)?,
                has_wildcard_after: name.split_once(TENANT_PLACEHOLDER).is_some_and(|(_, it)| it.contains(['*', '?'])),
            }),
            std::cmp::Ordering::Greater => Segment::After(whole),
        })
    };
    names.iter().enumerate().map(segment).collect()
}

#[cfg(any(test, fuzzing))]
pub fn claims_key(pattern: &str, tenant: &str, key: &[u8]) -> bool {
    let subject = Subject { names: tenant.parse().into_iter().collect(), ..Subject::default() };
    Matcher::for_keys(&[pattern], &subject).is_ok_and(|(ours, _)| ours.claim_on_key(key) != Claim::None)
}
