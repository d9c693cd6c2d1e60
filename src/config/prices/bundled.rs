//! The table in `data/prices.toml`. Parsing all of it takes as long as a whole hook, so the first model that is asked
//! for is looked up in its own rows alone. That needs each row to be one line.

use std::collections::HashMap;
use std::sync::OnceLock;

use chrono::NaiveDate;
use serde::Deserialize;

use super::names;
use super::rates::{Multiple, Rates, Table};

const TEXT: &str = include_str!("../../../data/prices.toml");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bundled {
    pub read_on: NaiveDate,
    pub usd_per_thousand_web_searches: f64,
    pub tiers: HashMap<String, Multiple>,
    pub regions: HashMap<String, Multiple>,
    pub rates: Vec<Rates>,
}

impl Bundled {
    /// The file without its rates.
    pub fn header() -> Bundled {
        Bundled::with_rows(|_| false)
    }

    fn with_rows(is_wanted: impl Fn(&str) -> bool) -> Bundled {
        let is_kept = |line: &&str| !line.trim_start().starts_with('{') || is_wanted(line);
        let lines: Vec<&str> =
            TEXT.lines().filter(|line| !line.trim_start().starts_with('#')).filter(is_kept).collect();
        toml::from_str(&lines.join("\n")).expect("the bundled prices are tested")
    }
}

#[derive(Default)]
pub struct BundledRates {
    first: OnceLock<(String, Table)>,
    all: OnceLock<Table>,
}

impl BundledRates {
    pub fn all(&self) -> &Table {
        self.all.get_or_init(|| Table::new(Bundled::with_rows(|_| true).rates))
    }

    /// A table with at least the rows for every spelling of this model.
    pub fn of_model(&self, model: &str) -> &Table {
        let own_rows = || {
            let spellings: Vec<String> = names::spellings(model).collect();
            let lists_it =
                |row: &str| row.split('"').skip(1).step_by(2).any(|name| spellings.contains(&names::key(name)));
            (model.to_owned(), Table::new(Bundled::with_rows(lists_it).rates))
        };
        let (first, table) = self.first.get_or_init(own_rows);
        if first == model { table } else { self.all() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::usage::Billable;

    #[test]
    fn a_models_own_rows_price_it_as_the_whole_file_does() {
        let (whole, day) = (Table::new(toml::from_str::<Bundled>(TEXT).unwrap().rates), Bundled::header().read_on);
        let mut billable = Billable::default();
        billable.tokens.input = 300_000;
        for model in whole.models().step_by(5) {
            let rates = BundledRates::default();
            assert_eq!(
                rates.of_model(model).rates(model, &billable, day),
                whole.rates(model, &billable, day),
                "{model}"
            );
            assert!(rates.all.get().is_none());
        }
    }
}
