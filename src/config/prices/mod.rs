//! What a response costs. Rates come from the config, else from a LiteLLM file, else from `data/prices.toml`.
//!
//! Only `Prices::load` reads the last two, so a process that prices nothing pays nothing.

mod litellm;
mod names;
mod rates;

#[cfg(test)]
mod tests;

#[cfg(any(test, fuzzing))]
pub use self::litellm::parse as parse_litellm;

use std::collections::HashMap;

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use self::rates::{Rates, Table};
use super::{ConfigError, ConfigPath};
use crate::domain::event::usage::Pricing;
use crate::domain::money::Usd;
use crate::domain::time::Time;
use crate::wire::usage::Billable;

/// The config's `[prices]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PriceSettings {
    pub litellm_file: Option<ConfigPath>,
    rates: Vec<Rates>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Bundled {
    read_on: NaiveDate,
    usd_per_thousand_web_searches: f64,
    tiers: HashMap<String, f64>,
    rates: Vec<Rates>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    pub cost: Usd,
    pub pricing: Pricing,
}

pub struct Prices {
    /// The day on which the bundled table was read from its sources.
    pub read_on: NaiveDate,
    /// The price tables. The first that knows a model wins.
    tables: [(Pricing, Table); 3],
    tiers: HashMap<String, f64>,
    usd_per_web_search: f64,
}

impl Prices {
    pub fn load(settings: &PriceSettings) -> anyhow::Result<Prices> {
        let bundled: Bundled = toml::from_str(include_str!("../../../data/prices.toml"))?;
        let from_file = match &settings.litellm_file {
            None => Vec::new(),
            Some(path) => litellm::read(path).map_err(|error| {
                ConfigError::in_file(path, format_args!("{error}; correct the file, or remove prices.litellm_file"))
            })?,
        };
        Ok(Prices {
            read_on: bundled.read_on,
            tables: [
                (Pricing::Config, Table::new(settings.rates.clone())),
                (Pricing::PriceFile, Table::new(from_file)),
                (Pricing::Bundled, Table::new(bundled.rates)),
            ],
            tiers: bundled.tiers,
            usd_per_web_search: bundled.usd_per_thousand_web_searches / 1000.0,
        })
    }

    /// Prices a response. `names` are the model's, best first: as the response gave it, then as the request did.
    pub fn price(&self, names: &[&str], billable: &Billable, at: Time) -> Price {
        let day = at.utc().date_naive();
        let listed = names.iter().find_map(|model| self.listed(model, billable, day));
        let (mut dollars, mut pricing) =
            listed.unwrap_or_else(|| (self.dearest(names.first().unwrap_or(&""), billable, day), Pricing::Fallback));
        if let Some(multiple) = billable.tier.as_ref().and_then(|tier| self.tiers.get(tier.as_str())) {
            dollars *= multiple;
            pricing = Pricing::Fallback;
        }
        dollars += billable.web_searches as f64 * self.usd_per_web_search;
        Price { cost: Usd::from_dollars(dollars).unwrap_or(Usd(u64::MAX)), pricing }
    }

    fn listed(&self, model: &str, billable: &Billable, day: NaiveDate) -> Option<(f64, Pricing)> {
        let spellings = names::spellings(model);
        self.tables.iter().find_map(|(pricing, table)| {
            let rates = spellings.iter().find_map(|model| table.rates(model, billable, day))?;
            Some((rates.dollars(billable), if rates.estimate { Pricing::Fallback } else { *pricing }))
        })
    }

    /// The most that this usage costs on a model of the same line, else of the same maker, else on any.
    fn dearest(&self, model: &str, billable: &Billable, day: NaiveDate) -> f64 {
        let [.., plain] = names::spellings(model);
        // A LiteLLM file lists thousands of resold and unusual models, whose prices say nothing of a family.
        let tables = || self.tables.iter().filter(|(pricing, _)| *pricing != Pricing::PriceFile);
        let is_premium = plain.starts_with("gpt") && plain.split('-').any(|word| word == "pro");
        let dearest_sharing = |words: usize| {
            let relatives = tables().flat_map(|(_, table)| {
                let is_relative = |known: &&str| names::family(known).take(words).eq(names::family(&plain).take(words));
                table.models().filter(is_relative).filter_map(|known| table.rates(known, billable, day))
            });
            relatives
                .filter(|rates| !rates.outlier || is_premium)
                .map(|rates| rates.dollars(billable))
                .fold(0.0, f64::max)
        };
        [2, 1, 0].into_iter().map(dearest_sharing).find(|dollars| *dollars > 0.0).unwrap_or(0.0)
    }
}
