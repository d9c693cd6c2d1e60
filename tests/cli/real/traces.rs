//! Traces in `otel-tui`, which receives them with the OpenTelemetry Collector's own code.

use std::net::TcpListener;

use crate::support::{Guard, Terminal, assert_mentions, output, scrape, wait_until};
use crate::traces::calling;

#[test]
#[ignore = "needs otel-tui"]
fn a_real_receiver_takes_a_run_and_shows_its_trace() {
    let sandbox = super::sandbox();
    let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [http, grpc] = free.map(|listener| listener.local_addr().unwrap().port().to_string());
    let endpoint = format!("endpoint = 'http://127.0.0.1:{http}'");
    sandbox
        .config(&format!("[otlp]\n{endpoint}\nheaders.Authorization = {{ env = 'AUTH_TOKEN', prefix = 'Bearer ' }}"));
    sandbox.set_env("AUTH_TOKEN", "dummy");
    output(&mut sandbox.around_script(&["run", "--session", "job", "--max-iterations", "2"], &calling(3)));

    // It starts before the receiver, so its spans wait.
    let watch = Guard::spawn(&mut sandbox.command(&["watch", "--metrics", "127.0.0.1:0"]));
    wait_until("a failed export", || watch.stderr().contains("so they wait"));
    let flags = ["otel-tui", "--host", "127.0.0.1", "--http", &http, "--grpc", &grpc, "--disable-internal-metrics"];
    let mut receiver = Terminal::sized(&sandbox.program(&flags), 240, 60);
    receiver.wait_for("mcpops");
    wait_until("the export", || scrape(&watch).contains("mcpops_traces_failing 0"));
    assert_mentions(&scrape(&watch), &["mcpops_spans_total{result=\"rejected\"} 0"]);
    assert_mentions(&sandbox.run(&["doctor"]).stdout, &["it takes traces"]);

    receiver.send("\r");
    receiver.wait_for_all(&["guard iteration_cap", "invoke_agent sh", "tools/call fetch"]);
    receiver.wait_for("mcpops.iterations: 2");
}
