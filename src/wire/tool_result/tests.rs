use proptest::prelude::*;

use super::*;

const NOTE: &str = "[cut]";

fn cut(result: &Value, cap: usize, output: Output) -> Value {
    let bytes = result.to_string();
    serde_json::from_slice(&ToolResult::read(Json::unchecked(bytes.as_bytes())).cut(cap, NOTE, output).json).unwrap()
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

#[test]
fn later_text_is_dropped_and_everything_else_stays() {
    let image = json!({"type": "image", "data": "AAAA", "mimeType": "image/png"});
    let result = json!({"content": [text("ab"), text(&"c".repeat(99)), text("d"), image], "_meta": {"n": 1}});
    let expected = json!({"content": [text("ab"), text("cccccccccccc\n[cut]"), image], "_meta": {"n": 1}});
    assert_eq!(cut(&result, 20, Output::Free), expected);
}

#[test]
fn an_embedded_resource_keeps_its_address() {
    let resource = |text: &str| json!({"type": "resource", "resource": {"uri": "file:///a", "text": text}});
    let cut = cut(&json!({"content": [resource(&"x".repeat(99))]}), 16, Output::Free);
    assert_eq!(cut, json!({"content": [resource("xxxxxxxxxx"), text(NOTE)]}));
}

#[test]
fn structured_content_fits_its_schema_or_the_result_is_flagged() {
    let document = json!({"content": [], "structuredContent": {"id": 7, "body": "x".repeat(9_000)}});
    let shaped = cut(&document, 1_000, Output::Shaped);
    assert_eq!((&shaped["structuredContent"]["id"], shaped.get("isError")), (&json!(7), None));
    assert!(shaped["structuredContent"]["body"].as_str().unwrap().ends_with(NOTE));
    assert!(shaped["structuredContent"].to_string().len() < 1_010);

    let rows = json!({"content": [], "structuredContent": {"rows": vec![1; 5_000]}, "isError": false});
    for (result, output, is_error) in
        [(&document, Output::Strict, true), (&rows, Output::Shaped, true), (&rows, Output::Free, false)]
    {
        let cut = cut(result, 1_000, output);
        assert_eq!((cut.get("structuredContent"), &cut["isError"]), (None, &json!(is_error)));
        let words = cut["content"][0]["text"].as_str().unwrap();
        assert!(words.starts_with("{\"") && words.contains(NOTE), "{words}");
        assert_eq!(words.contains("The call succeeded"), is_error);
    }
}

#[test]
fn the_first_text_is_found_in_a_head() {
    assert_eq!(first_text(br#"{"result":{"content":[{"type":"text","text":"a\nb"#), "a\nb");
    assert_eq!(first_text(br#"{"result":{"content":[{"text": "whole"},{"te"#), "whole");
    assert_eq!(first_text(br#"{"result":{"rows":[1,"#), r#"{"result":{"rows":[1,"#);
}

proptest! {
    #[test]
    fn a_cut_is_a_start_within_the_cap_with_no_empty_block(texts in prop::collection::vec("[a\"\né😀]{1,40}", 1..6), cap in 12..60_usize) {
        prop_assume!(texts.concat().len() > cap);
        let cut = cut(&json!({"content": texts.iter().map(|it| text(it)).collect::<Vec<_>>()}), cap, Output::Free);
        let kept: Vec<&str> = cut["content"].as_array().unwrap().iter().map(|it| it["text"].as_str().unwrap()).collect();
        prop_assert!(kept.iter().all(|text| !text.is_empty()) && kept.concat().len() <= cap);
        let start = kept.concat().strip_suffix(NOTE).unwrap().to_owned();
        prop_assert!(texts.concat().starts_with(start.strip_suffix('\n').unwrap_or(&start)));
    }
}
