//! A page says what has become of the agent and what to do, and the machine has the error's own text.

use serde_json::json;

use super::pager::{first_line, incidents, paged, pages, resolve, route};
use super::{pagerduty, slack};
use crate::incidents::{start_storm, the_incident};
use crate::support::{Endpoint, Guard, MCPOPS, Sandbox, assert_mentions, output, wait_until};
use crate::transcripts::{claude, journal, linked, notice, now, turn};

#[test]
fn a_page_says_stopped_only_of_an_agent_that_is_gone() {
    let sandbox = paged("");
    start_storm(&sandbox, "nightly", "unattended", 12).finish().exited(124);
    let page = &pages(&sandbox, 1)[0];
    // On a slow machine the page goes out before the kill.
    let is_stopped = page["incident"]["agent"] == "stopped";
    assert_mentions(first_line(page), &[if is_stopped { "STOPPED; no person is needed now" } else { "STILL RUNNING" }]);
    let figures = "Job: nightly | Tenant: acme | Cost so far: unknown | Error: other (-32603)";
    assert_mentions(page["text"].as_str().unwrap(), &[figures, "`mcpops recover run-"]);
    assert!(!page.to_string().contains("PAYLOAD"));

    let id = page["incident"]["id"].as_str().unwrap();
    sandbox.supervise("nightly", "true").finish().success();
    assert_mentions(
        &sandbox.run(&["incidents", "show", id]).success().stdout,
        &["nightly.1", "PAYLOAD broke", "## Timeline"],
    );
    assert_mentions(&sandbox.run(&["tail", "nightly.1", "--no-follow"]).stdout, &["-> PAYLOAD broke"]);
    sandbox.run(&["purge", "acme", "--confirm", "acme"]).success();
    let shown = sandbox.json(&["incidents", "show", &id[..12]]);
    assert_eq!((&shown["error_code"], &shown["error_text"]), (&json!("-32603"), &json!(null)));
    assert_mentions(&sandbox.run(&["incidents", "show", "nothing"]).exited(1).stderr, &["no incident `nothing`"]);
}

#[test]
fn the_command_of_a_running_agent_can_be_pasted() {
    let sandbox = paged("");
    sandbox.set_env("MCPOPS_STATE_DIR", sandbox.root().join("it's here"));
    let mut run = start_storm(&sandbox, "job", "interactive", 3);
    let page = &pages(&sandbox, 1)[0];
    assert_mentions(first_line(page), &["[critical] STILL RUNNING; a person is needed: job: "]);
    sandbox.unset_env("MCPOPS_STATE_DIR");
    let command = page["incident"]["command"].as_str().unwrap();
    assert_mentions(command, &["mcpops kill run-"]);
    output(&mut sandbox.script(&format!("{} --yes", command.replacen("mcpops", MCPOPS, 1)))).success();
    run.finish().exited(124);
}

#[test]
fn a_command_names_the_machine_in_a_fleet() {
    let sandbox = paged("[fleet]\nurl = '127.0.0.1:1'\nmachine = 'worker-3'");
    let _run = start_storm(&sandbox, "job", "interactive", 3);
    assert_mentions(pages(&sandbox, 1)[0]["incident"]["command"].as_str().unwrap(), &["kill worker-3/run-", "--fleet"]);
}

#[test]
fn a_resolution_reaches_each_route_that_may_have_the_page_and_wants_it() {
    let (sandbox, duty, chat, hook) = (Sandbox::new(), Endpoint::new(), Endpoint::new(), Endpoint::new());
    let webhook = format!("[[paging.routes]]\nkind = 'webhook'\nurl = '{}'\n", hook.url);
    let routes = [webhook, slack(&chat), pagerduty(&duty), route(&sandbox)].concat();
    sandbox.config(&format!("paging.escalate_after_seconds = 0\n{routes}"));
    let _run = start_storm(&sandbox, "job", "interactive", 3);
    hook.serve(200, &[], "");
    chat.serve(200, &[], "ok");
    let mut unanswered = duty.accept();
    let trigger = unanswered.receive().json();
    resolve(&sandbox, &the_incident(&sandbox));
    assert!(chat.is_idle(), "a resolution waits for the trigger that is under way");
    drop(unanswered);
    assert_mentions(chat.serve(200, &[], "ok").json()["text"].as_str().unwrap(), &["[resolved] job: "]);
    let resolution = duty.serve(202, &[], "{}").json();
    assert_eq!((&resolution["event_action"], &resolution["dedup_key"]), (&json!("resolve"), &trigger["dedup_key"]));
    super::wait_for_empty_spool(&sandbox);
    assert!(hook.is_idle() && !sandbox.root().join("pages").exists());
}

#[test]
fn a_run_that_is_set_aside_keeps_its_conversation_and_is_not_paged_again() {
    let sandbox = Sandbox::new();
    let stuck = notice(now() - 20, "other", "API Error: 400 Could not process image");
    claude(&sandbox, "talk", &[turn(now() - 21, "a", 1), stuck]);
    let opened = json!({"opened": {"run": 7, "identity": "run"}});
    let ended = json!({"ended": {"status": 124, "survivors": []}});
    journal(
        &sandbox,
        "nightly",
        &[(now() - 30, opened), (now() - 30, linked(&sandbox, now() - 30)), (now() - 10, ended)],
    );
    let watch = Guard::spawn(&mut sandbox.command(&["watch"]));
    // Each of these shows that `watch` has caught up.
    let mark = |name: &str| {
        claude(
            &sandbox,
            name,
            &[
                turn(now(), name, 1),
                notice(now() + name.len() as i64, "other", "API Error: 400 Could not process image"),
            ],
        );
        wait_until("the incident", || watch.stderr().contains(&format!(" {name}: ")));
    };
    mark("one");
    sandbox.supervise("nightly", "true").finish().success();
    mark("another");
    assert!(incidents(&sandbox).iter().all(|incident| incident["session"] != "talk"), "{:#?}", incidents(&sandbox));
}

#[test]
fn the_page_of_a_refused_start_is_about_the_run_that_is_in_its_way() {
    let sandbox = paged("");
    let of = |tenant| ["run", "--session", "long", "--tenant", tenant, "--meter", "off"];
    let _hung = Guard::piped(&mut sandbox.around_script(&of("acme"), "echo >up; read -r go"));
    sandbox.written("up");
    output(&mut sandbox.around_script(&of("globex"), "true")).exited(1);
    let (page, hung) = (&pages(&sandbox, 1)[0], sandbox.session("long"));
    assert_mentions(first_line(page), &["STILL RUNNING; a person is needed"]);
    let advice = format!("which works for acme, or `mcpops kill {}`", hung["run_id"].as_str().unwrap());
    assert_mentions(page["text"].as_str().unwrap(), &[&advice, "Run: mcpops incidents show"]);
}
