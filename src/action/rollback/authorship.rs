//! Decides whether an item's current value came from a stashed write. Only then may a rollback replace it.
//!
//! The read that follows a write is no proof by itself, since another person's edit may land just before it.

use serde_json::Value;

use crate::store::stash::{Before, Ending, Fields, Stashed};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Author {
    Agent,
    /// The item has changed since it was read back.
    Other,
    /// It is another person's edit, or the agent's write as the server rewrote it.
    Uncertain,
}

/// Who wrote `current`, which differs from the stashed value. `rewrites` is the stash's setting of that name.
pub fn of(write: &Stashed, current: &Fields, rewrites: bool) -> Author {
    let Before { arguments, fields: old, .. } = &write.before;
    if current.iter().all(|(name, value)| arguments.get(name) == Some(value)) {
        return Author::Agent;
    }
    let Some((ended, read_back)) = write.ended.as_ref().and_then(|ended| Some((ended, ended.fields.as_ref()?))) else {
        return Author::Uncertain;
    };
    if read_back != current {
        // A write that had not landed by then may have landed since, in another form.
        let had_landed = read_back != old || is_no_change(&write.before);
        return if had_landed { Author::Other } else { Author::Uncertain };
    }
    let is_explained = |(name, now): (&String, &Value)| {
        let (Some(sent), Some(old)) = (arguments.get(name), old.get(name)) else { return false };
        // Resembling the sent value proves nothing if the old value resembled it too.
        let resembles = |is_alike: fn(&Value, &Value) -> bool| is_alike(sent, now) && !is_alike(sent, old);
        now == sent || now == old || resembles(is_equivalent) || ended.is_echoed && resembles(is_wrapped_or_cut)
    };
    let is_trusted = rewrites && ended.ending == Ending::Succeeded;
    if is_trusted || current.iter().all(is_explained) { Author::Agent } else { Author::Uncertain }
}

/// Whether a write sent what its item held already.
pub fn is_no_change(before: &Before) -> bool {
    before.fields.iter().all(|(name, old)| before.arguments.get(name).is_some_and(|sent| is_equivalent(sent, old)))
}

/// Whether two values differ only as servers commonly normalise: in spacing, case, order, or a number's form.
fn is_equivalent(one: &Value, other: &Value) -> bool {
    normalised(one) == normalised(other)
}

fn normalised(value: &Value) -> String {
    let sorted = |mut parts: Vec<String>| {
        parts.sort();
        parts.dedup();
        parts
    };
    let text = match value {
        Value::Array(items) => return format!("{:?}", sorted(items.iter().map(normalised).collect())),
        Value::Object(members) => {
            let members = members.iter().map(|(key, value)| format!("{key:?}:{}", normalised(value)));
            return format!("{{{:?}}}", sorted(members.collect()));
        }
        Value::String(text) => text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase(),
        Value::Null => String::new(),
        other => other.to_string(),
    };
    let is_decimal = text.contains('.') && text.parse::<f64>().is_ok() && !text.contains('e');
    if is_decimal { text.trim_end_matches('0').trim_end_matches('.').to_owned() } else { text }
}

/// Whether the stored text has the letters and digits that were sent, with markup around them or their end cut off.
fn is_wrapped_or_cut(sent: &Value, stored: &Value) -> bool {
    let letters = |value: &Value| normalised(value).chars().filter(|c| c.is_alphanumeric()).collect::<String>();
    let (sent, stored) = (letters(sent), letters(stored));
    !sent.is_empty() && !stored.is_empty() && (stored.contains(&sent) || sent.starts_with(&stored))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_differences_of_form_are_equivalent() {
        let alike = json!([[" A\r\nb ", "a b"], ["10.50", 10.5], [10, 10.0], [["b", "A"], ["a", "b"]], [true, "true"]]);
        let different = json!([["a b", "ab"], [10, 100], ["1.5", 15], [-1, 1], ["a.", "a"], [{"a": 1}, {"b": 1}]]);
        for (pairs, expected) in [(alike, true), (different, false)] {
            for pair in pairs.as_array().unwrap() {
                assert_eq!(is_equivalent(&pair[0], &pair[1]), expected, "{pair}");
            }
        }
    }
}
