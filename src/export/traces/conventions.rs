//! The names and attributes of spans, by OpenTelemetry's conventions for generative AI and MCP. What those lack, such
//! as cost and the guards' decisions, is under `mcpops.`. No attribute holds a payload.

use std::time::Duration;

use serde::Serialize;

use super::draft::{Draft, ROOT, key};
use crate::domain::event::detection::Detection;
use crate::domain::event::reviews::Ruling;
use crate::domain::event::usage::{ModelError, Pricing, Source, Turn};
use crate::domain::event::{Actor, Call, Event, Outcome, Record, Reply, Role, RunOutcome};
use crate::domain::id::Fingerprint;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::verdict::Refusal;
use crate::domain::view::summary::{State, Summary};
use crate::wire::otlp::{SpanKind, Value};

/// Providers by a part of their models' names, or by the host that uses them. The first match wins.
const PROVIDERS: [(&str, &[&str]); 6] = [
    ("aws.bedrock", &["anthropic.", "amazon.", "meta.", "arn:aws"]),
    ("anthropic", &["claude"]),
    ("gcp.gemini", &["gemini"]),
    ("openai", &["gpt", "codex", "text-embedding-", "o1", "o3", "o4"]),
    ("mistral_ai", &["mistral", "codestral"]),
    ("deepseek", &["deepseek"]),
];

/// A session that is over.
pub fn root(summary: &Summary, start: Time, end: Time) -> Draft {
    let agent = summary.program.as_deref();
    let root = Draft::new(ROOT, "invoke_agent", agent.unwrap_or_default(), SpanKind::Internal, start)
        .lasting(end.since(start))
        .with("gen_ai.operation.name", "invoke_agent")
        .with_known("gen_ai.agent.name", agent)
        .with_known("gen_ai.usage.input_tokens", summary.tokens.map(|tokens| tokens.sent()))
        .with_known("gen_ai.usage.output_tokens", summary.tokens.map(|tokens| tokens.output));
    with_totals(root, summary)
}

/// The new totals of a session that went on after its root span was sent, and is over again.
pub fn resumed(summary: &Summary) -> Draft {
    let key = key("resumed", summary.active_at.0.unsigned_abs());
    let agent = summary.program.as_deref().unwrap_or_default();
    with_totals(Draft::new(key, "resumed", agent, SpanKind::Internal, summary.active_at), summary)
}

fn with_totals(draft: Draft, summary: &Summary) -> Draft {
    let is_failure = summary.state == State::Killed || summary.status() != State::Ended.as_str();
    let guard = summary.killed_by.as_ref().and_then(guard_of);
    draft
        .with("mcpops.state", summary.state.as_str())
        .with("mcpops.coverage", summary.coverage.as_str())
        .with("mcpops.profile", summary.policy.profile.as_str())
        .with("mcpops.iterations", summary.iterations)
        .with("mcpops.builtin_calls", summary.builtin_calls)
        .with_known("mcpops.turns", summary.turns)
        .with_known("mcpops.cost_usd", summary.cost.map(|cost| cost.amount.dollars()))
        .with_known("mcpops.cost_is_estimate", summary.cost.map(|cost| cost.is_estimate))
        .with_known("mcpops.outcome", summary.outcome.map(RunOutcome::as_str))
        .with_known("mcpops.exit_status", summary.exit_status.map(|status| Value::Int(status.into())))
        .with_known("mcpops.parent", summary.parent.as_ref().map(|id| id.as_str()))
        .with_known("mcpops.recovery_of", summary.recovery_of.as_ref().map(|id| id.as_str()))
        .with_known("mcpops.guard.kind", guard)
        .failed(is_failure.then(|| summary.status()))
}

/// The session's conversation, if it has exactly one.
pub fn in_conversation(draft: Draft, session: &Session) -> Draft {
    let only = session.links.first().filter(|_| session.links.len() == 1);
    draft.with_known("gen_ai.conversation.id", only.map(|link| link.conversation.as_str()))
}

/// A request, before its result is added.
pub fn call(call: &Call, start: Time) -> Draft {
    let (key, name) = (key("call", call.id.0), call.name.as_str());
    let as_tool = |draft: Draft| draft.with("gen_ai.operation.name", "execute_tool").with("gen_ai.tool.name", name);
    let as_mcp = |method: &str, target: &str, kind| {
        Draft::new(key, method, target, kind, start)
            .with("mcp.method.name", method)
            .with("mcpops.server", call.server.as_str())
    };
    let draft = match call.role {
        _ if call.builtin => as_tool(Draft::new(key, "execute_tool", name, SpanKind::Internal, start))
            .with("gen_ai.tool.type", "function"),
        Role::Tool | Role::Continuation => as_tool(as_mcp("tools/call", name, SpanKind::Client)),
        Role::Request | Role::Routine => as_mcp(name, "", SpanKind::Client),
        Role::FromServer => as_mcp(name, "", SpanKind::Server),
    };
    draft
        .with("mcpops.request_bytes", call.size)
        .with_known("mcpops.tenant", call.tenant.as_ref().map(|tenant| tenant.as_str()))
}

pub fn answered(draft: Draft, call: &Call, reply: &Reply) -> Draft {
    let code = reply.code.map(|code| code.to_string());
    let uncoded = if call.role.is_tool() { "tool_error" } else { "_OTHER" };
    let (error, class) = match reply.outcome {
        Outcome::Ok | Outcome::Uninspected | Outcome::Cancelled => (None, None),
        Outcome::Error(class) => (Some(code.as_deref().unwrap_or(uncoded)), Some(class.as_str())),
        Outcome::Refused | Outcome::Withheld | Outcome::Lost => (Some(reply.outcome.as_str()), None),
    };
    draft
        .with("mcpops.outcome", reply.outcome.as_str())
        .with("mcpops.response_bytes", reply.size)
        .with_known("rpc.response.status_code", code.as_deref())
        .with_known("mcpops.error.class", class)
        .failed(error)
}

pub fn refused(draft: Draft, refusal: &Refusal) -> Draft {
    draft
        .with("mcpops.outcome", Outcome::Refused.as_str())
        .with("mcpops.guard.message", refusal.sentence.as_str())
        .with_known("mcpops.guard.kind", refusal.toward_kill.map(|kind| kind.as_str()))
        .failed(Some(Outcome::Refused.as_str()))
}

/// A request whose end nothing recorded.
pub fn unanswered(draft: Draft) -> Draft {
    draft.with("mcpops.outcome", "unknown")
}

pub fn turn(key: Fingerprint, turn: &Turn, start: Time, session: &Session) -> Draft {
    let is_estimate = turn.partial || turn.source == Source::Transcript || turn.pricing == Pricing::Fallback;
    model_request(key, &turn.model, start, session)
        .with("gen_ai.usage.input_tokens", turn.tokens.sent())
        .with("gen_ai.usage.output_tokens", turn.tokens.output)
        .with("gen_ai.usage.cache_read.input_tokens", turn.tokens.cache_read)
        .with("gen_ai.usage.cache_write.input_tokens", turn.tokens.cache_write)
        // The former name, which some receivers still need.
        .with("gen_ai.usage.cache_creation.input_tokens", turn.tokens.cache_write)
        .with("mcpops.cost_usd", turn.cost.dollars())
        .with("mcpops.cost_is_estimate", is_estimate)
        .with("mcpops.source", stored_name(turn.source).as_str())
}

pub fn model_error(error: &ModelError, end: Time, session: &Session) -> Draft {
    let (latency, status) = (Duration::from_millis(error.latency_ms.unwrap_or(0)), error.status.map(u64::from));
    model_request(key("model error", error.id.0), &error.model, end - latency, session)
        .lasting(latency)
        .with_known("http.response.status_code", status)
        .with("mcpops.error.class", error.class.as_str())
        .with("mcpops.source", stored_name(error.source).as_str())
        .failed(Some(&status.map_or_else(|| error.class.as_str().to_owned(), |status| status.to_string())))
}

fn model_request(key: Fingerprint, model: &str, start: Time, session: &Session) -> Draft {
    let host = session.links.first().map(|link| link.host.as_str());
    let provider = provider_of(model).or_else(|| provider_of(host?));
    let operation = match provider {
        _ if model.contains("embed") => "embeddings",
        Some("gcp.gemini") => "generate_content",
        _ => "chat",
    };
    Draft::new(key, operation, model, SpanKind::Client, start)
        .with("gen_ai.operation.name", operation)
        .with("gen_ai.provider.name", provider.unwrap_or("unknown"))
        .with_known("gen_ai.request.model", Some(model).filter(|model| !model.is_empty()))
}

fn provider_of(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    let has = |part: &&str| {
        name.match_indices(part).any(|(at, _)| !name[..at].ends_with(|before: char| before.is_alphanumeric()))
    };
    PROVIDERS.iter().find(|(_, parts)| parts.iter().any(has)).map(|(provider, _)| *provider)
}

pub fn detection(found: &Detection, at: Time) -> Draft {
    let key = Fingerprint::of(found.kind.as_str()).and(Fingerprint::of(&found.key));
    Draft::new(key, "guard", found.kind.as_str(), SpanKind::Internal, at)
        .with("mcpops.guard.kind", found.kind.as_str())
        .with("mcpops.guard.severity", found.severity.as_str())
        .with("mcpops.guard.response", stored_name(found.response).as_str())
        .with("mcpops.guard.message", found.message.as_str())
        .with_known("mcpops.server", found.server.as_deref())
        .with_known("mcpops.tool", found.tool.as_deref())
}

/// The span of a record that states what a guard, a judge or an operator decided.
pub fn decision(record: &Record) -> Option<Draft> {
    let (action, by, tool) = match &record.event {
        Event::Killed(by) => ("kill", Some(by), None),
        Event::Held(by) => ("hold", Some(by), None),
        Event::Released(by) => ("release", Some(by), None),
        Event::Blocked(tool) => ("block", None, Some(tool.to_string())),
        Event::Unblocked(tool) => ("unblock", None, Some(tool.to_string())),
        Event::Extended(_) => ("extend", None, None),
        Event::RecoveryRequested(_) => ("recover", None, None),
        Event::TurnRefused => ("refuse_turn", None, None),
        Event::Reviewed(decision) => (if decision.approved { "approve" } else { "reject" }, Some(&decision.by), None),
        Event::Judged(judgement) => {
            let action = match judgement.ruling {
                Ruling::Pass => "judge_pass",
                Ruling::Fail => "judge_fail",
                Ruling::Unclear => "judge_unclear",
            };
            (action, None, Some(judgement.tool.to_string()))
        }
        _ => return None,
    };
    let entry = if let Event::Judged(judgement) = &record.event { judgement.entry.0 } else { 0 };
    let key = key(action, record.at.0.unsigned_abs()).and(key(tool.as_deref().unwrap_or_default(), entry));
    let draft = Draft::new(key, action, "", SpanKind::Internal, record.at)
        .with("mcpops.action", action)
        .with_known("mcpops.guard.kind", by.and_then(guard_of))
        .with_known("mcpops.operator", by.and_then(operator_of))
        .with_known("mcpops.tool", tool.as_deref());
    Some(draft)
}

fn guard_of(actor: &Actor) -> Option<&'static str> {
    match actor {
        Actor::Guard(kind) => Some(kind.as_str()),
        Actor::Run { by, .. } => guard_of(by),
        Actor::Operator(_) | Actor::Order { .. } => None,
    }
}

fn operator_of(actor: &Actor) -> Option<&str> {
    match actor {
        Actor::Operator(user) | Actor::Order { by: user, .. } => Some(user),
        Actor::Run { by, .. } => operator_of(by),
        Actor::Guard(_) => None,
    }
}

/// The name that a journal gives a variant.
fn stored_name(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::provider_of;

    #[test]
    fn a_provider_is_told_by_a_whole_word_of_the_name() {
        for (model, provider) in [
            ("claude-opus-5", Some("anthropic")),
            ("us.anthropic.claude-sonnet-4-6-v1:0", Some("aws.bedrock")),
            ("openai/o3-mini", Some("openai")),
            ("models/Gemini-3-pro", Some("gcp.gemini")),
            ("olmo3", None),
        ] {
            assert_eq!(provider_of(model), provider, "{model}");
        }
    }
}
