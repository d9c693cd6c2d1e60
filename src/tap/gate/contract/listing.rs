//! Tool lists as they pass a tap, and the calls that do not fit them.

use std::sync::Arc;

use super::watch::{PartialListing, Watch, note, report};
use crate::domain::event::contract::{self, Change, Impact};
use crate::domain::event::detection::{Detection, Kind};
use crate::domain::id::Fingerprint;
use crate::log::OrLog;
use crate::recorder::Recorder;
use crate::store::servers;
use crate::tap::gate::fairness;
use crate::tap::gate::flight::InFlight;
use crate::wire::json::Json;
use crate::wire::schema::{self, MAX_TOOLS, Tools, lint};

const MAX_PARTIAL_LISTINGS: usize = 16;
const RESTART: &str = "Restart the client, so that it lists the tools again.";

impl Watch {
    /// Takes in one page of `tools/list`. The tools are compared only once every page has passed.
    pub fn learn_page(&mut self, flight: &InFlight, result: Json<'_>) {
        let Some(page) = schema::read_tools(result) else { return };
        let Some(mut partial) = self.take_partial(flight, &page) else { return };
        partial.tools.extend(page);
        if partial.tools.len() > MAX_TOOLS {
            return;
        }
        let next = result.get("nextCursor").and_then(Json::text);
        if let Some(cursor) = next.filter(|cursor| partial.cursors.leads_on(cursor)) {
            partial.next = Fingerprint::of(&*cursor);
            return fairness::push(&mut self.partials, partial, MAX_PARTIAL_LISTINGS, |partial| partial.owner);
        }
        let tools = partial.tools;
        for (tool, flaw) in lint::rejected_by_model_apis(&tools).take(5) {
            note(&flight.recorder, contract::bad_schema(&self.name, tool, &flaw));
        }
        self.notice_acceptance();
        let is_announced = std::mem::take(&mut self.is_change_announced) && self.listing.is_some();
        if self.listing.as_ref() != Some(&tools) {
            let with_new_key = self.server.drift_with_new_credential(&self.context, &tools, &self.client);
            if let Some(fault) = &with_new_key {
                report(&flight.recorder, fault);
            }
            self.compare(&tools, is_announced);
            self.listing = Some(tools);
            servers::resolve_cured_drift(&self.context, &self.name);
        }
        self.tell(&flight.recorder);
        if let Some(drift) = self.drift().filter(|drift| !drift.is_incident()) {
            note(&flight.recorder, drift);
        }
    }

    /// The listing that a page belongs to.
    fn take_partial(&mut self, flight: &InFlight, page: &Tools) -> Option<PartialListing> {
        let first = PartialListing { owner: fairness::owner(&flight.recorder), ..PartialListing::default() };
        let Some(cursor) = flight.cursor else { return Some(first) };
        // Some clients begin with an empty cursor. Others follow one past the end of the list, to tools not yet seen.
        if cursor == Fingerprint::of("") {
            let seen = &self.server.baseline.cached().seen;
            return (seen.is_empty() || page.keys().any(|tool| seen.contains_key(tool))).then_some(first);
        }
        let own = self.partials.iter().rposition(|partial| (partial.next, partial.owner) == (cursor, first.owner));
        self.partials.remove(own.or_else(|| self.partials.iter().rposition(|partial| partial.next == cursor))?)
    }

    /// Compares a listing with the baseline. Tools and enum values that come or go after the server announced a change
    /// reflect its state, and are not drift.
    fn compare(&mut self, tools: &Tools, is_announced: bool) {
        let compare =
            |watch: &mut Watch| servers::compare(&watch.context, watch.server.baseline.get(), tools, &watch.client);
        let is_state =
            is_announced && compare(self).iter().all(|change| change.is_membership || self.changes.contains(change));
        if !is_state {
            self.server.observe(tools, &self.client).or_log("save the server's tools");
        }
        let mut changes = compare(self);
        for change in
            changes.iter_mut().filter(|change| is_announced && change.is_membership && !self.changes.contains(change))
        {
            change.impact = Impact::Additive;
        }
        self.set_changes(changes);
    }

    /// Updates the drift when the baseline's file has changed. A server process that matched the baseline when it was
    /// listed does not drift because a newer version is accepted.
    pub fn notice_acceptance(&mut self) {
        if !self.server.baseline.refresh() {
            return;
        }
        let baseline = self.server.baseline.cached();
        self.listing.take_if(|listing| !self.is_local && *listing != baseline.seen);
        let mut changes = match &self.listing {
            Some(listing) => servers::compare(&self.context, baseline, listing, &self.client),
            None => servers::drift(&self.context, baseline),
        };
        changes.retain(|change| self.listing.is_none() || self.changes.contains(change));
        self.set_changes(changes);
    }

    /// Drops the faults that an operator has accepted meanwhile, and tells the session of the rest.
    pub fn refresh_faults(&mut self, recorder: &Arc<Recorder>) {
        if !self.faults.is_empty() {
            self.notice_acceptance();
            self.tell(recorder);
        }
    }

    /// Notes arguments that the tool's schema lacks. Many servers ignore those, and succeed with a default.
    pub fn check_arguments(&self, flight: &InFlight, arguments: Json<'_>) {
        let tools = self.listing.as_ref().unwrap_or(&self.server.baseline.cached().seen);
        let Some(tool) = tools.get(&flight.call.name).filter(|_| !self.is_change_announced) else { return };
        let unknown = lint::unknown_arguments(&tool.input, arguments).take(5);
        for argument in unknown.filter(|argument| !flight.recorder.ignored_arguments.contains(argument)) {
            let message = format!("{} was sent `{argument}`, which its schema does not have", flight.call.tool());
            let advice =
                "The server may have ignored it. Correct the job, or restart a client that holds an old schema.";
            self.note_on_call(flight, &argument, message, advice);
        }
    }

    pub fn explain_error(&self, flight: &InFlight, words: &str) {
        let causes: Vec<&Change> =
            self.breaking_changes.iter().filter(|change| change.tool == flight.call.name).collect();
        let cause = match causes.is_empty() {
            false => format!("its schema changed: {}", contract::in_words(&causes)),
            true if self.is_change_announced && self.listing.is_some() => {
                "the server announced other tools, which the client has not listed".to_owned()
            }
            true => return,
        };
        if lint::is_argument_error(words) {
            self.note_on_call(
                flight,
                "",
                format!("{} rejected its arguments after {cause}", flight.call.tool()),
                RESTART,
            );
        }
    }

    fn note_on_call(&self, flight: &InFlight, argument: &str, message: String, advice: &str) {
        let fault = contract::fault(
            Kind::SchemaDrift,
            &self.name,
            format_args!("{} {argument}", flight.call.name),
            message,
            advice,
        );
        note(
            &flight.recorder,
            Detection { tool: Some(flight.call.name.clone()), evidence: Some(flight.call.id), ..fault },
        );
    }
}
