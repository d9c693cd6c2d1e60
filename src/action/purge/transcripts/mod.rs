//! The agent hosts' transcripts of a tenant's sessions. All are listed, and on request those that are wholly the
//! tenant's are erased.

mod lineage;
mod runs;

use std::cell::RefCell;
use std::collections::BTreeSet;

use anyhow::Context as _;
use walkdir::WalkDir;

pub use self::lineage::Lineage;
use self::runs::Run;
use super::{Holdings, Place, Subject, remove};
use crate::domain::event::{Event, Record};
use crate::host::{ConversationFiles, Listing, Pricer};
use crate::store::Context;

pub struct Transcripts<'a> {
    context: &'a Context,
    lineage: &'a Lineage,
    may_erase: bool,
    /// A sentence for the receipt about each erased transcript.
    erased: RefCell<Vec<String>>,
}

struct Conversation {
    files: ConversationFiles,
    runs: Vec<Run>,
}

impl Conversation {
    fn entries(&self) -> impl Iterator<Item = Result<walkdir::DirEntry, walkdir::Error>> {
        self.files.paths().flat_map(|path| WalkDir::new(path).follow_root_links(false))
    }

    /// The transcript's records if it is wholly the subject's. The error says why it is kept.
    fn examine(&self, subject: &Subject, pricer: &Pricer) -> Result<Vec<Record>, String> {
        self.check_sessions(subject)?;
        let unreadable = |error: &dyn std::fmt::Display| format!("it cannot be read ({error})");
        for entry in self.entries() {
            let entry = entry.map_err(|error| unreadable(&error))?;
            if entry.path_is_symlink() {
                return Err(format!("{} is a symlink", entry.path().display()));
            }
        }
        let (records, times) =
            (self.files.records(pricer), self.files.row_times().map_err(|error| unreadable(&error))?);
        let is_inside = records.iter().all(|record| self.runs.iter().any(|run| run.span.contains(&record.at)))
            && times.iter().all(|at| self.runs.iter().any(|run| run.covers_row(*at)));
        if !is_inside {
            return Err("the conversation began or was continued outside the tenant's sessions".to_owned());
        }
        for record in &records {
            if let Event::Observed(observed) = &record.event
                && observed.0.tenant.as_ref().is_some_and(|tenant| subject.others.contains(tenant))
            {
                return Err("it holds a call for another tenant".to_owned());
            }
            // Each such journal may have a copy of the turn, and only the transcript says whose it is.
            if self.runs.iter().filter(|run| (run.link.since..=*run.span.end()).contains(&record.at)).count() > 1 {
                return Err(
                    "several sessions share its turns, and their costs cannot be told apart without it".to_owned()
                );
            }
        }
        Ok(records)
    }

    /// Fails if a session of the conversation keeps it from being erased. The reason names no other tenant, since a
    /// receipt may go to the client.
    fn check_sessions(&self, subject: &Subject) -> Result<(), String> {
        let is_others = |run: &Run| run.tenant.as_ref().is_some_and(|tenant| !subject.names.contains(tenant));
        let reason = if self.runs.iter().any(is_others) {
            "it is shared with another tenant's session"
        } else if self.runs.iter().any(|run| run.tenant.is_none()) {
            "it is shared with a session that had no tenant"
        } else if self.runs.iter().any(|run| run.is_live) || self.files.is_in_use() {
            "it is still being written; purge again when its host has ended"
        } else if self.runs.iter().any(|run| run.was_resumed) {
            "the conversation was resumed, and it is not known for which tenant"
        } else {
            return Ok(());
        };
        Err(reason.to_owned())
    }
}

impl<'a> Transcripts<'a> {
    pub fn new(context: &'a Context, lineage: &'a Lineage, may_erase: bool) -> Transcripts<'a> {
        Transcripts { context, lineage, may_erase, erased: RefCell::default() }
    }

    /// The conversations of the subject's sessions that still have a transcript, and a sentence about each other one
    /// that remains or may.
    fn find(&self, subject: &Subject) -> anyhow::Result<(Vec<Conversation>, Vec<String>)> {
        let (mut listing, mut found, mut remains) = (Listing::default(), Vec::new(), Vec::new());
        let mut recorded = BTreeSet::new();
        for runs in runs::by_conversation(&self.context.state, subject)? {
            let Some(link) = runs.iter().find(|run| run.involves_subject).map(|run| &run.link) else { continue };
            recorded.insert(link.conversation.clone());
            remains.extend(listing.kept_in_database(link));
            found.extend(listing.files_of(link).map(|files| Conversation { files, runs }));
        }
        for (link, reason) in self.lineage.links().filter(|(link, _)| !recorded.contains(&link.conversation)) {
            remains.extend(listing.kept_in_database(link));
            remains.extend(listing.files_of(link).map(|files| stays(&files, reason)));
        }
        let problems: BTreeSet<&String> = listing.problems.iter().chain(&self.lineage.problems).collect();
        remains.extend(problems.iter().map(|problem| format!("More transcripts may remain: {problem}.")));
        Ok((found, remains))
    }
}

fn listed(files: &ConversationFiles) -> String {
    files.paths().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
}

fn stays(files: &ConversationFiles, reason: &str) -> String {
    format!("The transcript {} stays: {reason}.", listed(files))
}

impl Place for Transcripts<'_> {
    fn name(&self) -> String {
        "agent hosts' transcripts".to_owned()
    }

    fn unit(&self) -> Option<&'static str> {
        Some("file")
    }

    fn scan(&self, subject: &Subject) -> anyhow::Result<Holdings> {
        let ((conversations, remains), pricer) = (self.find(subject)?, Pricer::new(&self.context.config.prices));
        let mut holdings = Holdings { remains, ..Holdings::default() };
        for conversation in &conversations {
            let paths = listed(&conversation.files);
            if let Err(reason) = conversation.examine(subject, &pricer) {
                holdings.remains.push(stays(&conversation.files, &reason));
            } else if self.may_erase {
                holdings.notes.push(format!("Erases the transcript {paths}."));
                for entry in conversation.entries().flatten().filter(|entry| !entry.file_type().is_dir()) {
                    holdings.entries += 1;
                    holdings.bytes += entry.metadata()?.len();
                }
            } else {
                holdings.erasable_transcripts += 1;
                holdings.remains.push(format!(
                    "The transcript {paths} stays. It is wholly this tenant's, and a purge with --transcripts erases it."
                ));
            }
        }
        Ok(holdings)
    }

    fn erase(&self, subject: &Subject, erased: &mut dyn FnMut(u64)) -> anyhow::Result<()> {
        if !self.may_erase {
            return Ok(());
        }
        let pricer = Pricer::new(&self.context.config.prices);
        for conversation in self.find(subject)?.0 {
            let Ok(records) = conversation.examine(subject, &pricer) else { continue };
            for run in &conversation.runs {
                run.keep_figures(&records).with_context(|| {
                    format!("cannot record the cost of session {}, so its transcript was not erased", run.dir.id)
                })?;
            }
            conversation.files.paths().try_for_each(|path| remove::tree(path, erased))?;
            self.erased.borrow_mut().push(format!("Erased the transcript {}.", listed(&conversation.files)));
        }
        Ok(())
    }

    fn verify(&self, subject: &Subject) -> anyhow::Result<Option<Holdings>> {
        Ok(Some(Holdings { warnings: self.erased.take(), ..self.scan(subject)? }))
    }
}
