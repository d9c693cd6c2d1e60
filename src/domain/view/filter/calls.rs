//! The filter of a search, whose terms may be about a call or about its session.

use super::term::{Term, Test, kinds};
use super::{Filter, Mistake, parse};
use crate::domain::view::summary::Summary;
use crate::domain::view::traffic::Entry;

/// What a call's `status` can be. A `status` that fits none of these is about the session.
const CALL_STATUSES: [&str; 9] =
    ["ok", "error", "refused", "withheld", "cancelled", "lost", "uninspected", "pending", "declined"];

#[derive(Clone, Debug, Default)]
pub struct CallFilter {
    pub of_call: Filter,
    pub of_session: Filter,
}

impl CallFilter {
    /// A field that both have is the call's, and so is a bare word. A call has no cost, so `cost` is the session's.
    pub fn parse(text: &str) -> Result<CallFilter, Mistake> {
        let mut fields = kinds::<Entry>();
        fields.retain(|(name, _)| *name != "cost");
        let names: Vec<&str> = fields.iter().map(|(name, _)| *name).collect();
        fields.extend(kinds::<Summary>().into_iter().filter(|(name, _)| !names.contains(name)));
        let (terms, _, mistake) = parse::terms(&fields, text);
        let is_about_call = |term: &Term| match (term.field, &term.test) {
            (Some("status"), Test::Matches(pattern)) => CALL_STATUSES.iter().any(|status| pattern.is_match(status)),
            (field, _) => field.is_none_or(|name| names.contains(&name)),
        };
        let (of_call, of_session) = terms.into_iter().partition(is_about_call);
        let [of_call, of_session] = [of_call, of_session].map(|terms| Filter { terms, text: String::new() });
        mistake.map_or(Ok(CallFilter { of_call, of_session }), Err)
    }

    /// Whether it has a `type` term, and so may ask for traffic other than calls.
    pub fn chooses_type(&self) -> bool {
        self.of_call.terms.iter().any(|term| term.field == Some("type"))
    }
}
