//! The config, with its console keys, its fleet login and the age of its prices.

use chrono::NaiveDate;

use super::{Finding, Setup};
use crate::config::prices::Prices;
use crate::console::Launch;
use crate::store::clock;

const STALE_AFTER_DAYS: i64 = 90;

pub fn config(setup: &Setup) -> Vec<Finding> {
    vec![match (&setup.config_error, setup.context.config_path()) {
        (Some(error), _) => Finding::fail(
            "the config is broken",
            error,
            "correct it; until then taps use the last one that loaded, and these checks use the defaults",
        ),
        (None, Some(path)) => Finding::ok(path.display(), "valid"),
        (None, None) => Finding::ok("no config file", "the defaults apply"),
    }]
}

pub fn console(setup: &Setup) -> Vec<Finding> {
    let Err(mistake) = Launch::configure(&setup.context.config, None, false) else { return Vec::new() };
    vec![Finding::fail("[console]", format_args!("{mistake:#}"), "correct it, or the console will not open")]
}

pub fn fleet(setup: &Setup) -> Vec<Finding> {
    Vec::from_iter(setup.context.config.fleet.as_ref().map(|fleet| match crate::fleet::probe(fleet) {
        Ok(address) => Finding::ok("NATS", format_args!("{address} takes this login")),
        Err(error) => {
            Finding::fail("NATS", format_args!("{error:#}"), "the guards work without it, but the fleet does not")
        }
    }))
}

pub fn prices(setup: &Setup) -> Vec<Finding> {
    let settings = &setup.context.config.prices;
    let prices = match Prices::load(settings) {
        Ok(prices) => prices,
        Err(error) => return vec![Finding::fail("no prices", error, "correct [prices] in the config")],
    };
    let today = clock::now().utc().date_naive();
    let saved = settings.litellm_file.as_ref().and_then(|path| Some((path, path.metadata().ok()?.modified().ok()?)));
    // A price file comes before the bundled table, so its age is the one that matters.
    vec![match saved {
        Some((path, at)) => {
            age(&path.to_string_lossy(), clock::time_of(at).utc().date_naive(), today, "fetch a newer copy of the file")
        }
        None => {
            age("bundled table", prices.read_on, today, "upgrade mcpops, or set prices.litellm_file to a current file")
        }
    }]
}

fn age(source: &str, dated: NaiveDate, today: NaiveDate, fix: &str) -> Finding {
    match (today - dated).num_days() {
        days if days > STALE_AFTER_DAYS => {
            Finding::warn(source, format_args!("stale: dated {dated}, {days} days ago, so costs may be wrong"), fix)
        }
        _ => Finding::ok(source, format_args!("dated {dated}")),
    }
}
