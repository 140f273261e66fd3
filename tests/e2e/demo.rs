use std::process::Stdio;

use ringcache_testkit::{Hdfs, Outcome, command, random_bytes, wait_for};
use rustix::process::{Pid, Signal, kill_process};

use crate::site::{MIB, PROGRAM, Site, entries};

fn demo(scratch: &Site) -> std::process::Command {
    let mut demo = command(PROGRAM);
    demo.arg("demo").arg("--dir").arg(scratch.origin());
    demo
}

#[track_caller]
fn assert_three_passes(report: &str, bytes: usize) {
    let row = |pass| -> Vec<_> {
        let line = report.lines().find_map(|line| line.strip_prefix(pass)).expect(report);
        line.split_whitespace().skip(2).collect()
    };
    let (cold, warm, restarted) = (row("cold"), row("warm"), row("after restart"));
    assert_eq!(cold, [&bytes.to_string(), cold[1], "100.0%", "origin"], "{report}");
    assert!(warm[..2] == ["0", cold[1]] && !warm.contains(&"origin"), "{report}");
    assert_eq!(restarted, ["0", cold[1], "100.0%", "disk"], "{report}");
}

#[test]
fn it_reads_samples_three_times_and_leaves_nothing() {
    let scratch = Site::new();
    assert_three_passes(&Outcome::of(demo(&scratch).args(["--size", "8MiB"])).text(), 8 * MIB);
    assert!(entries(&scratch.origin()).is_empty());
}

#[test]
fn it_reads_a_users_directory_up_to_its_size() {
    let (scratch, site) = (Site::new(), Site::new());
    Outcome::of(demo(&scratch).arg(site.origin())).assert_fails(1, &["nothing"]);
    site.file("/a/b", 2 * MIB);
    site.file("/c", 2 * MIB);
    let report = Outcome::of(demo(&scratch).arg(site.origin()).args(["--size", "3MiB"])).text();
    assert_three_passes(&report, 3 * MIB);
    assert!(entries(&scratch.origin()).is_empty());
    assert_eq!(entries(&site.origin()).len(), 2);
}

#[test]
fn it_reads_hdfs() {
    let (scratch, hdfs) = (Site::new(), Hdfs::shared());
    hdfs.write("/t/f", &random_bytes(1, 3 * MIB + 1));
    let mut demo = demo(&scratch);
    demo.args([&hdfs.uri(), "--size", "8MiB"]).env("HADOOP_CONF_DIR", hdfs.conf_dir());
    assert_three_passes(&Outcome::of(&mut demo).text(), 3 * MIB + 1);
}

#[test]
fn it_cleans_up_when_interrupted() {
    let scratch = Site::new();
    let running = demo(&scratch).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let has_cache = || entries(&scratch.origin()).pop().filter(|dir| dir.join("cache").exists());
    wait_for("the demo's server", has_cache);
    kill_process(Pid::from_child(&running), Signal::INT).unwrap();
    // The server shares this pipe, so its end proves that the server has gone too.
    let ended = running.wait_with_output().unwrap();
    assert!(String::from_utf8_lossy(&ended.stderr).contains("interrupted"));
    assert!(entries(&scratch.origin()).is_empty());
}
