//! Handles one request: finds its upstream and its session, and refuses it or sends it on.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode, Uri};
use parking_lot::Mutex;

use super::abandoned::Awaited;
use super::admission::{admit, note_images};
use super::answer::Answer;
use super::exchange::{Account, Exchange, MeterState, inspected, note_unpriced};
use super::own_error::ErrorShape;
use super::upstream::{Upstream, is_signed};
use super::websocket;
use crate::config::prices::Prices;
use crate::domain::event::RunOutcome;
use crate::net::forward::body::{Body, Held, Rest};
use crate::net::forward::coding::{Coding, accept_only_readable};
use crate::net::forward::naming::take_naming;
use crate::net::forward::redirect::{Redirect, redirect_to};
use crate::net::forward::{ConnectionPermit, Remote, TOKEN_HEADER, remove_hop_headers};
use crate::recorder::{Recorder, SessionRouter};
use crate::wire::usage::Api;
use crate::wire::usage::chat::asking_for_usage;
use crate::wire::usage::request::{Asked, billed_api, stored_response_api, unpriced_service};

/// A request beyond this limit is still relayed, but not read.
const MAX_REQUEST_BYTES: usize = 64 * 1024 * 1024;

/// Makes a LiteLLM proxy put a stream's cost in its usage. Its header with the cost is sent before that is known.
const LITELLM_STREAM_COST: &str = "x-litellm-include-cost-in-streaming-usage";

enum Routes {
    /// A run's meter, whose paths are `/TOKEN/UPSTREAM/REST`. Each upstream has its token.
    Run(Vec<(String, Upstream)>),
    /// A meter that stands alone.
    One(Upstream),
}

pub struct Relay {
    routes: Routes,
    state: Arc<MeterState>,
    pub router: Arc<SessionRouter>,
    warnings: Mutex<Warnings>,
}

#[derive(Default)]
struct Warnings {
    all: BTreeSet<String>,
    due: Vec<String>,
}

/// Where one request goes.
struct Route<'a> {
    upstream: &'a Upstream,
    remote: Arc<Remote>,
    /// What comes before an upstream's path in the meter's own.
    prefix: String,
}

impl Relay {
    pub fn for_run(upstreams: Vec<(String, Upstream)>, prices: Prices, router: Arc<SessionRouter>) -> Relay {
        Relay::new(Routes::Run(upstreams), prices, router)
    }

    pub fn alone(upstream: Upstream, prices: Prices, router: Arc<SessionRouter>) -> Relay {
        Relay::new(Routes::One(upstream), prices, router)
    }

    fn new(routes: Routes, prices: Prices, router: Arc<SessionRouter>) -> Relay {
        Relay { routes, state: Arc::new(MeterState::new(prices)), router, warnings: Mutex::default() }
    }

    /// How many billed requests have not ended.
    pub fn in_flight(&self) -> usize {
        self.state.in_flight()
    }

    /// Warnings for the operator, each once.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.warnings.lock().due)
    }

    pub async fn answer(&self, request: Request<Incoming>) -> Response<Body> {
        let (mut head, body) = request.into_parts();
        let (shape, is_websocket) = (ErrorShape::of(&head), websocket::is_asked_for(&head));
        let api = billed_api(head.uri.path()).filter(|_| head.method == Method::POST);
        let (route, account) = match self.prepare(&mut head, api.is_some() || is_websocket) {
            Ok(prepared) => prepared,
            Err((status, reason)) => {
                tokio::spawn(Held::read(body, 0).await.discard());
                return shape.respond(status, &reason);
            }
        };
        let body = Held::read(body, if api.is_some() { MAX_REQUEST_BYTES } else { 0 }).await;
        if matches!(body.rest, Rest::Cut(_)) {
            return shape.respond(StatusCode::BAD_REQUEST, "The request was cut short.");
        }
        let (asked, with_usage) =
            api.and_then(|api| inspected(|| inspect(api, &head, &body, &account.recorder))).unwrap_or_default();
        let is_turn = api.is_some() && !head.uri.path().to_ascii_lowercase().contains("embed");
        let refusal = admit(&account.recorder, is_turn).await;
        if let Some(outcome) = head.extensions.remove::<Option<RunOutcome>>().flatten() {
            inspected(|| account.recorder.end_job(Some(outcome)));
        }
        if let Some(refusal) = refusal {
            body.discard().await;
            return shape.respond(StatusCode::BAD_REQUEST, &refusal.sentence);
        }
        if is_websocket {
            return Box::pin(websocket::open(&route.remote, head, account)).await;
        }

        let unpriced = unpriced_service(head.uri.path()).filter(|_| head.method == Method::POST);
        let unpriced = unpriced.map(|service| (service, account.recorder.clone()));
        let exchange = match api {
            Some(api) => Some(Exchange::open(account, api, Some(asked), &head.headers)),
            None => stored_response_api(head.uri.path()).map(|api| Exchange::open(account, api, None, &head.headers)),
        };
        let exchange = exchange.map(|exchange| exchange.holding(head.extensions.remove::<ConnectionPermit>()));
        if exchange.is_some() && !is_signed(&head) {
            accept_only_readable(&mut head.headers);
            if route.upstream.is_litellm.load(Ordering::Relaxed) {
                head.headers.entry(LITELLM_STREAM_COST).or_insert(HeaderValue::from_static("true"));
            }
        }
        let remote = route.remote.clone();
        let answer = Box::pin(async move { Answer::to(&remote, head, body, with_usage).await });
        let (answer, exchange) = Awaited { answer, exchange, when_late: Answer::count_unread }.wait().await;
        match answer.and_then(|answer| route.keep_metered(answer, api.is_some())) {
            Ok(answer) => {
                if answer.head.headers.contains_key("x-litellm-call-id") {
                    route.upstream.is_litellm.store(true, Ordering::Relaxed);
                }
                if let Some((service, recorder)) = unpriced.filter(|_| answer.head.status.is_success()) {
                    inspected(|| note_unpriced(&recorder, &format!("a request to {service}")));
                }
                answer.relay(exchange)
            }
            Err(error) => Answer::missing(&route.remote, &error, exchange, shape),
        }
    }

    /// Makes the request's head the one that its upstream gets, and finds the session that it is charged to.
    fn prepare(&self, head: &mut Parts, is_billed: bool) -> Result<(Route<'_>, Account), (StatusCode, String)> {
        let not_found = || (StatusCode::NOT_FOUND, "This meter serves only its own run.".to_owned());
        let (route, target) = self.route(&head.uri).ok_or_else(not_found)?;
        let is_moved = target.path_and_query() != head.uri.path_and_query();
        head.uri = target;
        // A signature holds only if the request goes on as it came, and AWS takes no other host's name.
        let is_unrelayable = is_signed(head) && (is_moved || route.remote.is_aws());
        let doubt = route.upstream.doubt(head, is_billed).or_else(|| {
            is_unrelayable.then(|| {
                "mcpops cannot relay a signed request, since its signature names the meter. Use a Bedrock API key \
                 (AWS_BEARER_TOKEN_BEDROCK), or send it to AWS directly, with no ceiling."
                    .to_owned()
            })
        });
        if let Some(doubt) = doubt {
            let mut warnings = self.warnings.lock();
            if warnings.all.insert(doubt.clone()) {
                warnings.due.push(format!("WARNING: the meter refused a request: {doubt}"));
            }
            return Err((StatusCode::BAD_REQUEST, doubt));
        }
        if websocket::is_asked_for(head) && !websocket::can_meter(head.uri.path()) {
            // A blind tunnel would escape the ceiling. This status makes clients fall back to HTTP.
            let reason = "mcpops meters only the Responses API over a WebSocket; use HTTP.";
            return Err((StatusCode::UPGRADE_REQUIRED, reason.to_owned()));
        }
        let names = take_naming(&mut head.headers).check();
        let names = names.map_err(|error| (StatusCode::BAD_REQUEST, format!("mcpops: {error}")))?;
        head.extensions.insert(names.outcome);
        remove_hop_headers(&mut head.headers);
        head.headers.remove(TOKEN_HEADER);
        route.upstream.restore_login(head);
        if !is_signed(head) {
            head.headers.remove(header::HOST);
        }
        let recorder = inspected(|| self.router.for_names(&names, None)).flatten();
        let recorder = recorder.unwrap_or_else(|| self.router.own());
        let account = Account { state: self.state.clone(), recorder, remote: route.remote.clone() };
        Ok((route, account))
    }

    fn route(&self, uri: &Uri) -> Option<(Route<'_>, Uri)> {
        let (upstream, prefix, target) = match &self.routes {
            Routes::One(upstream) => (upstream, String::new(), upstream.target_below_base(uri)?),
            Routes::Run(upstreams) => {
                let (token, path) = uri.path_and_query()?.as_str().strip_prefix('/')?.split_once('/')?;
                let (segment, rest) = path.split_at(path.find(['/', '?']).unwrap_or(path.len()));
                let (_, upstream) = upstreams.iter().find(|(own, it)| own == token && it.segment() == segment)?;
                (upstream, format!("/{token}/{segment}"), upstream.target_in_run(rest)?)
            }
        };
        Some((Route { upstream, remote: upstream.remote_for(target.path()), prefix }, target))
    }
}

impl Route<'_> {
    /// Makes a redirect lead back through the meter. One to another origin passes only where nothing is billed, as
    /// for a download.
    fn keep_metered(&self, mut answer: Answer, is_billed: bool) -> anyhow::Result<Answer> {
        match &answer.redirect {
            None => {}
            Some(Redirect::Within(target)) => {
                redirect_to(&format!("{}{target}", self.prefix), &mut answer.head.headers)
            }
            Some(Redirect::Elsewhere(url)) if !is_billed && billed_api(url.path()).is_none() => {}
            Some(redirect) => anyhow::bail!(
                "it redirects {}, which would bypass the meter; if you trust that address, put its base URL in {}",
                redirect.in_words(),
                self.upstream.setting
            ),
        }
        Ok(answer)
    }
}

/// Reads a request. Also returns a body to send in its place, if the response would otherwise have no usage.
fn inspect(api: &dyn Api, head: &Parts, body: &Held, recorder: &Recorder) -> (Asked, Option<Vec<u8>>) {
    let decoded = Coding::of(&head.headers).decode(&body.start, MAX_REQUEST_BYTES);
    note_images(recorder, &decoded);
    let asked = Asked::read(api, head.uri.path(), &decoded);
    let with_usage = (asked.omits_usage && !is_signed(head)).then(|| asking_for_usage(&decoded)).flatten();
    (asked, with_usage)
}
