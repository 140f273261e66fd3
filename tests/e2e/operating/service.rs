//! A node and a tailer as services: their units, their readiness and their logs.

use std::fs;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

use ringcache_testkit::{Hdfs, Outcome, Serve, command};
use serde_json::Value;

use super::read;
use crate::site::{PROGRAM, Site};

#[test]
fn systemd_hears_of_a_node_that_serves_and_not_of_one_that_cannot() {
    let (site, sockets) = (Site::new(), tempfile::tempdir().unwrap());
    let path = sockets.path().join("notify").display().to_string();
    let addresses = [
        (SocketAddr::from_pathname(&path), path.clone()),
        (SocketAddr::from_abstract_name(&path), format!("@{path}")),
    ];
    for (address, name) in addresses {
        let (systemd, mut heard) = (UnixDatagram::bind_addr(&address.unwrap()).unwrap(), [0; 64]);
        let serve = site.serve().env("NOTIFY_SOCKET", name);
        serve.clone().set("--cache", site.cache("cache", "128TiB")).refusal();
        systemd.set_nonblocking(true).unwrap();
        assert!(systemd.recv(&mut heard).is_err());

        let server = serve.start();
        systemd.set_nonblocking(false).unwrap();
        systemd.set_read_timeout(Some(Duration::from_mins(2))).unwrap();
        let length = systemd.recv(&mut heard).unwrap();
        assert_eq!((&heard[..length], server.get("/ready").0), (&b"READY=1\n"[..], 200));
    }
}

#[test]
fn systemd_hears_of_a_tailer_that_follows_the_default_file_system() {
    let (hdfs, sockets) = (Hdfs::shared(), tempfile::tempdir().unwrap());
    let path = sockets.path().join("notify");
    let (systemd, mut heard) = (UnixDatagram::bind(&path).unwrap(), [0; 64]);
    let _tailer = Serve::tailer(PROGRAM)
        .set("--origin", "hdfs:///")
        .set("--user", hdfs.superuser())
        .env("HADOOP_CONF_DIR", hdfs.conf_dir())
        .env("NOTIFY_SOCKET", &path)
        .start();
    systemd.set_read_timeout(Some(Duration::from_mins(2))).unwrap();
    let length = systemd.recv(&mut heard).unwrap();
    assert_eq!(&heard[..length], b"READY=1\n");
}

#[test]
fn systemd_accepts_the_units_and_rates_them_as_hardened() {
    let site = Site::new();
    for name in ["ringcache.service", "ringcache-tailer.service"] {
        let (unit, text) = (site.path(name), read(&format!("deploy/systemd/{name}")));
        fs::write(&unit, text.replace("/usr/bin/ringcache", &format!("{PROGRAM:?}"))).unwrap();
        let analyze = |args: &[&str]| Outcome::of(command("systemd-analyze").args(args).arg(&unit));
        // It only warns of a key that it does not know.
        let verified = analyze(&["verify"]);
        assert!(!verified.stderr.contains(name), "{}", verified.stderr);
        verified.bytes();
        analyze(&["security", "--offline=true", "--threshold=20"]).bytes();
    }
}

#[test]
fn json_logs_are_an_object_a_line_down_to_the_last_error() {
    let objects = |log: String| -> Vec<Value> {
        log.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
    };
    let site = Site::new();
    fs::write(site.path("node.toml"), "log_format = 'JSON'\nnode_id = 'say \"a\"'").unwrap();
    let serve = site.serve().set("--config", site.path("node.toml").display());
    let started = objects(serve.start().log()).pop().unwrap();
    assert!(started["timestamp"].is_string() && started["level"].is_string(), "{started}");
    assert!(started["message"].as_str().unwrap().contains("say"), "{started}");

    let refusal = serve.set("--origin", site.path("gone").display()).refusal();
    let last = objects(refusal.stderr).pop().unwrap();
    assert!(last["level"] == "ERROR" && last["message"].as_str().unwrap().contains("gone"));
}
