//! `ringcache tail` and `ringcache watch` on a real HDFS.

use std::fs::{self, File};
use std::process::Child;

use ringcache_testkit::{Hdfs, Serve, command, wait_for};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::tail;
use crate::site::{PROGRAM, Site, ringcache};

/// A running `ringcache watch`.
struct Watch(Child, NamedTempFile);

impl Watch {
    /// Returns once it is watching.
    fn start(args: &[&str]) -> Self {
        let output = NamedTempFile::new().unwrap();
        let stdout = File::create(output.path()).unwrap();
        let watch =
            Self(command(PROGRAM).arg("watch").args(args).stdout(stdout).spawn().unwrap(), output);
        wait_for("a heartbeat", || watch.lines().pop());
        watch
    }

    fn lines(&self) -> Vec<Value> {
        let text = fs::read_to_string(self.1.path()).unwrap();
        let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// As in `rename /a /b`, with paths under the test's directory.
    fn events_until(&self, hdfs: &Hdfs, last: &str) -> Vec<String> {
        let summary = |line: &Value| {
            let words = ["type", "path", "to"].into_iter().filter_map(|key| line[key].as_str());
            words.collect::<Vec<_>>().join(" ").replace(hdfs.root(), "")
        };
        wait_for(last, || {
            let lines = self.lines();
            assert!(lines.is_sorted_by_key(|line| line["txid"].as_u64().unwrap()), "{lines:?}");
            let events: Vec<_> = lines.iter().map(summary).filter(|it| it != "heartbeat").collect();
            events.iter().any(|event| event == last).then_some(events)
        })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn a_watcher_gets_its_own_and_its_parents_events_in_order() {
    let hdfs = Hdfs::shared();
    hdfs.mkdirs("/db/t");
    let tailer = tail(&hdfs).start();
    let watch = Watch::start(&["/db/t", "--tailer", &tailer.address]);
    hdfs.write("/db/t2/f", b"a sibling");
    hdfs.write("/db/t/\"é\n", b"abc");
    hdfs.append("/db/t/\"é\n", b"d");
    hdfs.rename("/db/t/\"é\n", "/db/t/f");
    hdfs.rename("/db/t2/f", "/db/t/g");
    hdfs.concat("/db/t/f", "/db/t/g");
    hdfs.truncate("/db/t/f", 0);
    hdfs.set_times("/db/t/f", 5);
    hdfs.chown("/db/t/f", "ann");
    hdfs.add_acl("/db", "user:bob:r-x");
    hdfs.rename("/db", "/old");
    hdfs.delete("/old");
    hdfs.mkdirs("/db");
    hdfs.delete("/db");
    let expected = [
        "create /db/t/\"é\n",
        "close /db/t/\"é\n",
        "append /db/t/\"é\n",
        "close /db/t/\"é\n",
        "rename /db/t/\"é\n /db/t/f",
        "rename /db/t2/f /db/t/g",
        "append /db/t/f",
        "delete /db/t/g",
        "close /db/t/f",
        "truncate /db/t/f",
        "times /db/t/f",
        "permission /db/t/f",
        "permission /db",
        "rename /db /old",
        "create /db",
        "delete /db",
    ];
    assert_eq!(watch.events_until(&hdfs, "delete /db"), expected);
    let lengths: Vec<_> = watch.lines().iter().filter_map(|it| it["length"].as_u64()).collect();
    assert_eq!(lengths, [3, 4, 0]);
}

#[test]
fn a_watcher_moves_on_and_resumes_at_a_newer_tailer_with_no_event_lost_or_repeated() {
    let hdfs = Hdfs::shared();
    let (first, second) = (tail(&hdfs).start(), tail(&hdfs).start());
    let both = format!("{},{}", first.address, second.address);
    let watch = Watch::start(&[&hdfs.uri(), "--tailer", &both]);
    let start = watch.lines()[0]["txid"].to_string();
    let make = |numbers: std::ops::Range<u32>| numbers.for_each(|it| hdfs.mkdirs(&it.to_string()));
    make(0..10);
    first.freeze();
    make(10..20);
    let expected: Vec<_> = (0..20).map(|number| format!("create /{number}")).collect();
    assert_eq!(watch.events_until(&hdfs, "create /19"), expected);

    let newer = tail(&hdfs).start();
    let resumed = Watch::start(&["/", "--tailer", &newer.address, "--after", &start]);
    assert_eq!(resumed.events_until(&hdfs, "create /19"), expected);
    assert_eq!(newer.metric("ringcache_tailer_gaps_total"), 0);
    newer.stop();
}

#[test]
fn mistakes_are_named() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    tail(&hdfs).set("--user", "bob").refusal().assert_fails(1, &["superuser", "\"bob\""]);
    tail(&hdfs).set("--listen", "0.0.0.0:0").refusal().assert_fails(2, &["--allow-remote"]);
    let directory = Serve::tailer(PROGRAM).set("--origin", site.origin().display());
    directory.refusal().assert_fails(2, &["only hdfs://"]);

    let (tailer, server) = (tail(&hdfs).start(), site.serve().start());
    site.serve().set("--tailer", &tailer.address).refusal().assert_fails(2, &["hdfs:// origin"]);
    let outside = format!("{}/tmp", hdfs.cluster_uri());
    for (path, address, cause) in [
        ("hdfs://other/a", &tailer.address, "none of this tailer's origins"),
        (outside.as_str(), &tailer.address, "none of this tailer's origins"),
        ("relative", &tailer.address, "absolute"),
        ("/a/.snapshot/s", &tailer.address, "own path"),
        ("/a", &server.address, "not a tailer"),
    ] {
        ringcache(&["watch", path, "--tailer", address]).assert_fails(1, &[cause]);
    }
    tailer.run(&["cat", "/a"]).assert_fails(1, &["this is a tailer"]);
}
