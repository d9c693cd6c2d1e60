//! The tenant check: whom a call is for, and whether its reply is for the same.

use std::sync::{Arc, OnceLock};

use super::context::TapContext;
use super::flight::{Asked, InFlight, Origin};
use super::task_format;
use crate::domain::event::tenancy::{Problem, Tenancy, TenantFault};
use crate::domain::id::{self, Fingerprint, TenantId};
use crate::domain::verdict::Refusal;
use crate::log::OrLog;
use crate::recorder::Recorder;
use crate::store::result_owners::ResultOwners;
use crate::store::tenants;
use crate::wire::document;
use crate::wire::json::Json;
use crate::wire::mcp::{Answer, Ask};
use crate::wire::tenancy::{self, Signature};

/// Shorter results, such as "ok" and "no match", are rightly the same for all tenants, and are not compared.
const MIN_COMPARED_BYTES: usize = 64;

pub const UNCHECKED: &str =
    "mcpops withheld this reply: it could not be inspected, and its server must sign its replies.";

pub struct TenantCheck {
    tap: Arc<TapContext>,
    result_owners: OnceLock<Option<ResultOwners>>,
}

/// What the tenant check found in a reply.
#[derive(Default)]
pub struct Checked {
    pub tenancy: Tenancy,
    /// What the client gets instead, if the reply is withheld.
    pub refusal: Option<Refusal>,
    pub keep: Keep,
}

/// Where the reply's excerpt belongs.
#[derive(Default, PartialEq)]
pub enum Keep {
    #[default]
    WithCall,
    /// The reply leaked from this tenant, whose purge must find it.
    Under(TenantId),
    Nowhere,
}

impl TenantCheck {
    pub fn new(tap: &Arc<TapContext>) -> TenantCheck {
        TenantCheck { tap: tap.clone(), result_owners: OnceLock::new() }
    }

    pub fn requires_signing(&self) -> bool {
        !self.tap.settings().require_signed.patterns.is_empty()
    }

    pub fn check_request(&self, recorder: &Recorder, ask: &Ask<'_>) -> Asked {
        let arguments = ask.arguments;
        let must_name = ask.role.is_tool() && self.tap.settings().require_tenant.matches(&self.tap.server, &ask.name);
        let configured = tenancy::at_paths(arguments, &self.tap.settings().tenant_arguments);
        // A prompt's arguments lie one level below its request's params.
        let of_prompt = (!ask.role.is_tool()).then(|| arguments.get("arguments")).flatten();
        let usual = std::iter::once(arguments).chain(of_prompt).flat_map(tenancy::named_in);
        let named: Vec<String> = configured.iter().cloned().chain(usual).map(|id| self.canonical(id)).collect();
        let ours = recorder.tenant.as_ref().map(|tenant| self.canonical(tenant.to_string()));
        // In a session that has a tenant, an unknown id may be an OAuth client or a CRM record, and is ignored.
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
            _ => mentioned_retired(recorder, arguments).map(|mention| match mention {
                Problem::RetiredMention(id) if tenancy::is_given_as_tenant(arguments, &id) => {
                    Problem::RetiredRequest(id)
                }
                mention => mention,
            }),
        };
        let owner = if ours.is_none() { named.first() } else { other.map(|(_, id)| id) };
        Asked {
            owner: owner.and_then(|id| id.parse().ok()),
            tenants: named.iter().cloned().chain(ours).collect(),
            problem,
        }
    }

    /// Records that a request mentions a retired tenant. A mention alone refuses nothing.
    pub fn note_request(&self, flight: &InFlight) {
        if let Some(mention @ Problem::RetiredMention(_)) = &flight.asked.problem {
            Origin::of(flight).report(mention.clone());
        }
    }

    /// Refuses a request that names the wrong tenant or none, and records that fault.
    pub fn refuse(&self, flight: &InFlight) -> Option<Refusal> {
        let problem = flight.asked.fault()?;
        Origin::of(flight).report(problem.clone());
        Some(Refusal::because(problem.in_words(&flight.call.tool())))
    }

    /// Checks the data in a reply or in a task's result. Listings and a running task's status hold none.
    pub fn check_result(&self, origin: &Origin, body: Json<'_>, succeeded: bool) -> Checked {
        if let refusal @ Some(_) = origin.withhold_retired() {
            return Checked { tenancy: Tenancy::Unverified, refusal, keep: Keep::Nowhere };
        }
        let [result, content, contents, structured] = body.pick(["result", "content", "contents", "structuredContent"]);
        let has_data = content.or(contents).or(structured).is_some();
        let is_final = origin.call.role.is_tool() && origin.task.is_none() && task_format::key_in(body).is_none();
        match result.filter(|_| origin.task.is_some()) {
            Some(result) => self.check_data(origin, result, matches!(Answer::of(Ok(result)), Answer::Complete)),
            None if has_data || is_final => self.check_data(origin, body, succeeded),
            None => Checked::default(),
        }
    }

    pub fn check_data(&self, origin: &Origin, result: Json<'_>, succeeded: bool) -> Checked {
        let settings = self.tap.settings();
        let Signature { requested, resolved } = Signature::of(result, &settings.tenant_results);
        let [requested, resolved]: [Vec<String>; 2] =
            [requested, resolved].map(|ids| ids.into_iter().map(|id| self.canonical(id)).collect());
        let withhold = |problem: Problem, tenancy, keep| {
            let sentence = format!(
                "mcpops withheld this reply: {}, so do not go on with this task.",
                problem.in_words(&origin.call.tool())
            );
            origin.report(problem);
            Checked { tenancy, refusal: Some(Refusal { sentence, toward_kill: None }), keep }
        };

        let is_wrong = |got: &&String| {
            [&origin.asked.tenants, &requested].iter().any(|wanted| !wanted.is_empty() && !wanted.contains(got))
        };
        let retired = origin.recorder.retired_among(resolved.iter().map(String::as_str));
        if let Some(tenant) = &retired {
            origin.report(Problem::RetiredReply(id::name(tenant.as_str())));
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
            && settings.require_signed.matches(&self.tap.server, &origin.call.name)
        {
            return withhold(Problem::Unsigned, Tenancy::Unverified, Keep::WithCall);
        }

        match origin.call.tenant.as_ref().filter(|_| is_verified) {
            Some(tenant) => tenants::remember(&self.tap.router.context.state, tenant),
            None if succeeded && !is_verified => self.compare_across_tenants(origin, result),
            None => {}
        }
        let mention = mentioned_retired(&origin.recorder, result).map(|problem| origin.report(problem));
        let keep = if mention.is_some() { Keep::Nowhere } else { Keep::WithCall };
        Checked { tenancy: if is_verified { Tenancy::Verified } else { Tenancy::Unverified }, refusal: None, keep }
    }

    fn compare_across_tenants(&self, origin: &Origin, result: Json<'_>) {
        let Some(tenant) = origin.owner().filter(|_| origin.call.role.is_tool()) else { return };
        let (payload, size) = document::payload(result);
        if size < MIN_COMPARED_BYTES || self.tap.settings().shared_tools.matches(&self.tap.server, &origin.call.name) {
            return;
        }
        let result_owners = self.result_owners.get_or_init(|| ResultOwners::open(&self.tap.router.context.state));
        let key = Fingerprint::of(&self.tap.server).and(Fingerprint::of(&origin.call.name)).and(payload);
        let Some(result_owners) = result_owners else { return };
        let before = result_owners.swap(key, tenant);
        // A purge may have cleared the table just before the swap.
        if origin.is_for_retired() {
            result_owners.forget(std::slice::from_ref(tenant)).or_log("forget a retired tenant's results");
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
            origin.report(Problem::SameResult { asked, other });
        }
    }

    fn canonical(&self, id: String) -> String {
        self.tap.router.context.config.tenants.canonical(&id).to_owned()
    }

    fn is_known(&self, id: &str) -> bool {
        let context = &self.tap.router.context;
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
