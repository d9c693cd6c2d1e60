//! Decides whether a session's model request goes on, waits or is refused.

use std::time::Duration;

use super::exchange::inspected;
use crate::domain::event::images::ImageEvent;
use crate::domain::event::tenancy::{Problem, TenantFault, model_request};
use crate::domain::event::{Call, Event, Outcome, Reply, Role};
use crate::domain::guard;
use crate::domain::id::{self, EntryId};
use crate::domain::verdict::Refusal;
use crate::recorder::Recorder;
use crate::wire::usage::images;

const HOLD_POLL: Duration = Duration::from_millis(50);

/// Waits out a hold, then gives the reason to refuse, if any. Call it just before the request is sent, since other
/// responses go on being billed until then. `is_turn` says whether it asks the model for a response.
pub async fn admit(recorder: &Recorder, is_turn: bool) -> Option<Refusal> {
    wait_while_held(recorder).await;
    let refusal = || recorder.refuse_model_request().or_else(|| refuse_retired(recorder));
    let refusal = inspected(|| refusal().or_else(|| is_turn.then(|| recorder.refuse_turn())?)).flatten();
    if let Some(delay) = recorder.refusal_delay().filter(|_| refusal.is_some()) {
        tokio::time::sleep(delay).await;
    }
    refusal
}

/// Records how many images the agent's request holds, if its session's totals differ. An agent that has dropped or
/// summarised older images then has room for new ones.
pub fn note_images(recorder: &Recorder, request: &[u8]) {
    // Most sessions have no image, and their requests are not read again.
    if recorder.read(|session| session.images.load.count_within(1) > 0)
        && let Some(carried) = images::count(request)
        && recorder.read(|session| session.images.load.count_within(carried) != session.images.load.count)
    {
        recorder.record(Event::Image(Box::new(ImageEvent::Carried(carried))));
    }
}

/// Refuses the request of a session whose tenant is retired, and records that.
fn refuse_retired(recorder: &Recorder) -> Option<Refusal> {
    let tenant = recorder.retired_among([recorder.tenant.as_ref()?.as_str()])?;
    let tool = model_request();
    let problem = Problem::RetiredRequest(id::name(tenant.as_str()));
    let refusal = Refusal::because(problem.in_words(&tool));
    recorder.record_if_news(Event::TenantFault(Box::new(TenantFault { entry: recorder.next_entry(), tool, problem })));
    Some(refusal)
}

/// Waits while a guard holds the session's model requests. A client that gives up closes its connection, which drops
/// this future.
async fn wait_while_held(recorder: &Recorder) {
    /// The journal's entry for a held request. Dropping it records how the wait ended.
    struct HeldEntry<'a> {
        recorder: &'a Recorder,
        id: EntryId,
        outcome: Outcome,
    }
    impl Drop for HeldEntry<'_> {
        fn drop(&mut self) {
            self.recorder.record(Event::Reply(Reply::without_result(self.id, self.outcome, 0)));
        }
    }
    let mut entry = None;
    while inspected(|| recorder.read(guard::delay_model_request)).flatten().is_some() {
        entry.get_or_insert_with(|| {
            let id = recorder.next_entry();
            recorder.record(Event::Waiting(Call {
                id,
                server: "model".into(),
                name: "held request".into(),
                role: Role::Routine,
                ..Call::default()
            }));
            HeldEntry { recorder, id, outcome: Outcome::Cancelled }
        });
        tokio::time::sleep(HOLD_POLL).await;
    }
    if let Some(entry) = &mut entry {
        entry.outcome = Outcome::Ok;
    }
}
