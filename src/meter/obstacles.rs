//! The cases in which a client would act differently if its base URL were the meter's.

use std::net::{IpAddr, TcpListener};
use std::path::PathBuf;

use hyper::Uri;

use super::agent_files::AgentFiles;
use super::variable;
use crate::config::bounded::read_settings;
use crate::wire::json::Json;

/// One variable that `run` is about to point at the meter.
pub struct Candidate<'a> {
    pub variable: &'a str,
    /// Its URL without the meter, or `None` if it is not set.
    pub url: Option<&'a str>,
    pub files: &'a AgentFiles,
}

/// Gives the reason to leave a variable as it is. The reason completes "not metered, since".
pub type Obstacle = fn(&Candidate<'_>) -> Option<String>;

/// Anthropic's SDKs take a base URL from the user's profile, but only while the variable is unset.
pub fn anthropic_profile(candidate: &Candidate<'_>) -> Option<String> {
    let usual = || {
        let below_home = || Some(PathBuf::from(variable("HOME")?).join(".config"));
        Some(variable("XDG_CONFIG_HOME").map(PathBuf::from).or_else(below_home)?.join("anthropic"))
    };
    let folder =
        variable("ANTHROPIC_CONFIG_DIR").map(PathBuf::from).or_else(usual).filter(|_| candidate.url.is_none())?;
    let has_gateway = |profile: &PathBuf| {
        let bytes = read_settings(profile).unwrap_or_default();
        let url = Json::unchecked(&bytes).get("base_url").and_then(Json::text);
        url.is_some_and(|url| url.trim_end_matches('/') != "https://api.anthropic.com")
    };
    let profiles = std::fs::read_dir(folder.join("configs")).ok()?.flatten().map(|entry| entry.path());
    let profile = profiles.filter(|profile| profile.is_file()).find(has_gateway)?;
    Some(format!("{} has a base_url, which the meter's would hide", profile.display()))
}

/// Gemini CLI takes the variable for a choice of login, which it then rejects, unless its settings make that choice.
pub fn gemini_login(candidate: &Candidate<'_>) -> Option<String> {
    let Candidate { url, files, .. } = candidate;
    (url.is_none() && files.host == Some("gemini") && !files.any_has("\"selectedType\""))
        .then(|| "Gemini CLI takes a base URL only if its settings have security.auth.selectedType".to_owned())
}

/// An AWS signature covers the host and the path, so it does not survive a relay. A Bedrock API key does, but boto3
/// fails if it has one and its endpoint is plain HTTP.
pub fn aws_credentials(candidate: &Candidate<'_>) -> Option<String> {
    if variable("AWS_BEARER_TOKEN_BEDROCK").is_none() {
        return Some("they are signed, and cannot be relayed; a key in AWS_BEARER_TOKEN_BEDROCK can".to_owned());
    }
    (candidate.variable == "AWS_ENDPOINT_URL_BEDROCK_RUNTIME" && candidate.url?.starts_with("https")).then(|| {
        "boto3 sends its key only over TLS, which the meter does not serve; see docs/reference/meter.md".to_owned()
    })
}

/// Google's Python SDK builds a request's path in one way for a URL with this ending, and in another for any other.
pub fn googles_own_address(candidate: &Candidate<'_>) -> Option<String> {
    let variable = candidate.variable;
    candidate
        .url?
        .ends_with(".googleapis.com")
        .then(|| format!("Google's SDK would build other paths for the meter than for the address in {variable}"))
}

/// `OLLAMA_HOST` also tells `ollama serve` where to listen. While that address is free, the agent may mean to take it.
pub fn listening_address(candidate: &Candidate<'_>) -> Option<String> {
    let url: Uri = candidate.url.filter(|_| candidate.variable == "OLLAMA_HOST")?.parse().ok()?;
    let host = url.host()?.trim_matches(['[', ']']);
    let address: IpAddr = if host.eq_ignore_ascii_case("localhost") { "127.0.0.1" } else { host }.parse().ok()?;
    TcpListener::bind((address, url.port_u16()?))
        .is_ok()
        .then(|| "nothing listens at OLLAMA_HOST yet, and the agent may start a server there".to_owned())
}
