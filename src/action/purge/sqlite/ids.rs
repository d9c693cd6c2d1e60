//! Conditions that find a tenant's id in a column, however it is stored.

use super::sql::{any, list, literal};
use crate::action::purge::Subject;

/// Whether the value is one of the subject's names.
pub fn is_subject(value: &str, subject: &Subject) -> String {
    let names = list(subject.names.iter().map(|name| literal(name.as_str())));
    let exact = format!("{} IN ({names})", as_text(value));
    let spellings = subject.names.iter().filter_map(|name| uuid(name.as_str())).map(|id| {
        // Another spelling that is known as a tenant of its own stays that tenant's.
        let others = subject.others.iter().filter(|other| uuid(other.as_str()) == Some(id));
        let others = list(others.map(|other| literal(other.as_str())));
        // Microsoft's GUIDs store the first three fields with their bytes reversed.
        let mut guid = id.to_be_bytes();
        for field in [0..4, 4..6, 6..8] {
            guid[field].reverse();
        }
        let guid = u128::from_be_bytes(guid);
        format!(
            "{value} IN (x'{id:032x}', x'{guid:032x}') OR {} = '{id:032x}' AND {} NOT IN ({others})",
            uuid_digits(value),
            as_text(value)
        )
    });
    any(spellings.chain([exact]))
}

/// Whether the value's text holds one of the subject's names anywhere.
pub fn contains_subject(value: &str, subject: &Subject) -> String {
    let text = format!("replace(lower({value}), '-', '')");
    let in_text = |name: &str| format!("instr({text}, replace(lower({}), '-', ''))", literal(name));
    any(subject.names.iter().map(|name| in_text(name.as_str())).chain([is_subject(value, subject)]))
}

pub fn is_uuid(value: &str) -> String {
    let digits = uuid_digits(value);
    any([format!("typeof({value}) = 'blob' AND length({value}) = 16"), format!("length(unhex({digits})) = 16")])
}

/// The value as an id. The column's own affinity or collation would make `007` equal `7`, or `Acme` equal `acme`.
pub fn as_text(value: &str) -> String {
    let whole = format!("CAST({value} AS INTEGER)");
    format!("CAST(iif(typeof({value}) = 'real' AND {value} = {whole}, {whole}, {value}) AS TEXT) COLLATE BINARY")
}

fn uuid_digits(value: &str) -> String {
    format!("replace(replace(trim(lower({value}), '{{}}'), 'urn:uuid:', ''), '-', '')")
}

fn uuid(name: &str) -> Option<u128> {
    let groups: Vec<&str> = name.trim_matches(['{', '}']).split('-').collect();
    let lengths: Vec<usize> = groups.iter().map(|group| group.len()).collect();
    let digits = groups.concat();
    let is_uuid = matches!(lengths[..], [32] | [8, 4, 4, 4, 12]) && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    u128::from_str_radix(&digits, 16).ok().filter(|_| is_uuid)
}
