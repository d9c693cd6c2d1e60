//! Learns of machines that the bucket lacks, from this person's own file and from what the members remember.
//!
//! Most members remember the same machines, and say so with a digest in their heartbeat. Only a few of those that
//! share a digest are asked, so the traffic does not grow with the square of the fleet.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use super::Shared;
use super::asking::MACHINES_AT_ONCE;
use crate::domain::id::{Fingerprint, MachineId};
use crate::fleet::memory::Memory;
use crate::fleet::message::Question;
use crate::store::machines::KnownMachines;

const ASKED_FOR_EACH_DIGEST: usize = 3;

#[derive(Default)]
pub struct Recalled {
    memory: Memory,
    /// The digests whose machines are in the mirror.
    merged: BTreeSet<Fingerprint>,
    /// Why members with other digests could not be asked.
    unanswered: Vec<String>,
}

impl Recalled {
    /// Each reason why the fleet may have machines that are not known here.
    pub fn doubts(&self) -> Vec<String> {
        let causes = self.memory.read_failure.iter().chain(&self.unanswered);
        causes.map(|cause| format!("the fleet may have more machines than are known here: {cause}")).collect()
    }

    pub fn problems(&self) -> Vec<String> {
        let unwritten = self.memory.problem().filter(|_| self.memory.read_failure.is_none());
        self.doubts().into_iter().chain(unwritten).collect()
    }
}

impl Shared {
    pub(super) async fn recall_machines(&self) {
        let mut groups = self.mirror.lock().by_memory(self.now());
        self.recalled.lock().merged.retain(|digest| groups.remove(digest).is_some());
        let asked = stream::iter(groups).map(|(digest, members)| async move { (digest, self.ask_some(members).await) });
        let answers: Vec<_> = asked.buffer_unordered(MACHINES_AT_ONCE).collect().await;

        let recalled = &mut *self.recalled.lock();
        recalled.unanswered.clear();
        for (digest, answer) in answers {
            match answer {
                Ok(known) => {
                    recalled.memory.known.merge(&known);
                    recalled.merged.insert(digest);
                }
                Err(error) => recalled.unanswered.push(format!("{error:#}")),
            }
        }
        recalled.memory.known.merge(&self.mirror.lock().remembered);
        recalled.memory.sync(&self.context, !self.is_read_only);
        self.mirror.lock().remembered.merge(&recalled.memory.known);
    }

    /// What the first few of these members remember. It fails only if none of them answers.
    async fn ask_some(&self, members: Vec<MachineId>) -> anyhow::Result<KnownMachines> {
        let asked = members.iter().take(ASKED_FOR_EACH_DIGEST);
        let answers = join_all(asked.map(|it| self.ask_briefly::<KnownMachines>(it, Question::Machines))).await;
        let mut all = KnownMachines::default();
        for known in answers.iter().flatten() {
            all.merge(known);
        }
        answers.into_iter().reduce(Result::or).transpose()?;
        Ok(all)
    }
}
