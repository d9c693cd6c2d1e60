//! What the tenant check has found in a session.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::tool::ToolRef;
use crate::domain::id::{EntryId, Name};

/// Whether a reply is known to be for the tenant that was asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Tenancy {
    /// The reply does not say which tenant it is for, so its tenant stays unchecked.
    #[default]
    Unverified,
    Verified,
    Mismatched,
}

impl Tenancy {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TenantFault {
    pub entry: EntryId,
    pub tool: ToolRef,
    pub problem: Problem,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Problem {
    WrongReply {
        asked: Name,
        got: Name,
    },
    WrongRequest {
        session: Name,
        named: Name,
    },
    /// The server is required to name the tenant in its replies, and did not.
    Unsigned,
    /// The call is required to name its tenant, and did not.
    Unnamed,
    SameResult {
        asked: Name,
        other: Name,
    },
    RetiredRequest(Name),
    RetiredReply(Name),
    /// The tenant was retired while the call was waiting, in flight or running as a task, so the agent did nothing
    /// wrong.
    RetiredMeanwhile(Name),
    /// Free text names a retired tenant, which may be a coincidence.
    RetiredMention(Name),
}

/// What a fault names as its tool when the meter found it in a model request.
pub fn model_request() -> ToolRef {
    ToolRef { server: "model".into(), tool: "request".into() }
}

impl Problem {
    /// One sentence, for the agent and the operator alike.
    pub fn in_words(&self, tool: &ToolRef) -> String {
        match self {
            Problem::WrongReply { asked, got } => {
                format!("{tool} was asked for tenant {asked} and answered for tenant {got}")
            }
            Problem::WrongRequest { session, named } => {
                format!("a call to {tool} names tenant {named}, but the session works for tenant {session}")
            }
            Problem::Unnamed => format!("a call to {tool} names no tenant, and it is required to"),
            Problem::Unsigned => {
                format!("{tool} did not say which tenant it answered for, and its server is required to")
            }
            Problem::SameResult { asked, other } => {
                format!("{tool} gave tenant {asked} the same result that it gave tenant {other}")
            }
            Problem::RetiredRequest(tenant) if *tool == model_request() => {
                format!("a model request is for tenant {tenant}, which is retired")
            }
            Problem::RetiredRequest(tenant) => format!("a call to {tool} is for tenant {tenant}, which is retired"),
            Problem::RetiredReply(tenant) => format!("{tool} answered for tenant {tenant}, which is retired"),
            Problem::RetiredMeanwhile(tenant) => format!("{tool} was in use for tenant {tenant}, which is retired"),
            Problem::RetiredMention(tenant) => {
                format!("traffic with {tool} mentions tenant {tenant}, which is retired")
            }
        }
    }

    /// Whether the agent or its server has used the wrong tenant, so that the session's next writes are in doubt.
    pub fn taints_writes(&self) -> bool {
        matches!(self, Problem::WrongReply { .. } | Problem::RetiredRequest(_) | Problem::RetiredReply(_))
    }
}
