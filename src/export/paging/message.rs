//! The words of a page. Its first line says what has become of the agent, and whether a person is needed.

use serde_json::{Value, json};

use super::agent::{self, State};
use super::commands::Commands;
use crate::domain::event::detection::{Kind, Severity};
use crate::domain::id::{RunId, SessionId};
use crate::domain::state::session::Session;
use crate::domain::text::{count, duration, printable};
use crate::domain::view::cost::Cost;
use crate::domain::view::incident::Affected;
use crate::domain::view::paging::{Notice, Signal};
use crate::history::sessions::Sessions;
use crate::store::Context;
use crate::store::incident_record::Record;
use crate::store::{hit_log, incidents};

/// How many of a shared incident's sessions are checked for one page. The rest count as unknown.
const MAX_CHECKED: usize = 500;
/// The category of a test page. It has no incident, so there is nothing to look at or to acknowledge.
pub const TEST_CATEGORY: &str = "test";

/// A page, in the forms that routes take. All its text is safe for a chat.
pub struct Message {
    pub notice: Notice,
    pub signal: Signal,
    pub is_escalation: bool,
    /// The first line of `text`.
    pub summary: String,
    pub text: String,
    pub facts: Value,
}

/// What is known of an incident's agents now.
struct Agents {
    /// The state that most needs a person. `None` if the incident has no session.
    state: Option<State>,
    sessions: usize,
    running: usize,
    cost: Option<Cost>,
}

impl Agents {
    fn check(context: &Context, notice: &Notice, id: Option<&SessionId>) -> Agents {
        let shared = hit_log::read(&context.state, &notice.id).sessions();
        let own = id.map(|id| (id, notice.run_id.as_ref())).filter(|_| shared.is_empty());
        let runs = shared.iter().rev().map(|Affected { id, run_id, .. }| (id, Some(run_id))).chain(own);
        let is_counted_by_run = |job: &Session| {
            let run = job.opening.parent.as_ref().map(|parent| RunId::new(parent.run));
            run.is_some_and(|run| shared.iter().any(|hit| hit.run_id == run))
        };
        let (mut states, mut costs) = (Vec::new(), Vec::new());
        for (id, run_id) in runs {
            let session = (states.len() < MAX_CHECKED).then(|| context.state.session(id).recent().ok()).flatten();
            let is_same = |session: &&Session| run_id.is_none_or(|run_id| *run_id == session.run_id(id));
            let same = session.as_ref().filter(is_same);
            if let Some((earlier, run)) = same.and_then(|refused| agent::run_in_the_way(context, id, refused)) {
                states.push(agent::state(&earlier, None, Some(&run)));
                let is_same_tenant = same.is_some_and(|refused| refused.opening.tenant == run.opening.tenant);
                costs.extend(cost_of(context, &earlier, &run).filter(|_| is_same_tenant));
            } else {
                states.push(agent::state(id, run_id, session.as_ref()));
                costs.extend(same.filter(|it| !is_counted_by_run(it)).and_then(|it| cost_of(context, id, it)));
            }
        }
        Agents {
            state: states.iter().copied().min(),
            sessions: states.len(),
            running: states.iter().filter(|state| state.is_running()).count(),
            // A transcript may have had more than the journal.
            cost: notice.cost.into_iter().chain(Cost::total(costs.into_iter())).max_by_key(|cost| cost.amount),
        }
    }

    fn in_words(&self) -> Option<String> {
        let state = self.state?.in_words();
        Some(match (self.sessions, self.running) {
            (1, _) => state.to_owned(),
            (all, 0) => format!("{state} (all {all} sessions)"),
            (all, running) => format!("{state} ({running} of {all} sessions)"),
        })
    }
}

/// What a session has spent, together with its jobs.
fn cost_of(context: &Context, id: &SessionId, session: &Session) -> Option<Cost> {
    if session.has_jobs {
        let mut sessions = Sessions::of_one(context.state.clone(), &context.config, id);
        return sessions.ranked().iter().find(|run| run.id == *id)?.with_jobs().cost;
    }
    let spend = &session.spend;
    (!spend.turns().is_empty()).then(|| Cost { amount: spend.cost, is_estimate: spend.is_estimate() })
}

impl Message {
    pub fn new(context: &Context, notice: &Notice, signal: Signal, is_escalation: bool) -> Message {
        let record = Record::read(context, &notice.id).ok();
        let id = agent::session_id(notice, record.as_ref());
        let agents = Agents::check(context, notice, id.as_ref());
        let commands = Commands { context, notice };
        let has_incident = notice.category != TEST_CATEGORY;
        let needs_person = has_incident && signal != Signal::Resolve && needs_person(notice, agents.state);
        let command = has_incident.then(|| commands.next(agents.state));
        let advice = commands.with_run_ids(&notice.advice);
        let heading = format!("{} (on {})", notice.title, notice.machine);
        let lines = if signal == Signal::Resolve {
            let reached =
                (agents.sessions > 1).then(|| format!("It hit {}.", count(agents.sessions as u64, "session")));
            let lines = [Some(format!("[resolved] {heading}")), record.as_ref().map(resolution), reached];
            lines.into_iter().flatten().chain([format!("Incident: {}", notice.id)]).collect()
        } else {
            let lead = if is_escalation { "UNACKNOWLEDGED " } else { "" };
            let need = if needs_person { "a person is needed" } else { "no person is needed now" };
            let state = agents.in_words().map(|state| format!("{state}; ")).unwrap_or_default();
            let acknowledge = has_incident.then(|| commands.of(&["incidents", "ack"], Some(&notice.id)));
            let lines = [
                format!("{lead}[{}] {state}{need}: {heading}", notice.severity.as_str()),
                figures(notice, &agents),
                notice.symptom.clone(),
                command.as_ref().map(|command| format!("Run: {command}")).unwrap_or_default(),
                advice.clone(),
                acknowledge.map(|command| format!("Acknowledge with: {command}")).unwrap_or_default(),
            ];
            lines.into_iter().filter(|line| !line.is_empty()).collect::<Vec<_>>()
        };
        let lines: Vec<String> = lines.iter().map(|line| defused(line)).collect();
        let Notice { title, severity, category, machine, server, tool, tenant, symptom, job, run_id, .. } = notice;
        let mut facts = json!({
            "id": notice.id, "title": title, "time": notice.time.rfc3339(), "severity": severity, "category": category,
            "machine": machine, "session": id, "server": server, "tool": tool, "tenant": tenant, "symptom": symptom,
            "advice": advice, "job": job, "run_id": run_id, "agent": agents.state.map(<&str>::from),
            "needs_person": needs_person, "session_count": agents.sessions,
            "cost_usd": agents.cost.map(|cost| cost.amount.dollars()),
            "error_class": notice.error_class, "error_code": notice.error_code, "command": command,
        });
        for value in facts.as_object_mut().into_iter().flat_map(|facts| facts.values_mut()) {
            if let Value::String(text) = value {
                *text = defused(text);
            }
        }
        Message {
            notice: notice.clone(),
            signal,
            is_escalation,
            summary: lines[0].clone(),
            text: lines.join("\n"),
            facts,
        }
    }
}

/// A stopped agent needs nobody at once, unless the fault outlasts it: the next run would meet it too, a job's work is
/// not done, or a tenant's data may be wrong.
fn needs_person(notice: &Notice, state: Option<State>) -> bool {
    let outlasts = [Kind::JobFailed, Kind::RestartLoop, Kind::SchemaDrift, Kind::QualityGate, Kind::Review];
    let is_lasting = notice.is_shared
        || incidents::is_about_tenants(&notice.category)
        || outlasts.iter().any(|kind| notice.category == kind.as_str());
    notice.severity == Severity::Critical && (is_lasting || state != Some(State::Stopped))
}

/// The line with the job, the tenant, the cost and the error.
fn figures(notice: &Notice, agents: &Agents) -> String {
    let job = if agents.sessions > 1 { "First job" } else { "Job" };
    let cost = agents.cost.map_or("unknown".to_owned(), |cost| cost.to_string());
    let code = notice.error_code.as_ref().map(|code| format!(" ({code})")).unwrap_or_default();
    let parts = [
        notice.job.as_ref().map(|name| format!("{job}: {name}")),
        notice.tenant.as_ref().map(|tenant| format!("Tenant: {tenant}")),
        agents.state.map(|_| format!("Cost so far: {cost}")),
        notice.error_class.as_ref().map(|class| format!("Error: {class}{code}")),
        notice.is_shared.then(|| format!("Sessions hit so far: {}", agents.sessions)),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" | ")
}

fn resolution(record: &Record) -> String {
    let seconds = record.field("recovery_seconds").and_then(|seconds| seconds.parse().ok()).filter(|it| *it > 0);
    let after =
        seconds.map(|it| format!(" after {}", duration(std::time::Duration::from_secs(it)))).unwrap_or_default();
    match (record.field("cure"), record.field("resolved_by")) {
        (Some(proof), _) => format!("Cured{after}: {proof}."),
        (None, Some(who)) => format!("Resolved by {who}{after}."),
        (None, None) => "Resolved in its file.".to_owned(),
    }
}

/// Makes outside text safe for a chat. A zero-width space keeps `@channel` and `<!here>` from mentioning anybody.
fn defused(text: &str) -> String {
    printable(text).replace('@', "@\u{200b}").replace("<!", "<\u{200b}!")
}
