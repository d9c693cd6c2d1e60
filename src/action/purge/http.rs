//! The `http` cache: a purge endpoint, called once for each of the tenant's names.
//!
//! No error quotes a URL or a body, since either may hold a credential.

use std::time::Duration;

use anyhow::{Context as _, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;

use super::{Holdings, Place, Subject};
use crate::config::{HttpCache, Secret, TENANT_PLACEHOLDER};
use crate::domain::id::TenantId;
use crate::net::http::{self, Answer};

const TIMEOUT: Duration = Duration::from_secs(60);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');

pub struct Http<'a>(pub &'a HttpCache);

impl Http<'_> {
    fn send(&self, method: Method, template: &Secret, name: &TenantId) -> anyhow::Result<Answer> {
        let template = template.reveal()?;
        ensure!(template.contains(TENANT_PLACEHOLDER), "its url has no {TENANT_PLACEHOLDER}");
        let id = utf8_percent_encode(name.as_str(), ESCAPED).to_string();
        let url = http::url(&template.replace(TENANT_PLACEHOLDER, &id))?;
        http::send(http::client(&url, TIMEOUT)?.request(method, url).headers(http::headers(&self.0.headers)?))
    }
}

impl Place for Http<'_> {
    fn name(&self) -> String {
        format!("{} (HTTP)", self.0.name)
    }

    fn unit(&self) -> Option<&'static str> {
        None
    }

    fn erase(&self, subject: &Subject, _: &mut dyn FnMut(u64)) -> anyhow::Result<()> {
        let method: Method = self.0.method.to_uppercase().parse().context("its method is not valid")?;
        for name in &subject.names {
            let status = self.send(method.clone(), &self.0.url.0, name)?.status;
            // A wrong URL gives 404 too, so only a verify step can excuse one.
            let is_gone = status == 410 || status == 404 && self.0.verify.is_some();
            ensure!((200..300).contains(&status) || is_gone, "it answered {status} for {name}");
        }
        Ok(())
    }

    fn verify(&self, subject: &Subject) -> anyhow::Result<Option<Holdings>> {
        let Some(verify) = &self.0.verify else { return Ok(None) };
        for name in &subject.names {
            let Answer { status, body, .. } = self.send(Method::GET, &verify.url.0, name)?;
            let is_gone = match &verify.expect {
                Some(expected) => status == 200 && body.trim() == expected,
                None => matches!(status, 404 | 410),
            };
            ensure!(is_gone, "its verify url answered {status} for {name}, and did not show it to be gone");
        }
        Ok(Some(Holdings::default()))
    }
}
