//! The providers whose clients `run` points at the meter. The format of a request is told by its path, so any of them
//! may serve any format.

use super::obstacles::{self, Obstacle};

pub struct Provider {
    /// The name that people are shown.
    pub title: &'static str,
    /// The variables from which its clients take their base URL, the most widely read first.
    pub variables: &'static [&'static str],
    /// The variables from which its clients take their key.
    pub key_variables: &'static [&'static str],
    /// Variables that show that the agent uses it. Where some are listed, nothing is assumed or said without one.
    pub signs: &'static [&'static str],
    /// Its own service, if that is where its clients go when no variable is set.
    pub service: Option<Service>,
    /// The reason, if any, why its clients must not be pointed at the meter.
    pub obstacle: Obstacle,
    /// Reads a variable's value as its clients do.
    pub url_of: fn(&str) -> String,
}

pub struct Service {
    pub url: &'static str,
    /// The base URL for a request's path, where that names a region.
    pub regional_url: fn(&str) -> Option<String>,
    /// Whether the service itself issued this key.
    pub issued: fn(&str) -> bool,
    /// Variables that the agent also gets, unless the user has set them or has chosen another host for the base URL.
    /// They undo what clients do differently at a custom base URL.
    pub variables: &'static [(&'static str, &'static str)],
}

const PROVIDER: Provider = Provider {
    title: "",
    variables: &[],
    key_variables: &[],
    signs: &[],
    service: None,
    obstacle: |_| None,
    url_of: str::to_owned,
};

const SERVICE: Service = Service { url: "", regional_url: |_| None, issued: |_| false, variables: &[] };

pub const PROVIDERS: &[Provider] = &[
    Provider {
        title: "Anthropic",
        variables: &["ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"],
        key_variables: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
        service: Some(Service {
            url: "https://api.anthropic.com",
            issued: |key| key.starts_with("sk-ant-"),
            // Claude Code turns tool search off at any other address, which would raise the bill.
            variables: &[("ENABLE_TOOL_SEARCH", "true")],
            ..SERVICE
        }),
        obstacle: obstacles::anthropic_profile,
        ..PROVIDER
    },
    Provider {
        title: "OpenAI",
        variables: &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
        key_variables: &["OPENAI_API_KEY"],
        service: Some(Service {
            url: "https://api.openai.com/v1",
            // The oldest keys begin with only `sk-`, as many gateways' do, and hold "OpenAI" in base64.
            issued: |key| starts_with_any(key, &["sk-proj-", "sk-svcacct-", "sk-admin-"]) || key.contains("T3BlbkFJ"),
            ..SERVICE
        }),
        ..PROVIDER
    },
    Provider {
        title: "Gemini",
        variables: &["GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"],
        key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        service: Some(Service {
            url: "https://generativelanguage.googleapis.com",
            issued: |key| starts_with_any(key, &["AIza", "AQ.", "ya29."]),
            ..SERVICE
        }),
        obstacle: obstacles::gemini_login,
        ..PROVIDER
    },
    Provider {
        title: "Azure",
        variables: &["AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE", "ANTHROPIC_FOUNDRY_BASE_URL"],
        key_variables: &["AZURE_OPENAI_API_KEY", "AZURE_API_KEY", "ANTHROPIC_FOUNDRY_API_KEY"],
        signs: &["AZURE_OPENAI_API_KEY", "AZURE_API_KEY", "CLAUDE_CODE_USE_FOUNDRY"],
        ..PROVIDER
    },
    // It has no `service`, since a client may take its region from code or a profile, and no request shows it.
    Provider {
        title: "Bedrock",
        variables: &["ANTHROPIC_BEDROCK_BASE_URL", "AWS_BEDROCK_RUNTIME_ENDPOINT", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"],
        signs: &["AWS_BEARER_TOKEN_BEDROCK", "CLAUDE_CODE_USE_BEDROCK"],
        obstacle: obstacles::aws_credentials,
        ..PROVIDER
    },
    Provider {
        title: "Claude on Vertex",
        variables: &["ANTHROPIC_VERTEX_BASE_URL"],
        signs: &["ANTHROPIC_VERTEX_PROJECT_ID", "CLOUD_ML_REGION", "CLAUDE_CODE_USE_VERTEX"],
        service: Some(Service {
            url: "https://aiplatform.googleapis.com/v1",
            regional_url: vertex_url,
            issued: |key| key.starts_with("ya29."),
            ..SERVICE
        }),
        ..PROVIDER
    },
    // It has no `service`, since Google's SDK builds other paths once the variable is set.
    Provider {
        title: "Gemini on Vertex",
        variables: &["GOOGLE_VERTEX_BASE_URL"],
        signs: &["GOOGLE_GENAI_USE_VERTEXAI"],
        obstacle: obstacles::googles_own_address,
        ..PROVIDER
    },
    Provider {
        title: "OpenRouter",
        variables: &["OPENROUTER_API_BASE", "OPENROUTER_BASE_URL"],
        key_variables: &["OPENROUTER_API_KEY"],
        signs: &["OPENROUTER_API_KEY"],
        service: Some(Service {
            url: "https://openrouter.ai/api/v1",
            issued: |key| key.starts_with("sk-or-"),
            ..SERVICE
        }),
        ..PROVIDER
    },
    Provider {
        title: "LiteLLM",
        variables: &["LITELLM_PROXY_API_BASE"],
        key_variables: &["LITELLM_PROXY_API_KEY"],
        ..PROVIDER
    },
    Provider {
        title: "Ollama",
        variables: &["OLLAMA_HOST", "OLLAMA_API_BASE"],
        obstacle: obstacles::listening_address,
        url_of: ollama_url,
        ..PROVIDER
    },
];

fn starts_with_any(key: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| key.starts_with(start))
}

fn vertex_url(path: &str) -> Option<String> {
    let region = path.split_once("/locations/")?.1.split('/').next()?;
    let is_name = !region.is_empty() && region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    match region {
        "global" => None,
        "us" | "eu" => Some(format!("https://aiplatform.{region}.rep.googleapis.com/v1")),
        _ => is_name.then(|| format!("https://{region}-aiplatform.googleapis.com/v1")),
    }
}

/// Ollama takes a host alone, a port alone, or both without a scheme.
fn ollama_url(value: &str) -> String {
    if value.contains("://") {
        return value.to_owned();
    }
    let (address, path) = value.split_at(value.find('/').unwrap_or(value.len()));
    let host = if address.starts_with(':') { "127.0.0.1" } else { "" };
    let has_port = address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    format!("http://{host}{address}{}{path}", if has_port { "" } else { ":11434" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vertex_request_goes_to_the_region_in_its_path() {
        let url = |region: &str| vertex_url(&format!("/v1/projects/p/locations/{region}/publishers/anthropic"));
        assert_eq!(url("us-east5").unwrap(), "https://us-east5-aiplatform.googleapis.com/v1");
        assert_eq!(url("eu").unwrap(), "https://aiplatform.eu.rep.googleapis.com/v1");
        assert_eq!([url("global"), url("elsewhere.invalid?"), url("")], [None, None, None]);
    }

    #[test]
    fn ollama_takes_part_of_an_address() {
        for (value, url) in [
            ("0.0.0.0", "http://0.0.0.0:11434"),
            (":8000", "http://127.0.0.1:8000"),
            ("[::1]/models", "http://[::1]:11434/models"),
            ("https://gpu", "https://gpu"),
        ] {
            assert_eq!(ollama_url(value), url);
        }
    }
}
