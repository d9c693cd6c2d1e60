//! The variables in a server's `env` that would move its tap. A host gives them to the tap, which would then use
//! another state directory or config, or miss the host's transcript.
//!
//! Only such a server's tap is told of the default locations. Every other tap follows its host's environment.

use std::collections::BTreeMap;

use super::server::{Launch, Server, TAP_ENV};
use crate::host::{HOSTS, Host};

const STATE_DIR: &str = "--state-dir";
const CONFIG: &str = "--config";
const COMMON_VARIABLES: [&str; 3] = ["HOME", "MCPOPS_STATE_DIR", "MCPOPS_CONFIG"];

/// The locations and variables of this process, which a tap must have too.
#[derive(Debug, Default)]
pub struct Environment {
    /// `--state-dir` and `--config` with their paths, default or not.
    locations: Vec<(&'static str, String)>,
    variables: BTreeMap<&'static str, String>,
}

/// What a tap lacks to be independent of its server's environment.
pub struct Exposure {
    /// The variable that the server's entry sets, or `envFile`.
    pub cause: &'static str,
    pub missing: Vec<String>,
    /// Whether the tap is sure to use another state directory or config.
    pub is_moved: bool,
}

impl Environment {
    pub fn of_this_process(locations: Vec<(&'static str, String)>) -> Environment {
        let names = COMMON_VARIABLES.into_iter().chain(HOSTS.iter().filter_map(|host| host.home_variable()));
        Environment { locations, variables: names.filter_map(|name| Some((name, std::env::var(name).ok()?))).collect() }
    }

    /// The flags and values that keep this server's tap in place. Most servers need none.
    pub(super) fn options(&self, server: &Server<'_>, host: &dyn Host) -> Vec<(&'static str, String)> {
        let causes = self.causes(server, host);
        if causes.is_empty() {
            return Vec::new();
        }
        let names = ["HOME"].into_iter().chain(host.home_variable().filter(|name| causes.contains(name)));
        let variables = names.map(|name| (TAP_ENV, format!("{name}={}", self.value(name))));
        self.locations.iter().cloned().chain(variables).collect()
    }

    pub fn exposure(&self, server: &Server<'_>, host: &dyn Host, tapped: &Launch) -> Option<Exposure> {
        let exposure = |cause| {
            let (flags, variable): (&[&str], _) = match cause {
                "HOME" | "envFile" => (&[STATE_DIR, CONFIG], Some("HOME")),
                "MCPOPS_STATE_DIR" => (&[STATE_DIR], None),
                "MCPOPS_CONFIG" => (&[CONFIG], None),
                host_home => (&[], Some(host_home)),
            };
            let flags = flags.iter().filter(|flag| tapped.option(flag).is_none());
            let mut missing: Vec<String> = flags.map(|flag| flag.to_string()).collect();
            let is_moved = !missing.is_empty() && cause != "envFile";
            let setting = variable.map(|name| format!("{name}={}", self.value(name)));
            let setting = setting.filter(|setting| tapped.find_setting(TAP_ENV, setting).is_none());
            missing.extend(setting.map(|setting| format!("{TAP_ENV} {setting}")));
            (!missing.is_empty()).then_some(Exposure { cause, missing, is_moved })
        };
        self.causes(server, host).into_iter().filter_map(exposure).min_by_key(|exposure| !exposure.is_moved)
    }

    /// The variables to which the server's entry gives another value than ours, and `envFile`, which may set any of
    /// them.
    fn causes(&self, server: &Server<'_>, host: &dyn Host) -> Vec<&'static str> {
        let is_changed = |name: &&str| {
            let Some(value) = server.node.get(host.environment_key()).and_then(|env| env.get(name)) else {
                return false;
            };
            let references = [format!("${{{name}}}"), format!("${{env:{name}}}")];
            let is_reference = |text: &str| host.expands_variables() && references.iter().any(|it| it == text);
            !value.text().is_some_and(|text| text == self.value(name) || is_reference(text))
        };
        let variables = COMMON_VARIABLES.into_iter().chain(host.home_variable()).filter(is_changed);
        variables.chain(server.node.get("envFile").map(|_| "envFile")).collect()
    }

    fn value(&self, name: &str) -> &str {
        self.variables.get(name).map_or("", String::as_str)
    }
}
