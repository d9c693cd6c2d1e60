//! Tells a model that runs on the user's own hardware from one behind a gateway at the same kind of address.
//!
//! Taking a gateway for a local server would disarm the ceiling, so a model is local only on evidence.

use std::sync::LazyLock;

use regex::Regex;

/// A file of weights, or an Ollama tag that gives a size or a quantisation, as in `llama3.1:8b`.
static WEIGHTS: LazyLock<Regex> = LazyLock::new(|| {
    let tag = r":([\w.-]*[-_])?(e?\d+(\.\d+|x\d+)?[bm]|i?q\d\w*|b?fp?16)([-_][\w.-]*)?$";
    Regex::new(&format!(r"(?i-u)\.gguf$|^ollama(_chat)?/|{tag}")).expect("it is valid")
});
/// The makers who publish no weights under these names.
static CLOSED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i-u)(^|[/.:])(claude|gpt-\d|o\d|gemini|grok)").expect("it is valid"));

/// What a response shows of the server that made it.
#[derive(Debug, Default)]
pub struct Server {
    /// It named itself as Ollama or llama.cpp.
    pub is_runtime: bool,
    /// It has Ollama's own API or port, which some gateways imitate.
    pub resembles_ollama: bool,
    /// It passed the request on to another service.
    pub passes_on: bool,
}

impl Server {
    /// Whether it ran the model itself, given that it is on the user's own network. `names` are the model's, best
    /// first.
    pub fn runs(&self, names: &[&str]) -> bool {
        let model = names.first().copied().unwrap_or_default();
        // Ollama sends these to its paid service.
        let is_cloud = names.iter().any(|name| name.ends_with(":cloud") || name.ends_with("-cloud"));
        let has_open_weights = || self.resembles_ollama || WEIGHTS.is_match(model) || model.ends_with(":latest");
        !self.passes_on && !is_cloud && (self.is_runtime || has_open_weights() && !CLOSED.is_match(model))
    }
}
