use super::*;

const UUID: &str = "0b9c6f1e-52aa-4d0e-9d57-3f1c2a7be001";

fn subject(tenant: &str) -> Subject {
    Subject { names: vec![tenant.parse().unwrap()], ..Subject::default() }
}

fn in_words(claim: Claim<'_>) -> &'static str {
    match claim {
        Claim::None => "no",
        Claim::Uncertain(_) => "uncertain",
        Claim::Certain(_) => "certain",
    }
}

#[test]
fn a_path_is_certain_only_when_no_other_owner_fits() {
    let cases = [
        ("{tenant}.json", "client_a", "client_a.json", "certain"),
        ("{tenant}.json", "client_a", "client_ab.json", "no"),
        ("{tenant}.json", "client_*", "client_a.json", "no"),
        ("{tenant}.json", "a[1]|b", "a[1]|b.json", "certain"),
        ("{tenant}/**", "client_a", "client_a/x/y", "certain"),
        ("{tenant}/**/*.json", "acme", "acme/globex/x.json", "certain"),
        ("*{tenant}*", "client_a", "v2.client_a.json", "certain"),
        ("*{tenant}*", "7", "globex.7.json", "uncertain"),
        ("*{tenant}*", "client_a", "client_a.json", "certain"),
        ("*{tenant}*", "client_a", "client_ab.json", "no"),
        ("*{tenant}*", "client_a", "old-client_a", "no"),
        ("{tenant}?*", "client_a", "client_ab", "no"),
        ("**/{tenant}.json", "acme", "acme.json", "certain"),
        ("**/{tenant}.json", "acme", "globex/competitors/acme.json", "uncertain"),
        ("**/{tenant}/*.json", "client_a", "client_a/x.txt", "no"),
        ("**/{tenant}/**", "12", "2026/12/report", "uncertain"),
        ("*/{tenant}/**", "12", "2026/12/report", "uncertain"),
        ("*/{tenant}/**", "12", "cache/12/report", "certain"),
        ("*/{tenant}.json", "acme", "globex/acme.json", "uncertain"),
        ("??/{tenant}.json", "acme", "4f/acme.json", "certain"),
        ("{tenant}*", "acme", "acme.tar.gz", "certain"),
        ("{tenant}*", "acme", "acme corp.json", "uncertain"),
        ("{tenant}*", "acme", "acme.com", "uncertain"),
        ("{tenant}*", "acme", "acme.md/logo.png", "uncertain"),
        ("{tenant}*", "acme", "acme+", "uncertain"),
        ("{tenant}*", "12", "12.03.2026/report", "uncertain"),
        ("{tenant}*", UUID, &format!("{UUID}.v2.json"), "certain"),
        ("{tenant}.*", "acme", "acme.com.json", "uncertain"),
        ("{tenant}-*.json", "acme", "acme-style.json", "certain"),
        ("{tenant}-*.json", "acme", "acme-eu-style.json", "uncertain"),
        ("{tenant}-*.json {tenant}.json", "acme", "acme-eu.json", "uncertain"),
        ("**/{tenant}.json shared/{tenant}.json", "acme", "shared/acme.json", "certain"),
    ];
    for (patterns, tenant, path, expected) in cases {
        let paths: Vec<_> = patterns.split(' ').map(|pattern| PathPattern(pattern.to_owned())).collect();
        let (matcher, _) = Matcher::for_paths(&paths, &subject(tenant)).unwrap();
        let names: Vec<&[u8]> = path.split('/').map(str::as_bytes).collect();
        assert_eq!(in_words(matcher.claim_on_path(&names, true)), expected, "{patterns} for {tenant} on {path}");
    }
}

#[test]
fn a_key_is_certain_only_when_no_other_owner_fits() {
    let cases = [
        ("s:{tenant}:*", "acme", "s:acme:x:y", "certain"),
        ("s:{tenant}*", "acme", "s:acme:x", "certain"),
        ("s:{tenant}*", "acme", "s:acme.com:x", "uncertain"),
        ("s:{tenant}_*", "acme", "s:acme_eu_x", "uncertain"),
        ("*:{tenant}:*", "12", "cache:12:order:7:a", "certain"),
        ("*:{tenant}:*", "12", "cache:7:order:12:a", "uncertain"),
        ("*:{tenant}:*", "12", "order:12:a", "uncertain"),
        ("*:{tenant}:*", "12", "cache:112:a", "no"),
        ("*:{tenant}:*", "acme", "globex:acme:a", "uncertain"),
        ("*:{tenant}", "acme", "globex:rival:acme", "uncertain"),
    ];
    for (pattern, tenant, key, expected) in cases {
        let (matcher, _) = Matcher::for_keys(&[pattern], &subject(tenant)).unwrap();
        assert_eq!(in_words(matcher.claim_on_key(key.as_bytes())), expected, "{pattern} for {tenant} on {key}");
    }
}
