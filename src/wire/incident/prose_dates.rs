//! Finds dates and zones inside other text, such as a heading, a file's name or a column's label. `dates` reads them.

use std::sync::LazyLock;

use regex::Regex;

static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let month = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?";
    let (year, day, any) = (r"(?:19|20)\d\d", r"(?:0[1-9]|[12]\d|3[01])", r"\d\d?(?:st|nd|rd|th)?");
    let dates = [
        format!(r"{year}[-/._]?(?:0[1-9]|1[0-2])[-/._]?{day}"),
        format!(r"{month}[ _-]{any},?[ _-]{year}"),
        format!(r"{any}[ _-](?:of )?{month},?[ _-]{year}"),
        format!(r"\d\d?[-/.]\d\d?[-/.]{year}"),
    ];
    let clock = r"(?:t|,? |,? at )\d\d?:\d\d(?::\d\d)?(?: ?[ap]m\b)?(?:z\b|[+-]\d\d:?\d\d\b| (?-i:ZONE)\b)?"
        .replace("ZONE", ZONE);
    regex(&format!(r"(?i)(?:^|[^\d])((?:{})(?:{clock})?)(?:[^\d]|$)", dates.join("|")))
});
/// Whatever looks like a zone. `dates` refuses those that it does not know, so that their times are not taken as local.
const ZONE: &str = r"(?:UTC|GMT)(?: ?[+-]\d\d?(?::?\d\d)?)?|[A-Z]{1,3}T";
static LABEL_ZONE: LazyLock<Regex> =
    LazyLock::new(|| regex(&format!(r"(?:\(|\b(?i:in|are) \**)({ZONE})\b|(?i:(utc))\)?$")));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// The first whole date in the text, with its time of day if one follows.
pub fn first_date(text: &str) -> Option<&str> {
    Some(DATE.captures(text)?.get(1)?.as_str())
}

/// The zone that a label such as `Time (UTC)`, `start_utc` or `All times in CET` names.
pub fn zone_of_label(label: &str) -> Option<&str> {
    LABEL_ZONE.captures(label)?.iter().skip(1).flatten().next().map(|zone| zone.as_str())
}

/// Whether the text is a time of day with no date.
pub fn is_clock(text: &str) -> bool {
    text.split_once(':').is_some_and(|(hour, _)| hour.len() <= 2) && text.len() <= 18
}
