//! One row of a price table, and the choice of the row that applies.

use std::collections::{BTreeMap, HashMap};

use chrono::NaiveDate;
use serde::{Deserialize, Deserializer, Serialize, de::Error};

use super::names;
use crate::wire::usage::Billable;

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Rate(f64);

impl TryFrom<f64> for Rate {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Rate, Self::Error> {
        let is_plausible = (0.0..=1e6).contains(&dollars);
        is_plausible.then_some(Rate(dollars)).ok_or("a rate is US dollars per million tokens, from 0 to 1000000")
    }
}

/// How many times the standard rates a service tier costs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Multiple(pub f64);

impl TryFrom<f64> for Multiple {
    type Error = &'static str;

    fn try_from(times: f64) -> Result<Multiple, Self::Error> {
        (0.0..=1e3).contains(&times).then_some(Multiple(times)).ok_or("a tier costs from 0 to 1000 times the rates")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rates {
    pub models: Vec<String>,
    /// The first day, in UTC, on which the row holds.
    #[serde(default, deserialize_with = "day", skip_serializing_if = "Option::is_none")]
    pub from: Option<NaiveDate>,
    /// The row holds for the whole of a request whose prompt has more tokens than this.
    pub above: Option<u64>,
    pub input: Rate,
    pub output: Rate,
    pub cache_read: Option<Rate>,
    pub cache_write: Option<Rate>,
    pub cache_write_long: Option<Rate>,
    /// The multiple of these rates on a service tier, where it is not the usual one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tiers: BTreeMap<String, Multiple>,
    /// Whether the model is too old or too unusual to guide the price of an unknown one.
    #[serde(default)]
    pub outlier: bool,
    /// Whether the rates are an estimate that no price list confirms.
    #[serde(default)]
    pub estimate: bool,
}

/// Reads a TOML date, quoted or not.
fn day<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<NaiveDate>, D::Error> {
    let text = match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text,
        other => other.to_string(),
    };
    text.parse().map(Some).map_err(|_| D::Error::custom("write the day as YYYY-MM-DD"))
}

impl Rates {
    pub fn dollars(&self, billable: &Billable) -> f64 {
        let tokens = billable.tokens;
        let cache_write = self.cache_write.unwrap_or(self.input);
        let long_writes = billable.long_cache_write.min(tokens.cache_write);
        let items = [
            (tokens.input, self.input),
            (tokens.output, self.output),
            (tokens.cache_read, self.cache_read.unwrap_or(self.input)),
            (tokens.cache_write - long_writes, cache_write),
            (long_writes, self.cache_write_long.unwrap_or(cache_write)),
        ];
        items.iter().map(|(tokens, rate)| *tokens as f64 * rate.0).sum::<f64>() / 1e6
    }
}

pub struct Table(HashMap<String, Vec<Rates>>);

impl Table {
    pub fn new(rows: Vec<Rates>) -> Table {
        let mut by_model: HashMap<String, Vec<Rates>> = HashMap::new();
        for mut row in rows {
            for model in std::mem::take(&mut row.models) {
                by_model.entry(names::key(&model)).or_default().push(row.clone());
            }
        }
        Table(by_model)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn models(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The row that applies: the newest that holds, and among those the one for the longest prompts.
    pub fn rates(&self, model: &str, billable: &Billable, day: NaiveDate) -> Option<&Rates> {
        let holds = |row: &&Rates| row.from <= Some(day) && row.above < Some(billable.prompt_tokens());
        self.0.get(model)?.iter().filter(holds).max_by_key(|row| (row.from, row.above))
    }
}
