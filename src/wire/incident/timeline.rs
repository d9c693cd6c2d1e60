//! When a postmortem's timeline starts.

use super::keys::{self, Field};
use super::prose_dates::{first_date, is_clock, zone_of_label};

/// The time of the timeline's first entry, as it is written, with the zone that the text above it names.
///
/// A timeline is a table whose first column is a time, or a list under a heading with that word. `day` completes an
/// entry that has only a time of day.
pub fn start(lines: &[&str], day: Option<&str>) -> Option<String> {
    let (mut is_timeline, mut zone, mut day) = (false, None, day);
    for (index, line) in lines.iter().enumerate() {
        let entry = if is_table_header(lines, index) {
            let label = cells(line).next().unwrap_or_default();
            let label_alone = label.split(" in ").next().unwrap_or_default();
            let first_row = lines.get(index + 2).filter(|row| row.starts_with('|'));
            let is_timed =
                keys::field_of(label_alone) == Some(Field::Time) && cells(line).nth(1).and_then(first_date).is_none();
            zone = zone_of_label(label).or(zone);
            first_row.filter(|_| is_timed).and_then(|row| cells(row).next())
        } else if line.starts_with('#') {
            let is_named = line.to_lowercase().contains("timeline");
            // A timeline of several days has a heading for each.
            let date = first_date(line).filter(|_| is_timeline || is_named);
            (is_timeline, day) = (is_named || date.is_some(), date.or(day));
            zone = zone_of_label(line).filter(|_| is_timeline).or(zone);
            None
        } else {
            zone = zone_of_label(line).filter(|_| line.to_lowercase().contains("all times")).or(zone);
            let item = line.trim_start_matches(|c: char| c.is_whitespace() || "-+*_`[".contains(c));
            first_date(item).filter(|date| is_timeline && item.starts_with(date))
        };
        let time = match entry {
            Some(clock) if is_clock(clock) => format!("{} {clock}", day.filter(|day| !day.contains(':'))?),
            Some(entry) => first_date(entry).unwrap_or(entry).to_owned(),
            None => continue,
        };
        // A zone that the entry names itself comes first, and wins.
        return Some(zone.map_or(time.clone(), |zone| format!("{time} {zone}")));
    }
    None
}

/// Whether the line is a table's header, which a row such as `|---|:--|` follows.
pub fn is_table_header(lines: &[&str], index: usize) -> bool {
    let is_rule = |line: &&str| line.contains('|') && line.contains('-') && line.chars().all(|c| "|-: ".contains(c));
    lines[index].contains('|') && lines.get(index + 1).is_some_and(is_rule)
}

fn cells(row: &str) -> impl Iterator<Item = &str> {
    row.trim_matches('|').split('|').map(|cell| cell.trim_matches(|c: char| c.is_whitespace() || "*_`".contains(c)))
}
