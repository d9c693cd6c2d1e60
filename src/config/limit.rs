//! A limit that can be turned off.

use std::num::NonZeroU64;

use serde::{Deserialize, Deserializer, de::Error};

use crate::domain::money::Usd;
use crate::domain::time::Minutes;

/// A limit, or the word "off".
#[derive(Clone, Copy, Debug)]
pub struct OrOff<T>(pub Option<T>);

pub trait Limit: Sized {
    const EXPECTED: &str;
    fn read(value: &toml::Value) -> Option<Self>;
}

impl Limit for u64 {
    const EXPECTED: &str = "a whole number, such as 25";

    fn read(value: &toml::Value) -> Option<u64> {
        value.as_integer()?.try_into().ok()
    }
}

impl Limit for NonZeroU64 {
    const EXPECTED: &str = "a whole number above 0";

    fn read(value: &toml::Value) -> Option<NonZeroU64> {
        NonZeroU64::new(u64::read(value)?)
    }
}

impl Limit for Usd {
    const EXPECTED: &str = "an amount of dollars, such as 0.50";

    fn read(value: &toml::Value) -> Option<Usd> {
        Usd::from_dollars(value.as_float().or(value.as_integer().map(|dollars| dollars as f64))?)
    }
}

impl Limit for Minutes {
    const EXPECTED: &str = Minutes::EXPECTED;

    fn read(value: &toml::Value) -> Option<Minutes> {
        Minutes::new(value.as_float().or(value.as_integer().map(|minutes| minutes as f64))?)
    }
}

impl<'de, T: Limit> Deserialize<'de> for OrOff<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = toml::Value::deserialize(deserializer)?;
        match T::read(&value) {
            None if value.as_str() != Some("off") => {
                Err(D::Error::custom(format_args!("expected {}, or \"off\"", T::EXPECTED)))
            }
            limit => Ok(OrOff(limit)),
        }
    }
}
