//! Checks that the config can connect to the fleet, for `doctor`.

use super::link::Link;
use super::settings::Settings;
use crate::config;

/// Logs in, and changes nothing. Returns the server's address.
pub fn probe(config: &config::Fleet) -> anyhow::Result<String> {
    let settings = Settings::read(config)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let link = Link::connect(settings, "mcpops.inbox.doctor".to_owned()).await?;
        anyhow::ensure!(link.client.server_info().jetstream, "{} has no JetStream; start it with -js", link.address);
        Ok(link.address)
    })
}
