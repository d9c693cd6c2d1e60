//! Redirects from an upstream. A client that followed one by itself would leave the relay, and bypass every guard.

use bytes::Bytes;
use hyper::body::Incoming;
use hyper::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, Request, Response, StatusCode, Uri};
use reqwest::Url;

use super::Remote;
use super::body::whole;

const MAX_REDIRECTS: usize = 5;

/// Where a redirect leads.
pub enum Redirect {
    /// To this path and query, in the upstream's own origin.
    Within(Uri),
    Elsewhere(Url),
    Unreadable,
}

impl Redirect {
    /// Completes "HOST redirects". It leaves out the user and the query, which may hold a key.
    pub fn in_words(&self) -> String {
        match self {
            Redirect::Within(_) => "too many times".to_owned(),
            Redirect::Elsewhere(url) => format!("to {}{}", url.origin().ascii_serialization(), url.path()),
            Redirect::Unreadable => "to an address that is no URL".to_owned(),
        }
    }
}

impl Remote {
    /// The redirect in the response to a request for `asked`, if it has one.
    pub fn redirect(&self, asked: &Uri, status: StatusCode, headers: &HeaderMap) -> Option<Redirect> {
        let location = headers.get(LOCATION).filter(|_| status.is_redirection())?;
        let read = || {
            let asked = Url::parse(&self.uri_of(asked).ok()?.to_string()).ok()?;
            let url = asked.join(&String::from_utf8_lossy(location.as_bytes())).ok()?;
            let is_within = url.origin() == asked.origin();
            Some(if is_within { Redirect::Within(path_and_query(&url)?) } else { Redirect::Elsewhere(url) })
        };
        Some(read().unwrap_or(Redirect::Unreadable))
    }

    /// Sends a request, and follows redirects within the origin. Credentials therefore go nowhere else.
    ///
    /// Returns the last response, and its redirect if that was not followed.
    pub async fn send_following(
        &self,
        mut head: Parts,
        mut body: Bytes,
    ) -> anyhow::Result<(Response<Incoming>, Option<Redirect>)> {
        let mut followed = 0;
        loop {
            let response = self.send(Request::from_parts(head.clone(), whole(body.clone()))).await?;
            match self.redirect(&head.uri, response.status(), response.headers()) {
                Some(Redirect::Within(target)) if followed < MAX_REDIRECTS => head.uri = target,
                redirect => return Ok((response, redirect)),
            }
            followed += 1;
            // The server has acted on the request, so it must not be sent again.
            if response.status() == StatusCode::SEE_OTHER {
                (head.method, body) = (Method::GET, Bytes::new());
                for name in [CONTENT_LENGTH, CONTENT_TYPE, CONTENT_ENCODING] {
                    head.headers.remove(name);
                }
            }
        }
    }
}

pub fn path_and_query(url: &Url) -> Option<Uri> {
    let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
    format!("{}{query}", url.path()).parse().ok()
}

/// A path as a `Location` that keeps the client on the same host. A client would read a leading `//` as the start of a
/// host.
pub fn local_reference(path: &str) -> String {
    if path.starts_with("//") { format!("/.{path}") } else { path.to_owned() }
}

/// Makes a redirect lead to this path on the relay.
pub fn redirect_to(path: &str, headers: &mut HeaderMap) {
    headers.remove(LOCATION);
    headers.extend(local_reference(path).parse().ok().map(|location| (LOCATION, location)));
}
