//! What a session was asked, what it did and how it ended.
//!
//! It holds payloads, so it is made while someone looks, and never stored or published.

use std::ops::Add;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::audit::AuditedAction;
use super::cost::Cost;
use super::summary::Summary;
use super::timeline::row::{Content, Notice, NoticeKind, Row, Totals};
use crate::domain::id::Fingerprint;
use crate::domain::money::Usd;
use crate::domain::text::{count, duration};
use crate::domain::time::Time;

/// An action's record in the journal comes within this time after its intent in the audit log.
const ACTION_TIME: Duration = Duration::from_secs(30);
const MAX_JOBS: usize = 1_000;

/// A text from the transcript, masked and printable but for its line breaks; or the reason that there is none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quote {
    Text(String),
    Missing(String),
}

impl Quote {
    pub fn text(&self) -> Option<&str> {
        if let Quote::Text(text) = self { Some(text) } else { None }
    }

    pub fn why_missing(&self) -> Option<&str> {
        if let Quote::Missing(reason) = self { Some(reason) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Story {
    /// The first prompt.
    pub prompt: Quote,
    pub answer: Quote,
    /// The last thing that the agent said, if it gave no final answer.
    pub last_words: Option<String>,
    pub rows: Vec<Row>,
    pub totals: Totals,
}

impl Story {
    pub fn first_trouble(&self) -> Option<&Row> {
        self.rows.iter().find(|row| row.is_first_trouble)
    }

    /// When the trouble began, and what it was. It is outside text, and not yet safe to print.
    pub fn trouble_in_words(&self) -> Option<(Time, String)> {
        let marked = self.rows.iter().position(|row| row.is_first_trouble)?;
        let row = &self.rows[marked];
        let detail = Some(row.detail()).filter(|it| !it.is_empty()).map(|it| format!(": {it}")).unwrap_or_default();
        let words = match row.cycle {
            _ if row.count == 1 => format!("{}{detail}", row.label()),
            Some((place, length)) if row.outcome() == Some("ok") => {
                let calls =
                    self.rows.iter().skip(marked.saturating_sub(place)).take(length).filter(|it| it.kind() == "call");
                format!("{} repeated {} times", calls.map(Row::label).collect::<Vec<_>>().join(", "), row.count)
            }
            _ => format!("{} ×{}{detail}", row.label(), row.count),
        };
        Some((row.at, words))
    }

    /// Adds a row at its time, but never inside a cycle or a sub-agent. A prompt goes before other rows of its time.
    pub fn insert(&mut self, new: Row) {
        let is_prompt = matches!(&new.content, Content::Notice(notice) if notice.kind == NoticeKind::Prompt);
        let is_later = |row: &Row| {
            let is_start = row.depth == 0 && row.cycle.is_none_or(|(place, _)| place == 0);
            is_start && (row.at > new.at || is_prompt && row.at == new.at)
        };
        self.rows.insert(self.rows.iter().position(is_later).unwrap_or(self.rows.len()), new);
    }

    /// Adds a row for each named job of a run, which are given oldest first. Of very many, the oldest share a row.
    pub fn add_jobs(&mut self, run: &Summary, jobs: &[&Summary]) {
        let small = |amount: u64| u32::try_from(amount).unwrap_or(u32::MAX);
        let totals = |job: &Summary| {
            let (calls, turns) = (small(job.iterations + job.builtin_calls), small(job.turns.unwrap_or(0)));
            let cost = job.cost.map(|cost| cost.amount).unwrap_or_default();
            Totals { cost, calls, turns, errors: small(job.errors), failures: small(job.errors), ..Totals::default() }
        };
        let sum = |jobs: &[&Summary]| jobs.iter().map(|job| totals(job)).fold(Totals::default(), Add::add);
        let row = |job: &Summary, content, cost| Row {
            cost,
            ..Row::single(Fingerprint::of(job.id.as_str()), job.started_at, content)
        };
        let (oldest, listed) = jobs.split_at(jobs.len().saturating_sub(MAX_JOBS));
        if let Some(first) = oldest.first() {
            self.insert(row(
                first,
                Content::Omitted(sum(oldest)),
                Cost::total(oldest.iter().filter_map(|job| job.cost)),
            ));
        }
        for job in listed {
            self.insert(row(
                job,
                Content::Job { id: job.id.clone(), ending: job.ending_in_words(), totals: totals(job) },
                job.cost,
            ));
        }
        let kept = sum(jobs);
        self.totals = self.totals + kept;
        // The run's sum also has the jobs that retention has removed.
        if let Some(all) = run.jobs.as_deref().filter(|all| all.count > jobs.len() as u64) {
            let cost = all.cost.map(|cost| Cost { amount: Usd(cost.amount.0.saturating_sub(kept.cost.0)), ..cost });
            let removed = Totals {
                cost: cost.map(|cost| cost.amount).unwrap_or_default(),
                calls: small(all.iterations + all.builtin_calls).saturating_sub(kept.calls),
                turns: small(all.turns.unwrap_or(0)).saturating_sub(kept.turns),
                ..Totals::default()
            };
            let number = count(all.count - jobs.len() as u64, "job");
            let words = format!("retention has removed {number}, with {}", removed.in_words());
            self.insert(Row { cost, ..Row::of_notice(run.started_at, Notice::new(NoticeKind::Note, "jobs", words)) });
            self.totals = self.totals + removed;
        }
    }

    /// Adds who acted and why to the journal's record of an action. An action that has none, such as a rollback or
    /// one that failed, gets a row of its own.
    pub fn add_action(&mut self, action: &AuditedAction) {
        let is_guards = action.who.ends_with(" guard");
        let has_failed = action.status() == "failed";
        let mut near = self.rows.iter_mut().filter(|row| row.at >= action.time && row.at <= action.time + ACTION_TIME);
        let recorded = near.find_map(|row| match &mut row.content {
            Content::Notice(notice) if notice.kind == NoticeKind::Operator && notice.name == action.action => {
                Some(notice)
            }
            _ => None,
        });
        match recorded.filter(|_| !has_failed) {
            Some(notice) => {
                if notice.by.is_none() {
                    notice.text = format!("{}, by {}", notice.text, action.who);
                }
                notice.kind = if is_guards { NoticeKind::Guard } else { NoticeKind::Operator };
                (notice.by, notice.reason) = (Some(action.who.clone()), action.reason.clone());
            }
            // The journal has every decision of a guard.
            None if is_guards => {}
            None => {
                let failed = if has_failed { " failed" } else { "" };
                let text = format!("{} by {}{failed} ({})", action.action, action.who, action.detail());
                let notice = Notice::new(NoticeKind::Operator, &action.action, text);
                let notice = Notice { by: Some(action.who.clone()), reason: action.reason.clone(), ..notice };
                self.insert(Row::of_notice(action.time, notice));
            }
        }
    }
}

impl Summary {
    /// From its start to its end, or else to its last activity.
    pub fn length(&self) -> Duration {
        self.ended_at.unwrap_or(self.active_at).since(self.started_at)
    }

    /// How it ended, as in "failed with status 1", or else its state.
    pub fn ending_in_words(&self) -> String {
        let word = self.outcome.map_or(self.state.as_str(), |outcome| outcome.as_str());
        match (&self.killed_by, self.exit_status) {
            _ if let Some(cause) = self.not_started => format!("not started, since {}", cause.in_words()),
            (Some(killer), _) if self.outcome.is_some() => format!("{word}: killed by {}", killer.by()),
            (Some(killer), _) => format!("killed by {}", killer.by()),
            (None, Some(status)) if status != 0 => format!("{word} with status {status}"),
            (None, None) if self.is_lost() => "lost its supervisor, outcome unknown".to_owned(),
            (None, None) if self.outcome.is_none() && !self.is_live => format!("{word}, outcome unknown"),
            (None, _) => word.to_owned(),
        }
    }

    /// Its ending, and how long it ran.
    pub fn outcome_in_words(&self, now: Time) -> String {
        match self.is_live {
            true => format!("{}, for {}", self.ending_in_words(), duration(now.since(self.started_at))),
            false => format!("{}, after {}", self.ending_in_words(), duration(self.length())),
        }
    }

    /// Its cost with that of its jobs. An unknown one is never given as $0.
    pub fn cost_in_words(&self) -> String {
        let all = self.with_jobs();
        match all.cost {
            Some(cost) if all.cost_is_lower_bound => format!("at least {cost}"),
            Some(cost) => cost.to_string(),
            None => "unknown".to_owned(),
        }
    }
}
