//! The names that other systems give to the fields of an incident.

use serde_json::Value;

use super::prose_dates::{first_date, is_clock, zone_of_label};
use super::{Fields, dates};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Id,
    Title,
    Description,
    Time,
    /// When the incident ended.
    End,
    Severity,
    Status,
    /// A yes, a no or a time, in place of a status.
    Resolved,
    Category,
    Session,
    Server,
    Tenant,
    RecoverySeconds,
}

/// Each field's keys, as `plain` spells them. If a record has several, the earliest in this list wins.
#[rustfmt::skip]
const SYNONYMS: [(Field, &[&str]); 13] = [
    (Field::Id, &["id", "incidentid", "incidentnumber", "incidentno", "number", "issuekey", "key", "ticket", "ticketid",
        "alertid", "ref", "reference", "uuid", "fingerprint"]),
    (Field::Title, &["title", "incidenttitle", "summary", "subject", "shortdescription", "headline", "heading", "name",
        "incidentname", "alertname"]),
    (Field::Description, &["message", "msg", "description", "desc", "externaldesc", "symptom", "incident", "details", "text", "body"]),
    (Field::Time, &["time", "timestamp", "datetime", "date", "ts", "startedat", "startsat", "starttime", "startdate",
        "started", "start", "startedon", "begin", "began", "beganat", "begintime", "occurredat", "occurred", "detectedat",
        "detected", "openedat", "opened", "createdat", "createdon", "created", "createddate", "createdtime", "syscreatedon",
        "activeat", "reportedat",
        "reported", "triggeredat", "eventtime", "incidentdate", "incidenttime", "dateopened", "dateandtime", "when", "at"]),
    (Field::End, &["resolvedat", "resolvedon", "resolvedwhen", "resolvedtime", "resolveddate", "dateresolved", "timeresolved",
        "resolutiondate", "endedat", "endsat", "endat", "endtime", "timeend", "enddate", "ended", "end", "closedat", "closedon",
        "closedtime", "closeddate", "dateclosed", "recoveredat", "restoredat", "finishedat"]),
    (Field::Severity, &["severity", "sev", "severitylevel", "priority", "prio", "level", "urgency", "criticality", "impact"]),
    (Field::Status, &["status", "state", "incidentstatus", "incidentstate", "currentstatus", "newstate"]),
    (Field::Resolved, &["resolved", "isresolved", "closed"]),
    (Field::Category, &["category", "type", "kind", "incidenttype", "class", "classification"]),
    (Field::Session, &["session", "sessionid", "agentsession", "sessionname", "runid"]),
    (Field::Server, &["server", "mcpserver", "servername", "service", "servicename", "component"]),
    (Field::Tenant, &["tenant", "tenantid", "customer", "customerid", "client", "account", "organization", "organisation", "org"]),
    (Field::RecoverySeconds, &["recoveryseconds"]),
];

/// Words for an incident that may stand before a synonym, as in `outage_start`.
const SUBJECTS: [&str; 9] =
    ["incident", "outage", "downtime", "impact", "disruption", "event", "alert", "issue", "problem"];
/// Keys of nested objects that hold more of the same incident's fields.
const SECTIONS: [&str; 10] =
    ["incident", "fields", "annotations", "labels", "payload", "data", "attributes", "metadata", "details", "context"];
const WRAPPERS: [&str; 10] =
    ["incidents", "items", "data", "results", "result", "records", "alerts", "issues", "events", "entries"];

/// `Created At (UTC)` becomes `createdat`.
fn plain(key: &str) -> String {
    key.chars().take_while(|c| *c != '(').filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

pub fn field_of(key: &str) -> Option<Field> {
    meaning(key).map(|(field, _)| field)
}

/// The field that a key gives, and the key's rank among those that give it. A bare synonym ranks before all others.
fn meaning(key: &str) -> Option<(Field, (bool, usize))> {
    let look_up = |name: &str, is_qualified| {
        SYNONYMS
            .iter()
            .find_map(|(field, names)| Some((*field, (is_qualified, names.iter().position(|known| *known == name)?))))
    };
    let key = plain(key);
    let key = key.strip_suffix("utc").unwrap_or(&key);
    look_up(key, false).or_else(|| look_up(SUBJECTS.iter().find_map(|subject| key.strip_prefix(subject))?, true))
}

/// Each key that gives the field, with its value, the best first.
fn candidates(fields: &Fields, field: Field) -> Vec<(&str, String)> {
    let is_section = |(key, value): &(&String, &Value)| value.is_object() && SECTIONS.contains(&plain(key).as_str());
    let nested = fields.iter().filter(is_section).filter_map(|(_, value)| value.as_object()).flatten();
    let own = fields.iter().filter(|entry| !is_section(entry)).map(|entry| (false, entry));
    let mut found: Vec<_> = own
        .chain(nested.map(|entry| (true, entry)))
        .filter_map(|(is_nested, (key, value))| {
            let (_, rank) = meaning(key).filter(|(given, _)| *given == field)?;
            Some(((is_nested, rank), key.as_str(), text_of(value, field)?))
        })
        .collect();
    found.sort_by_key(|(rank, ..)| *rank);
    found.into_iter().map(|(_, key, text)| (key, text)).collect()
}

fn text_of(value: &Value, field: Field) -> Option<String> {
    match value {
        Value::Null => None,
        // Python writes `NaN` for a missing value.
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty() && text != "NaN"),
        Value::Array(items) => text_of(items.first()?, field),
        Value::Object(inner) => {
            let id = matches!(field, Field::Session | Field::Tenant).then_some("id");
            // ServiceNow gives a code as the `value` of a state or a priority.
            let shown = matches!(field, Field::Status | Field::Severity).then_some("display_value");
            let mut labels = id.into_iter().chain(shown).chain(["name", "summary", "value", "state", "id"]);
            labels.find_map(|label| text_of(inner.get(label)?, field))
        }
        other => Some(other.to_string()),
    }
}

pub fn get(fields: &Fields, field: Field) -> Option<String> {
    candidates(fields, field).into_iter().next().map(|(_, text)| text)
}

/// The severity. An `impact` counts only if it is a level, and not a sentence whose numbers would be taken for ranks.
pub fn severity(fields: &Fields) -> Option<String> {
    let is_level = |text: &str| {
        let lead = text.split(['-', '(']).next().unwrap_or_default();
        lead.split_whitespace().count() <= if lead.starts_with(|c: char| c.is_ascii_digit()) { 1 } else { 2 }
    };
    let mut all = candidates(fields, Field::Severity);
    all.retain(|(key, text)| !plain(key).ends_with("impact") || is_level(text));
    // ServiceNow, whose title is a `short_description`, ranks by priority and leaves its severity at 3.
    let is_unused = all.first().is_some_and(|(_, text)| matches!(text.as_str(), "3" | "3 - Low"))
        && fields.keys().any(|key| plain(key) == "shortdescription");
    let priority = all.iter().find(|(key, _)| is_unused && plain(key) == "priority");
    priority.or(all.first()).map(|(_, text)| keyword(text))
}

/// A time of day with its record's `timezone`, if it has no zone of its own. A zone that is named after a place is
/// added although it cannot be read, since the time would be wrong without it.
pub fn with_zone(fields: &Fields, time: &str) -> Option<String> {
    let zone = fields.iter().find(|(key, _)| matches!(plain(key).as_str(), "timezone" | "tz"))?.1.as_str()?.trim();
    let zone = if zone == "Etc/UTC" { "UTC" } else { zone };
    let has_zone = |text: &str| dates::parse(text, |_| None).is_ok();
    let is_place = zone.split_once('/').is_some_and(|(area, _)| area.len() > 1);
    Some(format!("{time} {zone}"))
        .filter(|whole| time.contains(':') && !has_zone(time) && (is_place || has_zone(whole)))
}

/// The text of `Field::Time` or `Field::End`. It joins a date and a time of day that stand apart, and adds the zone of a
/// key such as `Time (UTC)`.
pub fn time(fields: &Fields, field: Field) -> Option<String> {
    let mut all = candidates(fields, field);
    // A bare `date` may be the day of writing, and `created` the time of the report.
    let is_whole_start = |(key, text): &(&str, String)| {
        let key = plain(key);
        let is_start = SUBJECTS.iter().filter_map(|it| key.strip_prefix(it)).any(|rest| rest.starts_with("start"));
        is_start && first_date(text).is_some() && dates::parse(text, dates::in_utc).is_ok()
    };
    all.sort_by_cached_key(|candidate| !is_whole_start(candidate));
    let dated = all.iter().find(|(_, text)| !is_clock(text));
    let (key, text) = dated.or(all.first())?;
    let clock = all.iter().find(|(_, other)| is_clock(other) && !text.contains(':'));
    let zone = zone_of_label(key).or_else(|| zone_of_label(clock?.0));
    let parts = [Some(text.as_str()), clock.map(|(_, clock)| clock.as_str()), zone];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
}

/// A severity or status in lower case, without a full stop, and with full-width letters made plain.
pub fn keyword(text: &str) -> String {
    let narrow = |c: char| match c {
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(u32::from(c) - 0xfee0).unwrap_or(c),
        c => c,
    };
    text.trim_end_matches('.').chars().map(narrow).flat_map(char::to_lowercase).collect()
}

pub fn is_incident(fields: &Fields) -> bool {
    [Field::Id, Field::Title, Field::Description, Field::Time].into_iter().any(|field| get(fields, field).is_some())
}

/// The key under which an export holds its incidents. An incident's own list of events is not one.
pub fn wrapper(fields: &Fields) -> Option<String> {
    // Grafana's webhook has a title of its own, beside the `receiver` and `alerts` of Alertmanager's.
    let is_webhook = fields.contains_key("receiver") && fields.get("alerts").is_some_and(|it| it.get(0).is_some());
    let is_named = || !is_webhook && [Field::Id, Field::Title].into_iter().any(|field| get(fields, field).is_some());
    let wraps = |(key, value): &(&String, &Value)| match value {
        Value::Array(_) | Value::Null | Value::Object(_) if plain(key) == "incidents" => true,
        Value::Array(items) => match items.first() {
            Some(first) => first.as_object().is_some_and(is_incident) && !is_named(),
            None => WRAPPERS.contains(&plain(key).as_str()) && !is_named(),
        },
        Value::Object(_) => WRAPPERS.contains(&plain(key).as_str()) && !is_incident(fields),
        _ => false,
    };
    let rank = |key: &str| WRAPPERS.iter().position(|known| *known == plain(key)).unwrap_or(WRAPPERS.len());
    // The cap keeps an object of very many lists from costing the square of their number.
    fields.iter().take(64).filter(wraps).map(|(key, _)| key).min_by_key(|key| rank(key)).cloned()
}
