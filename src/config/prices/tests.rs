use serde_json::json;

use super::*;
use crate::wire::usage::{Anthropic, Api};

const TODAY: &str = "2026-12-25T00:00:00Z";

fn prices(settings: &str) -> Prices {
    Prices::load(&toml::from_str(settings).unwrap()).unwrap()
}

fn price(prices: &Prices, model: &str, usage: serde_json::Value, at: &str) -> (f64, Pricing) {
    let price = prices.price(&[model], &Anthropic.billable(&usage), Time::parse_rfc3339(at).unwrap());
    (price.cost.dollars(), price.pricing)
}

fn input(prices: &Prices, model: &str, tokens: u64) -> (f64, Pricing) {
    price(prices, model, json!({"input_tokens": tokens}), TODAY)
}

#[test]
fn long_cache_writes_have_their_own_rate() {
    let usage = |long: u64| json!({"cache_creation_input_tokens": 1_000_000, "cache_creation": {"ephemeral_1h_input_tokens": long}});
    let costs = [1_000_000, 0].map(|long| price(&prices(""), "claude-sonnet-4-6", usage(long), TODAY).0);
    assert_eq!(costs, [6.0, 3.75]);
}

#[test]
fn other_spellings_find_their_model() {
    let prices = prices("");
    for (spelling, dollars) in [
        ("claude-opus-4-7[1m]", 0.5),
        ("Claude-Opus-4.1", 1.5),
        ("anthropic/claude-haiku-4.5", 0.1),
        ("global.anthropic.claude-haiku-4-5-20251001-v1:0", 0.1),
        ("claude-opus-4-1@20250805", 1.5),
        ("claude-3-5-haiku-latest", 0.08),
        ("gpt-4o-2024-08-06", 0.25),
        ("openai/gpt-4o-2024-05-13", 0.5),
        ("models/gemini-4-carbon", 0.4),
        ("o1-pro-2025-03-19", 15.0),
        ("gpt-4-0613", 3.0),
        ("azure/gpt-4", 3.0),
        ("gpt-4-turbo-2024-04-09", 1.0),
        ("gpt-35-turbo", 0.05),
        ("gpt-3.5-turbo-instruct", 0.15),
        ("ft:gpt-4o-mini-2024-07-18:acme::a1B2", 0.03),
        ("anthropic/claude-4.5-haiku-20251001", 0.1),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.claude-opus-4-6-v1", 0.5),
        ("claude-3-5-sonnet-v2@20241022", 0.3),
        ("deepseek/deepseek-chat", 0.028),
        ("us.deepseek.r1-v1:0", 0.135),
        ("x-ai/grok-4.3:nitro", 0.125),
        ("mistral-large-latest", 0.07),
        ("mistral-large@2407", 0.2),
        ("mistral.mixtral-8x7b-instruct-v0:1", 0.045),
        ("us.meta.llama3-3-70b-instruct-v1:0", 0.072),
        ("meta-llama/Meta-Llama-3.1-70B-Instruct-Turbo", 0.072),
        ("accounts/fireworks/models/llama-v3p3-70b-instruct", 0.072),
        ("meta/llama-4-scout-17b-16e-instruct-maas", 0.017),
        ("llama3.1:8b", 0.022),
        ("openai.gpt-oss-120b-1:0", 0.015),
        ("Qwen/Qwen3-235B-A22B-Instruct-2507", 0.022),
        ("moonshotai.kimi-k2.5", 0.06),
        ("z-ai/glm-4.6", 0.06),
        ("Cohere-command-a", 0.25),
        ("eu.amazon.nova-pro-v1:0", 0.08),
        ("amazon/nova-lite-v1", 0.006),
        ("amazon.titan-embed-text-v2:0", 0.002),
    ] {
        assert_eq!(input(&prices, spelling, 100_000), (dollars, Pricing::Bundled), "{spelling}");
    }
}

#[test]
fn an_unknown_model_costs_as_much_as_its_dearest_relative() {
    let prices = prices("rates = [{ models = ['llama-3'], input = 0, output = 0 }]");
    for (model, dollars) in [
        ("claude-opus-5-9", 0.5),
        ("claude-opus-5-6", 0.4),
        ("claude-new-1", 1.0),
        ("llama-5", 0.24),
        ("house-model", 1.0),
        ("gpt-4-mini", 0.075),
        ("deepseek-v9", 0.132),
        ("o5", 0.2),
        ("o5-pro", 15.0),
        ("", 1.0),
        ("gpt-7-pro", 3.0),
    ] {
        assert_eq!(input(&prices, model, 100_000), (dollars, Pricing::Fallback), "{model}");
    }
}

#[test]
fn a_long_prompt_raises_the_whole_request_at_its_models_own_step() {
    let prices = prices("");
    assert_eq!(input(&prices, "gemini-3.1-pro-preview", 200_000).0, 0.4);
    assert_eq!(input(&prices, "gemini-3.1-pro-preview", 250_000).0, 1.0);
    assert_eq!(input(&prices, "gpt-5.5", 250_000).0, 1.25);
    assert_eq!(input(&prices, "claude-opus-5", 250_000).0, 1.25);
    let mostly_cached = json!({"cache_read_input_tokens": 250_000, "output_tokens": 100_000});
    assert_eq!(price(&prices, "gemini-3.1-pro-preview", mostly_cached, TODAY).0, 1.9);
}

#[test]
fn a_change_holds_from_its_day() {
    let cost = |at| price(&prices(""), "gemini-3.8-flash", json!({"input_tokens": 1_000_000}), at).0;
    assert_eq!([cost("2026-12-31T23:59:59Z"), cost("2027-01-01T00:00:00Z")], [0.75, 1.5]);
}

#[test]
fn searches_are_billed_and_a_dearer_tier_is_an_estimate() {
    let usage = json!({"input_tokens": 100_000, "speed": "fast", "server_tool_use": {"web_search_requests": 3}});
    assert_eq!(price(&prices(""), "claude-opus-5", usage, TODAY), (1.03, Pricing::Fallback));
}

#[test]
fn a_tier_costs_its_models_own_multiple() {
    let cost = |model, tier| price(&prices(""), model, json!({"input_tokens": 100_000, "speed": tier}), TODAY).0;
    assert_eq!([cost("gpt-5.4", "priority"), cost("gpt-5.4", "flex"), cost("gpt-5.4", "default")], [0.5, 0.125, 0.25]);
    assert_eq!([cost("gpt-5.5", "priority"), cost("gpt-5.5", "fast")], [1.25, 1.25]);
    assert_eq!([cost("gpt-6.2-sol", "ultrafast"), cost("gpt-6.1-sol", "ultrafast")], [0.6, 1.2]);
}

#[test]
fn advice_costs_the_advisors_rates() {
    let steps = json!([
        {"type": "message", "input_tokens": 150_000},
        {"type": "advisor_message", "model": "claude-opus-5", "input_tokens": 100_000, "output_tokens": 2_000},
    ]);
    let usage = json!({"input_tokens": 150_000, "iterations": steps});
    assert_eq!(price(&prices(""), "claude-sonnet-4-5", usage, TODAY), (0.45 + 0.55, Pricing::Bundled));
}

#[test]
fn no_bundled_model_has_two_rows_for_one_case() {
    let bundled: Bundled = toml::from_str(include_str!("../../../data/prices.toml")).unwrap();
    let mut seen = std::collections::HashSet::new();
    for row in &bundled.rates {
        for model in &row.models {
            assert!(seen.insert((names::key(model), row.from, row.above)), "{model}");
        }
    }
}

#[test]
fn the_config_beats_the_file_and_the_file_the_bundle() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let entry = json!({"input_cost_per_token": 1e-6, "output_cost_per_token": 0, "input_cost_per_token_above_128k_tokens": 2e-6});
    let entries =
        json!({"gpt-5": entry, "gpt-5.5": entry, "gemini/g": entry, "nick": {"alias_of": "gpt-5"}, "notes": []});
    std::fs::write(&file, format!("\u{feff}{entries}")).unwrap();
    let row = "{ models = ['gpt-5.5'], from = 2026-01-01, input = 7, output = 7 }";
    let prices = prices(&format!("litellm_file = {:?}\nrates = [{row}]", file.path()));
    assert_eq!(input(&prices, "gpt-5.5-2026-04-23", 1_000_000), (7.0, Pricing::Config));
    for model in ["gpt-5", "g", "nick"] {
        assert_eq!(input(&prices, model, 1_000_000), (2.0, Pricing::PriceFile));
    }
    assert_eq!(input(&prices, "gpt-5-mini", 1_000_000), (0.25, Pricing::Bundled));
}

#[test]
fn bad_settings_name_their_fault() {
    for (row, fault) in [("input = -1", "per million"), ("inptu = 1", "inptu"), ("input = 1, from = 'soon'", "YYYY")] {
        let error = toml::from_str::<PriceSettings>(&format!("rates = [{{ models = ['m'], output = 1, {row} }}]"));
        assert!(error.unwrap_err().message().contains(fault), "{row}");
    }
    let missing = Prices::load(&toml::from_str("litellm_file = '/no/such.json'").unwrap());
    assert!(missing.err().unwrap().to_string().contains("/no/such.json"));
}

#[test]
fn claude_costs_more_in_one_region_unless_the_rates_are_the_users_own() {
    let (own, prices) = (prices("rates = [{ models = ['claude-haiku-4-5'], input = 2, output = 2 }]"), prices(""));
    for (model, dollars) in [
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", 0.11),
        ("bedrock/eu.anthropic.claude-opus-5", 0.55),
        ("us-gov.anthropic.claude-opus-5", 0.6),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", 0.3),
        ("us.anthropic.claude-3-7-sonnet-20250219-v1:0", 0.3),
    ] {
        assert_eq!(input(&prices, model, 100_000), (dollars, Pricing::Bundled), "{model}");
    }
    let in_region = |region: &str| json!({"input_tokens": 100_000, "inference_geo": region});
    assert_eq!(["us", "global"].map(|it| price(&prices, "claude-opus-5", in_region(it), TODAY).0), [0.55, 0.5]);
    assert_eq!(input(&own, "us.anthropic.claude-haiku-4-5-20251001-v1:0", 100_000).0, 0.2);
}
