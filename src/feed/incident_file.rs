//! Reads one incident file: Markdown, with YAML front matter.

use std::path::Path;

use anyhow::{Context as _, bail};
use chrono::{DateTime, Local, NaiveDate, NaiveDateTime, NaiveTime};
use serde_json::{Map, Value};

use crate::domain::incident::Incident;
use crate::domain::time::Time;

/// What a file leaves out is taken from its name, its first heading and `modified`.
pub fn parse(text: &str, path: &Path, modified: Time, ours: bool) -> anyhow::Result<Incident> {
    let (fields, body) = split_front_matter(text)?;
    let field = |keys: &[&str]| {
        let value = keys.iter().find_map(|wanted| fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(wanted)))?.1;
        let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
        Some(text).filter(|text| !text.is_empty() && !value.is_null())
    };
    let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let heading =
        || body.lines().find(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#').trim().to_owned());
    Ok(Incident {
        id: field(&["id"]).unwrap_or_else(|| stem.clone()),
        title: field(&["title", "summary"]).or_else(heading).unwrap_or(stem),
        time: field(&["time", "timestamp", "date"]).map_or(Ok(modified), |time| parse_time(&time))?,
        severity: field(&["severity"]).map_or("unknown".to_owned(), |severity| severity.to_lowercase()),
        status: field(&["status"]).map_or("open".to_owned(), |status| status.to_lowercase()),
        category: field(&["category"]),
        session: field(&["session"]),
        server: field(&["server"]),
        tenant: field(&["tenant"]),
        recovery_seconds: field(&["recovery_seconds"]).and_then(|seconds| seconds.parse().ok()),
        path: path.to_owned(),
        ours,
        body: body.trim().to_owned(),
    })
}

fn split_front_matter(text: &str) -> anyhow::Result<(Map<String, Value>, &str)> {
    let Some(rest) = text.trim_start().strip_prefix("---") else { return Ok((Map::new(), text)) };
    let (front, body) = rest.split_once("\n---").context("its front matter has no closing ---")?;
    // People write `title: db: down`, which is not YAML but is clear.
    let line_by_line = || {
        front
            .lines()
            .filter_map(|line| line.split_once(':'))
            .map(|(key, value)| (key.trim().to_owned(), value.into()))
            .collect()
    };
    Ok((serde_saphyr::from_str(front).unwrap_or_else(|_| line_by_line()), body))
}

/// A time with no zone is local.
fn parse_time(text: &str) -> anyhow::Result<Time> {
    if let Ok(time) = text.parse::<DateTime<chrono::FixedOffset>>() {
        return Ok(Time(time.timestamp_millis()));
    }
    let spaced = text.replacen('T', " ", 1);
    let with_time = ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M"]
        .iter()
        .find_map(|format| NaiveDateTime::parse_from_str(&spaced, format).ok());
    let local = with_time.or_else(|| Some(text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN)));
    match local.and_then(|local| local.and_local_timezone(Local).earliest()) {
        Some(time) => Ok(Time(time.timestamp_millis())),
        None => bail!("cannot read the time {text:?}; write it like 2026-12-25T03:04:05Z"),
    }
}
