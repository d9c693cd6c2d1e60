//! Turns a key into a request: finds what it would act on, or why it cannot.

use super::Console;
use crate::console::dialogs::{Dialog, InputForm, Step};
use crate::console::keymap::Action;
use crate::console::message::Compared;
use crate::console::screen::{Page, Panel, Screen};
use crate::domain::view::budget::BudgetView;
use crate::domain::view::incident::Incident;
use crate::domain::view::jobs::JobView;
use crate::domain::view::parents::without_covered_jobs;
use crate::domain::view::plan::{Containment, Handling, Instructions, PurgeScope, Reach, Request};
use crate::domain::view::servers::ServerView;
use crate::domain::view::summary::{Coverage, Summary};
use crate::domain::view::traffic::Item;

impl Console {
    /// Why an action is not available now, if it is not.
    pub fn obstacle(&self, action: Action) -> Option<String> {
        let snapshot = &self.lists.snapshot;
        let of = |session: &Summary, obstacle: fn(&Summary) -> Option<String>| {
            snapshot
                .machine_obstacle(session.id.as_str())
                .filter(|_| action.changes_things())
                .or_else(|| obstacle(session))
        };
        let for_session = |obstacle| self.target().map_or_else(Some, |session| of(session, obstacle));
        // An action on several sessions is refused only if all refuse it. The plan names those that are left out.
        let for_sessions = |obstacle| match self.targets() {
            Ok(all) => {
                all.into_iter().map(|session| of(session, obstacle)).collect::<Option<Vec<_>>>()?.into_iter().next()
            }
            Err(obstacle) => Some(obstacle),
        };
        let is_list = self.screen.page().is_none();
        let refuse = |words: &str| Some(words.to_owned());
        match action {
            _ if action.changes_things() && self.is_read_only => {
                refuse("this console is read-only; start it without --read-only to act")
            }
            Action::Rerun | Action::Hold if let Some(job) = self.job_for(action) => {
                snapshot.machine_obstacle(job.name.as_str()).or_else(|| match action {
                    Action::Rerun if job.is_running() => Some(format!("{} is still running", job.name)),
                    _ => None,
                })
            }
            Action::Rerun => for_session(Summary::rerun_obstacle),
            Action::Review => {
                self.to_review().map_or(refuse("no write waits for a review"), |session| of(session, |_| None))
            }
            Action::Writes | Action::Timeline => for_session(|_| None),
            Action::Compare => self.runs_to_compare().err(),
            Action::Evidence => for_session(|session| {
                session.findings.is_empty().then(|| format!("no guard has found anything in {}", session.id))
            }),
            Action::Details
                if matches!(
                    self.screen.panel(),
                    Panel::Sessions | Panel::Traffic | Panel::Incidents | Panel::Jobs | Panel::Spending
                ) =>
            {
                self.target().err()
            }
            Action::GroupBy if !matches!(self.screen, Screen::List(Panel::Spending)) => {
                Some(format!("only the spending is grouped; {} shows it", self.keymap.key(Action::Spending)))
            }
            Action::Shorter | Action::Longer
                if !matches!(
                    self.screen,
                    Screen::Overview(_) | Screen::List(Panel::Servers | Panel::Tenants | Panel::Jobs | Panel::Spending)
                ) =>
            {
                refuse("nothing here has a period to choose")
            }
            Action::Copy => self.clip().err(),
            Action::LastResult if self.last_outcome.is_none() => refuse("no action has finished in this console yet"),
            Action::FoldAll | Action::NextMatch | Action::PreviousMatch
                if !matches!(self.screen.page(), Some(Page::Entry(_))) =>
            {
                refuse("open a call in the traffic first")
            }
            Action::Rollback => for_session(Summary::rollback_obstacle),
            Action::Kill => for_sessions(Summary::kill_obstacle),
            Action::Extend if self.budget_to_extend().is_some() => None,
            Action::Extend if self.screen.panel() == Panel::Spending => {
                refuse("no budget is set for the selected row, or nobody has spent under it yet")
            }
            Action::Hold | Action::Extend | Action::Block => for_sessions(Summary::containment_obstacle),
            Action::Recover => for_sessions(Summary::recovery_obstacle),
            Action::Acknowledge | Action::Annotate | Action::Resolve => self.incidents_for(action).err(),
            Action::Preflight | Action::AcceptDrift => self.server_for(action).err(),
            Action::Sort | Action::Reverse if is_list && self.screen.panel() == Panel::Traffic => {
                refuse("the traffic stays in the order in which it came")
            }
            Action::Mark | Action::MarkAll
                if is_list && !matches!(self.screen.panel(), Panel::Sessions | Panel::Incidents) =>
            {
                refuse("only sessions and incidents can be marked")
            }
            _ => None,
        }
    }

    /// The session that the operator is looking at: that of the open page or the incident, else the selected one.
    pub fn target(&self) -> Result<&Summary, String> {
        if let Some(Page::Writes { session, .. } | Page::Comparison { runs: Compared { run: session, .. }, .. }) =
            self.screen.page()
        {
            let listed = self.lists.snapshot.session(session).map(|session| &**session);
            return listed.ok_or_else(|| format!("{session} is no longer listed"));
        }
        match (self.incident(), self.screen.panel()) {
            (Some(incident), _) => self.session_of(incident),
            (None, Panel::Sessions | Panel::Traffic) => {
                self.lists.session().ok_or_else(|| "no session is selected".into())
            }
            (None, Panel::Jobs) => {
                let latest = self.lists.job().and_then(|job| job.runs.last());
                let listed =
                    latest.and_then(|run| self.lists.snapshot.session(&run.id).filter(|it| it.run_id == run.run_id));
                listed.map(|session| &**session).ok_or_else(|| "no run of this job is listed".to_owned())
            }
            (None, _) => Err(self.choose_in("a session", Panel::Sessions)),
        }
    }

    /// The marked sessions, all the live ones of a tenant or a server, or else the one in view, sorted by id.
    fn targets(&self) -> Result<Vec<&Summary>, String> {
        let lists = &self.lists;
        let is_marking = self.screen.page().is_none() && lists.has_marks(self.screen.panel());
        let mut all: Vec<&Summary> = match self.screen.panel() {
            Panel::Sessions if is_marking => lists.marked_sessions().collect(),
            Panel::Incidents if is_marking => {
                lists.marked_incidents().filter_map(|it| self.session_of(it).ok()).collect()
            }
            Panel::Servers => lists.server().into_iter().flat_map(|server| lists.sessions_using(server)).collect(),
            Panel::Tenants => {
                let places = lists.tenants.selected().into_iter().flat_map(|tenant| &tenant.sessions);
                places.map(|index| &*lists.snapshot.sessions[*index]).filter(|session| session.is_live).collect()
            }
            _ => return Ok(vec![self.target()?]),
        };
        all.sort_by_key(|session| &session.id);
        all.dedup_by_key(|session| &session.id);
        if all.is_empty() { Err("no live session belongs to what is selected".to_owned()) } else { Ok(all) }
    }

    /// The job that the action is for, in place of a session: any to rerun, or one to release from its restart loop.
    fn job_for(&self, action: Action) -> Option<&JobView> {
        let job = match self.screen.panel() {
            Panel::Jobs => self.lists.job(),
            _ if action == Action::Rerun || self.lists.has_marks(self.screen.panel()) => None,
            _ => {
                let session = self.target().ok().filter(|session| !session.is_live)?;
                let is_its = |job: &&JobView| {
                    let is_its_tenant =
                        job.tenant == session.tenant || job.runs.iter().any(|run| run.run_id == session.run_id);
                    job.name.machine() == session.id.machine()
                        && job.name.local().as_str() == session.job
                        && is_its_tenant
                };
                self.lists.snapshot.jobs.iter().filter(|job| job.is_in_restart_loop).find(is_its)
            }
        };
        job.filter(|job| action == Action::Rerun || job.is_in_restart_loop)
    }

    pub(super) fn incident(&self) -> Option<&Incident> {
        match self.screen.page() {
            Some(Page::Incident(incident)) => Some(&**incident),
            _ => self.lists.incident().filter(|_| self.screen.panel() == Panel::Incidents),
        }
    }

    fn session_of(&self, incident: &Incident) -> Result<&Summary, String> {
        let session = incident.session_id().and_then(|id| self.lists.snapshot.session(&id));
        // An id can be used again, and a later run is not the one that the incident is about.
        let session = session.filter(|session| !incident.ours || incident.is_about(session));
        session.map(|session| &**session).ok_or_else(|| "this incident names no session that is listed here".to_owned())
    }

    /// The marked incidents, the one in view, or else those of the chosen sessions; less those that the action
    /// cannot change.
    fn incidents_for(&self, action: Action) -> Result<Vec<&Incident>, String> {
        let all: Vec<&Incident> = match (self.incident(), self.target()) {
            (Some(_), _) if self.screen.page().is_none() && self.lists.has_marks(Panel::Incidents) => {
                self.lists.marked_incidents().collect()
            }
            (Some(incident), _) => vec![incident],
            (None, Ok(_)) => {
                let sessions = self.targets()?;
                let is_theirs = |incident: &&Incident| sessions.iter().any(|session| incident.is_about(session));
                self.lists.snapshot.incidents.iter().filter(is_theirs).collect()
            }
            (None, Err(_)) => Vec::new(),
        };
        let remote = |incident: &Incident| self.lists.snapshot.machine_obstacle(&incident.name());
        let obstacle = |incident: &Incident| match action {
            _ if remote(incident).is_some() => remote(incident),
            _ if !incident.ours => Some(format!("another system filed {}, so it is changed there", incident.id)),
            Action::Resolve if incident.is_open() => None,
            Action::Acknowledge if incident.status == "open" => None,
            Action::Annotate => None,
            _ => Some(format!("{} is already {}", incident.id, incident.status)),
        };
        let changeable: Vec<&Incident> = all.iter().copied().filter(|incident| obstacle(incident).is_none()).collect();
        match all.first() {
            _ if !changeable.is_empty() => Ok(changeable),
            Some(first) => Err(obstacle(first).unwrap_or_default()),
            None => Err(self.choose_in("an incident", Panel::Incidents)),
        }
    }

    fn server_for(&self, action: Action) -> Result<&ServerView, String> {
        let server = self.lists.server().filter(|_| self.screen.panel() == Panel::Servers);
        let server = server.ok_or_else(|| self.choose_in("a server", Panel::Servers))?;
        let name = &server.name;
        self.lists.snapshot.machine_obstacle(name).map_or(Ok(()), Err)?;
        match action {
            Action::AcceptDrift if server.drift.is_empty() => Err(format!("{name} has no drift to accept")),
            Action::Preflight if !server.can_preflight => {
                Err(format!("mcpops cannot reach {name} by itself; give it a command or a url in [servers.{name}]"))
            }
            _ => Ok(server),
        }
    }

    fn choose_in(&self, what: &str, view: Panel) -> String {
        format!("choose {what} first; {} lists them", self.keymap.key(view.action()))
    }

    /// The session in view if it waits for a review, else the first that does.
    fn to_review(&self) -> Option<&Summary> {
        let all = self.lists.snapshot.sessions.iter().map(|session| &**session);
        self.target().into_iter().chain(all).find(|session| session.has_pending_review)
    }

    /// Whether the hold key would release a job from its restart loop.
    pub fn releases_job(&self) -> bool {
        self.job_for(Action::Hold).is_some()
    }

    /// The account that the extend key is for: the one that the Spending view charts, or the one that refuses the session.
    pub fn budget_to_extend(&self) -> Option<&BudgetView> {
        let mut all = self.lists.snapshot.budgets.iter().filter(|row| !row.is_unused());
        if self.screen.panel() == Panel::Spending {
            let is_total = self.lists.charts.shares.selected().is_none_or(|share| share.name.is_none());
            return self
                .lists
                .charts
                .budget(&self.lists.snapshot)
                .filter(|row| !row.is_unused())
                .or_else(|| all.next().filter(|_| is_total));
        }
        let session = self.target().ok().filter(|_| !self.lists.has_marks(self.screen.panel()))?;
        all.find(|row| row.refuses(session))
    }

    /// Whether the hold key would release.
    pub fn releases(&self) -> bool {
        self.releases_job() || self.targets().is_ok_and(|all| all.iter().all(|session| session.can_be_released))
    }

    /// Opens the dialog of an action that has no obstacle.
    pub(super) fn act(&mut self, action: Action) {
        let (sessions, incidents) =
            (self.targets().unwrap_or_default(), || self.incidents_for(action).unwrap_or_default());
        let input_form = match action {
            Action::Extend if let Some(row) = self.budget_to_extend() => {
                InputForm::extend_budget(row, &self.lists.snapshot.budgets)
            }
            Action::Extend => InputForm::extend(&sessions),
            Action::Block => InputForm::block(&sessions, &self.suspect_tool().unwrap_or_default()),
            Action::Annotate => InputForm::note(&incidents()),
            Action::Resolve => InputForm::resolve(&incidents()),
            Action::Silence => InputForm::silence(&self.suggested_silence(), &self.lists.snapshot),
            _ => {
                match self.request(action, &sessions) {
                    Some(request) => self.follow(Step::Plan(request)),
                    None => {
                        self.dialog = (action == Action::Purge).then(|| Dialog::choose_tenant(&self.lists.snapshot))
                    }
                }
                return;
            }
        };
        self.dialog = Some(Dialog::filling(input_form.resuming(self.draft.take())));
    }

    fn request(&self, action: Action, sessions: &[&Summary]) -> Option<Request> {
        let each =
            |request: &dyn Fn(&Summary) -> Request| Request::each(sessions.iter().map(|session| request(session)));
        let each_uncovered = |request: &dyn Fn(&Summary) -> Request| {
            Request::each(without_covered_jobs(sessions.to_vec(), |session| session).into_iter().map(request))
        };
        Some(match action {
            Action::Kill => each_uncovered(&|session| {
                let reach = if session.coverage == Coverage::Observed { Reach::Host } else { Reach::Session };
                Request::Kill { session: session.id.clone(), reach }
            }),
            Action::Recover => each(&|session| {
                let instructions = Instructions::STANDARD;
                Request::Recover { session: session.id.clone(), without: None, task: None, instructions }
            }),
            Action::Rerun => Request::Rerun {
                session: match self.job_for(action) {
                    Some(job) => job.runs.last().map_or_else(|| job.id(), |run| run.id.clone()),
                    None => self.target().ok()?.id.clone(),
                },
            },
            Action::Hold if let Some(job) = self.job_for(action) => {
                Request::Contain { session: job.id(), how: Containment::Release }
            }
            Action::Hold => {
                let how = if self.releases() { Containment::Release } else { Containment::Hold };
                each_uncovered(&|session| Request::Contain { session: session.id.clone(), how: how.clone() })
            }
            Action::Review => Request::Review { session: self.to_review()?.id.clone(), approve: true },
            Action::Rollback => Request::Rollback { session: self.target().ok()?.id.clone() },
            Action::Acknowledge => Request::each(
                self.incidents_for(action)
                    .ok()?
                    .into_iter()
                    .map(|incident| Request::Incident { id: incident.name(), how: Handling::Acknowledge }),
            ),
            Action::Preflight => Request::Preflight { server: Some(self.server_for(action).ok()?.name.clone()) },
            Action::AcceptDrift => Request::AcceptDrift { server: self.server_for(action).ok()?.name.clone() },
            Action::Purge if self.screen.panel() == Panel::Tenants => {
                Request::Purge { tenant: self.lists.tenants.selected()?.id.clone(), scope: PurgeScope::default() }
            }
            _ => return None,
        })
    }

    /// Makes a request fleet-wide when it is for a tenant's sessions or a fully marked list. It then also covers
    /// machines that show no session here.
    pub(super) fn with_its_reach(&self, request: Request) -> Request {
        let sessions = &self.lists.sessions;
        let means_all = match self.screen.panel() {
            Panel::Tenants => true,
            Panel::Sessions => !sessions.marks().is_empty() && sessions.marks().len() == sessions.len(),
            _ => false,
        };
        let is_selection = matches!(
            request,
            Request::Kill { .. } | Request::Contain { .. } | Request::Recover { .. } | Request::Several(_)
        );
        let is_wide =
            self.lists.snapshot.machines.is_some() && self.screen.page().is_none() && request.noun() == "session";
        if means_all && is_selection && is_wide { Request::FleetWide(request.into()) } else { request }
    }

    /// The tool of the call under the cursor, else the one that the session's trouble names.
    fn suspect_tool(&self) -> Option<String> {
        let entry = self.lists.entry().filter(|_| self.screen.panel() == Panel::Traffic);
        if let Some(Item::Call(call, _)) = entry.map(|entry| &entry.item) {
            return Some(call.tool().to_string());
        }
        let fault = self.target().ok()?.trouble()?;
        Some(format!("{}/{}", fault.server.as_ref()?, fault.tool.as_ref()?))
    }
}
