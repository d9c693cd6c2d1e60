//! Chooses the variables that `run` points at the meter, and the upstream behind each.
//!
//! A request and its key must go only where the agent would have sent them without the meter. Replacing a variable that
//! is set keeps to that. Setting one that is unset hides any value that the agent would have found elsewhere, so it is
//! done only where no such value is seen, and [`Upstream`] then checks each request's key as well.

use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;

use super::agent_files::{AgentFiles, File};
use super::assignment::{Assignment, assignments};
use super::obstacles::Candidate;
use super::provider::{PROVIDERS, Provider, Service};
use super::upstream::{Basis, Upstream};
use super::variable;
use crate::config::ConfigError;

/// A key of at most this length may be a placeholder, which the agent or a proxy replaces. Issued keys are longer.
const MAX_PLACEHOLDER_BYTES: usize = 24;

#[derive(Default)]
pub struct Redirection {
    pub upstreams: Vec<Upstream>,
    /// Variables, other than base URLs, that the agent needs in order to act as it would without the meter.
    pub variables: Vec<(&'static str, &'static str)>,
    /// What is left unmetered, and why.
    pub warnings: Vec<String>,
}

/// A place where the agent may set one of a provider's variables.
struct Setting<'a> {
    variable: &'static str,
    file: &'a File,
    assignment: Assignment<'a>,
}

struct Planner<'a> {
    provider: &'static Provider,
    files: &'a AgentFiles,
    proxies: &'a Matcher,
}

impl Redirection {
    pub fn plan(files: &AgentFiles) -> anyhow::Result<Redirection> {
        let (mut plan, proxies) = (Redirection::default(), Matcher::from_env());
        for provider in PROVIDERS {
            plan.warnings.extend(alias_warning(provider));
            for outcome in (Planner { provider, files, proxies: &proxies }).outcomes()? {
                match outcome {
                    Ok(upstream) => {
                        let service = provider.service.iter().filter(|it| is_at(it, upstream.remote.base.host()));
                        plan.variables.extend(service.flat_map(|service| service.variables));
                        plan.upstreams.push(upstream);
                    }
                    Err(reason) => plan.warnings.push(format!(
                        "WARNING: requests to {} are not metered, since {reason}. The ceiling counts them only if a \
                         transcript does",
                        provider.title
                    )),
                }
            }
        }
        plan.variables.retain(|(name, _)| std::env::var_os(name).is_none());
        plan.warnings.dedup();
        Ok(plan)
    }
}

impl Planner<'_> {
    /// For each variable, its upstream or the reason why it has none.
    fn outcomes(&self) -> Result<Vec<Result<Upstream, String>>, ConfigError> {
        let (Provider { variables, service, .. }, mut outcomes) = (self.provider, Vec::new());
        let given: Vec<_> = variables.iter().filter_map(|name| Some((*name, variable(name)?))).collect();
        if given.is_empty() {
            return Ok(self.unset());
        }
        let usual = service.as_ref().map(|_| variables[0]);
        for (name, value) in &given {
            let outcome = self.upstream(name, Some(value.as_str()), Basis::Given);
            if outcome.is_err() && usual == Some(*name) && !is_url(value) {
                let fault = format_args!("{name} is no http:// or https:// URL; correct it, or pass --meter off");
                return Err(ConfigError::new(fault));
            }
            outcomes.push(outcome);
        }
        Ok(outcomes)
    }

    /// The outcomes for a provider of which no variable is set.
    fn unset(&self) -> Vec<Result<Upstream, String>> {
        let Provider { variables, signs, service, .. } = self.provider;
        let (usual, settings) = (variables[0], self.addresses());
        if let Some(proven) = self.proven_by_key(&settings) {
            return proven;
        }
        let advice = |name: &str| format!("set {name} before `mcpops run` to meter them");
        if let Some(Setting { variable, file, .. }) = settings.first() {
            return vec![Err(format!("{} may give {variable} another address; {}", file.name, advice(variable)))];
        }
        let has_sign = signs.iter().any(|sign| variable(sign).is_some());
        let Some(service) = service.as_ref().filter(|_| has_sign || signs.is_empty()) else {
            let reason = || {
                let obstacle = (self.provider.obstacle)(&Candidate { variable: usual, url: None, files: self.files });
                Err(obstacle.unwrap_or_else(|| format!("their address is unknown; {}", advice(usual))))
            };
            return Vec::from_iter(has_sign.then(reason));
        };
        // A proxy may replace a placeholder with the real key, so refusing one would stop a healthy agent. But a
        // gateway's short key looks the same, and must not be sent to the provider.
        let is_proxied = service.url.parse::<Uri>().is_ok_and(|url| self.proxies.intercept(&url).is_some());
        let is_foreign = |key: &str| !(service.issued)(key) && (is_proxied || key.len() > MAX_PLACEHOLDER_BYTES);
        let foreign = self.keys().into_iter().find(|(_, key)| is_foreign(key));
        vec![match (&self.files.unread, foreign) {
            (Some(file), _) => Err(format!("{} cannot be read ahead of the agent; {}", file.display(), advice(usual))),
            (_, Some((name, _))) => Err(format!("{name} may hold another service's key; {}", advice(usual))),
            _ => self.upstream(usual, None, Basis::Assumed(service)),
        }]
    }

    fn upstream(&self, name: &'static str, value: Option<&str>, basis: Basis) -> Result<Upstream, String> {
        let url = value.map(self.provider.url_of);
        let candidate = Candidate { variable: name, url: url.as_deref(), files: self.files };
        if let Some(obstacle) = (self.provider.obstacle)(&candidate) {
            return Err(obstacle);
        }
        let url = url.as_deref().or(self.provider.service.as_ref().map(|service| service.url)).unwrap_or_default();
        // The value is not shown, as it may hold a key.
        Upstream::new(name, url, basis, self.proxies).ok_or_else(|| format!("{name} is no http:// or https:// URL"))
    }

    fn settings(&self, variables: &'static [&'static str]) -> Vec<Setting<'_>> {
        let mut settings = Vec::new();
        for file in &self.files.files {
            for &variable in variables {
                let found = assignments(&file.text, variable).into_iter();
                settings.extend(found.map(|assignment| Setting { variable, file, assignment }));
            }
        }
        settings
    }

    /// The places that may give the provider an address other than its own.
    fn addresses(&self) -> Vec<Setting<'_>> {
        let Provider { variables, service, .. } = self.provider;
        let mut settings = self.settings(variables);
        settings.retain(|Setting { assignment: Assignment { value, .. }, .. }| {
            let host = value.split_once("://").and_then(|(_, rest)| rest.split(['/', '"', '\'', '}', ' ']).next());
            let passes_one_on = host.is_none() && variables.iter().any(|name| value.contains(name));
            !passes_one_on && !service.as_ref().is_some_and(|service| is_at(service, host))
        });
        settings
    }

    /// The keys that the environment and the `.env` files give the provider, each with its variable.
    fn keys(&self) -> Vec<(&'static str, String)> {
        let names = self.provider.key_variables;
        let in_files = self.settings(names).into_iter();
        let in_files = in_files.filter_map(|it| Some((it.variable, it.assignment.literal(it.variable)?)));
        names.iter().filter_map(|name| Some((*name, variable(name)?))).chain(in_files).collect()
    }

    /// The upstreams that the project's `.env` file gives, if that file alone gives both the address and the key. A
    /// request with that key shows that the agent has loaded the file.
    fn proven_by_key(&self, addresses: &[Setting<'_>]) -> Option<Vec<Result<Upstream, String>>> {
        let Provider { variables, key_variables, .. } = self.provider;
        let file = addresses.first().map(|setting| setting.file).filter(|file| file.is_projects_env)?;
        let keys: Vec<String> = self.keys().into_iter().map(|(_, key)| key).collect();
        let key_settings = self.settings(key_variables);
        let own_keys = key_settings.iter().filter(|it| it.file.name == file.name);
        let own_keys = own_keys.map(|it| it.assignment.literal(it.variable)).collect::<Option<Vec<_>>>()?;
        let is_alone = keys == own_keys
            && self.files.unread.is_none()
            && variables.iter().all(|name| std::env::var_os(name).is_none())
            && variables.iter().all(|name| assignments(&file.text, name).len() <= 1)
            && addresses.iter().all(|setting| setting.file.name == file.name);
        let upstream = |Setting { variable, assignment, .. }: &Setting<'_>| {
            let basis = Basis::File(file.name.clone(), keys.clone());
            Some(self.upstream(variable, Some(&assignment.literal(variable)?), basis))
        };
        (is_alone && !keys.is_empty()).then(|| addresses.iter().map(upstream).collect())?
    }
}

/// The warning that only an alias is set. Some clients read it only while the usual variable is unset, so that stays so.
fn alias_warning(provider: &Provider) -> Option<String> {
    let usual = provider.service.as_ref().map(|_| provider.variables[0])?;
    let alias = provider.variables.iter().find(|name| variable(name).is_some()).filter(|name| **name != usual)?;
    Some(format!(
        "WARNING: only clients that read {alias} are metered, since setting {usual} could hide it; set both before \
         `mcpops run` to meter every client of {}",
        provider.title
    ))
}

fn is_at(service: &Service, host: Option<&str>) -> bool {
    service.url.parse::<Uri>().is_ok_and(|own| own.host() == host)
}

fn is_url(value: &str) -> bool {
    value.parse::<Uri>().is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https")))
}
