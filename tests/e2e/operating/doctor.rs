use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::process::Command;

use ringcache_testkit::faults::{Mount, without_io_uring};
use ringcache_testkit::{Hdfs, Outcome, command};
use serde_json::Value;

use crate::site::{PROGRAM, Site, entries, ringcache};

const FREE_PORTS: [&str; 4] = ["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"];

struct Report(Value);

impl Report {
    fn of(program: &mut Command, flags: &[&str]) -> Self {
        let outcome = Outcome::of(program.args(["doctor", "--json"]).args(flags));
        let report: Value = serde_json::from_slice(&outcome.stdout).expect(&outcome.stderr);
        assert_eq!(outcome.code, Some((report["ok"] != true).into()), "{report:#}");
        Self(report)
    }

    /// Every warning and failure must come with a fix.
    #[track_caller]
    fn has(&self, verdict: &str, check: &str, words: &str) -> &Self {
        let fits = |it: &Value| {
            (it["verdict"] == verdict && it["check"] == check && it.to_string().contains(words))
                && it["fix"].is_string() == matches!(verdict, "warning" | "failed")
        };
        assert!(self.0["findings"].as_array().unwrap().iter().any(fits), "{:#}", self.0);
        self
    }
}

fn doctor(flags: &[&str]) -> Report {
    Report::of(&mut command(PROGRAM), &[flags, &FREE_PORTS].concat())
}

#[test]
fn a_sound_node_passes_and_nothing_is_created() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let (config, cache) = (site.path("node.toml"), site.cache("cache", "64MiB"));
    fs::write(&config, format!("origin = {:?}\ncache = {cache:?}\nmemory = '64MiB'", hdfs.uri()))
        .unwrap();
    let flags = [&["--config", config.to_str().unwrap()], &FREE_PORTS[..]].concat();
    let report = Report::of(command(PROGRAM).env("HADOOP_CONF_DIR", hdfs.conf_dir()), &flags);
    assert_eq!(report.0["ok"], true, "{:#}", report.0);
    report.has("ok", "configuration", "node.toml").has("ok", "origin", &hdfs.uri());
    report.has("ok", "free space", "64.0 MiB").has("skipped", "Kerberos", "");
    assert_eq!(entries(&site.path("")).len(), 2, "only the origin and the configuration");

    let bare = ringcache(&[&["doctor"], &FREE_PORTS[..]].concat()).text();
    assert!(bare.contains("huge pages") && bare.contains("no --cache is given"), "{bare}");
}

#[test]
fn each_mistake_is_named_with_its_fix() {
    let site = Site::new();
    let path = |name| site.path(name).display().to_string();
    fs::write(path("typo.toml"), "cores = 1\nmemroy = '1GiB'").unwrap();
    doctor(&["--config", &path("typo.toml")]).has("failed", "configuration", "line 2");
    fs::write(path("diskless.toml"), "origin = '/'").unwrap();
    doctor(&["--config", &path("diskless.toml")]).has("failed", "configuration", "--cache");
    doctor(&["--cache", &site.cache("nvme/cache", "64MiB")]).has("failed", "cache", "parent");
    let list = ["--credentials", &path("users.toml"), "--cluster", "127.0.0.1:1"];
    doctor(&list).has("failed", "configuration", "--token-file");
    doctor(&["--origin", &path("gone")]).has("failed", "origin", "gone");
    doctor(&["--rules", &path("typo.toml")]).has("failed", "rules", "typo.toml");
    doctor(&["--credentials", &path("gone")]).has("failed", "access", "gone");
    doctor(&["--memory", "4TiB"]).has("failed", "memory", "Lower --memory");
    doctor(&["--cache", &site.cache("c", "128TiB")]).has("failed", "free space", "128.0 TiB");
    doctor(&["--cache", &site.cache("typo.toml/c", "64MiB")]).has("failed", "cache", "typo.toml");
}

#[test]
fn beside_a_running_node_it_sees_the_port_and_a_size_that_would_empty_the_cache() {
    let site = Site::new();
    let server = site.serve().start();
    let cache = site.cache("cache", "64MiB");
    let flags = ["--cache", &cache, "--listen", &server.address, "--http", "127.0.0.1:0"];
    let flags = [&flags[..], &["--s3", &server.http_address]].concat();
    let report = Report::of(&mut command(PROGRAM), &flags);
    report.has("warning", "port", "--s3");
    report.has("warning", "port", &server.address).has("warning", "cache", "start cold");
}

#[test]
fn what_the_host_denies_is_found() {
    without_io_uring(|| {
        doctor(&[]).has("warning", "io_uring", "seccomp");
        doctor(&["--io", "uring"]).has("failed", "io_uring", "demands");
    });
    let site = Site::new();
    let cache = site.cache("cache", "64MiB");
    let mut limited = command("prlimit");
    limited.args(["--nofile=256", "--fsize=1000000", PROGRAM]);
    let report = Report::of(&mut limited, &[&["--cache", &cache], &FREE_PORTS[..]].concat());
    report.has("warning", "open files", "256").has("failed", "file size", "ulimit -f");

    let Some(ramfs) = Mount::ramfs() else { return };
    doctor(&["--cache", &ramfs.cache("32MiB")]).has("warning", "O_DIRECT", "lacks it");
}

#[test]
fn the_keytab_and_the_l2_bucket_are_tried() {
    let (hdfs, minio) = (ringcache_testkit::Hdfs::kerberos(), ringcache_testkit::Minio::shared());
    let examine = |keytab: &str, l2: &str| {
        let mut program = command(PROGRAM);
        program
            .env("HADOOP_CONF_DIR", hdfs.conf_dir())
            .env("KRB5_CONFIG", hdfs.kdc_file("krb5.conf"))
            .env("AWS_ENDPOINT_URL", format!("http://{}", minio.address()))
            .env("AWS_SKIP_SIGNATURE", "true");
        let (origin, keytab) = (hdfs.uri(), hdfs.kdc_file(keytab).display().to_string());
        let flags =
            ["--origin", &origin, "--keytab", &keytab, "--l2", l2, "--allow-unauthenticated"];
        Report::of(&mut program, &[&flags[..], &FREE_PORTS].concat())
    };
    examine("ringcache.keytab", &minio.uri())
        .has("ok", "Kerberos", "ringcache/localhost@")
        .has("ok", "origin", "answers")
        .has("ok", "L2", "answers");
    examine("absent.keytab", "s3://absent").has("failed", "Kerberos", "absent.keytab").has(
        "warning",
        "L2",
        "s3://absent",
    );
}

#[test]
fn it_passes_just_what_serve_starts_with() {
    let site = Site::new();
    let path = |name: &str| site.path(name).display().to_string();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    fs::write(path("text"), "somebody's notes").unwrap();
    fs::write(path("rules.json"), r#"{"deny": ["s3://elsewhere/secret"]}"#).unwrap();
    for (directory, file) in [("volume", "ringcache.volume"), ("marker", "ringcache.marker")] {
        fs::create_dir(path(directory)).unwrap();
        fs::write(site.path(directory).join(file), "somebody's notes").unwrap();
    }
    let files = || entries(&site.path("")).len();
    let both = |changes: &[(&str, String)]| {
        let (origin, cache) = (uri(&site), site.cache("cache", "32MiB"));
        let mut flags = BTreeMap::from([("--origin", origin), ("--cache", cache)]);
        flags.extend(["--listen", "--http"].map(|flag| (flag, "127.0.0.1:0".into())));
        flags.extend(changes.iter().cloned().chain([("--memory", "64MiB".into())]));
        let (before, words) = (files(), flags.iter().flat_map(|(flag, value)| [*flag, value]));
        let report = Report::of(&mut command(PROGRAM), &words.collect::<Vec<_>>());
        assert_eq!(files(), before, "{changes:?}");
        let serve = flags.iter().fold(site.serve(), |serve, (flag, value)| serve.set(flag, value));
        (report, serve.try_start())
    };
    for (changes, cause) in [
        (vec![("--audit-log", path("gone/audit"))], "--audit-log"),
        (vec![("--audit-log", path("volume"))], "--audit-log"),
        (vec![("--record-trace", path("text"))], "something other than a trace"),
        (vec![("--socket", path("gone/socket"))], "--socket"),
        (vec![("--socket", path("text"))], "--socket"),
        (vec![("--rules", path("rules.json"))], "none of the origins"),
        (vec![("--cache", site.cache("volume", "32MiB"))], "not created by ringcache"),
        (vec![("--cache", site.cache("marker", "32MiB"))], "not created by ringcache"),
        (vec![("--listen", taken.clone())], "in use"),
        (vec![("--http", taken.clone()), ("--s3", taken.clone())], "both take port"),
        (vec![("--cluster", "127.0.0.1:1".into()), ("--node-id", "a b".into())], "--node-id"),
    ] {
        let (report, refusal) = both(&changes);
        let mut findings = report.0["findings"].as_array().unwrap().iter();
        let is_it = |it: &Value| it["verdict"] == "failed" && it.to_string().contains(cause);
        assert!(findings.any(is_it), "{changes:?}: {:#}", report.0);
        assert!(refusal.err().is_some_and(|it| it.stderr.contains(cause)), "{changes:?}");
    }

    let outputs =
        ["--audit-log", "--record-trace", "--socket"].map(|flag| (flag, path(&flag[2..])));
    let (report, server) = both(&outputs);
    report.has("ok", "start", "");
    let server = server.ok().expect("a running node");
    // Beside the node that it would replace, whose trace ends in half a row.
    let mut trace = fs::File::options().append(true).open(path("record-trace")).unwrap();
    trace.write_all(b"half a row").unwrap();
    let own = [
        ("--listen", server.address.clone()),
        ("--http", server.http_address.clone()),
        ("--origin", uri(&site)),
        ("--cache", site.cache("cache", "32MiB")),
    ];
    let words = own.iter().chain(&outputs).flat_map(|(flag, value)| [*flag, value]);
    Report::of(&mut command(PROGRAM), &Vec::from_iter(words)).has("ok", "start", "");
    assert!(fs::read_to_string(path("record-trace")).unwrap().contains("half a row"));
    assert!(site.path("socket").exists());
}

fn uri(site: &Site) -> String {
    site.origin().display().to_string()
}

#[test]
fn a_node_that_would_not_get_onto_its_ring_fails() {
    let site = Site::new();
    let node = ["--origin", &uri(&site), "--cache", &site.cache("cache", "32MiB"), "--cluster"];
    let with = |cluster| doctor(&[&node[..], &[cluster]].concat());
    with("127.0.0.1:1,127.0.0.1:2").has("failed", "cluster", "no address in --cluster leads");
    let zookeeper = ringcache_testkit::ZooKeeper::start();
    let cluster = format!("zk://{}/ring", zookeeper.address());
    assert_eq!(with(&cluster).0["ok"], true);
    zookeeper.kill();
    with(&cluster).has("failed", "cluster", "cannot join");
}
