//! A job config that names the tenant stops its purge, however the id is written.

use crate::support::{Sandbox, assert_mentions};

const PLAN: [&str; 3] = ["purge", "müller", "--dry-run"];

fn with_jobs(jobs: &[(&str, &[u8])]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.config("tenants.job_configs = ['~/jobs/*']");
    jobs.iter().for_each(|(name, text)| _ = sandbox.write(format!("home/jobs/{name}"), text));
    sandbox
}

#[test]
fn every_spelling_of_the_id_is_found_on_its_line() {
    let utf16: Vec<u8> = "\u{feff}#\r\nfor: müller".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let jobs: [(&str, &[u8]); 12] = [
        ("stray-byte", b"# caf\xe9\nfor: m\xc3\xbcller"),
        ("stray-byte-beside", b"#\nfor: m\xc3\xbcller\xff"),
        ("stray-zero", b"#\0\nfor: m\xc3\xbcller"),
        ("windows-1252", b"#\nfor: \x93m\xfcller\x94"),
        ("utf-16", &utf16),
        ("unmarked-utf-16", &"#\nfor: müller\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>()),
        ("json", b"{\n\"for\": \"m\\u00fcller\"}"),
        ("json-in-json", b"{\n\"input\": \"{\\\"for\\\": \\\"m\\\\u00fcller\\\"}\"}"),
        ("url", b"#\ncurl localhost/run?path=%2Fm%C3%BCller"),
        ("decomposed", "#\nfor: mu\u{308}ller".as_bytes()),
        ("curly-quotes", "#\nfor: “müller”".as_bytes()),
        ("no-break-space", "#\nfor:\u{a0}müller".as_bytes()),
    ];
    let plan = with_jobs(&jobs).run(&PLAN).exited(1).stdout;
    for (name, _) in jobs {
        assert_mentions(&plan, &[&format!("/{name}:2 still names müller")]);
    }
}

#[test]
fn an_id_that_is_continued_on_the_next_line_is_found() {
    let sandbox = with_jobs(&[("folded", "for: \"mül\\\n  ler\"".as_bytes())]);
    assert_mentions(&sandbox.run(&PLAN).exited(1).stdout, &["/folded still names müller"]);
}

#[test]
fn a_longer_id_stops_nothing() {
    let longer = r"müllers müller\u00e9 müller%2Deu alt-müller mu\u0308ller_2 muller";
    assert_mentions(&with_jobs(&[("job", longer.as_bytes())]).run(&PLAN).success().stdout, &["Checked 1 job config"]);
}
