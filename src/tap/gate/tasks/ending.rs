//! The end of a task. Its final result is recorded as the reply to the call that began it, for every guard to see.

use super::{Stage, Tasks};
use crate::domain::event::{Call, Event, Outcome, Reply, TextSize};
use crate::tap::gate::contract::Contracts;
use crate::tap::gate::flight::{Delivered, InFlight, Origin};
use crate::tap::gate::task_format::TaskEnd;
use crate::tap::gate::tenant::Checked;
use crate::tap::gate::via::Via;
use crate::wire::json::{self, Json};
use crate::wire::mcp::Answer;
use crate::wire::reply;

/// A message about a task.
pub struct TaskMessage<'a> {
    pub via: &'a Via,
    /// The task's status, or else what `tasks/result` answered.
    pub body: Result<Json<'a>, Json<'a>>,
    pub is_result: bool,
    pub size: usize,
}

impl<'a> TaskMessage<'a> {
    /// The tool's answer, and the part of the message that holds it. `None` unless the message has one.
    fn answer(&self) -> Option<(Answer, Json<'a>)> {
        let (Ok(body) | Err(body)) = self.body;
        if self.is_result {
            return Some((Answer::of(self.body), body));
        }
        let [status, result, error, words] = self.body.ok()?.pick(["status", "result", "error", "statusMessage"]);
        match &*status?.text()? {
            "completed" => result.map(|result| (Answer::of(Ok(result)), result)),
            "failed" => {
                let cause = error.or(result).or(words).unwrap_or(Json::unchecked(b""));
                Some((Answer::of(Err(cause)), cause))
            }
            _ => None,
        }
    }
}

/// Reads a task's result. Its `_meta` names the task, and would make a large result always look new.
fn read_result(call: &Call, result: Json<'_>) -> Reply {
    let Some(meta) = result.get("_meta") else { return reply::of_result(call, result) };
    reply::of_result(
        call,
        Json::unchecked(&json::splice(result.bytes(), [(meta.span_in(result.bytes()), b"{}".to_vec())])),
    )
}

impl Tasks {
    /// Handles a message about the origin's task, if it has one. Only the first final result is recorded.
    pub fn learn_end(
        &self,
        contracts: &Contracts,
        origin: &Origin,
        message: &TaskMessage<'_>,
        checked: &Checked,
        Delivered { images, text }: Delivered,
    ) {
        let Some(task) = origin.task else { return };
        let status = message.body.ok().and_then(|body| Some((TaskEnd::of(body)?, body)));
        if let Some((_, body)) = status.as_ref().filter(|_| checked.refusal.is_none())
            && let Some((_, subscriber)) = self.state.lock().subscribers.get(&task.key)
        {
            _ = subscriber.try_send(body.bytes().to_vec());
        }
        let Some((answer, body)) = message.answer() else {
            match status {
                Some((TaskEnd::Cancelled, _)) => self.end_unread(origin, Outcome::Cancelled, 0, None),
                Some((TaskEnd::Completed(None), _)) => _ = self.advance(origin, Stage::Completed),
                _ => {}
            }
            return;
        };
        let Some((call, is_first)) = self.advance(origin, Stage::Ended) else { return };
        // In the older protocol, only `tasks/result` says why a task failed.
        if is_first || message.is_result {
            self.tap.contained(|| contracts.learn_reply(message.via, &call, body, &answer));
        }
        if !is_first {
            return;
        }
        let failed = |words| reply::of_error(&origin.call, &call.arguments, None, words);
        let read = match &answer {
            _ if checked.refusal.is_some() => Reply::without_result(origin.call.id, Outcome::Withheld, 0),
            // Failures that give no cause are the same error only for the same arguments.
            Answer::Failed(words) if words.is_empty() => Reply { result: origin.call.arguments, ..failed(words) },
            Answer::Failed(words) => failed(words),
            Answer::Complete | Answer::InputRequired => read_result(&origin.call, body),
        };
        origin.recorder.record(Event::TaskEnded(Reply {
            micros: call.micros(),
            size: message.size as u64,
            images,
            text,
            lone_surrogate: json::has_lone_surrogate(body.bytes()),
            tenancy: checked.tenancy,
            ..read
        }));
    }

    /// Ends the origin's task, if it has one, with no result that could be read.
    pub fn end_unread(&self, origin: &Origin, outcome: Outcome, size: usize, text: Option<TextSize>) {
        if let Some((call, true)) = self.advance(origin, Stage::Ended) {
            let reply = Reply::without_result(origin.call.id, outcome, call.micros());
            origin.recorder.record(Event::TaskEnded(Reply { size: size as u64, text, ..reply }));
        }
    }

    /// Moves an unfinished task to `stage`. Returns the call that began it, and whether it was unfinished.
    fn advance(&self, origin: &Origin, stage: Stage) -> Option<(InFlight, bool)> {
        let tasks = &mut self.state.lock().known;
        let known = tasks.iter_mut().rfind(|known| known.call.id == origin.call.id)?;
        let is_unfinished = !known.has_ended();
        if is_unfinished {
            (known.stage, known.via.request) = (stage, None);
        }
        let call = InFlight::new(origin.recorder.clone(), origin.call.clone(), origin.asked.clone(), known.via.clone());
        Some((InFlight { since: known.since, ..call }, is_unfinished))
    }
}
