//! Gives and lifts standing orders. An order covers the sessions that are live when it runs, whichever its plan listed.

use std::collections::BTreeSet;

use anyhow::{Context as _, ensure};

use super::{Target, claims, kill, several};
use crate::domain::event::{Actor, Event};
use crate::domain::guard;
use crate::domain::id::{Fingerprint, SessionId};
use crate::domain::state::session::Session;
use crate::domain::text::{and_list, count};
use crate::domain::view::order::{Order, Selector, Stop};
use crate::domain::view::parents::without_covered_jobs;
use crate::domain::view::plan::{Consent, Line, Outcome, Plan, Reach, Request, items};
use crate::recorder::Recorder;
use crate::recorder::inherited::{self, live_where};
use crate::store::{Context, clock, orders, tenants};

const MAX_LISTED: usize = 50;

/// Whether the order is for the selector's server and tenant, by any of that tenant's names.
pub fn is_named_by(context: &Context, order: &Order, selector: &Selector) -> bool {
    let is_for_tenant = match &selector.tenant {
        Some(tenant) => order.is_for_tenant(&context.config.tenants.names_of(tenant)),
        None => order.selector.tenant.is_none(),
    };
    is_for_tenant && order.selector.server == selector.server
}

fn request(selector: &Selector, stop: Option<Stop>, keeps_holds: bool) -> Request {
    Request::Order { name: selector.to_string(), selector: selector.clone(), stop, keeps_holds }
}

/// The order as it is stored, under its tenant's own id.
fn order_for(context: &Context, selector: &Selector, stop: Stop, by: &str) -> Order {
    let mut names = selector.tenant.iter().flat_map(|tenant| context.config.tenants.names_of(tenant));
    let selector = Selector { tenant: names.next(), server: selector.server.clone() };
    Order {
        stop,
        selector,
        aliases: names.collect(),
        by: by.into(),
        time: clock::now(),
        machine: None,
        is_only_stored: false,
    }
}

/// The live sessions that the order has yet to stop, without the jobs whose run is among them.
fn targets(context: &Context, order: &Order) -> Vec<Target> {
    let is_wanted = |session: &Session| {
        session.killed.as_ref().is_none_or(|(_, by)| order.is_source_of(by))
            && inherited::covers(context, order, session, None)
    };
    let all = live_where(context, is_wanted).filter_map(|it| Target::outline(context, &it.dir.id).ok());
    without_covered_jobs(all.collect(), |target| &target.summary)
}

pub fn plan(context: &Context, selector: &Selector, stop: Stop) -> anyhow::Result<Plan> {
    ensure!(*selector != Selector::default(), "a standing order needs a tenant or a server");
    let release = selector.release_command();
    let is_kill = |order: &Order| order.stop == Stop::Kill && is_named_by(context, order, selector);
    ensure!(
        stop == Stop::Kill || !orders::all(&context.state)?.iter().any(is_kill),
        "a standing order already kills the sessions of {selector}; `{release}` lifts it"
    );
    let order = order_for(context, selector, stop, "");
    let effect = match stop {
        Stop::Hold => "is held: its calls and metered model requests wait",
        Stop::Kill if selector.server.is_some() => {
            "is killed once it starts that server's tap, or a hook sees it call there"
        }
        Stop::Kill => "is killed: its calls and metered model requests are refused, and `run` starts no agent for it",
    };
    let mut lines = vec![Line::Text(format!("Until `{release}`, each session of {selector} that starts {effect}."))];
    let targets = targets(context, &order);
    if targets.is_empty() {
        lines.push(Line::Text("No such session is live now.".to_owned()));
    }
    for target in targets.iter().take(MAX_LISTED) {
        let effects = match stop {
            Stop::Hold => claims::hold(&target.session).into_iter().chain(target.jobs_line(stop)).collect(),
            Stop::Kill => kill::plan(context, target, Reach::Session).map(|(plan, _)| plan.lines).unwrap_or_default(),
        };
        lines.push(Line::Text(format!("{}:", target.dir.id)));
        // The order covers the other jobs of a tap too, if they are of its tenant or server.
        let effects = effects.into_iter().filter(|line| Some(line) != target.jobs_warning().as_ref());
        lines.extend(effects.map(|line| Line::Item(line.to_string())));
    }
    let rest = targets.len().saturating_sub(MAX_LISTED);
    lines.extend((rest > 0).then(|| Line::Text(format!("And {}.", count(rest as u64, "more session")))));
    if let Some(tenant) = &order.selector.tenant {
        let words = format!("A session with no tenant goes on, but the calls of its taps for {tenant} are refused.");
        let has_tap = |session: &Session| {
            let mut tenants = session.taps.iter().filter_map(|tap| tap.tenant.as_ref());
            session.opening.tenant.is_none() && tenants.any(|it| order.is_for_tenant(std::slice::from_ref(it)))
        };
        lines.extend(live_where(context, has_tap).next().map(|_| Line::Text(words)));
    }
    let is_unknown =
        |tenant: &&_| order.aliases.is_empty() && targets.is_empty() && !tenants::is_known(&context.state, tenant);
    let unknown = selector.tenant.as_ref().filter(is_unknown);
    lines.extend(unknown.map(|it| Line::Warning(format!("no session here has had tenant {it}; check its spelling."))));
    Ok(Plan {
        request: request(selector, Some(stop), false),
        target: Fingerprint::of(order.selector.to_string()),
        title: format!(
            "{} the sessions of {selector}, now and until released?",
            if stop == Stop::Kill { "Kill" } else { "Hold" }
        ),
        lines,
        consent: Consent::Yes,
    })
}

pub fn run(context: &Context, selector: &Selector, stop: Stop, by: &Actor) -> anyhow::Result<Outcome> {
    let order = order_for(context, selector, stop, &by.name());
    orders::place(&context.state, &order)
        .context("cannot store the order, so nothing was done; to stop only the live sessions, leave out --future")?;
    let targets = targets(context, &order);
    let stop_one = |target: &Target| match stop {
        Stop::Kill => kill::run(context, target, &BTreeSet::new(), order.actor()),
        Stop::Hold => {
            let recorder = Recorder::attach_to_kill(context, &target.dir.id)?;
            recorder.follow_stops(None);
            let is_written = recorder.pass_on_to_jobs().is_empty() && recorder.is_written();
            ensure!(is_written, "cannot write its journal, or that of one of its jobs");
            Ok(Outcome::new(true, claims::held(target), Vec::new()))
        }
    };
    let results = several::side_by_side(&targets, stop_one);
    let (done, lines) = several::tally(targets.iter().map(|target| target.dir.id.as_str()).zip(results));
    let live = match targets.len() {
        0 => "None is live now.".to_owned(),
        total => format!("The {} succeeded for {done} of {}.", stop.verb(), count(total as u64, "live session")),
    };
    let (state, release) = (stop.state(), selector.release_command());
    let summary = format!("Later sessions of {selector} are {state} until `{release}`. {live}");
    Ok(Outcome::new(done == targets.len(), summary, lines))
}

/// The orders that a release lifts, and the live sessions that they cover.
pub struct Lifting {
    orders: Vec<Order>,
    /// Those that an order has stopped.
    stopped: Vec<SessionId>,
    /// Those that wait for a release for a reason of their own, with their runs' fingerprints.
    waiting: Vec<(SessionId, Fingerprint)>,
    keeps_holds: bool,
}

impl Lifting {
    pub fn of(context: &Context, selector: &Selector, keeps_holds: bool) -> anyhow::Result<Lifting> {
        let (orders, others): (Vec<_>, Vec<_>) =
            orders::all(&context.state)?.into_iter().partition(|order| is_named_by(context, order, selector));
        let others: Vec<String> = others.iter().map(|order| order.selector.to_string()).collect();
        let hint = match others.is_empty() {
            true => String::new(),
            false => format!("; there is one for {}", and_list(&Vec::from_iter(others.iter().map(String::as_str)))),
        };
        ensure!(!orders.is_empty(), "there is no standing order for {selector}{hint}");
        Target::ensure_operator_is_outside_all(context)?;
        let (mut stopped, mut waiting) = (Vec::new(), Vec::new());
        let is_covered = |session: &Session| orders.iter().any(|it| inherited::covers(context, it, session, None));
        for recorder in live_where(context, is_covered) {
            let Ok(session) = recorder.dir.load() else { continue };
            match session.killed.as_ref().or(session.held.as_ref()) {
                Some((_, by)) if by.is_inherited() => stopped.push(recorder.dir.id),
                _ if !keeps_holds && session.killed.is_none() && guard::awaits_release(&session) => {
                    waiting.push((recorder.dir.id, session.opening.run))
                }
                _ => {}
            }
        }
        stopped.sort();
        waiting.sort();
        Ok(Lifting { orders, stopped, waiting, keeps_holds })
    }

    pub fn plan(&self, selector: &Selector) -> Plan {
        let lifts = |Order { stop, selector, by, .. }: &Order| {
            Line::Text(format!("Lifts the standing order of {by} to {} the sessions of {selector}.", stop.verb()))
        };
        let mut lines: Vec<Line> = self.orders.iter().map(lifts).collect();
        let mut list = |lead: &str, ids: Vec<String>| {
            lines.extend((!ids.is_empty()).then(|| Line::Text(lead.to_owned())));
            lines.extend(items(ids.into_iter(), MAX_LISTED));
        };
        let lead = "These go on, unless something else stops them. No process that was ended is started again:";
        list(lead, self.stopped.iter().map(SessionId::to_string).collect());
        let lead = "It also releases these, which were held by name or by a guard:";
        list(lead, self.waiting.iter().map(|(id, _)| id.to_string()).collect());
        // A plan must not lift an order or a hold that came after it.
        let orders = self.orders.iter().map(|order| Fingerprint(order.time.0.cast_unsigned()));
        let target =
            orders.chain(self.waiting.iter().map(|(_, run)| *run)).fold(Fingerprint::default(), Fingerprint::and);
        let title = format!("Release the sessions of {selector}?");
        Plan { request: request(selector, None, self.keeps_holds), target, title, lines, consent: Consent::Yes }
    }

    pub fn run(self, context: &Context, selector: &Selector, by: &Actor) -> anyhow::Result<Outcome> {
        for order in &self.orders {
            orders::lift(&context.state, order).context("cannot remove the order")?;
        }
        let is_covered = |session: &Session| self.orders.iter().any(|it| inherited::covers(context, it, session, None));
        let mut covered: Vec<(bool, SessionId)> = live_where(context, is_covered)
            .map(|it| (it.read(|session| session.opening.parent.is_some()), it.dir.id))
            .collect();
        // Runs come first, since a job stays held for as long as its run is.
        covered.sort();
        let (mut lines, mut verified) = (Vec::new(), true);
        for (_, id) in covered {
            let Ok(recorder) = Recorder::attach_to_kill(context, &id) else { continue };
            let is_free = |session: &Session| {
                self.waiting.contains(&(id.clone(), session.opening.run))
                    && session.killed.is_none()
                    && inherited::stops(context, session, None).is_ok_and(|stops| stops.is_empty())
            };
            if recorder.read(is_free) {
                recorder.record(Event::Released(by.clone()));
            }
            recorder.follow_stops(None);
            verified &= recorder.pass_on_to_jobs().is_empty() && recorder.is_written();
            let still = recorder.read(|session| match (&session.killed, &session.held) {
                (Some((_, by)), _) => Some(format!("{id} stays killed by {}.", by.by())),
                (None, held) => held.as_ref().map(|(_, by)| format!("{id} stays held by {}.", by.by())),
            });
            lines.extend(still.map(Line::Warning));
        }
        let unwritten = "some journals cannot be written, so those sessions may stay stopped.";
        lines.extend((!verified).then(|| Line::Warning(unwritten.to_owned())));
        Ok(Outcome::new(verified, format!("Lifted the standing order for {selector}."), lines))
    }
}
