//! A purge against `rm -r`, and against `redis-cli --scan` piped to UNLINK. `cargo bench --bench purge -- [ENTRIES]`.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// Seconds, and the peak memory in KiB where `/proc` tells it.
fn run(home: &Path, script: &str) -> Result<(f64, u64)> {
    let mut command = Command::new("sh");
    command.args(["-c", script]).env_clear().env("PATH", std::env::var("PATH")?).env("HOME", home);
    command.env("MCPOPS", env!("CARGO_BIN_EXE_mcpops")).current_dir(home).stdout(Stdio::null());
    let (start, mut child, mut peak) = (Instant::now(), command.spawn()?, 0);
    while child.try_wait()?.is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
        peak = kib.unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(2));
    }
    ensure!(child.wait()?.success(), "`{script}` failed");
    Ok((start.elapsed().as_secs_f64(), peak))
}

fn compare(home: &Path, kind: &str, settings: &str, fill: &str, baseline: &str) -> Result<()> {
    fs::write(home.join("config.toml"), format!("[[caches]]\nname = 'c'\nkind = '{kind}'\n{settings}"))?;
    run(home, fill)?;
    let (ours, peak) = run(home, r#"exec "$MCPOPS" --config "$HOME/config.toml" purge acme --confirm acme"#)?;
    run(home, fill)?;
    let (theirs, _) = run(home, baseline)?;
    println!("{kind}: {ours:.3} s against {theirs:.3} s ({:.2} times), peak memory {peak} KiB", ours / theirs);
    Ok(())
}

fn main() -> Result<()> {
    let entries: u64 = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(100_000);
    let home = tempfile::tempdir()?;
    let home = home.path();
    let fill = format!("mkdir -p cache/acme && cd cache/acme && seq {entries} | xargs touch");
    compare(home, "files", "root = 'cache'\npaths = ['{tenant}/**']", &fill, "rm -r cache/acme")?;

    let socket = home.join("socket");
    let mut server = Command::new("redis-server");
    server.args(["--port", "0", "--save", "", "--unixsocket"]).arg(&socket).current_dir(home).stdout(Stdio::null());
    let mut server = server.spawn()?;
    while !socket.exists() && server.try_wait()?.is_none() {
        std::thread::sleep(Duration::from_millis(10));
    }
    let result = compare(
        home,
        "redis",
        &format!("url = 'redis+unix://{}'\nkeys = ['s:{{tenant}}:*']", socket.display()),
        &format!("seq {entries} | sed 's/.*/SET s:acme:& x/' | redis-cli -s socket --pipe"),
        "redis-cli -s socket --scan --pattern 's:acme:*' | xargs redis-cli -s socket UNLINK",
    );
    server.kill()?;
    server.wait()?;
    result
}
