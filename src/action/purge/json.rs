//! The `json` cache: the members of one object or array. Every byte of the other members stays as it is.

use std::io::ErrorKind;
use std::ops::Range;

use anyhow::Context as _;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{Holdings, MAX_SAMPLES, Place, Subject};
use crate::config::{JsonCache, bounded};
use crate::domain::id::TenantId;
use crate::store::foreign;
use crate::wire::tenancy::mentions;

/// It is edited in memory, where it takes several times its size.
const MAX_BYTES: u64 = 256 * bounded::MIB;

pub struct Index<'a>(pub &'a JsonCache);

struct Member<'a> {
    /// Absent in an array.
    key: Option<String>,
    raw: &'a str,
}

impl Member<'_> {
    /// Its key, and its value if that is a string.
    fn texts(&self) -> impl Iterator<Item = String> {
        self.key.clone().into_iter().chain(serde_json::from_str(self.raw).ok())
    }

    fn names_any(&self, ids: &[TenantId]) -> bool {
        self.texts().any(|text| ids.iter().any(|id| points_at(&text, id.as_str())))
    }

    fn label(&self) -> String {
        self.key.clone().unwrap_or_else(|| crate::domain::text::prefix(self.raw, 40).to_owned())
    }
}

/// The id itself, or a path with the id as a segment or as its file's stem.
fn points_at(text: &str, id: &str) -> bool {
    let file = text.rsplit(['/', '\\']).next().unwrap_or(text);
    let is_extension = |end: &str| end.starts_with(|c: char| c.is_ascii_alphabetic());
    text.split(['/', '\\']).any(|segment| segment == id)
        || file.rsplit_once('.').is_some_and(|(stem, end)| stem == id && is_extension(end))
}

/// Such as a UUID, and unlike `default`.
fn looks_like_id(text: &str) -> bool {
    text.len() >= 8 && text.contains(|c: char| c.is_ascii_digit()) && !text.contains(['.', ' '])
}

struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<Member<'de>>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let entries = std::iter::from_fn(|| map.next_entry::<String, &RawValue>().transpose());
        entries.map(|entry| entry.map(|(key, raw)| Member { key: Some(key), raw: raw.get() })).collect()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let elements = std::iter::from_fn(|| list.next_element::<&RawValue>().transpose());
        elements.map(|element| element.map(|raw| Member { key: None, raw: raw.get() })).collect()
    }
}

fn span(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

/// What the text holds of the subject, how many members can go, and the text without them.
fn edit(text: &str, container: &[String], subject: &Subject) -> anyhow::Result<(Holdings, u64, String)> {
    let members_of = |raw| serde_json::Deserializer::from_str(raw).deserialize_any(Members);
    let root: &RawValue = serde_json::from_str(text.trim_start_matches('\u{feff}')).context("it is not valid JSON")?;
    let mut raw = root.get();
    for key in container {
        // Of two members with one key, the cache reads the last.
        let member = members_of(raw)?.into_iter().rfind(|member| member.key.as_ref() == Some(key));
        raw = member.with_context(|| format!("it has no container {key:?}"))?.raw;
    }
    let is_mentioned = |text: &str| subject.names.iter().any(|name| mentions(text.as_bytes(), name.as_str()));
    let (mut holdings, mut removed, mut kept) = (Holdings::default(), 0, Vec::new());
    let whole = span(text, raw);
    let mut cursor = whole.start + 1;
    for member in members_of(raw)? {
        let end = span(text, member.raw).end;
        let chunk = &text[cursor..end];
        let chunk = chunk.trim_start().strip_prefix(',').unwrap_or(chunk);
        cursor = end;
        if !member.names_any(&subject.names) {
            if is_mentioned(chunk) && holdings.warnings.len() < MAX_SAMPLES {
                holdings.warnings.push(format!("member {} mentions the tenant, and stays.", member.label()));
            }
            kept.push(chunk);
            continue;
        }
        holdings.add(|| member.label(), chunk.len() as u64);
        let ids = member.texts().filter(|text| looks_like_id(text)).filter_map(|text| text.parse().ok());
        holdings.revealed.extend(ids.filter(|id| !subject.names.contains(id)));
        if member.names_any(&subject.others) {
            holdings.contested.get_or_insert_with(|| member.label());
            kept.push(chunk);
        } else {
            removed += 1;
        }
    }
    if is_mentioned(&text[..whole.start]) || is_mentioned(&text[whole.end..]) {
        holdings.warnings.push("the file mentions the tenant outside the container, and that stays.".to_owned());
    }
    Ok((holdings, removed, format!("{}{}{}", &text[..=whole.start], kept.join(","), &text[cursor..])))
}

#[cfg(any(test, fuzzing))]
pub fn index_without(text: &str, tenant: &str) -> Option<String> {
    let subject = Subject { names: vec![tenant.parse().ok()?], others: Vec::new() };
    Some(edit(text, &[], &subject).ok()?.2)
}

impl Index<'_> {
    /// A cache may not have written its index yet, but a missing folder is a cache that is down.
    fn read(&self) -> anyhow::Result<Option<String>> {
        let file = &self.0.file;
        match bounded::read(file, MAX_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound && file.parent().is_some_and(|up| up.is_dir()) => {
                Ok(None)
            }
            bytes => {
                let bytes = bytes.with_context(|| format!("cannot read {}", file.display()))?;
                String::from_utf8(bytes).map(Some).context("it is not UTF-8")
            }
        }
    }
}

impl Place for Index<'_> {
    fn name(&self) -> String {
        format!("{} ({})", self.0.name, self.0.file.display())
    }

    fn unit(&self) -> Option<&'static str> {
        Some("member")
    }

    fn scan(&self, subject: &Subject) -> anyhow::Result<Holdings> {
        match self.read()? {
            Some(text) => Ok(edit(&text, &self.0.container, subject)?.0),
            None => Ok(Holdings { warnings: vec!["there is no such file.".to_owned()], ..Holdings::default() }),
        }
    }

    fn erase(&self, subject: &Subject, erased: &mut dyn FnMut(u64)) -> anyhow::Result<()> {
        let Some(text) = self.read()? else { return Ok(()) };
        let (_, removed, edited) = edit(&text, &self.0.container, subject)?;
        if removed == 0 {
            return Ok(());
        }
        foreign::replace(&self.0.file.canonicalize()?, text.as_bytes(), edited.as_bytes())?;
        erased(removed);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_container_is_purged_where_the_cache_reads_it() {
        let subject = Subject { names: vec!["a".parse().unwrap()], others: Vec::new() };
        let edited = edit(r#"{"all":{"b":1},"all":{"a":1,"b":2}}"#, &["all".to_owned()], &subject).unwrap().2;
        assert_eq!(edited, r#"{"all":{"b":1},"all":{"b":2}}"#);
    }

    #[test]
    fn what_stays_keeps_its_bytes() {
        let cases = [
            ("\u{feff}{\r\n \"a\": 1 ,\r\n \"b\": 1.50e3\r\n}\r\n", "\u{feff}{\r\n \"b\": 1.50e3\r\n}\r\n"),
            (r#"{"z":"ab.json","default":"x/a.json","b":{"a":1}}"#, r#"{"z":"ab.json","b":{"a":1}}"#),
            (r#"["a", "a.1", "a/x"]"#, r#"[ "a.1"]"#),
            (r#"{"a":1,"a":2}"#, "{}"),
        ];
        for (before, after) in cases {
            assert_eq!(index_without(before, "a").unwrap(), after);
        }
    }
}
