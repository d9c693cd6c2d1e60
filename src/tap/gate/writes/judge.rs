//! The quality gate's judges: a command, or a model.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context as _, bail, ensure};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tracing::debug;

use super::judge_request;
use crate::config::prices::{Price, Prices};
use crate::config::{Judge, JudgeApi, JudgeModel, TENANT_PLACEHOLDER, bounded};
use crate::domain::event::reviews::{Judgement, Ruling};
use crate::domain::event::usage::{Pricing, Source, Tokens, Turn};
use crate::domain::event::{Event, NoteKind};
use crate::domain::id::{EntryId, Name, SessionId};
use crate::domain::money::Usd;
use crate::domain::text::{prefix, printable};
use crate::domain::verdict::Refusal;
use crate::net::{command, http};
use crate::store::clock;
use crate::tap::gate::context::TapContext;
use crate::tap::gate::flight::Origin;
use crate::wire::json::Json;
use crate::wire::usage::{self, Anthropic, Api, Chat};
use crate::wire::{encoding, judge_answer, redact, verdict};

const MAX_REFERENCE_BYTES: u64 = bounded::MIB;
const MAX_REASON_BYTES: usize = 300;
/// A model's reasoning counts toward this, and comes before its verdict.
const MAX_ANSWER_TOKENS: u32 = 8192;

/// Why a write does not go on now.
pub enum Stop {
    Refused(Refusal),
    /// The session has been held, and the write is looked at again after its release.
    Held,
}

pub struct Judges {
    tap: Arc<TapContext>,
    /// How many writes have passed since the last one that was judged, by session and tool.
    unjudged: Mutex<HashMap<(SessionId, Name), u64>>,
    prices: OnceLock<Option<Prices>>,
}

impl Judges {
    pub fn new(tap: &Arc<TapContext>) -> Judges {
        Judges { tap: tap.clone(), unjudged: Mutex::default(), prices: OnceLock::new() }
    }

    /// Asks each judge whose turn it is, until one does not pass the write.
    pub fn ask(&self, origin: &Origin, arguments: Json<'_>) -> Result<(), Stop> {
        let Origin { recorder, call, .. } = origin;
        let key = (recorder.dir.id.clone(), call.name.clone());
        let position = self.unjudged.lock().get(&key).copied().unwrap_or(0);
        // After a failure every write is judged, or the agent's retry could be one that the sample skips.
        let is_in_doubt = recorder.read(|session| session.reviews.failures() > 0);
        let is_due = |judge: &&Judge| {
            judge.tools.matches(&self.tap.server, &call.name) && (is_in_doubt || position % judge.one_in == 0)
        };

        // If the tenant is purged while a judge runs, its ruling is ignored and no further judge is asked.
        let rulings = self.tap.settings().judges.iter().filter(is_due).map(|judge| self.rule(judge, origin, arguments));
        let mut rulings = rulings.take_while(|_| !origin.is_for_retired()).peekable();
        if rulings.peek().is_some() {
            let (ruling, reason) =
                rulings.find(|(ruling, _)| *ruling != Ruling::Pass).unwrap_or((Ruling::Pass, String::new()));
            let reason = printable(prefix(&redact::redact(&reason), MAX_REASON_BYTES)).trim_end_matches('.').to_owned();
            let entry = match ruling {
                Ruling::Unclear => self.tap.note_for(Some(origin), NoteKind::Judge, 0, &reason).unwrap_or(call.id),
                Ruling::Pass | Ruling::Fail => call.id,
            };
            debug!(?ruling, "judged");
            recorder.record(Event::Judged(Judgement { entry, tool: call.tool(), ruling }));
            // The sample starts again. A release clears the failures, and the write after it must still be judged.
            self.unjudged.lock().remove(&key);
            match ruling {
                Ruling::Pass => {}
                Ruling::Unclear => return Err(Stop::Held),
                Ruling::Fail => {
                    return Err(Stop::Refused(Refusal::because(format_args!(
                        "the write failed its quality check ({reason:?})"
                    ))));
                }
            }
        }
        if !origin.is_for_retired() {
            self.unjudged.lock().insert(key, position + 1);
        }
        Ok(())
    }

    fn rule(&self, judge: &Judge, origin: &Origin, arguments: Json<'_>) -> (Ruling, String) {
        let ruling = case(judge, origin, arguments).and_then(|case| match &judge.model {
            Some(model) => self.ask_model(judge, model, &case, origin),
            None => ask_command(judge, &case, origin).map(|answer| verdict::read(&answer)),
        });
        ruling.unwrap_or_else(|error| (Ruling::Unclear, format!("{error:#}")))
    }

    fn ask_model(
        &self,
        judge: &Judge,
        model: &JudgeModel,
        case: &Value,
        origin: &Origin,
    ) -> anyhow::Result<(Ruling, String)> {
        let (instructions, case) = (verdict::instructions(criteria(judge)), case.to_string());
        let key = model.key.as_ref().map(|key| key.reveal()).transpose()?.unwrap_or_default();
        let (api, path) = match model.api {
            JudgeApi::OpenAi => (&Chat as &dyn Api, "chat/completions"),
            JudgeApi::Anthropic => (&Anthropic as &dyn Api, "v1/messages"),
        };
        let url = http::url(&format!("{}/{path}", model.url.trim_end_matches('/')))?;
        let request = http::client(&url, Duration::from_secs(judge.timeout_seconds))?.post(url);
        let request = match model.api {
            JudgeApi::OpenAi => request.bearer_auth(key).json(&json!({
                "model": model.name,
                "messages": [{"role": "system", "content": instructions}, {"role": "user", "content": case}],
            })),
            JudgeApi::Anthropic => {
                request.header("x-api-key", key).header("anthropic-version", "2023-06-01").json(&json!({
                    "model": model.name,
                    "max_tokens": MAX_ANSWER_TOKENS,
                    "system": instructions,
                    "messages": [{"role": "user", "content": case}],
                }))
            }
        };
        let start = Instant::now();
        let body = judge_request::send(&request, origin)?;

        let prices = self.prices.get_or_init(|| Prices::load(&self.tap.router.context.config.prices).ok());
        let billable = usage::billable(api, &body["usage"]);
        let listed =
            prices.as_ref().context("the prices cannot be loaded")?.price(&[&model.name], &billable, clock::now());
        let price =
            usage::reported_cost(&body["usage"]).map_or(listed, |cost| Price { cost, pricing: Pricing::Reported });
        let turn = Turn {
            model: model.name.clone(),
            tokens: billable.tokens,
            pricing: price.pricing,
            partial: body["usage"].is_null(),
            ..bill(origin.recorder.next_entry(), price.cost, start)
        };
        origin.recorder.record(Event::Turn(turn));
        Ok(judge_answer::read(&body))
    }
}

fn ask_command(judge: &Judge, case: &Value, origin: &Origin) -> anyhow::Result<String> {
    // The saved copy of a config has this in place of a command or a model that holds a secret.
    ensure!(
        judge.command != [redact::MASK],
        "the config is broken, and its saved copy lacks this judge's secret; fix the config and restart the server"
    );
    let (mut case, start) = (case.clone(), Instant::now());
    case["criteria"] = criteria(judge).into();
    let output = command::run(&judge.command, case.to_string().as_bytes(), Duration::from_secs(judge.timeout_seconds))?;
    let cost = serde_json::from_str::<Value>(&output.stdout)
        .ok()
        .and_then(|answer| Usd::from_dollars(answer["cost_usd"].as_f64()?));
    if let Some(cost) = cost {
        origin.recorder.record(Event::Turn(bill(origin.recorder.next_entry(), cost, start)));
    }
    // A script may say "fail" and exit with 1. Any other failing exit is a crash, and never a pass.
    if output.status != 0 && verdict::read(&output.stdout).0 != Ruling::Fail {
        bail!("it exited with status {}: {}", output.status, output.stderr.trim());
    }
    Ok(output.stdout)
}

fn criteria(judge: &Judge) -> &str {
    judge.criteria.as_deref().unwrap_or(verdict::DEFAULT_CRITERIA)
}

fn case(judge: &Judge, origin: &Origin, arguments: Json<'_>) -> anyhow::Result<Value> {
    let reference = judge.reference.as_ref().map(|path| {
        let mut path = path.to_string_lossy().into_owned();
        if path.contains(TENANT_PLACEHOLDER) {
            path = path.replace(
                TENANT_PLACEHOLDER,
                origin.owner().context("its reference is per tenant, and the write names none")?.as_str(),
            );
        }
        let bytes = bounded::read(path.as_ref(), MAX_REFERENCE_BYTES);
        anyhow::Ok(encoding::decode(&bytes.with_context(|| format!("cannot read the reference {path}"))?))
    });
    let arguments: Value =
        serde_json::from_slice(arguments.bytes()).context("the write's arguments are not valid JSON")?;
    let call = &origin.call;
    Ok(
        json!({"server": call.server, "tool": call.name, "tenant": origin.owner(), "arguments": arguments, "reference": reference.transpose()?}),
    )
}

fn bill(id: EntryId, cost: Usd, start: Instant) -> Turn {
    Turn {
        id,
        response: None,
        model: "judge".into(),
        tokens: Tokens::default(),
        cost,
        source: Source::Judge,
        pricing: Pricing::Config,
        partial: false,
        latency_ms: start.elapsed().as_millis().try_into().ok(),
    }
}
