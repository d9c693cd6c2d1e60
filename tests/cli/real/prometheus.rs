//! `promtool` on the metrics and the rules.

use crate::metrics::JOB_AND_BUDGET;
use crate::support::{ANSWERING, Guard, McpClient, Sandbox, call_line, output, scrape, wait_for};

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics_and_the_rules() {
    let sandbox = Sandbox::new();
    let nowhere = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let nowhere = nowhere.local_addr().unwrap();
    let unreachable =
        format!("[fleet]\nurl = 'nats://{nowhere}'\nmachine = 'a'\n[otlp]\nendpoint = 'http://{nowhere}'");
    sandbox.config(&format!("{JOB_AND_BUDGET}\n{unreachable}"));
    sandbox.run(&["run", "--session", "nightly", "--", "true"]).success();
    let watch = Guard::spawn(&mut sandbox.command(&["watch", "--metrics", "127.0.0.1:0"]));
    let mut agent = McpClient::spawn(&mut sandbox.around_script(&["wrap", "--name", r#"a "b\"#], ANSWERING));
    for _ in 0..6 {
        agent.send_bytes(call_line(1, "fetch").as_bytes());
        agent.receive();
    }
    let is_full = |text: &String| {
        ["kind=\"loop\"", "server_failing{", "job_last_success_timestamp_seconds{", "budget_accounts{"]
            .iter()
            .all(|part| text.contains(part))
    };
    let metrics = wait_for("the loop and its server", || Some(scrape(&watch)).filter(is_full));
    sandbox.write("work/metrics", &metrics);
    output(&mut sandbox.script("promtool check metrics <metrics")).success();

    let rules = include_str!("../../../deploy/prometheus-rules.yml");
    sandbox.write("work/rules.yml", rules);
    output(&mut sandbox.script("promtool check rules rules.yml")).success();
    let words = rules.split(|c: char| c != '_' && !c.is_ascii_lowercase());
    for name in words.filter(|word| word.starts_with("mcpops_")) {
        assert!(metrics.lines().any(|line| line.starts_with(name)), "the rules use {name}, which is not served");
    }
}
