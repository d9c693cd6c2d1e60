//! What the record of an error says of where it came from.

use serde::{Deserialize, Serialize};

use crate::domain::id::Fingerprint;

/// Which server or provider a request went to, and with which key. A part that is not known is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    /// Tells apart servers that share a name, and providers.
    pub address: Fingerprint,
    pub credential: Fingerprint,
}

impl Account {
    pub fn is_unknown(&self) -> bool {
        *self == Account::default()
    }
}

/// What a reply's record says of its error, beside its class and its JSON-RPC code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ErrorDetail {
    /// The HTTP status that carried the error, or that it quotes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// The error says that the server, or what is behind it, is down.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_outage: bool,
    #[serde(skip_serializing_if = "Account::is_unknown")]
    pub account: Account,
}
