//! What the model API reports: tokens, their price, and errors.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::account::Account;
use crate::domain::id::{EntryId, Fingerprint, Name};
use crate::domain::money::Usd;

/// Token counts, with the same meaning for every provider: `input` excludes cached tokens, and `output` includes
/// reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Tokens {
    /// The tokens of the request, cached or not.
    pub fn sent(self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }

    /// Combines two counts field by field.
    pub fn zip(self, other: Tokens, combine: fn(u64, u64) -> u64) -> Tokens {
        Tokens {
            input: combine(self.input, other.input),
            output: combine(self.output, other.output),
            cache_read: combine(self.cache_read, other.cache_read),
            cache_write: combine(self.cache_write, other.cache_write),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    #[default]
    Meter,
    /// The quality gate's own request.
    Judge,
    Transcript,
}

/// Where a turn's rates came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pricing {
    #[default]
    Bundled,
    Config,
    PriceFile,
    /// The provider or a gateway reported the cost itself.
    Reported,
    /// The model runs on the user's own hardware, so it is free.
    Local,
    /// No price list has these rates: the model or its tier is unknown, so they are a cautious guess.
    Fallback,
}

/// One model response.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    /// A later record with the same id updates this one.
    pub id: EntryId,
    /// The fingerprint of the provider's response id, which the meter and a transcript both see.
    pub response: Option<Fingerprint>,
    pub model: Name,
    pub tokens: Tokens,
    pub cost: Usd,
    pub source: Source,
    pub pricing: Pricing,
    /// The final usage never came, so the counts are a lower bound.
    pub partial: bool,
    pub latency_ms: Option<u64>,
}

impl Turn {
    /// Whether its cost was not metered in full, or was priced by a guess.
    pub fn is_estimate(&self) -> bool {
        self.source == Source::Transcript || self.partial || self.pricing == Pricing::Fallback
    }
}

/// A compaction of a conversation. Several sources may report the same one, since only what came before it is dropped.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compaction {
    /// It must be the same each time that a transcript's row is read.
    pub id: EntryId,
}

/// One failed model request. Its error text is an excerpt under the same id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelError {
    pub id: EntryId,
    /// The model that the request named. Empty when unknown.
    pub model: Name,
    pub status: Option<u16>,
    pub class: ErrorClass,
    /// The fingerprint of the error text, with request ids, times and offsets masked.
    pub fingerprint: Fingerprint,
    pub source: Source,
    pub latency_ms: Option<u64>,
    /// The SDK or host repeated an earlier request by itself.
    pub retry: bool,
    /// The host reported this error to its user and stopped trying.
    pub gave_up: bool,
    /// Known only to a meter.
    #[serde(default, skip_serializing_if = "Account::is_unknown")]
    pub account: Account,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ErrorClass {
    ImageCorruption,
    HistoryCorruption,
    ContextOverflow,
    RateLimit,
    Overloaded,
    Auth,
    Billing,
    #[default]
    Other,
}

impl ErrorClass {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub fn is_corruption(self) -> bool {
        matches!(self, ErrorClass::ImageCorruption | ErrorClass::HistoryCorruption)
    }

    /// Whether waiting cures the error. Such an error never counts toward a kill.
    pub fn is_transient(self) -> bool {
        matches!(self, ErrorClass::RateLimit | ErrorClass::Overloaded)
    }
}
