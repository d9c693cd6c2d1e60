//! All the files that a host keeps of one conversation, for a purge to list and erase.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::PathBuf;

use super::database;
use super::interface::Transcripts;
use super::jsonl::{each_row, files_below, problem_with};
use super::rows::{self, Pricer, Rows};
use super::transcript::Transcript;
use crate::domain::event::{Link, Record};
use crate::domain::id::{Name, SessionId};
use crate::domain::time::Time;
use crate::process;
use crate::wire::json::Json;

/// Every transcript by its conversation. Each host's folder is listed once, when it is first asked about.
#[derive(Default)]
pub struct Listing {
    homes: HashMap<(Name, PathBuf), HashMap<SessionId, Vec<PathBuf>>>,
    /// The conversations in each database; `None` if it cannot be read.
    databases: HashMap<PathBuf, Option<BTreeSet<SessionId>>>,
    /// What could not be listed or read.
    pub problems: Vec<String>,
}

impl Listing {
    /// A conversation's files. `None` if it has no transcript.
    pub fn files_of(&mut self, link: &Link) -> Option<ConversationFiles> {
        let host = super::transcripts_of(link)?;
        let root = host.root(&link.home);
        let conversations = self.homes.entry((link.host.clone(), link.home.clone())).or_insert_with(|| {
            let mut conversations = HashMap::<_, Vec<_>>::new();
            for found in host.roots(&link.home).iter().flat_map(|root| files_below(root)) {
                let Ok(file) = found.map_err(|problem| self.problems.push(problem)) else { continue };
                if let Some(conversation) = host.conversation_of(&link.home, &file) {
                    conversations.entry(conversation).or_default().push(file);
                } else {
                    self.problems.extend(problem_with(&file));
                }
            }
            conversations
        });
        let mut transcripts = conversations.get(&link.conversation)?.clone();
        transcripts.sort();
        let projects =
            transcripts.iter().filter_map(|file| Some(root.join(file.strip_prefix(&root).ok()?.iter().next()?)));
        let folders = projects.flat_map(|project| host.own_folders(&project, &link.conversation));
        let folders = folders.filter(|folder| folder.exists()).collect();
        Some(ConversationFiles { host, link: link.clone(), transcripts, folders })
    }

    /// For a conversation that is in its host's database, a sentence that says so, and how to delete it there.
    pub fn kept_in_database(&mut self, link: &Link) -> Option<String> {
        let (host, id) = (super::named(&link.host)?.database()?, &link.conversation);
        let listed = self.databases.entry(link.home.clone()).or_insert_with(|| {
            let all = database::read(&link.home, |database| host.conversations(database)).ok()?;
            Some(all.into_iter().map(|it| it.id).collect())
        });
        // If the database cannot be read, the conversation may still be in it.
        let is_there = link.home.exists() && listed.as_ref().is_none_or(|all| all.contains(id));
        let (path, command) = (link.home.display(), host.delete_command(id));
        is_there.then(|| {
            format!("The conversation {id} stays in {path}, which mcpops never changes; `{command}` deletes it.")
        })
    }

    /// Whether the host still keeps a conversation, or may.
    pub fn may_hold(&mut self, link: &Link) -> bool {
        self.files_of(link).is_some() || self.kept_in_database(link).is_some() || !self.problems.is_empty()
    }
}

pub struct ConversationFiles {
    host: &'static dyn Transcripts,
    link: Link,
    /// The transcripts of the conversation and of its sub-agents.
    transcripts: Vec<PathBuf>,
    folders: BTreeSet<PathBuf>,
}

impl ConversationFiles {
    /// The folders, then the transcripts outside them. If they are erased in this order, a later purge still finds
    /// whatever a crash leaves.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        let is_outside = |file: &&PathBuf| !self.folders.iter().any(|folder| file.starts_with(folder));
        self.folders.iter().chain(self.transcripts.iter().rev().filter(is_outside))
    }

    /// Whether a process of its host is known to be in the conversation.
    pub fn is_in_use(&self) -> bool {
        // One process may hold the transcripts of many conversations open.
        let is_held_open = || {
            let ours: Vec<PathBuf> = self.transcripts.iter().filter_map(|file| file.canonicalize().ok()).collect();
            let hosts = self.host.possible_writers().into_iter();
            hosts.filter_map(|process| process::open_files(process.id.pid)).flatten().any(|file| ours.contains(&file))
        };
        self.host.running(&self.link.home).contains_key(&self.link.conversation) || is_held_open()
    }

    /// The time of every row that has one, prompts included.
    pub fn row_times(&self) -> io::Result<Vec<Time>> {
        let mut times = Vec::new();
        for file in &self.transcripts {
            each_row(file, |row| {
                let stamps = Json::unchecked(row).pick(["timestamp", "startTime"]);
                times.extend(stamps.into_iter().filter_map(rows::time));
            })?;
        }
        Ok(times)
    }

    /// The conversation's turns, MCP calls and model errors.
    pub fn records(&self, pricer: &Pricer) -> Vec<Record> {
        let (mut transcript, mut out) = (Transcript::of(self.host, self.link.clone()), Rows::new(pricer, false));
        for file in &self.transcripts {
            transcript.add(file.clone());
        }
        transcript.read(&mut out);
        out.rows.into_iter().map(|row| row.record).collect()
    }
}
