use super::*;
use crate::config::{FilesCache, PathPattern};

const UUID: &str = "0b9c6f1e-52aa-4d0e-9d57-3f1c2a7be001";

fn index(container: &[&str]) -> JsonCache {
    let container = container.iter().map(ToString::to_string).collect();
    JsonCache { name: "index".into(), file: "/srv/index.json".into(), container }
}

fn subject(tenant: &str) -> Subject {
    Subject { names: vec![tenant.parse().unwrap()], others: vec!["known".parse().unwrap()], ..Subject::default() }
}

/// The certain members, then the uncertain ones after `?`, and the contested ones after `!`.
fn sorted(tenant: &str, text: &str) -> String {
    let paths = ["{tenant}.json", "{tenant}/**"].map(|path| PathPattern(path.into())).into();
    let caches = [Cache::Files(FilesCache { name: "files".into(), root: "/srv/guides".into(), paths })];
    let found =
        Index(&index(&[]), &caches).edit(&text.replace("UUID", UUID), &subject(tenant), false).unwrap().holdings;
    let uncertain = found.uncertain.iter().map(|it| format!("?{}", it.entry));
    let contested = found.contested.iter().map(|it| format!("!{}", it.split(": ").next().unwrap()));
    found.samples.iter().cloned().chain(uncertain).chain(contested).collect::<Vec<_>>().join(" ").replace(UUID, "UUID")
}

#[test]
fn a_member_is_certain_only_when_it_names_the_tenant_as_its_owner() {
    let cases = [
        ("acme", r#"{"acme": 1, "acme:style": 2, "acme.json": 3, "acme_eu": 4}"#, "acme acme:style acme.json"),
        ("acme", r#"{"\u0061cme": 1}"#, "acme"),
        ("acme", r#"{"acme.com": 1, "globex:acme": 2}"#, "?acme.com ?globex:acme"),
        ("acme", r#"{"globex": "https://x.example/acme/a", "b": "/shared/acme/logo.png"}"#, "?globex ?b"),
        ("acme", r#"{"a": "acme.json", "b": "guides/acme/x.md", "c": "/srv/guides/acme.json"}"#, "a b c"),
        ("acme", r#"{"a": "acme.com", "b": "globex/rivals/acme.json", "c": "acme/../globex.json"}"#, "?a ?b ?c"),
        ("acme", r#"{"UUID": "acme", "globex": "acme"}"#, "UUID ?globex"),
        ("acme", r#"{"UUID": "/var/c/acme.json", "b": "/var/c/globex.json"}"#, "UUID"),
        ("acme", r#"{"UUID": "/var/globex/acme.json", "b": "/var/c/globex.json"}"#, "?UUID"),
        ("acme", r#"{"known": "acme.json"}"#, "!known"),
        ("acme", r#"{"known": {"rival": "acme"}}"#, ""),
        ("acme", r#"[{"tenantId": "acme"}, {"client_id": "acme"}, {"name": "acme"}, "acme"]"#, "[0] [1] [3] ?[2]"),
        ("acme", r#"[{"tenant": "globex", "client_id": "acme"}, {"org": "globex", "client_id": "acme"}]"#, "?[0] ?[1]"),
        ("acme", r#"{"globex": {"client_id": "acme"}}"#, "?globex"),
        ("acme", r#"{"all": {"acme": 1, "globex": 2}, "rows": [{"tenant": "acme"}, {}]}"#, "?all.acme ?rows[0]"),
        ("12", r#"{"12": 1, "12:30": 2, "7": "03/12/2026", "8": {"count": 12, "note": "12 left"}}"#, "12 ?12:30 ?7"),
        ("12", r#"{"7": "12/03/2026", "8": "guides/12", "9": "12"}"#, "8 ?7 ?9"),
        ("12", r#"{"12": {"tenant_id": 7}, "13": {"tenant_id": 12}}"#, "13 ?12"),
        ("12", r#"{"12": {"customer_id": 7}}"#, "?12"),
        ("acme", r#"{"acme:renewal": {"tenant": "globex"}, "acme": {"owner": "jo"}}"#, "acme ?acme:renewal"),
        ("12", r#"[{"tenant_id": 12}, {"tenant_id": 7, "order_id": 12}, {"customer_id": 12}]"#, "[0] ?[1] ?[2]"),
        ("acme", r#"{"type":"entity","name":"acme","observations":["x"]}"#, "line 1"),
        (
            "acme",
            "{\"type\":\"relation\",\"from\":\"acme\",\"to\":\"jo\"}\n\n{\"type\":\"entity\",\"name\":\"jo\",\"observations\":[\"at acme\"]}",
            "line 1 ?line 3",
        ),
        ("acme", "", ""),
    ];
    for (tenant, text, expected) in cases {
        assert_eq!(sorted(tenant, text), expected, "{tenant} in {text}");
    }
}

#[test]
fn what_stays_keeps_its_bytes() {
    let cases = [
        ("\u{feff}{\r\n \"acme\": 1 ,\r\n \"b\": 1.50e3\r\n}\r\n", "\u{feff}{\r\n \"b\": 1.50e3\r\n}\r\n"),
        (r#"{"z":"ab.json","default":"acme.json","b":{"acme":1}}"#, r#"{"z":"ab.json","b":{"acme":1}}"#),
        (r#"["acme", "acme.1", "acme/x"]"#, r#"[ "acme.1"]"#),
        (r#"{"acme":1,"acme":2}"#, "{}"),
        ("{\"tenant\":\"acme\"}\r\n{\"tenant\": \"b\"}\r\n{\"tenant\":\"acme\"}", "{\"tenant\": \"b\"}\r\n"),
    ];
    for (before, after) in cases {
        assert_eq!(index_without(before, "acme").unwrap(), after);
    }
}

#[test]
fn only_the_included_member_goes_however_deep_it_lies() {
    let text = r#"{"acme": 0, "a": {"acme": 1, "b": 2}, "c": [{"acme": 3}, {"note": "for acme"}]}"#;
    let (cache, mut subject) = (index(&[]), subject("acme"));
    let uncertain = Index(&cache, &[]).edit(text, &subject, false).unwrap().holdings.uncertain;
    subject.included = [uncertain[0].key, uncertain[2].key].into();
    let edit = Index(&cache, &[]).edit(text, &subject, true).unwrap();
    assert_eq!((edit.removed, edit.text.as_str()), (3, r#"{ "a": { "b": 2}, "c": [{"acme": 3}]}"#));
}

#[test]
fn the_tenant_outside_the_container_is_uncertain_unless_another_cache_purges_it() {
    let text = r#"{"all":{"b":1},"more":{"acme":1},"all":{"acme":1,"b":2}}"#;
    let (cache, subject) = (index(&["all"]), subject("acme"));
    let edit = |caches: &[Cache], is_erasing| Index(&cache, caches).edit(text, &subject, is_erasing).unwrap();
    assert_eq!(edit(&[], true).text, r#"{"all":{"b":1},"more":{"acme":1},"all":{"b":2}}"#);
    assert_eq!(edit(&[], false).holdings.uncertain[0].entry, "more.acme");
    assert_eq!(edit(&[Cache::Json(index(&["more"]))], false).holdings.doubtful(), 0);
}
