//! What a guard found, in a form that needs no payload to be understood.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::group::{ErrorFacts, Group};
use super::policy::Response;
use super::tool::ToolRef;
use crate::domain::id::{EntryId, Name, SessionId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(test, derive(strum::EnumIter))]
pub enum Kind {
    IterationCap,
    CostCeiling,
    NoCost,
    TurnCap,
    TimeLimit,
    BurnRate,
    LargeResult,
    Loop,
    ErrorStorm,
    RateLimit,
    Auth,
    HungCall,
    ImageCorruption,
    HistoryCorruption,
    BadImage,
    TenantMismatch,
    RetiredTenant,
    Review,
    QualityGate,
    SchemaDrift,
    BlockedVersion,
    BadSchema,
    Unreachable,
    ServerStopped,
    Budget,
    RestartLoop,
    JobFailed,
    JobMissed,
    CallsDenied,
    /// A guard of a newer mcpops. Without this variant its records could not be read, and its kill would be lost.
    #[serde(other)]
    Unknown,
}

struct Words {
    /// One word for a status column.
    status: &'static str,
    headline: &'static str,
}

impl Kind {
    fn words(self) -> Words {
        let (status, headline) = match self {
            Kind::IterationCap => ("capped", "ran into its iteration cap"),
            Kind::CostCeiling => ("ceiling", "crossed its cost ceiling"),
            Kind::TurnCap => ("turns", "ran into its cap on model turns"),
            Kind::TimeLimit => ("time", "ran out of time"),
            Kind::BurnRate => ("burn", "spends too fast"),
            Kind::LargeResult => ("large", "a tool returned a very large result"),
            Kind::NoCost => ("uncounted", "works while no cost arrives, so its ceiling is not enforced"),
            Kind::Loop => ("loop", "repeats its calls and gets nothing new"),
            Kind::RateLimit => ("limited", "ran into a rate limit"),
            Kind::Auth => ("denied", "credentials or billing were refused"),
            Kind::HungCall => ("hung", "a call gets no answer"),
            Kind::ErrorStorm => ("storm", "the same error keeps coming"),
            Kind::ImageCorruption => ("stuck", "conversation poisoned by an image"),
            Kind::TenantMismatch => ("tenant", "a call or its reply may be for the wrong tenant"),
            Kind::RetiredTenant => ("retired", "traffic names a retired tenant"),
            Kind::Review => ("review", "a write waits for a review"),
            Kind::QualityGate => ("quality", "held by its quality gate"),
            Kind::SchemaDrift => ("drift", "a contract has changed"),
            Kind::BlockedVersion => ("version", "a server runs a blocked version"),
            Kind::BadSchema => ("schema", "model APIs may reject a tool's schema"),
            Kind::Unreachable => ("down", "a server or provider is down"),
            Kind::ServerStopped => ("stopped", "a server's process is stopped"),
            Kind::Budget => ("budget", "a budget is running out"),
            Kind::RestartLoop => ("restarts", "is stopped and restarted again and again"),
            Kind::JobFailed => ("failed", "the run did not succeed"),
            Kind::JobMissed => ("missed", "no run has succeeded in time"),
            Kind::CallsDenied => ("refused", "most of its calls were denied"),
            Kind::BadImage => ("image", "a bad image was kept out"),
            Kind::HistoryCorruption => ("stuck", "conversation history is broken"),
            Kind::Unknown => ("fault", "a guard of a newer mcpops found a fault"),
        };
        Words { status, headline }
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Whether it is a limit that `extend` can raise.
    pub fn is_limit(self) -> bool {
        matches!(self, Kind::IterationCap | Kind::CostCeiling | Kind::TurnCap | Kind::TimeLimit | Kind::BurnRate)
    }

    pub fn is_corruption(self) -> bool {
        matches!(self, Kind::ImageCorruption | Kind::HistoryCorruption)
    }
}

/// How serious a fault is, mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    Info,
    Warning,
    Critical,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// How far a corrupted conversation has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    #[strum(serialize = "at risk")]
    AtRisk,
    Healed,
    Retrying,
    Stuck,
}

impl Stage {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Detection {
    pub kind: Kind,
    /// Identifies the fault, together with `kind`. However often a fault repeats, it is recorded once.
    pub key: Name,
    pub severity: Severity,
    pub stage: Option<Stage>,
    pub response: Response,
    /// The value seen and the limit.
    pub message: String,
    /// The next step, or how to raise the limit.
    pub advice: String,
    pub server: Option<Name>,
    pub tool: Option<Name>,
    /// The traffic entry that shows the fault.
    pub evidence: Option<EntryId>,
    /// The fault is a server's, so it has one incident however many sessions meet it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_shared: bool,
    /// The incident that it belongs to, which is decided as it is recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<Box<Group>>,
    /// The error behind it, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<ErrorFacts>,
}

impl Detection {
    pub fn critical(kind: Kind, response: Response, message: String, advice: impl Into<String>) -> Detection {
        Detection {
            kind,
            key: Name::default(),
            severity: Severity::Critical,
            stage: None,
            response,
            message,
            advice: advice.into(),
            server: None,
            tool: None,
            evidence: None,
            is_shared: false,
            group: None,
            error: None,
        }
    }

    /// The advice with the session's id in its commands. A guard does not know the id, and writes `SESSION`.
    pub fn advice_for(&self, session: &SessionId) -> String {
        self.advice.replace(" SESSION`", &format!(" {session}`")).replace(" SESSION --", &format!(" {session} --"))
    }

    /// A word or two for a status column.
    pub fn status(&self) -> &'static str {
        self.stage.map_or(self.kind.words().status, Stage::as_str)
    }

    /// The status for people, where the one word of JSON and filters would need the manual.
    pub fn status_in_words(&self) -> &'static str {
        match self.kind {
            Kind::CostCeiling => "cost ceiling",
            Kind::TurnCap => "turn cap",
            Kind::TimeLimit => "time limit",
            Kind::BurnRate => "spends fast",
            Kind::LargeResult => "large result",
            Kind::NoCost => "cost unseen",
            Kind::RateLimit => "rate limited",
            Kind::Auth => "access denied",
            Kind::HungCall => "hung call",
            Kind::ErrorStorm => "error storm",
            Kind::TenantMismatch if self.severity == Severity::Critical => "wrong tenant",
            Kind::TenantMismatch => "check tenant",
            Kind::RetiredTenant => "retired tenant",
            Kind::Review => "needs review",
            Kind::QualityGate => "quality gate",
            Kind::SchemaDrift => "schema drift",
            Kind::BlockedVersion => "bad version",
            Kind::BadSchema => "bad schema",
            Kind::Unreachable if self.server.is_none() => "provider down",
            Kind::Unreachable => "server down",
            Kind::ServerStopped => "server stopped",
            Kind::RestartLoop => "restart loop",
            Kind::CallsDenied => "calls denied",
            Kind::BadImage if self.stage.is_none() => "bad image",
            _ => self.status(),
        }
    }

    pub fn headline(&self) -> &str {
        // The message names the tenants or the budget, which a paged person needs first.
        if matches!(self.kind, Kind::TenantMismatch | Kind::RetiredTenant | Kind::Budget) {
            return self.message.split(';').next().unwrap_or_default();
        }
        match self.stage {
            Some(Stage::AtRisk) => "a result may poison the conversation",
            Some(Stage::Healed) => "the host got past a rejected conversation",
            Some(Stage::Retrying) => "the model API rejected the conversation",
            Some(Stage::Stuck) | None => self.kind.words().headline,
        }
    }

    pub fn tool_ref(&self) -> Option<ToolRef> {
        Some(ToolRef { server: self.server.clone()?, tool: self.tool.clone()? })
    }

    /// Whether the fault gets an incident. An `Info` is only a note on its session, and pages nobody.
    pub fn is_incident(&self) -> bool {
        self.severity > Severity::Info
    }

    pub fn is_same_fault(&self, other: &Detection) -> bool {
        // Two unknown guards may use the same key, and only their messages tell them apart.
        self.kind == other.kind
            && self.key == other.key
            && (self.kind != Kind::Unknown || self.message == other.message)
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::Kind;

    #[test]
    fn the_runbook_has_a_row_for_every_kind() {
        let runbook = include_str!("../../../docs/reference/runbook.md");
        let has_row = |kind: &Kind| {
            let cells = format!("| `{}` | ", kind.words().status);
            runbook.lines().any(|row| row.starts_with(&cells) && row.contains(&format!("`{}`", kind.as_str())))
        };
        assert_eq!(Kind::iter().find(|kind| *kind != Kind::Unknown && !has_row(kind)), None);
    }
}
