//! The second half of a stash: learn how a write ended, and read its item again.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::Stashing;
use crate::store::clock;
use crate::store::stash::{Ended, Ending, Line};
use crate::tap::gate::own_calls::Caller;
use crate::tap::gate::task_format::{TaskEnd, TaskHandle};
use crate::tap::gate::tasks::Tasks;
use crate::tap::gate::transport::Transport;
use crate::wire::fields;
use crate::wire::json::Json;
use crate::wire::jsonrpc::Message;
use crate::wire::mcp::Answer;

/// How many tasks are followed at once, each on a thread. Past its share, a session's next write waits for the task.
const MAX_FOLLOWED_TASKS: usize = 256;
const MAX_FAILED_POLLS: u32 = 5;
const LONGEST_POLL_INTERVAL: Duration = Duration::from_secs(60);
/// How soon the tap notices that its client has left.
const TICK: Duration = Duration::from_millis(200);

impl Stashing<'_> {
    /// Records the end of a forwarded write, and gives its reply to `deliver`.
    ///
    /// `reply` is `None` if none came, and empty if the server turned the request down with an HTTP status.
    pub fn read_back(
        self,
        reply: Option<Vec<u8>>,
        caller: &Caller<'_>,
        tasks: &Tasks,
        transport: &dyn Transport,
        deliver: impl Fn(&[u8]),
        leave_queue: impl Fn(),
    ) {
        let Some(Message::Response(response)) =
            reply.as_deref().and_then(|reply| Message::parse(Json::unchecked(reply)))
        else {
            let ending = if reply.is_some() { Ending::Failed } else { Ending::Unknown };
            self.tap.contained(|| self.record_end(caller, ending, None));
            return;
        };
        let reply = reply.as_deref().unwrap_or_default();
        let Some(task) = response.body.ok().and_then(TaskHandle::in_result) else {
            // The reply waits, so that the agent's next call cannot change the item before it is read.
            self.tap.contained(|| self.record_end(caller, ending_of(response.body), response.body.ok()));
            return deliver(reply);
        };

        self.append(&Line::Task(self.before.id));
        let (statuses, has_room) = tasks.subscribe(&self.recorder, task.key, MAX_FOLLOWED_TASKS);
        deliver(reply);
        transport.release_client();
        if has_room {
            leave_queue();
        }
        self.tap.contained(|| {
            let status = self.follow(&task, &statuses, caller, transport).unwrap_or_default();
            let (ending, result) = match TaskEnd::of(Json::unchecked(&status)) {
                Some(TaskEnd::Completed(Some(result))) => (ending_of(Ok(result)), Some(result)),
                Some(TaskEnd::Completed(None)) => (Ending::Succeeded, None),
                Some(TaskEnd::Failed) => (Ending::Failed, None),
                Some(TaskEnd::Cancelled) => (Ending::Cancelled, None),
                None => (Ending::Unknown, None),
            };
            self.record_end(caller, ending, result);
        });
        tasks.unsubscribe(task.key);
    }

    /// Waits for a task's final status. The tap also polls for it, since the client may never ask.
    fn follow(
        &self,
        task: &TaskHandle,
        statuses: &Receiver<Vec<u8>>,
        caller: &Caller<'_>,
        transport: &dyn Transport,
    ) -> Option<Vec<u8>> {
        let (start, mut polled_at, mut failures) = (Instant::now(), Instant::now(), 0);
        while failures < MAX_FAILED_POLLS {
            let interval = (task.poll_interval.max(start.elapsed() / 10) * (1 << failures)).min(LONGEST_POLL_INTERVAL);
            match statuses.recv_timeout(interval.saturating_sub(polled_at.elapsed()).min(TICK)) {
                Err(RecvTimeoutError::Timeout) => {}
                status => return status.ok(),
            }
            let is_last = transport.has_client_left();
            if !is_last && polled_at.elapsed() < interval {
                continue;
            }
            if self.is_purged() {
                break;
            }
            match caller.poll(task) {
                Ok(status) if TaskEnd::of(Json::unchecked(&status)).is_some() => return Some(status),
                _ if is_last => break,
                Ok(_) => failures = 0,
                Err(_) => failures += 1,
            }
            polled_at = Instant::now();
        }
        None
    }

    /// Reads the item again and records the write's end. If the read fails, a rollback recognises the write only by the
    /// exact values that it sent.
    fn record_end(&self, caller: &Caller<'_>, ending: Ending, result: Option<Json<'_>>) {
        if self.is_purged() {
            return;
        }
        let before = &self.before;
        let fields_in = |result: Json<'_>| fields::read(result, &before.paths).ok();
        let read = caller.call(&before.read, &before.read_arguments);
        let fields = read.ok().and_then(|read| fields_in(Json::unchecked(&read)));
        let is_echoed = ending == Ending::Succeeded && fields.is_some() && fields == result.and_then(fields_in);
        self.end(Ended { id: before.id, at: clock::now(), ending, fields, is_echoed });
    }
}

fn ending_of(body: Result<Json<'_>, Json<'_>>) -> Ending {
    match Answer::of(body) {
        Answer::Complete => Ending::Succeeded,
        // The client sends the write again with that input, and it is stashed again.
        Answer::InputRequired => Ending::Failed,
        Answer::Failed(words) if is_timeout(&words) => Ending::Unknown,
        Answer::Failed(_) => Ending::Failed,
    }
}

/// Whether an error is a timeout. The server's backend may then still apply the write.
fn is_timeout(error: &str) -> bool {
    let error = error.to_lowercase();
    ["timeout", "timed out", "deadline"].iter().any(|words| error.contains(words))
}
