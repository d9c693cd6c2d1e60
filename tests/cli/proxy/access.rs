//! Who gets through the proxy, and with which credentials.

use super::*;

#[test]
fn a_foreign_host_origin_or_path_never_reaches_the_server() {
    let remote = Remote::new(&["--allow-origin", "https://tools.example"]);
    for header in ["Host: evil.example", "Origin: https://evil.example", "Origin: null"] {
        assert_eq!(remote.proxy.ask(&[header], &call_line(1, "find")).status(), 403, "{header}");
    }
    assert_eq!(remote.proxy.open("GET /admin", &[], "").receive().status(), 404);
    assert!(remote.server.is_idle());
    let [_, got] = remote.exchange(&["Origin: https://tools.example"], &call_line(1, "find"), (200, &[JSON], REPLY));
    assert_eq!(got.status(), 200);
}

#[test]
fn listening_beyond_loopback_needs_a_token() {
    let command = ["proxy", "--name", "crm", "--listen", "0.0.0.0:0", "--upstream", &Endpoint::new().url];
    assert_mentions(&Sandbox::new().run(&command).exited(2).stderr, &["open to other machines", "--token"]);
}

#[test]
fn our_token_stays_here_and_the_servers_key_is_read_afresh_and_never_stored() {
    let sandbox = Sandbox::new();
    sandbox.set_env("DOOR", "knock-knock");
    let header = format!("Authorization: Bearer file:{}", sandbox.write("key", "first-key\n").display());
    let remote = Remote::in_sandbox(sandbox, &["--token", "env:DOOR", "--header", &header]);
    for wrong in [&[][..], &["Authorization: Bearer knock"]] {
        assert_eq!(remote.proxy.ask(wrong, &call_line(1, "find")).status(), 403);
    }
    for key in ["first-key", "second-key"] {
        remote.sandbox.write("key", key);
        let [sent, _] =
            remote.exchange(&["Mcpops-Token: knock-knock"], &call_line(1, key[..5].trim()), (200, &[JSON], REPLY));
        assert_eq!(sent.header("authorization").unwrap(), format!("Bearer {key}"));
        assert!(!sent.head.contains("knock"));
    }
    let stored = remote.sandbox.stored_text();
    assert!(!stored.contains("-key") && !stored.contains("knock"), "{stored}");
}

#[test]
fn a_demand_for_oauth_passes_and_is_explained() {
    let remote = Remote::new(&[]);
    let challenge = "WWW-Authenticate: Bearer resource_metadata=\"https://crm.example/meta\"";
    let [_, got] = remote.exchange(&[], &call_line(1, "find"), (401, &[challenge], ""));
    assert_eq!(got.status(), 401);
    crate::support::wait_until("the explanation", || remote.proxy.process.stderr().contains("OAuth"));
    assert_mentions(&remote.proxy.process.stderr(), &["OAuth", "stdio bridge"]);
}
