//! The runtime of a scripted process, which exits when its scenario file is removed.
//!
//! So removing the directory of a demo or a test ends even processes that cannot be traced, such as a detached
//! recovery.

use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::net::{TcpListener, TcpStream};

const CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub fn run_until_removed(scenario: &Path, work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        tokio::select! {
            outcome = work => outcome,
            () = removal(scenario) => bail!("{} has been removed", scenario.display()),
        }
    });
    // A read of stdin cannot be cancelled, and dropping the runtime would wait for it.
    runtime.shutdown_background();
    outcome
}

/// Prints its URL as one line, then hands over each connection.
pub async fn listen(address: SocketAddr, path: &str, serve: impl Fn(TcpStream)) -> Result<()> {
    ensure!(address.ip().is_loopback(), "{address} is no loopback address");
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    writeln!(std::io::stdout(), "http://{}{path}", listener.local_addr()?)?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        serve(stream);
    }
}

async fn removal(path: &Path) {
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        if !path.exists() {
            return;
        }
    }
}

pub async fn pause(milliseconds: u64) {
    if milliseconds > 0 {
        tokio::time::sleep(Duration::from_millis(milliseconds)).await;
    }
}
