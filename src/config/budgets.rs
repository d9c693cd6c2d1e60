//! `[[budgets]]`: limits on what many sessions spend together.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::limit::Limit;
use crate::domain::budget::{Account, Per, Scope, Window};
use crate::domain::id::Name;
use crate::domain::money::Usd;

const MAX_NAME_BYTES: usize = 64;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    name: Spanned<Name>,
    pub per: Per,
    pub window: Window,
    #[serde(rename = "max_cost_usd", deserialize_with = "dollars")]
    pub limit: Usd,
    #[serde(default)]
    pub scope: Scope,
    /// The tenants or jobs that it applies to. Absent for all.
    only: Option<Spanned<Vec<Name>>>,
}

fn dollars<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Usd, D::Error> {
    let amount = Usd::read(&toml::Value::deserialize(deserializer)?);
    amount.ok_or_else(|| D::Error::custom(format_args!("expected {}", Usd::EXPECTED)))
}

impl Budget {
    pub fn name(&self) -> &Name {
        self.name.get_ref()
    }

    pub fn only(&self) -> Option<&[Name]> {
        self.only.as_ref().map(|only| only.get_ref().as_slice())
    }

    pub fn account(&self, key: Option<&str>) -> Account {
        Account { name: self.name().clone(), per: self.per, key: key.map(Name::from), window: self.window }
    }
}

/// The first mistake that no single value shows: its offset in the config's text, and its cause.
pub fn find_mistake(budgets: &[Budget]) -> Option<(usize, String)> {
    budgets.iter().enumerate().find_map(|(index, budget)| {
        let name = budget.name();
        let is_plain = |c: char| c.is_alphanumeric() || " ._-".contains(c);
        let (span, cause) = match &budget.only {
            _ if !name.starts_with(char::is_alphanumeric)
                || name.len() > MAX_NAME_BYTES
                || !name.chars().all(is_plain) =>
            {
                let rule = format!("use up to {MAX_NAME_BYTES} letters, digits, spaces and . _ -");
                (budget.name.span(), format!("`name`: {rule}, starting with a letter or a digit"))
            }
            _ if budgets[..index].iter().any(|earlier| earlier.name() == name) => {
                (budget.name.span(), format!("`name`: another budget is already called `{name}`; rename one"))
            }
            Some(only) if budget.per == Per::Machine => {
                (only.span(), "`only` lists tenants or jobs; remove it, or change `per`".to_owned())
            }
            Some(only) if only.get_ref().is_empty() => {
                (only.span(), "`only` is empty, so the budget would limit nothing; remove it to limit all".to_owned())
            }
            _ => return None,
        };
        Some((span.start, cause))
    })
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use crate::config::Config;

    #[test]
    fn a_mistake_is_refused_with_its_line() {
        let good = "[[budgets]]\nname = 'daily'\nper = 'machine'\nwindow = 'day'\nmax_cost_usd = 20\n";
        let second = |from: &str, to: &str| format!("{good}{}", good.replace("daily", "other").replace(from, to));
        for (text, expected) in [
            (second("other", "daily"), "7: `name`: another budget"),
            (second("other", "a:b"), "7: `name`: use up to"),
            (second("other", ""), "7: `name`: use up to"),
            (second("machine", "tenants"), "8: `per`: unknown value `tenants`; did you mean `tenant`?"),
            (second("'day'", "'fortnight'"), "9: `window`: unknown value `fortnight`"),
            (second("20", "-1"), "10: `max_cost_usd`: expected an amount of dollars"),
            (second("20", "nan"), "10: `max_cost_usd`: expected an amount of dollars"),
            (second("20", "'off'"), "10: `max_cost_usd`: expected an amount of dollars"),
            (second("_usd", ""), "10: unknown key `max_cost`; did you mean `max_cost_usd`?"),
            (second("window = 'day'\n", ""), "6: the key `window` is missing"),
            (second("20", "20\nscope = 'world'"), "11: `scope`: unknown value `world`"),
            (second("20", "20\nonly = ['acme']"), "11: `only` lists tenants or jobs"),
            (second("machine'", "job'\nonly = []"), "9: `only` is empty"),
        ] {
            let error = Config::parse(&text, Path::new("c.toml")).unwrap_err().to_string();
            assert!(error.starts_with(&format!("c.toml:{expected}")), "{error}");
        }
    }
}
