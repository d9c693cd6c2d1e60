//! What a response costs. Rates come from the config, else from a LiteLLM file, else from `data/prices.toml`.
//!
//! Only `Prices::load` reads the last two, so a process that prices nothing pays nothing.

mod bundled;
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

use self::bundled::{Bundled, BundledRates};
use self::rates::{Multiple, Rates, Table};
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    pub cost: Usd,
    pub pricing: Pricing,
}

pub struct Prices {
    /// The day on which the bundled table was read from its sources.
    pub read_on: NaiveDate,
    /// The user's price tables. The first that knows a model wins, and the bundled one comes last.
    tables: [(Pricing, Table); 2],
    bundled: BundledRates,
    tiers: HashMap<String, Multiple>,
    regions: HashMap<String, Multiple>,
    usd_per_web_search: f64,
}

impl Prices {
    pub fn load(settings: &PriceSettings) -> anyhow::Result<Prices> {
        let bundled = Bundled::header();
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
            ],
            bundled: BundledRates::default(),
            tiers: bundled.tiers,
            regions: bundled.regions,
            usd_per_web_search: bundled.usd_per_thousand_web_searches / 1000.0,
        })
    }

    /// Prices a response. `names` are the model's, best first: as the response gave it, then as the request did.
    pub fn price(&self, names: &[&str], billable: &Billable, at: Time) -> Price {
        let day = at.utc().date_naive();
        if !billable.advice.is_empty() {
            let mut own = billable.clone();
            let steps = own.take_advice().into_iter().map(|(model, step)| self.price(&[&model], &step, at));
            return steps.fold(self.price(names, &own, at), |sum, step| Price {
                cost: sum.cost + step.cost,
                pricing: if step.pricing == Pricing::Fallback { step.pricing } else { sum.pricing },
            });
        }
        let free = names::free_variant(names);
        let listed = match free {
            Some(model) => self.listed(model, billable, day),
            None => names.iter().find_map(|model| self.listed(model, billable, day)),
        };
        let (mut dollars, mut pricing) = match listed {
            Some((rates, pricing)) => (rates.dollars(billable), pricing),
            None if free.is_some() => (0.0, Pricing::Bundled),
            None => (self.dearest(names.first().unwrap_or(&""), billable, day), Pricing::Fallback),
        };
        // The user's own rates are final, and a price file has a row for each of Bedrock's regions.
        let of_bedrock = || names.iter().find_map(|model| names::surcharged_region(model));
        let region = match pricing {
            Pricing::Config => None,
            _ if billable.is_us_only => Some("us"),
            Pricing::PriceFile => None,
            _ => of_bedrock(),
        };
        dollars *= region.and_then(|region| self.regions.get(region)).map_or(1.0, |Multiple(times)| *times);
        let tier = billable.tier.as_deref().map(|tier| if tier == "fast" { "priority" } else { tier });
        let multiple =
            tier.and_then(|tier| listed.and_then(|(rates, _)| rates.tiers.get(tier)).or(self.tiers.get(tier)));
        if let Some(Multiple(times)) = multiple {
            dollars *= times;
            pricing = Pricing::Fallback;
        }
        dollars += billable.web_searches as f64 * self.usd_per_web_search;
        Price { cost: Usd::from_dollars(dollars).unwrap_or(Usd(u64::MAX)), pricing }
    }

    fn listed(&self, model: &str, billable: &Billable, day: NaiveDate) -> Option<(&Rates, Pricing)> {
        let own = self.tables.iter().map(|(pricing, table)| (*pricing, table));
        let bundled = std::iter::once_with(|| (Pricing::Bundled, self.bundled.of_model(model)));
        own.chain(bundled).filter(|(_, table)| !table.is_empty()).find_map(|(pricing, table)| {
            let rates = names::spellings(model).find_map(|model| table.rates(&model, billable, day))?;
            Some((rates, if rates.estimate { Pricing::Fallback } else { pricing }))
        })
    }

    /// The most that this usage costs on a model of the same line, else of the same maker, else on any.
    fn dearest(&self, model: &str, billable: &Billable, day: NaiveDate) -> f64 {
        let plain = names::spellings(model).last().unwrap_or_default();
        // A LiteLLM file lists thousands of resold and unusual models, whose prices say nothing of a family.
        let own = || self.tables.iter().filter(|(pricing, _)| *pricing != Pricing::PriceFile);
        let tables = || own().map(|(_, table)| table).chain([self.bundled.all()]);
        let is_premium =
            matches!(names::family(&plain).next(), Some("gpt" | "o")) && plain.split('-').any(|word| word == "pro");
        let dearest_sharing = |words: usize| {
            let relatives = tables().flat_map(|table| {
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
