//! Rolls back 1,920 stashed writes on a local server, and fails unless that takes under 30 s.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::json;

const MCPOPS: &str = env!("CARGO_BIN_EXE_mcpops");
const WRITES: usize = 1_920;
const SERVER: &str = r#"
servers.shop.tools.get = { gets = "{sku}", text = "old {sku}" }
servers.shop.tools.put = { puts = "{sku}", text = "{text}" }
"#;

fn write_all(tap: &mut Command) -> Result<()> {
    let mut tap = tap.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut requests, replies) = tap.stdin.take().zip(tap.stdout.take()).context("the tap has no pipes")?;
    let mut replies = BufReader::new(replies).lines();
    let hello =
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}});
    let put = |sku| ("tools/call", json!({"name": "put", "arguments": {"sku": sku, "text": "new"}}));
    for (id, (method, params)) in [("initialize", hello)].into_iter().chain((0..WRITES).map(put)).enumerate() {
        let line = format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        requests.write_all(line.as_bytes())?;
        replies.next().context("the tap has gone")??;
    }
    drop(requests);
    Ok(tap.wait().map(drop)?)
}

fn main() -> Result<()> {
    // `cargo test --all-targets` runs it too, without this flag.
    if std::env::args().all(|word| word != "--bench") {
        return Ok(());
    }
    let home = tempfile::tempdir()?;
    let server = [MCPOPS, "demo", "server", "shop.toml", "shop"];
    let stash = "{ write = 'put', read = 'get', key = ['sku'] }";
    std::fs::write(home.path().join("shop.toml"), SERVER)?;
    std::fs::write(
        home.path().join("config.toml"),
        format!("[servers.shop]\ncommand = {}\nstashes = [{stash}]", json!(server)),
    )?;
    let mcpops = |arguments: &[&str]| {
        let mut command = Command::new(MCPOPS);
        command
            .args(["--config", "config.toml"])
            .args(arguments)
            .current_dir(&home)
            .env_clear()
            .env("HOME", home.path());
        command
    };
    write_all(mcpops(&["wrap", "--name", "shop", "--session", "job", "--"]).args(server))?;

    let start = Instant::now();
    let output = mcpops(&["rollback", "job", "--yes"]).output()?;
    let seconds = start.elapsed().as_secs_f64();
    let restored = std::fs::read_to_string(home.path().join("shop.shop.items"))?.matches("old").count();
    ensure!(output.status.success() && restored == WRITES, "{restored} were restored: {output:?}");
    println!("rolled back {WRITES} writes in {seconds:.2} s");
    ensure!(seconds < 30.0, "the target is 30 s");
    Ok(())
}
