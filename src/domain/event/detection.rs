//! What a guard found, in a form that needs no payload to be understood.

use serde::{Deserialize, Serialize};

use super::policy::Response;
use crate::domain::id::{EntryId, Name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    IterationCap,
    CostCeiling,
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
}

struct Words {
    id: &'static str,
    /// Fits a status column.
    status: &'static str,
    headline: &'static str,
}

impl Kind {
    fn words(self) -> Words {
        let (id, status, headline) = match self {
            Kind::IterationCap => ("iteration_cap", "capped", "ran into its iteration cap"),
            Kind::CostCeiling => ("cost_ceiling", "ceiling", "crossed its cost ceiling"),
            Kind::Loop => ("loop", "loop", "repeats its calls and gets nothing new"),
            Kind::RateLimit => ("rate_limit", "limited", "ran into a rate limit"),
            Kind::Auth => ("auth", "denied", "credentials or billing were refused"),
            Kind::HungCall => ("hung_call", "hung", "a call gets no answer"),
            Kind::ErrorStorm => ("error_storm", "storm", "the same error keeps coming"),
            Kind::ImageCorruption => ("image_corruption", "stuck", "conversation poisoned by an image"),
            Kind::TenantMismatch => ("tenant_mismatch", "tenant", "a call or its reply may be for the wrong tenant"),
            Kind::RetiredTenant => ("retired_tenant", "retired", "traffic names a retired tenant"),
            Kind::Review => ("review", "review", "a write waits for a review"),
            Kind::QualityGate => ("quality_gate", "quality", "held by its quality gate"),
            Kind::SchemaDrift => ("schema_drift", "drift", "a contract has changed"),
            Kind::BlockedVersion => ("blocked_version", "version", "a server runs a blocked version"),
            Kind::BadSchema => ("bad_schema", "schema", "model APIs may reject a tool's schema"),
            Kind::Unreachable => ("unreachable", "down", "a server fails its pre-flight"),
            Kind::ServerStopped => ("server_stopped", "stopped", "a server's process is stopped"),
            Kind::BadImage => ("bad_image", "image", "a bad image was kept out"),
            Kind::HistoryCorruption => ("history_corruption", "stuck", "conversation history is broken"),
        };
        Words { id, status, headline }
    }

    pub fn as_str(self) -> &'static str {
        self.words().id
    }

    pub fn is_corruption(self) -> bool {
        matches!(self, Kind::ImageCorruption | Kind::HistoryCorruption)
    }
}

/// Mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Info,
    Warning,
    Critical,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Severity::Info => "info",
            Severity::Warning => "warning",
            Severity::Critical => "critical",
        }
    }
}

/// How far a corrupted conversation has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    AtRisk,
    Healed,
    Retrying,
    Stuck,
}

impl Stage {
    pub fn as_str(self) -> &'static str {
        match self {
            Stage::AtRisk => "at risk",
            Stage::Healed => "healed",
            Stage::Retrying => "retrying",
            Stage::Stuck => "stuck",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Detection {
    pub kind: Kind,
    /// With `kind`, names the fault: however often it repeats, it is recorded once.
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
    /// The traffic entry that shows it.
    pub evidence: Option<EntryId>,
    /// The fault is a server's, so it has one incident however many sessions meet it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_shared: bool,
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
        }
    }

    /// Fits a status column.
    pub fn status(&self) -> &'static str {
        self.stage.map_or(self.kind.words().status, Stage::as_str)
    }

    pub fn headline(&self) -> &str {
        // Which tenants is what a paged person needs first.
        if matches!(self.kind, Kind::TenantMismatch | Kind::RetiredTenant) {
            return self.message.split(';').next().unwrap_or_default();
        }
        match self.stage {
            Some(Stage::AtRisk) => "a result may poison the conversation",
            Some(Stage::Healed) => "the host got past a rejected conversation",
            Some(Stage::Retrying) => "the model API rejected the conversation",
            Some(Stage::Stuck) | None => self.kind.words().headline,
        }
    }

    /// Anything milder is a note on its session, and pages nobody.
    pub fn is_incident(&self) -> bool {
        self.severity > Severity::Info
    }

    pub fn is_same_fault(&self, other: &Detection) -> bool {
        self.kind == other.kind && self.key == other.key
    }
}
