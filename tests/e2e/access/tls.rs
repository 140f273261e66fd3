use std::fs;

use ringcache_testkit::{Hdfs, Outcome, Serve, Server, wait_for};

use super::{curl, run_with};
use crate::site::{MIB, PROGRAM, Site, assert_same, ringcache};

fn cat(server: &Server, ca: &str) -> Outcome {
    server.run(&["cat", "/f", "--tls-ca", ca])
}

#[test]
fn every_port_speaks_tls_and_each_mismatch_is_named() {
    let site = Site::new();
    let bytes = site.file("/f", 9 * MIB + 1);
    let (ca, other) = (site.certify("ours"), site.certify("theirs"));
    let server = site.encrypted(site.serve(), "ours").start();
    for _cold_then_warm in 0..2 {
        assert_same(&cat(&server, &ca).bytes(), &bytes);
    }
    let ready =
        |scheme| curl(&format!("{scheme}://{}/ready", server.http_address), &["--cacert", &ca]);
    assert!(ready("https").ends_with("ready\n") && ready("http").contains("use https://"));

    server.run(&["cat", "/f"]).assert_fails(1, &["speaks TLS", "--tls-ca"]);
    cat(&server, &other).assert_fails(1, &["certificate", "theirs.ca"]);
    cat(&server, &site.named("ours.key")).assert_fails(1, &["ours.key", "no certificate"]);
    let by_name = server.address.replace("127.0.0.1", "localhost");
    ringcache(&["status", "--server", &by_name, "--tls-ca", &ca])
        .assert_fails(1, &["certificate", "not valid for name \"localhost\""]);
    drop(server);
    cat(&site.serve().start(), &ca).assert_fails(1, &["does not speak TLS"]);

    let ours = site.encrypted(site.serve(), "ours");
    let with_key = |name| ours.clone().set("--tls-key", site.named(name));
    with_key("theirs.key").refusal().assert_fails(2, &["theirs.key", "not the key", "ours.crt"]);
    with_key("ours.crt").refusal().assert_fails(2, &["no private key"]);
    ours.clone().unset("--tls-key").refusal().assert_fails(2, &["--tls-key"]);
    let authority = with_key("ours.ca-key").set("--tls-cert", &ca).start();
    cat(&authority, &ca).assert_fails(1, &["CA:FALSE"]);
}

#[test]
fn a_certificate_is_replaced_without_a_restart() {
    let site = Site::new();
    site.file("/f", 10);
    let (old, new) = (site.certify("old"), site.certify("new"));
    let server = site.encrypted(site.serve(), "old").start();
    fs::copy(site.path("new.crt"), site.path("old.crt")).unwrap();
    wait_for("the mismatch to be seen", || server.log().contains("not the key").then_some(()));
    cat(&server, &old).bytes();
    fs::copy(site.path("new.key"), site.path("old.key")).unwrap();
    wait_for("the new certificate", || cat(&server, &new).code.filter(|code| *code == 0));
    cat(&server, &old).assert_fails(1, &["certificate"]);
}

#[test]
fn a_tailer_serves_only_admins_and_stops_when_one_is_revoked() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    hdfs.write("/f", b"text");
    let (ca, alice) = (site.certify("ours"), site.token("alice", &[]));
    let node = site.token("node", &["--admin"]);
    let tail = Serve::tailer(PROGRAM).set("--origin", hdfs.uri()).set("--user", hdfs.superuser());
    let tail = site.guarded(tail.env("HADOOP_CONF_DIR", hdfs.conf_dir()));
    let tailer = site.encrypted(tail, "ours").start();
    let watch =
        |flags: &[&str]| ringcache(&[&["watch", "/", "--tailer", &tailer.address], flags].concat());
    watch(&[]).assert_fails(1, &["speaks TLS"]);
    watch(&["--tls-ca", &ca]).assert_fails(1, &["--token-file"]);
    watch(&["--tls-ca", &ca, "--token-file", &alice]).assert_fails(1, &["needs an admin", "alice"]);
    let metrics = curl(&format!("https://{}/metrics", tailer.http_address), &["--cacert", &ca]);
    assert!(metrics.contains("ringcache_denials_total 2"), "{metrics}");

    let serve = site.guarded(site.serve_hdfs(&hdfs)).set("--tailer", &tailer.address);
    let server = serve.set("--tls-ca", &ca).set("--token-file", &node).start();
    wait_for("an answer that the tailer keeps fresh", || {
        assert_eq!(run_with(&server, &alice, &["cat", "/f"]).text(), "text");
        (server.metric("ringcache_metadata_hits_total") > 0).then_some(())
    });
    site.edit_credentials(|text| text.replace("admin = true", ""));
    wait_for("the watch to end", || server.log().contains("needs an admin").then_some(()));
}
