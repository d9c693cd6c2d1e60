//! A pooled HTTP client for one upstream: with TLS or without, direct or through the user's proxy.

use std::time::Duration;

use anyhow::{Context, bail};
use hyper::{Request, Uri};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::client::legacy::{Client, ResponseFuture};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::{TokioExecutor, TokioTimer};

use super::BUFFER_BYTES;
use super::body::Body;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The TCP keepalive interval. A model may send nothing for minutes, and NAT gateways drop idle connections.
const KEEPALIVE: Duration = Duration::from_secs(30);
/// How long an idle connection is kept. Common servers close one after 5 s, and no request must race that close.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

pub type Sender = Box<dyn Fn(Request<Body>) -> ResponseFuture + Send + Sync>;

pub fn sender(upstream: &Uri, proxy: Option<&Intercept>) -> anyhow::Result<Sender> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(KEEPALIVE));
    let Some(proxy) = proxy else { return over(tcp, upstream) };
    match proxy.uri().scheme_str() {
        Some("http") => over(tunnel(proxy, tcp), upstream),
        Some("https") => over(tunnel(proxy, tls(tcp)?), upstream),
        Some(scheme @ ("socks5" | "socks5h")) => {
            let mut socks = SocksV5::new(proxy.uri().clone(), tcp).local_dns(scheme == "socks5");
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            over(socks, upstream)
        }
        _ => bail!("the proxy must be http, https or socks5"),
    }
}

fn tunnel<C>(proxy: &Intercept, connector: C) -> Tunnel<C> {
    let tunnel = Tunnel::new(proxy.uri().clone(), connector);
    match proxy.basic_auth() {
        Some(credentials) => tunnel.with_auth(credentials.clone()),
        None => tunnel,
    }
}

fn tls<C>(connector: C) -> anyhow::Result<HttpsConnector<C>> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds in a fraction of the time")]
    let builder = HttpsConnectorBuilder::new().with_native_roots();
    let builder = builder.context("no trusted certificates; install ca-certificates or set SSL_CERT_FILE")?;
    Ok(builder.https_only().enable_http1().wrap_connector(connector))
}

fn over<C>(connector: C, upstream: &Uri) -> anyhow::Result<Sender>
where
    C: Connect + Clone + Send + Sync + 'static,
    HttpsConnector<C>: Connect,
{
    Ok(if upstream.scheme_str() == Some("https") { pooled(tls(connector)?) } else { pooled(connector) })
}

fn pooled(connector: impl Connect + Clone + Send + Sync + 'static) -> Sender {
    let client = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .http1_preserve_header_case(true)
        .http1_max_buf_size(BUFFER_BYTES)
        .build(connector);
    Box::new(move |request| client.request(request))
}
