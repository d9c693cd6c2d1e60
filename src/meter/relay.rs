//! Handles one request: refuses it, or relays it and lets an [`Exchange`] read the response.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body as _, Frame, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, Request, Response, StatusCode, Uri};

use super::exchange::{Exchange, MeterState, inspected};
use super::provider::{PROVIDERS, Provider};
use super::upstream::Upstream;
use crate::domain::event::tenancy::{Problem, TenantFault};
use crate::domain::event::{Call, Event, Outcome, Reply, Role, ToolRef};
use crate::domain::guard;
use crate::domain::id::{self, EntryId};
use crate::domain::verdict::Refusal;
use crate::net::forward::body::{Body, Held, Rest, after_flush, whole};
use crate::net::forward::coding::{Coding, accept_only_readable};
use crate::net::forward::redirect::{Redirect, redirect_to};
use crate::net::forward::{SESSION_HEADER, relay_head, remove_hop_headers};
use crate::recorder::Recorder;
use crate::recorder::SessionRouter;
use crate::wire::json::Json;
use crate::wire::usage::Api;
use crate::wire::usage::chat::{UsageFilter, asking_for_usage};
use crate::wire::usage::request::{Asked, billed_api, stored_response_api};

/// A body beyond these limits is still relayed, but not read.
const MAX_REQUEST_BYTES: usize = 64 * 1024 * 1024;
const MAX_ERROR_BYTES: usize = 256 * 1024;

const HOLD_POLL: Duration = Duration::from_millis(50);

pub struct Relay {
    pub token: String,
    pub upstreams: Vec<Upstream>,
    pub meter_state: Arc<MeterState>,
    pub router: Arc<SessionRouter>,
}

impl Relay {
    pub async fn answer(&self, request: Request<Incoming>) -> Response<Body> {
        let (mut head, body) = request.into_parts();
        let Some((upstream, target)) = self.route(&head.uri) else {
            return own_error(&PROVIDERS[0], StatusCode::NOT_FOUND, "This meter serves only its own run.");
        };
        let provider = upstream.provider;
        if head.headers.get(header::UPGRADE).is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket")) {
            // A tunnel would escape the ceiling. This status makes clients fall back to HTTP.
            return own_error(provider, StatusCode::UPGRADE_REQUIRED, "mcpops cannot meter a WebSocket; use HTTP.");
        }
        let recorder = self.recorder_for(&head);
        head.uri = target;
        remove_hop_headers(&mut head.headers);
        head.headers.remove(header::HOST);
        head.headers.remove(SESSION_HEADER);

        let api = billed_api(head.uri.path()).filter(|_| head.method == Method::POST);
        let body = Held::read(body, if api.is_some() { MAX_REQUEST_BYTES } else { 0 }).await;
        if matches!(body.rest, Rest::Cut(_)) {
            return own_error(provider, StatusCode::BAD_REQUEST, "The request was cut short.");
        }
        let (asked, with_usage) = api.and_then(|api| inspected(|| inspect(api, &head, &body))).unwrap_or_default();
        wait_while_held(&recorder).await;
        // This check comes last, since other responses go on being billed while this request arrives.
        let refusal = || recorder.read(guard::refuse_model_request).or_else(|| refuse_retired(&recorder));
        if let Some(Refusal { sentence, .. }) = inspected(refusal).flatten() {
            body.discard().await;
            return own_error(provider, StatusCode::BAD_REQUEST, &sentence);
        }

        let open = |api, asked| Exchange::open(Arc::clone(&self.meter_state), recorder, api, asked, &head.headers);
        let exchange = match api {
            Some(api) => Some(open(api, Some(asked))),
            None => stored_response_api(head.uri.path()).map(|api| open(api, None)),
        };
        if exchange.is_some() {
            accept_only_readable(&mut head.headers);
        }
        let answer = send(upstream, head, body, with_usage).await;
        respond(upstream, answer.and_then(|answer| self.keep_metered(upstream, answer, api.is_some())), exchange)
    }

    /// Makes a redirect lead back through the meter. One to another origin passes only where nothing is billed, as
    /// for a download.
    fn keep_metered(&self, upstream: &Upstream, mut answer: Answer, is_billed: bool) -> anyhow::Result<Answer> {
        match &answer.redirect {
            None => {}
            Some(Redirect::Within(target)) => {
                let path = format!("/{}/{}{target}", self.token, upstream.provider.name);
                redirect_to(&path, &mut answer.head.headers);
            }
            Some(Redirect::Elsewhere(url)) if !is_billed && billed_api(url.path()).is_none() => {}
            Some(redirect) => anyhow::bail!(
                "it redirects {}, past the meter; if you trust that address, put its base URL in {}",
                redirect.in_words(),
                upstream.provider.variable
            ),
        }
        Ok(answer)
    }

    /// The session that a request is charged to.
    fn recorder_for(&self, request: &Parts) -> Arc<Recorder> {
        let job = request.headers.get(SESSION_HEADER).map(|job| String::from_utf8_lossy(job.as_bytes()));
        inspected(|| self.router.for_request(job.as_deref(), Json::unchecked(b""))).unwrap_or_else(|| self.router.own())
    }

    /// Reads `/TOKEN/PROVIDER/REST`.
    fn route(&self, uri: &Uri) -> Option<(&Upstream, Uri)> {
        let path = uri.path_and_query()?.as_str().strip_prefix('/')?.strip_prefix(&self.token)?.strip_prefix('/')?;
        let (provider, rest) = path.split_at(path.find(['/', '?']).unwrap_or(path.len()));
        let upstream = self.upstreams.iter().find(|upstream| upstream.provider.name == provider)?;
        Some((upstream, format!("/{}", rest.strip_prefix('/').unwrap_or(rest)).parse().ok()?))
    }
}

/// Refuses the request of a session whose tenant is retired, and records that.
fn refuse_retired(recorder: &Recorder) -> Option<Refusal> {
    let tenant = recorder.retired_among([recorder.tenant.as_ref()?.as_str()])?;
    let tool = ToolRef { server: "model".into(), tool: "request".into() };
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

/// Reads a request. Also returns a body to send in its place, if the response would otherwise have no usage.
fn inspect(api: &dyn Api, head: &Parts, body: &Held) -> (Asked, Option<Vec<u8>>) {
    let decoded = Coding::of(&head.headers).decode(&body.start, MAX_REQUEST_BYTES);
    let asked = Asked::read(api, head.uri.path(), &decoded);
    let with_usage = asked.omits_usage.then(|| asking_for_usage(&decoded)).flatten();
    (asked, with_usage)
}

/// An upstream's response. The body of an error has been read, and that of a success has not.
struct Answer {
    head: hyper::http::response::Parts,
    body: Held,
    /// Whether it has usage that the client did not ask for.
    has_extra_usage: bool,
    /// A redirect that was not followed.
    redirect: Option<Redirect>,
}

impl Answer {
    async fn to(upstream: &Upstream, head: Parts, body: Held) -> anyhow::Result<Answer> {
        let (remote, asked) = (&upstream.remote, head.uri.clone());
        let (response, redirect) = match body.rest {
            Rest::Nothing => remote.send_following(head, body.start.into()).await?,
            // A body that streams through cannot be sent again.
            Rest::Unread(_) | Rest::Cut(_) => {
                let response = remote.send(Request::from_parts(head, body.into_body())).await?;
                let redirect = remote.redirect(&asked, response.status(), response.headers());
                (response, redirect)
            }
        };
        let (head, body) = response.into_parts();
        let body = Held::read(body, if head.status.is_success() { 0 } else { MAX_ERROR_BYTES }).await;
        Ok(Answer { head, body, has_extra_usage: false, redirect })
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&Coding::of(&self.head.headers).decode(&self.body.start, MAX_ERROR_BYTES)).into_owned()
    }
}

async fn send(upstream: &Upstream, head: Parts, body: Held, with_usage: Option<Vec<u8>>) -> anyhow::Result<Answer> {
    if let Some(changed) = with_usage {
        let mut head = head.clone();
        head.headers.remove(header::CONTENT_ENCODING);
        head.headers.insert(header::CONTENT_LENGTH, changed.len().into());
        head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let answer = Answer::to(upstream, head, Held { start: changed, rest: Rest::Nothing }).await?;
        // Some compatible servers reject the option, and the agent must not fail for what we added.
        let text = answer.text();
        if !["stream_options", "include_usage"].iter().any(|option| text.contains(option)) {
            return Ok(Answer { has_extra_usage: true, ..answer });
        }
    }
    Answer::to(upstream, head, body).await
}

fn respond(upstream: &Upstream, answer: anyhow::Result<Answer>, exchange: Option<Exchange>) -> Response<Body> {
    let mut answer = match answer {
        Ok(answer) => answer,
        Err(error) => {
            let message = format!("mcpops got no answer from {}: {error:#}", upstream.remote.host());
            if let Some(exchange) = exchange {
                exchange.rejected(StatusCode::BAD_GATEWAY, &HeaderMap::new(), &message);
            }
            return own_error(upstream.provider, StatusCode::BAD_GATEWAY, &message);
        }
    };
    relay_head(&mut answer.head);
    let Some(mut exchange) = exchange else { return Response::from_parts(answer.head, answer.body.into_body()) };
    if !answer.head.status.is_success() {
        exchange.rejected(answer.head.status, &answer.head.headers, &inspected(|| answer.text()).unwrap_or_default());
        return Response::from_parts(answer.head, answer.body.into_body());
    }
    let coding = Coding::of(&answer.head.headers);
    exchange.accepted(coding);
    let filter = (answer.has_extra_usage && coding == Coding::Identity).then(UsageFilter::default);
    if filter.is_some() {
        answer.head.headers.remove(header::CONTENT_LENGTH);
    }
    Response::from_parts(answer.head, metered(answer.body.into_body(), exchange, filter))
}

/// Passes each chunk on as it comes, once the exchange has read it.
fn metered(body: Body, exchange: Exchange, filter: Option<UsageFilter>) -> Body {
    let frames = stream::unfold((body, Some(exchange), filter), |(mut body, mut exchange, mut filter)| async {
        let frame = match body.frame().await {
            Some(Ok(frame)) => Ok(frame.map_data(|chunk| {
                if let Some(exchange) = &mut exchange {
                    exchange.read(&chunk);
                }
                let filtered = filter.as_mut().and_then(|filter| inspected(|| filter.feed(&chunk)));
                filtered.map_or(chunk, Bytes::from)
            })),
            Some(Err(error)) => {
                exchange = None;
                Err(after_flush(error).await)
            }
            None => {
                exchange = None;
                Ok(Frame::data(filter.take()?.finish().into()))
            }
        };
        // With a known length the client needs no end marker, so this chunk is the last chance to record first.
        exchange.take_if(|_| body.is_end_stream());
        Some((frame, (body, exchange, filter)))
    });
    StreamBody::new(frames).boxed_unsync()
}

fn own_error(provider: &Provider, status: StatusCode, message: &str) -> Response<Body> {
    tracing::debug!(provider = provider.name, status = status.as_u16(), "the meter answered a request itself");
    let mut response = Response::new(whole((provider.error)(status, message).to_string()));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if status.is_client_error() {
        response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
    }
    response
}
