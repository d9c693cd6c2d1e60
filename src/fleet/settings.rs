//! Turns `[fleet]` into connection options, and refuses an insecure connection beyond loopback.

use anyhow::{Context as _, bail, ensure};
use async_nats::{ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;

use crate::config::{self, Config, ConfigError};
use crate::wire::encoding;

pub struct Settings {
    pub servers: Vec<ServerAddr>,
    pub options: ConnectOptions,
    /// The NATS user, from the config or the URL.
    pub user: Option<String>,
}

pub fn section(config: &Config) -> Result<&config::Fleet, ConfigError> {
    let example = "add [fleet] with url = \"nats://127.0.0.1:4222\" to it";
    config.fleet.as_ref().ok_or_else(|| ConfigError::new(format_args!("the config names no fleet; {example}")))
}

impl Settings {
    /// Reads the secrets anew, so that a rotated one is picked up.
    pub fn read(config: &config::Fleet) -> Result<Settings, ConfigError> {
        Settings::try_read(config).map_err(|error| ConfigError::new(format_args!("[fleet]: {error:#}")))
    }

    fn try_read(config: &config::Fleet) -> anyhow::Result<Settings> {
        let parse =
            |url: &str| url.trim().parse().ok().filter(|it: &ServerAddr| !it.is_websocket() && !it.host().is_empty());
        let servers: Option<Vec<ServerAddr>> = config.url.reveal()?.split(',').map(parse).collect();
        let servers = servers.context("url must be nats://HOST:PORT or tls://HOST:PORT, or several with commas")?;
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let user = config.user.clone().or(servers[0].username().map(decoded));
        let password = config.password.as_ref().map(config::Secret::reveal).transpose()?;
        let password = password.or(servers[0].password().map(decoded));

        let mut options = ConnectOptions::new();
        let has_credentials = password.is_some() || config.credentials_file.is_some() || config.cert_file.is_some();
        if let Some(password) = password {
            options = options.user_and_password(user.clone().context("a password needs a user")?, password);
        }
        if let Some(path) = &config.credentials_file {
            let text = encoding::decode(
                &crate::config::bounded::read_settings(path)
                    .with_context(|| format!("cannot read {}", path.display()))?,
            );
            options = match text.trim() {
                seed if seed.starts_with("SU") => options.nkey(seed.to_owned()),
                _ => options.credentials(&text).with_context(|| format!("{} is no .creds file", path.display()))?,
            };
        }
        for path in [&config.ca_file, &config.cert_file, &config.key_file].into_iter().flatten() {
            std::fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        }
        if let Some(authority) = &config.ca_file {
            options = options.add_root_certificates(authority.to_path_buf());
        }
        match (&config.cert_file, &config.key_file) {
            (Some(cert), Some(key)) => options = options.add_client_certificate(cert.to_path_buf(), key.to_path_buf()),
            (None, None) => {}
            _ => bail!("cert_file and key_file go together; give both"),
        }

        let has_tls =
            config.ca_file.is_some() || config.cert_file.is_some() || servers.iter().any(ServerAddr::tls_required);
        if !(has_tls && has_credentials || config.allow_insecure) {
            let lack = if has_tls {
                "credentials"
            } else if has_credentials {
                "TLS"
            } else {
                "TLS or credentials"
            };
            for host in servers.iter().map(ServerAddr::host) {
                ensure!(
                    crate::net::is_loopback_host(host),
                    "{host} is beyond loopback, and the config gives no {lack}; use a tls:// url with a password or a \
                     credentials_file, or set allow_insecure = true"
                );
            }
            // A server on loopback may advertise others that are not.
            options = options.ignore_discovered_servers();
        }
        Ok(Settings { servers, options: options.require_tls(has_tls), user })
    }

    /// The servers' hosts and ports, without any password.
    pub fn address(&self) -> String {
        self.servers.iter().map(|server| format!("{}:{}", server.host(), server.port())).collect::<Vec<_>>().join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(keys: &str) -> Option<String> {
        let config = Config::parse(&format!("[fleet]\n{keys}"), "/config.toml".as_ref()).unwrap();
        Settings::read(section(&config).unwrap()).err().map(|error| error.to_string())
    }

    #[test]
    fn beyond_loopback_needs_both_tls_and_credentials() {
        let login = "user = 'u'\npassword = 'hush'";
        for accepted in [
            "url = 'nats://127.0.0.1:4222, [::1]:4222, localhost'".to_owned(),
            format!("url = 'tls://nats.invalid'\n{login}"),
            "url = 'tls://u:hush@nats.invalid'".to_owned(),
            "url = 'nats://nats.invalid'\nallow_insecure = true".to_owned(),
        ] {
            assert_eq!(refusal(&accepted), None, "{accepted}");
        }
        for (refused, words) in [
            ("url = 'nats://nats.invalid'".to_owned(), "no TLS or credentials"),
            ("url = 'nats://127.0.0.1, nats://127.0.0.1.invalid'".to_owned(), "127.0.0.1.invalid is beyond loopback"),
            ("url = 'tls://nats.invalid'\nuser = 'u'".to_owned(), "no credentials"),
            (format!("url = 'nats://nats.invalid'\n{login}"), "no TLS;"),
            ("url = 'nats://u:hush@nats.invalid'".to_owned(), "no TLS;"),
            ("url = 'http://u:hush@127.0.0.1'".to_owned(), "url must be"),
        ] {
            let refusal = refusal(&refused).unwrap();
            assert!(refusal.contains(words) && !refusal.contains("hush"), "{refusal}");
        }
    }
}
