//! Decides whether one entry is a hit.

use std::slice;
use std::sync::Arc;

use crate::config::ConfigError;
use crate::domain::event::Outcome;
use crate::domain::id::{Name, RunId, SessionId, TenantId};
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::view::filter::CallFilter;
use crate::domain::view::routine::is_routine;
use crate::domain::view::search::{Hit, Position, Question, Snippet};
use crate::domain::view::traffic::{Entry, Item, Side};
use crate::store::purges::Purges;
use crate::store::{Context, SessionDir, clock};
use crate::wire::literal::{self, Literal};

pub struct Matcher {
    pub text: Option<Literal>,
    pub filter: CallFilter,
    pub since: Time,
    pub purges: Arc<Purges>,
    pub now: Time,
}

/// What a hit says of its session.
pub struct Origin {
    pub id: SessionId,
    pub tenant: Option<TenantId>,
    run_id: RunId,
    job: Name,
}

impl Origin {
    pub fn of(dir: &SessionDir, session: &Session) -> Origin {
        let (run_id, job) = (session.run_id(&dir.id), dir.job(session).as_str().into());
        Origin { id: dir.id.clone(), tenant: session.opening.tenant.clone(), run_id, job }
    }
}

impl Matcher {
    pub fn new(context: &Context, question: &Question) -> anyhow::Result<Matcher> {
        let text = (!question.text.is_empty()).then(|| Literal::new(&question.text));
        let purges = Purges::read(context);
        anyhow::ensure!(purges.is_complete(), "{}", purges.problems.join("; "));
        Ok(Matcher {
            text: text.transpose().map_err(ConfigError::new)?,
            filter: CallFilter::parse(&question.filter).map_err(ConfigError::new)?,
            since: question.since.unwrap_or(Time(i64::MIN)),
            purges,
            now: clock::now(),
        })
    }

    /// The hit, if the entry has the text and meets the filter's terms for calls. Its excerpts must be redacted, and
    /// what a purge erased is removed before anything is compared.
    pub fn hit(&self, mut entry: Entry, position: &Position, origin: &Origin) -> Option<Arc<Hit>> {
        let is_wanted = match entry.item {
            Item::Turn(_) => false,
            _ if self.filter.chooses_type() => true,
            Item::Call(..) => !is_routine(slice::from_ref(&entry), 0),
            Item::Note(_) | Item::ModelError(_) => false,
        };
        let tenant = origin.tenant.as_ref();
        if !is_wanted || self.purges.erase_from(&mut entry, tenant) {
            return None;
        }
        let snippet = self.snippet(&entry)?;
        self.filter.of_call.passes_under(tenant, &entry, self.now).then(|| {
            Arc::new(Hit {
                position: position.clone(),
                session: origin.id.clone(),
                run_id: origin.run_id.clone(),
                job: origin.job.clone(),
                tenant: tenant_of(&entry).or(tenant).cloned(),
                entry,
                snippet,
            })
        })
    }

    /// For a call that failed, the error says more than the arguments, so it is tried first.
    fn snippet(&self, entry: &Entry) -> Option<Snippet> {
        let mut sides = [(Side::Request, &entry.request), (Side::Response, &entry.response)];
        if matches!(&entry.item, Item::Call(_, Some(reply)) if reply.outcome != Outcome::Ok) {
            sides.reverse();
        }
        let mut excerpts = sides.into_iter().filter_map(|(side, excerpt)| Some((side, excerpt.as_deref()?)));
        match &self.text {
            Some(text) => excerpts.find_map(|(side, excerpt)| text.find(excerpt, side)),
            None => {
                let (side, excerpt) = excerpts.next().unwrap_or((Side::Request, ""));
                Some(literal::start_of(excerpt, side))
            }
        }
    }
}

fn tenant_of(entry: &Entry) -> Option<&TenantId> {
    if let Item::Call(call, _) = &entry.item { call.tenant.as_ref() } else { None }
}
