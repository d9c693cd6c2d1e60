//! The fleet's messages, as JSON. A new field needs a default; any other change needs a new `VERSION`.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::domain::id::{Fingerprint, Name, SessionId};
use crate::domain::time::Time;
use crate::domain::view::budget::BudgetView;
use crate::domain::view::cost::Cost;
use crate::domain::view::detail::SessionDetail;
use crate::domain::view::order;
use crate::domain::view::plan::{Progress, Request};
use crate::domain::view::silence::Silence;
use crate::domain::view::traffic::Entry;
use crate::query::AnyQuery;

const VERSION: u32 = 1;

/// How long a request may take to reach its machine. It is under `TIMEOUT`, so none starts after its sender gave up.
pub const DEADLINE: Duration = Duration::from_secs(5);
/// The start of the message with which a machine refuses an action while its config is broken.
pub const BROKEN_CONFIG: &str = "its config does not load";
pub const TOO_LATE: &str = "the request missed its deadline, so nothing was done; try again";
/// The longest wait for the next message of a reply.
pub const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    v: u32,
    body: T,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Skipped {
    #[error("it is malformed")]
    Malformed,
    #[error("it is from a newer mcpops")]
    Newer,
}

pub fn encode(body: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&Envelope { v: VERSION, body })
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Skipped> {
    #[derive(Deserialize)]
    struct Version {
        v: u64,
    }
    match serde_json::from_slice::<Envelope<T>>(bytes) {
        Ok(Envelope { v: VERSION, body }) => Ok(body),
        _ if serde_json::from_slice(bytes).is_ok_and(|Version { v }| v > VERSION.into()) => Err(Skipped::Newer),
        _ => Err(Skipped::Malformed),
    }
}

/// A random id for a run of `watch`, a round or a request.
pub fn fresh_id() -> Name {
    let random = getrandom::u64().unwrap_or_else(|_| crate::store::clock::now().0.cast_unsigned());
    format!("{random:016x}").into()
}

/// A value in the bucket.
#[derive(Serialize, Deserialize)]
pub struct Stored<T> {
    /// The round that wrote the value. A machine rewrites all its keys in each round and then sends a heartbeat, after
    /// which the values of earlier rounds are ignored.
    pub round: Name,
    pub value: T,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Beat {
    /// The id of this run of `watch`.
    pub instance: Name,
    pub started_at: Time,
    /// When it was sent, by the machine's clock.
    pub at: Time,
    pub every_seconds: u64,
    pub has_stopped: bool,
    pub takes_actions: bool,
    pub version: Name,
    pub spent_today: Option<Cost>,
    /// The most used accounts of its budgets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub budgets: Vec<BudgetView>,
    /// Retention has removed some of today's sessions, so no total for today is true.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_some_of_today: bool,
    /// A digest of the machine's purges. When it changes, consoles drop the excerpts that they hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub purges: Option<Fingerprint>,
    pub problems: Vec<String>,
    /// The machine's standing orders.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub orders: Vec<order::Order>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub silences: Vec<Silence>,
    /// When the machine last joined, by its own clock.
    #[serde(default)]
    pub joined_at: Option<Time>,
    /// The machine is forgotten once its keys have gone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_ephemeral: bool,
    /// The digest of the machines that it remembers. A viewer asks only a few of the members that share one.
    #[serde(default)]
    pub remembers: Option<Fingerprint>,
}

impl Beat {
    /// How long after this heartbeat its machine becomes stale.
    pub fn lifetime(&self) -> Duration {
        Duration::from_secs(self.every_seconds.saturating_mul(3))
    }
}

/// A request to one machine.
#[derive(Serialize, Deserialize)]
pub struct Addressed<T> {
    pub id: Name,
    /// The run of `watch` that may take the request. Another run would not know which ids were already handled.
    pub instance: Name,
    /// The deadline on the machine's own clock, as its last heartbeat showed it, so that clocks need not agree.
    pub deadline: Time,
    pub ask: T,
}

/// A request that changes nothing. Each variant names the type of its answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    /// `Details`.
    Details {
        session: SessionId,
        #[serde(rename = "with_dossier")]
        with_detail: bool,
        seen: Option<Name>,
    },
    /// The incident's body, as a `String`.
    Incident(Fingerprint),
    /// The `KnownMachines` that the machine remembers.
    Machines,
    /// The machine's live sessions, not cut short, as a `Vec<Summary>`.
    Live,
    /// `()`, to show that the machine listens.
    Ping,
    /// The query of a read command, which names its own answer.
    #[serde(untagged)]
    Query(AnyQuery),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Answered with a `Plan`.
    Plan(Request),
    /// Answered with an `Outcome`. `target` is that of the plan that was confirmed.
    Run { request: Request, target: Fingerprint, reason: Option<String> },
}

/// One message of a reply. Any number of `Working` come first, then one `Answer` or `Failed`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Working(Option<Progress>),
    Answer(Box<RawValue>),
    Failed(String),
}

impl Reply {
    pub fn of(result: anyhow::Result<impl Serialize>) -> Reply {
        result
            .and_then(|answer| Ok(serde_json::value::to_raw_value(&answer)?))
            .map_or_else(|error| Reply::Failed(format!("{error:#}")), Reply::Answer)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Details {
    /// Changes whenever the traffic or the detail does.
    pub stamp: Name,
    /// This and `detail` are absent when the question's `seen` is this stamp.
    pub traffic: Option<Arc<Vec<Entry>>>,
    #[serde(rename = "dossier")]
    pub detail: Option<Arc<SessionDetail>>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn released_questions_keep_their_form() {
        for text in [
            r#""ping""#,
            r#""overview""#,
            r#""sessions""#,
            r#""incidents""#,
            r#""audit""#,
            r#""reviews""#,
            r#"{"incident":18446744073709551615}"#,
            r#"{"writes":"nightly"}"#,
            r#"{"evidence":"nightly"}"#,
            r#"{"report":{"start":-9223372036854775808,"end":9223372036854775807}}"#,
            r#"{"details":{"session":"nightly","with_dossier":true,"seen":null}}"#,
        ] {
            let question: Question = serde_json::from_str(text).unwrap_or_else(|error| panic!("{text}: {error}"));
            assert_eq!(serde_json::to_string(&question).unwrap(), text);
        }
    }

    #[test]
    fn only_this_version_is_read() {
        assert_eq!(decode(&encode(&7).unwrap()), Ok(7));
        assert_eq!(decode(br#"{"v":1,"body":7,"added_later":true}"#), Ok(7));
        for newer in [r#"{"v":2,"body":7}"#, r#"{"v":2,"other":[]}"#] {
            assert_eq!(decode::<u8>(newer.as_bytes()), Err(Skipped::Newer));
        }
        for malformed in ["", "7", r#"{"v":1,"body":"seven"}"#, r#"{"v":0,"body":7}"#, r#"{"v":1,"bo"#] {
            assert_eq!(decode::<u8>(malformed.as_bytes()), Err(Skipped::Malformed));
        }
    }
}
