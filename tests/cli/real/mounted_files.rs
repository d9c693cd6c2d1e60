//! Files that are mounted by themselves, as in a container. Nothing can be renamed over one.

use std::fs;

use crate::install::{JSON, is_wrapped};
use crate::support::{MCPOPS, Output, Sandbox, assert_mentions, output};

const CONFIG: &str = "mount --bind source ../home/.claude.json";

/// Runs `mcpops ARGS` in a mount namespace of its own, after these mounts.
fn after(mounts: &str, sandbox: &Sandbox, args: &[&str]) -> Output {
    let script = format!(r#"{mounts} && exec "$@""#);
    output(&mut sandbox.program(&[&["unshare", "--mount", "sh", "-c", &script, "sh", MCPOPS], args].concat()))
}

fn with_config() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.set_env("MCPOPS_STATE_DIR", sandbox.root().join("state"));
    sandbox.write("home/.claude.json", "");
    sandbox.write("work/source", JSON);
    sandbox
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_mounted_config_is_backed_up_and_written_in_place_even_in_a_read_only_folder() {
    for mounts in [CONFIG.to_owned(), format!("mount --bind -o ro ../home ../home && {CONFIG}")] {
        let sandbox = with_config();
        let source = sandbox.work().join("source");
        for args in [&["install", "--dry-run"][..], &["doctor"]] {
            assert_mentions(&after(&mounts, &sandbox, args).success().stdout, &["written in place"]);
        }
        assert_mentions(&after(&mounts, &sandbox, &["install", "--yes"]).success().stdout, &["Backed up"]);
        assert!(is_wrapped(&source));
        after(&mounts, &sandbox, &["uninstall", "--yes"]).success();
        assert_eq!(fs::read_to_string(source).unwrap(), JSON);
        assert_eq!([sandbox.home(), sandbox.tmp()].map(|folder| folder.read_dir().unwrap().count()), [1, 0]);
    }
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_read_only_mount_is_named_by_install_its_dry_run_and_doctor() {
    let (sandbox, mounts) = (with_config(), format!("{CONFIG} -o ro"));
    for (args, status) in [(&["install", "--dry-run"][..], 0), (&["install", "--yes"], 1), (&["doctor"], 0)] {
        assert_mentions(
            &after(&mounts, &sandbox, args).exited(status).stdout,
            &["mounted by itself", "mount it writable"],
        );
    }
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_mounted_config_whose_disk_is_full_stays_whole() {
    let sandbox = with_config();
    // It fills the only page of its disk, so the tap's words do not fit.
    let text = format!("{}{JSON}", " ".repeat(rustix::param::page_size() - JSON.len()));
    sandbox.write("work/source", &text);
    let script = r#"mkdir disk && mount -t tmpfs -o nr_blocks=1 tmpfs disk && cp source disk &&
        mount --bind disk/source ../home/.claude.json && ! "$0" install --yes && cmp source disk/source"#;
    let shown = output(&mut sandbox.program(&["unshare", "--mount", "sh", "-c", script, MCPOPS])).success();
    assert_mentions(&(shown.stdout + &shown.stderr), &["No space left"]);
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_purge_erases_from_a_mounted_json_cache_and_leaves_no_copy() {
    let sandbox = Sandbox::new();
    sandbox.config("[[caches]]\nname = 'index'\nkind = 'json'\nfile = '~/my cache/index.json'\n");
    let index = sandbox.write("home/my cache/index.json", "");
    let source = sandbox.write("work/source", r#"{"client_a": 1, "client_b": 2}"#);
    let mounts = "mount --bind source '../home/my cache/index.json'";
    let plan = |mounts: &str| after(mounts, &sandbox, &["purge", "client_a", "--dry-run"]).stdout;
    assert_mentions(&plan(&format!("{mounts} -o ro")), &["mount it writable"]);
    assert_mentions(&plan(mounts), &["written in place"]);
    after(mounts, &sandbox, &["purge", "client_a", "--confirm", "client_a"]).success();
    assert_eq!(
        fs::read_to_string(source).unwrap().parse::<serde_json::Value>().unwrap(),
        serde_json::json!({"client_b": 2})
    );
    assert_eq!(index.parent().unwrap().read_dir().unwrap().count(), 1);
}
