//! Receives requests, handles each on a thread of its own, and sends its progress and its result.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use async_nats::{Client, Message, Subject, Subscriber};
use futures_util::{Stream, StreamExt};
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;

use super::Member;
use super::orders::{self, Ledger};
use super::query_handler::QueryHandler;
use crate::action::Asker;
use crate::fleet::link::Link;
use crate::fleet::message::{self, Addressed, Order, Question, Reply, Skipped, TIMEOUT, TOO_LATE};
use crate::fleet::parts::{self, Arrivals};
use crate::fleet::subject::{self, Channel, Person};
use crate::store::clock;

/// The limit on concurrent questions. Orders do not count, so that no number of viewers can delay a kill.
const QUESTIONS_AT_ONCE: usize = 32;
const PROGRESS_PACE: Duration = Duration::from_millis(100);
/// The latest deadline that is accepted. With the `Ledger`, it keeps a request from running again after the clock was
/// set back.
const FURTHEST_DEADLINE: Duration = Duration::from_secs(300);

struct Asked<T> {
    by: Person,
    reply_to: Subject,
    request: Addressed<T>,
}

/// Serves requests. Returns only if it cannot subscribe.
pub async fn serve(member: &Arc<Member>, link: &Link, jobs: &mut JoinSet<()>) -> anyhow::Error {
    let listen = |channel: Channel| link.client.subscribe(channel.all_for(&member.machine));
    let (questions, orders) = match tokio::try_join!(listen(Channel::Ask), listen(Channel::Act)) {
        Ok(subscriptions) => subscriptions,
        Err(error) => return error.into(),
    };
    let (mut questions, mut orders) = (assembled(questions), assembled(orders));
    let (query_handler, question_slots) =
        (Arc::new(QueryHandler::default()), Arc::new(Semaphore::new(QUESTIONS_AT_ONCE)));
    let (mut ledger, mut tidying) = (Ledger::default(), tokio::time::interval(TIMEOUT));
    loop {
        let (reply_to, replies) = tokio::select! {
            Some(message) = orders.next() => match open::<Order>(member, Channel::Act, &message) {
                Some(Ok(asked)) => (asked.reply_to.clone(), obey(member, &mut ledger, asked)),
                Some(Err(refusal)) => refusal,
                None => continue,
            },
            Some(message) = questions.next() => match open::<Question>(member, Channel::Ask, &message) {
                Some(Ok(asked)) => (asked.reply_to.clone(), answer(member, &query_handler, &question_slots, asked)),
                Some(Err(refusal)) => refusal,
                None => continue,
            },
            _ = tidying.tick() => {
                query_handler.tidy();
                while jobs.try_join_next().is_some() {}
                continue;
            }
        };
        jobs.spawn(relay(link.client.clone(), reply_to, replies));
    }
}

fn assembled(parts: Subscriber) -> impl Stream<Item = Message> + Unpin {
    let mut arrivals = Arrivals::default();
    parts.filter_map(move |part| std::future::ready(arrivals.add(part)))
}

type Replies = watch::Receiver<Reply>;

fn refusal(error: anyhow::Error) -> Replies {
    watch::channel(Reply::Failed(format!("{error:#}"))).1
}

/// Decodes a request, or makes its refusal. `None` for a message that gets no reply at all.
fn open<T: DeserializeOwned>(
    member: &Member,
    channel: Channel,
    message: &Message,
) -> Option<Result<Asked<T>, (Subject, Replies)>> {
    let health = &member.health;
    if health.is_yielding.load(Ordering::Relaxed) {
        return None;
    }
    // NATS does not check a reply subject, so a viewer could otherwise have us write to our own keys.
    let route = channel.sender(&message.subject, &member.machine).zip(message.reply.clone());
    let route = route.filter(|(by, reply_to)| reply_to.starts_with(&subject::replies(by, &member.machine)));
    match (route, message::decode::<Addressed<T>>(&message.payload)) {
        // A refusal could overtake the reply of the `watch` that it was meant for, and deny an action that ran.
        (_, Ok(request)) if request.instance != member.instance => None,
        (Some((by, reply_to)), Ok(request)) => Some(Ok(Asked { by, reply_to, request })),
        (route, decoded) => {
            let cause = decoded.err().unwrap_or(Skipped::Malformed);
            tracing::debug!(?channel, %cause, "skipped a request");
            if cause == Skipped::Newer { &health.newer } else { &health.malformed }.fetch_add(1, Ordering::Relaxed);
            Some(Err((route?.1, refusal(anyhow!("it skipped the request, as {cause}")))))
        }
    }
}

fn ensure_is_in_time<T>(request: &Addressed<T>) -> anyhow::Result<()> {
    let now = clock::now();
    ensure!((now..now + FURTHEST_DEADLINE).contains(&request.deadline), TOO_LATE);
    Ok(())
}

fn answer(
    member: &Arc<Member>,
    query_handler: &Arc<QueryHandler>,
    question_slots: &Arc<Semaphore>,
    asked: Asked<Question>,
) -> Replies {
    let permit = ensure_is_in_time(&asked.request).and_then(|()| {
        question_slots.clone().try_acquire_owned().map_err(|_| anyhow!("it is busy with other questions"))
    });
    let (member, query_handler) = (member.clone(), query_handler.clone());
    permit.map_or_else(refusal, |permit| {
        work(move |_| {
            let _permit = permit;
            query_handler.answer(&member, asked.request.ask)
        })
    })
}

fn obey(member: &Arc<Member>, ledger: &mut Ledger, Asked { by, request, .. }: Asked<Order>) -> Replies {
    let asker = Asker { person: by.name().clone(), request: request.id.clone() };
    let is_run = matches!(request.ask, Order::Run { .. });
    tracing::debug!(request = %request.id, is_run, "received an order");
    let start = || match ensure_is_in_time(&request) {
        Ok(()) => {
            let (member, asker) = (member.clone(), asker.clone());
            work(move |replies| {
                let mut progress = |progress| _ = replies.send(Reply::Working(Some(progress)));
                orders::carry_out(&member, asker, request.ask, &mut progress)
            })
        }
        Err(error) => refusal(error),
    };
    if is_run { ledger.once(&asker.request, start) } else { start() }
}

fn work(job: impl FnOnce(&watch::Sender<Reply>) -> Reply + Send + 'static) -> Replies {
    let (sender, replies) = watch::channel(Reply::Working(None));
    tokio::task::spawn_blocking(move || sender.send_replace(job(&sender)));
    replies
}

/// Sends a job's replies. If the job panics, nothing more is sent, and the requester reports an unknown outcome.
async fn relay(client: Client, to: Subject, mut replies: Replies) {
    let (mut is_working, mut is_first) = (true, true);
    while is_working {
        let reply = replies.borrow_and_update().clone();
        is_working = matches!(reply, Reply::Working(_));
        let has_progress = matches!(reply, Reply::Working(Some(_)));
        if !(std::mem::take(&mut is_first) && is_working) && parts::send(&client, &to, &reply).await.is_err() {
            return;
        }
        if has_progress {
            tokio::time::sleep(PROGRESS_PACE).await;
        }
        if is_working && matches!(tokio::time::timeout(TIMEOUT / 5, replies.changed()).await, Ok(Err(_))) {
            return;
        }
    }
}
