//! The tenant check: whom a call is for, and whether its reply is for the same.

use std::sync::OnceLock;

use super::Gate;
use super::tasks::{self, Origin};
use crate::domain::event::Event;
use crate::domain::event::tenancy::{Problem, Tenancy, TenantFault};
use crate::domain::id::{self, Fingerprint, TenantId};
use crate::domain::verdict::Refusal;
use crate::recorder::Recorder;
use crate::store::result_owners::ResultOwners;
use crate::store::tenants;
use crate::wire::document;
use crate::wire::json::Json;
use crate::wire::mcp::{Answer, Ask};
use crate::wire::tenancy::{self, Signature};

/// Shorter results, such as "ok" and "no match", are the same for everyone.
const MIN_TELLING_BYTES: usize = 64;

pub const UNCHECKED: &str =
    "mcpops withheld this reply: it could not be inspected, and its server must sign its replies.";

#[derive(Default)]
pub struct TenantCheck {
    result_owners: OnceLock<Option<ResultOwners>>,
}

/// What the check makes of a request.
#[derive(Clone, Default)]
pub struct Asked {
    /// The ids that its reply may be for. Empty when it is for no tenant.
    pub tenants: Vec<String>,
    /// Whose its content is, if not the session's.
    pub owner: Option<TenantId>,
    pub problem: Option<Problem>,
}

/// What the check makes of a reply.
#[derive(Default)]
pub struct Checked {
    pub tenancy: Tenancy,
    /// Set when the reply is withheld.
    pub refusal: Option<Refusal>,
    pub keep: Keep,
}

/// Where the reply's excerpt belongs.
#[derive(Default, PartialEq)]
pub enum Keep {
    #[default]
    WithCall,
    /// It leaked from this tenant, whose purge must find it.
    Under(TenantId),
    Nowhere,
}

impl Gate {
    pub(super) fn tenant_asked(&self, recorder: &Recorder, ask: &Ask<'_>) -> Asked {
        let arguments = ask.arguments;
        let must_name = ask.role.is_tool() && self.settings().require_tenant.matches(&self.server, &ask.name);
        let configured = tenancy::at_paths(arguments, &self.settings().tenant_arguments);
        // A prompt's arguments lie one level below its request's params.
        let of_prompt = (!ask.role.is_tool()).then(|| arguments.get("arguments")).flatten();
        let usual = std::iter::once(arguments).chain(of_prompt).flat_map(tenancy::named_in);
        let named: Vec<String> = configured.iter().cloned().chain(usual).map(|id| self.canonical(id)).collect();
        let ours = recorder.tenant.as_ref().map(|tenant| self.canonical(tenant.to_string()));
        // Beside a session's own tenant, an id that nobody knows may be an OAuth client or a CRM record.
        let is_tenant = |(index, id): &(usize, &String)| *index < configured.len() || self.is_known(id);
        let other =
            ours.as_ref().and_then(|ours| named.iter().enumerate().filter(|(_, id)| *id != ours).find(is_tenant));
        let retired = recorder.retired_among(named.iter().chain(&ours).map(String::as_str));
        let problem = match (retired, other, &ours) {
            (Some(tenant), ..) => Some(Problem::RetiredRequest(id::name(tenant.as_str()))),
            (None, Some((_, named)), Some(ours)) => {
                Some(Problem::WrongRequest { session: id::name(ours), named: id::name(named) })
            }
            _ if must_name && named.is_empty() => Some(Problem::Unnamed),
            _ => mentioned_retired(recorder, arguments),
        };
        let owner = if ours.is_none() { named.first() } else { other.map(|(_, id)| id) };
        Asked {
            owner: owner.and_then(|id| id.parse().ok()),
            tenants: named.iter().cloned().chain(ours).collect(),
            problem,
        }
    }

    /// Records the request's problem, and returns the refusal if it is one.
    pub(super) fn refuse_tenant(&self, origin: &Origin) -> Option<Refusal> {
        let problem = origin.asked.problem.as_ref()?;
        report(origin, problem.clone());
        (!matches!(problem, Problem::RetiredMention(_)))
            .then(|| Refusal::because(problem.in_words(&origin.call.tool())))
    }

    /// Checks a reply's data, wherever a task has put it. Listings and a task's status hold none.
    pub(super) fn check_result(&self, origin: &Origin, body: Json<'_>, succeeded: bool) -> Checked {
        if let Some(withheld) = origin.withhold_retired() {
            return withheld;
        }
        let [result, content, contents, structured] = body.pick(["result", "content", "contents", "structuredContent"]);
        let has_data = content.or(contents).or(structured).is_some();
        let is_final = origin.call.role.is_tool() && origin.task.is_none() && tasks::key_in(body).is_none();
        match result.filter(|_| origin.task.is_some()) {
            Some(result) => self.check_tenant(origin, result, matches!(Answer::of(Ok(result)), Answer::Complete)),
            None if has_data || is_final => self.check_tenant(origin, body, succeeded),
            None => Checked::default(),
        }
    }

    pub(super) fn check_tenant(&self, origin: &Origin, result: Json<'_>, succeeded: bool) -> Checked {
        let settings = self.settings();
        let Signature { requested, resolved } = Signature::of(result, &settings.tenant_results);
        let [requested, resolved]: [Vec<String>; 2] =
            [requested, resolved].map(|ids| ids.into_iter().map(|id| self.canonical(id)).collect());
        let withhold = |problem: Problem, tenancy, keep| {
            let sentence = format!(
                "mcpops withheld this reply: {}, so do not go on with this task.",
                problem.in_words(&origin.call.tool())
            );
            report(origin, problem);
            Checked { tenancy, refusal: Some(Refusal { sentence, toward_kill: None }), keep }
        };

        let is_wrong = |got: &&String| {
            [&origin.asked.tenants, &requested].iter().any(|wanted| !wanted.is_empty() && !wanted.contains(got))
        };
        let retired = origin.recorder.retired_among(resolved.iter().map(String::as_str));
        if let Some(tenant) = &retired {
            report(origin, Problem::RetiredReply(id::name(tenant.as_str())));
        }
        if let Some(got) = resolved.iter().find(is_wrong) {
            let asked =
                origin.asked.tenants.iter().chain(&requested).find(|asked| *asked != got).map_or("", String::as_str);
            let keep = got.parse().ok().filter(|_| retired.is_none()).map_or(Keep::Nowhere, Keep::Under);
            return withhold(
                Problem::WrongReply { asked: id::name(asked), got: id::name(got) },
                Tenancy::Mismatched,
                keep,
            );
        }
        if let Some(tenant) = retired {
            return withhold(Problem::RetiredReply(id::name(tenant.as_str())), Tenancy::Mismatched, Keep::Nowhere);
        }
        let is_verified = !(resolved.is_empty() || origin.asked.tenants.is_empty() && requested.is_empty());
        if resolved.is_empty()
            && succeeded
            && origin.call.role.is_tool()
            && settings.require_signed.matches(&self.server, &origin.call.name)
        {
            return withhold(Problem::Unsigned, Tenancy::Unverified, Keep::WithCall);
        }

        match origin.call.tenant.as_ref().filter(|_| is_verified) {
            Some(tenant) => tenants::remember(&self.router.context.state, tenant),
            None if succeeded && !is_verified => self.compare_across_tenants(origin, result),
            None => {}
        }
        let mention = mentioned_retired(&origin.recorder, result).map(|problem| report(origin, problem));
        let keep = if mention.is_some() { Keep::Nowhere } else { Keep::WithCall };
        Checked { tenancy: if is_verified { Tenancy::Verified } else { Tenancy::Unverified }, refusal: None, keep }
    }

    fn compare_across_tenants(&self, origin: &Origin, result: Json<'_>) {
        let Some(tenant) = origin.owner().filter(|_| origin.call.role.is_tool()) else { return };
        let (payload, size) = document::payload(result);
        if size < MIN_TELLING_BYTES || self.settings().shared_tools.matches(&self.server, &origin.call.name) {
            return;
        }
        let result_owners = self.tenants.result_owners.get_or_init(|| ResultOwners::open(&self.router.context.state));
        let key = Fingerprint::of(&self.server).and(Fingerprint::of(&origin.call.name)).and(payload);
        let Some(result_owners) = result_owners else { return };
        let before = result_owners.swap(key, tenant);
        // A purge may have cleared the table just before the swap.
        if origin.is_for_retired() {
            _ = result_owners.forget(std::slice::from_ref(tenant));
        }
        let [asked, other] = match before {
            Some(other) => [tenant, &other].map(|id| id::name(&self.canonical(id.to_string()))),
            None => return,
        };
        // One warning for each tool is enough.
        let is_told = |fault: &TenantFault| {
            matches!(fault.problem, Problem::SameResult { .. }) && fault.tool == origin.call.tool()
        };
        if asked != other && !origin.recorder.read(|session| session.tenancy.faults.iter().any(is_told)) {
            report(origin, Problem::SameResult { asked, other });
        }
    }

    fn canonical(&self, id: String) -> String {
        self.router.context.config.tenants.canonical(&id).to_owned()
    }

    fn is_known(&self, id: &str) -> bool {
        let context = &self.router.context;
        id.parse()
            .is_ok_and(|id| context.config.tenants.aliases.contains_key(&id) || tenants::is_known(&context.state, &id))
    }
}

fn mentioned_retired(recorder: &Recorder, json: Json<'_>) -> Option<Problem> {
    let retirements = recorder.retirements();
    let is_mentioned =
        |name: &TenantId| tenancy::is_distinctive(name.as_str()) && tenancy::mentions(json.bytes(), name.as_str());
    let found = retirements.iter().find(|retired| retired.names().any(is_mentioned))?;
    Some(Problem::RetiredMention(id::name(found.tenant.as_str())))
}

pub(super) fn report(origin: &Origin, problem: Problem) {
    origin.recorder.record_if_news(Event::TenantFault(Box::new(TenantFault {
        entry: origin.call.id,
        tool: origin.call.tool(),
        problem,
    })));
}
