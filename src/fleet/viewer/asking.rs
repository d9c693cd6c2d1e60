//! One request and its reply. It is sent once, and only now: nothing is repeated or kept for later.

use std::time::Duration;

use anyhow::{Context as _, anyhow, bail};
use async_nats::StatusCode;
use futures_util::{StreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Shared;
use super::advice::with_fleet_flag;
use crate::domain::id::{MachineId, Name};
use crate::domain::view::machine::refuses_actions;
use crate::domain::view::plan::Progress;
use crate::fleet::message::{self, Addressed, BROKEN_CONFIG, DEADLINE, Question, Reply, TIMEOUT, TOO_LATE, fresh_id};
use crate::fleet::parts::{self, Assembly};
use crate::fleet::subject::{self, Channel};

pub const MACHINES_AT_ONCE: usize = 64;
/// The timeout of a question that is answered from memory, and that a kill may be waiting for.
const BRIEF_TIMEOUT: Duration = Duration::from_secs(3);

/// A request was sent but no usable reply came, so its machine may have acted on it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ReplyLost(String);

/// The machine received the request, and replied with an error.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Declined(String);

/// Whether the machine refused a request without looking at what it names.
fn is_turned_away(machine: &MachineId, words: &str) -> bool {
    words == refuses_actions(machine) || words == TOO_LATE || words.starts_with(BROKEN_CONFIG)
}

impl Shared {
    pub(super) async fn ask<T: DeserializeOwned>(&self, machine: &MachineId, question: Question) -> anyhow::Result<T> {
        self.request(Channel::Ask, machine, question, &mut |_| {}).await
    }

    pub(super) async fn ask_briefly<T: DeserializeOwned>(
        &self,
        machine: &MachineId,
        question: Question,
    ) -> anyhow::Result<T> {
        let answer = tokio::time::timeout(BRIEF_TIMEOUT, self.ask(machine, question)).await;
        answer.map_err(|_| anyhow!("{machine} has not answered for {} s", BRIEF_TIMEOUT.as_secs()))?
    }

    /// Sends a request and waits for its answer. Every error names the machine, or NATS.
    pub(super) async fn request<T: DeserializeOwned>(
        &self,
        channel: Channel,
        machine: &MachineId,
        ask: impl Serialize,
        progress: &mut (dyn FnMut(Progress) + Send),
    ) -> anyhow::Result<T> {
        self.request_as(fresh_id(), channel, machine, ask, progress).await
    }

    /// As `request`, under an id that this machine has not been sent before.
    pub(super) async fn request_as<T: DeserializeOwned>(
        &self,
        id: Name,
        channel: Channel,
        machine: &MachineId,
        ask: impl Serialize,
        progress: &mut (dyn FnMut(Progress) + Send),
    ) -> anyhow::Result<T> {
        self.link.ensure_connected()?;
        let (instance, its_time) = self.mirror.lock().address(machine, self.now())?;
        let (to, inbox) = (channel.to(machine, &self.person), subject::replies(&self.person, machine) + &id);
        let request = message::encode(&Addressed { id, instance, deadline: its_time + DEADLINE, ask })?;
        let (mut connection_events, quoted) = (self.link.connection_events(), format!("\"{to}\""));
        tracing::debug!(%machine, ?channel, bytes = request.len(), "sending a request");
        let mut replies = self.link.client.subscribe(inbox.clone()).await?;
        let sent = parts::send_request(&self.link.client, &to, &inbox, &request).await;
        sent.with_context(|| format!("cannot send the request to {machine}"))?;

        let lost = |how: String| anyhow::Error::new(ReplyLost(how));
        let unreadable =
            |cause: &dyn std::fmt::Display| lost(format!("the reply of {machine} was skipped, as {cause}"));
        let mut assembly = Assembly::default();
        loop {
            let part = tokio::select! {
                denial = connection_events.denial(|words| words.contains(&quoted)) => return Err(denial.context(format!("{} was refused", self.person.name()))),
                part = tokio::time::timeout(TIMEOUT, replies.next()) => part.ok().flatten(),
            };
            let part = part.ok_or_else(|| lost(format!("{machine} has not answered for {} s", TIMEOUT.as_secs())))?;
            if part.status == Some(StatusCode::NO_RESPONDERS) {
                bail!("{machine} is not listening, so nothing reached it");
            }
            let Some(whole) = assembly.add(&part).map_err(|cause| unreadable(&cause))? else { continue };
            match message::decode(&whole).map_err(|cause| unreadable(&cause))? {
                Reply::Working(Some(step)) => progress(step),
                Reply::Working(None) => {}
                // Bytes, as everywhere else: a second kind of input would compile every parser twice.
                Reply::Answer(answer) => {
                    return serde_json::from_slice(answer.get().as_bytes()).map_err(|cause| unreadable(&cause));
                }
                Reply::Failed(words) if is_turned_away(machine, &words) => bail!("{machine}: {words}"),
                Reply::Failed(words) => bail!(Declined(format!("{machine}: {}", with_fleet_flag(&words)))),
            }
        }
    }

    /// Runs `exchange` with each machine of the fleet, even those that only its members remember.
    pub(super) async fn with_each<T, F>(&self, exchange: impl Fn(MachineId) -> F) -> Vec<(MachineId, anyhow::Result<T>)>
    where
        F: Future<Output = anyhow::Result<T>>,
    {
        self.recall_machines().await;
        let machines = self.mirror.lock().machines(self.now()).into_keys();
        self.with_these(machines, exchange).await
    }

    /// Runs `exchange` with these machines concurrently. The results are in the order of their names.
    pub(super) async fn with_these<T, F>(
        &self,
        machines: impl Iterator<Item = MachineId>,
        exchange: impl Fn(MachineId) -> F,
    ) -> Vec<(MachineId, anyhow::Result<T>)>
    where
        F: Future<Output = anyhow::Result<T>>,
    {
        let exchanges = stream::iter(machines).map(|machine| {
            let exchange = exchange(machine.clone());
            async { (machine, exchange.await) }
        });
        let mut results: Vec<_> = exchanges.buffer_unordered(MACHINES_AT_ONCE).collect().await;
        results.sort_by(|(a, _), (b, _)| a.cmp(b));
        results
    }
}
