//! Against a real KDC, and an HDFS that demands Kerberos.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use ringcache_testkit::faults::Relay;
use ringcache_testkit::{FileOptions, Hdfs, Serve, random_bytes, wait_for};

use crate::site::{MIB, PROGRAM, Site, assert_same};

pub fn log_in(serve: Serve, hdfs: &Hdfs, name: &str) -> Serve {
    serve
        .set("--origin", hdfs.uri())
        .env("HADOOP_CONF_DIR", hdfs.conf_dir())
        .env("KRB5_CONFIG", hdfs.kdc_file("krb5.conf"))
        .set("--keytab", hdfs.kdc_file(&format!("{name}.keytab")).display())
        .switch("--allow-unauthenticated")
}

/// A copy of the cluster's settings, with these set to `value`.
pub fn settings_with(site: &Site, hdfs: &Hdfs, keys: &[&str], value: &str) -> PathBuf {
    let (directory, conf) = (site.path(keys[0]), hdfs.conf_dir().display().to_string());
    let property = |key| format!(r#"<property name="{key}" value="{value}"/>"#);
    let changes: String = keys.iter().map(property).collect();
    let text = format!(
        r#"<configuration><include href="{conf}/core-site.xml"/><include href="{conf}/hdfs-site.xml"/>
           {changes}</configuration>"#
    );
    fs::create_dir_all(&directory).unwrap();
    fs::write(directory.join("core-site.xml"), text).unwrap();
    directory
}

#[test]
fn data_listings_and_the_edit_log_are_read_at_each_protection_level() {
    for level in ["authentication", "integrity", "privacy"] {
        let (site, hdfs) = (Site::new(), Hdfs::kerberos_at(level));
        let content = random_bytes(1, 2 * MIB + 5);
        let private = FileOptions { owner: Some("ann"), mode: Some(0o600), ..Default::default() };
        hdfs.write_with("/f", &content, private);
        let settings = settings_with(
            &site,
            &hdfs,
            &["hadoop.rpc.protection", "dfs.data.transfer.protection"],
            level,
        );
        let start =
            |serve, name| log_in(serve, &hdfs, name).env("HADOOP_CONF_DIR", &settings).start();
        let tailer = start(Serve::tailer(PROGRAM), "hdfs");
        let trusting = site.serve().set("--tailer", &tailer.address).set("--max-staleness", "1h");
        let server = start(trusting, "ringcache");
        let cat = |user| server.run(&["cat", "/f", "--user", user]);

        assert_same(&cat("ann").bytes(), &content);
        cat("bob").assert_fails(1, &["denied", "user=bob"]);
        assert!(server.run(&["ls", "/", "--user", "bob"]).text().contains("ann"));
        wait_for("an answer that the tailer keeps fresh", || {
            cat("ann").bytes();
            (server.metric("ringcache_metadata_hits_total") > 0).then_some(())
        });
        hdfs.chown("/f", "bob");
        wait_for("the change of owner", || (cat("ann").code == Some(1)).then_some(()));
        assert_same(&cat("bob").bytes(), &content);
    }
}

#[test]
fn reads_go_on_past_a_tickets_expiry_and_a_new_key() {
    const TICKET_SECONDS: u32 = 4;
    let (site, hdfs) = (Site::new(), Hdfs::kerberos());
    hdfs.add_principal("brief/localhost", TICKET_SECONDS);
    let server = log_in(site.serve(), &hdfs, "brief").start();
    // A new user needs new connections, and those need a ticket that is still good.
    let read_as = |user: &str| {
        let path = format!("/{user}-{}", fastrand::u32(..));
        hdfs.write(&path, user.as_bytes());
        assert_eq!(server.run(&["cat", &path, "--user", user]).bytes(), user.as_bytes());
    };
    read_as("ann");
    hdfs.add_principal("brief/localhost", TICKET_SECONDS);
    std::thread::sleep(Duration::from_secs(u64::from(TICKET_SECONDS) + 1));
    read_as("ann");
    read_as("bob");
}

#[test]
fn a_wrong_keytab_or_principal_stops_the_start_and_is_named() {
    let (site, hdfs) = (Site::new(), Hdfs::kerberos());
    let serve = log_in(site.serve(), &hdfs, "ringcache");
    let (stale, junk) = (site.path("stale.keytab"), site.path("junk.keytab"));
    fs::copy(hdfs.add_principal("rekeyed", 60), &stale).unwrap();
    hdfs.add_principal("rekeyed", 60);
    fs::write(&junk, "not a keytab").unwrap();
    for keytab in [stale, junk, site.path("absent.keytab")] {
        let keytab = keytab.to_str().unwrap();
        serve.clone().set("--keytab", keytab).refusal().assert_fails(1, &["Kerberos", keytab]);
    }
    let stranger = serve.clone().set("--principal", "mallory/localhost");
    stranger.refusal().assert_fails(1, &["mallory/localhost", "ringcache.keytab has no such key"]);
    let no_tickets = serve.clone().unset("--keytab").env("KRB5CCNAME", site.path("none"));
    no_tickets.refusal().assert_fails(1, &["--keytab", "kinit"]);
    serve.clone().env("HADOOP_CONF_DIR", "").refusal().assert_fails(2, &["HADOOP_CONF_DIR"]);
    let named = serve.set("--principal", "ringcache/localhost@RINGCACHE.TEST").start();
    named.run(&["ls", "/"]).bytes();
}

#[test]
fn what_the_cluster_refuses_or_lacks_is_named() {
    let (site, hdfs) = (Site::new(), Hdfs::kerberos());
    hdfs.write("/f", b"f");
    hdfs.encryption_zone("/zone");
    hdfs.write("/zone/f", b"encrypted");
    let server = log_in(site.serve(), &hdfs, "alice").start();
    let cat = |path, user| server.run(&["cat", path, "--user", user]);
    cat("/f", "bob").assert_fails(1, &["alice", "impersonate bob", "hadoop.proxyuser"]);
    assert_eq!(cat("/f", "alice").bytes(), b"f");
    cat("/zone/f", "alice").assert_fails(1, &["encryption zone"]);
    drop(server);

    log_in(Serve::tailer(PROGRAM), &hdfs, "alice").refusal().assert_fails(1, &["superuser"]);
    for (key, value, cause) in [
        ("hadoop.rpc.protection", "privacy", "offers authentication"),
        ("dfs.namenode.kerberos.principal", "nn/_HOST@RINGCACHE.TEST", "it is hdfs/localhost"),
        ("dfs.namenode.kerberos.principal.pattern", "nn/*@*", "it is hdfs/localhost"),
    ] {
        let serve = log_in(site.serve(), &hdfs, "ringcache");
        let server =
            serve.env("HADOOP_CONF_DIR", settings_with(&site, &hdfs, &[key], value)).start();
        server.run(&["cat", "/f"]).assert_fails(1, &[key, cause]);
    }
    let strict = settings_with(&site, &hdfs, &["dfs.data.transfer.protection"], "privacy");
    let serve = log_in(site.serve(), &hdfs, "ringcache").set("--origin-deadline", "5s");
    let server = serve.env("HADOOP_CONF_DIR", strict).start();
    server.run(&["cat", "/f"]).assert_fails(1, &["offers the protection", "auth-conf"]);
    drop(server);
    let unaware = site.serve().set("--origin", hdfs.uri()).start();
    unaware.run(&["cat", "/f"]).assert_fails(1, &["wants Kerberos", "HADOOP_CONF_DIR"]);
}

#[test]
fn a_node_starts_while_the_kdc_is_down_and_needs_it_only_for_tickets() {
    let (site, hdfs) = (Site::new(), Hdfs::kerberos());
    hdfs.write("/f", b"f");
    let settings = fs::read_to_string(hdfs.kdc_file("krb5.conf")).unwrap();
    let kdc = settings.lines().find_map(|line| line.trim().strip_prefix("kdc = ")).unwrap();
    let link = Relay::to(kdc);
    fs::write(site.path("krb5.conf"), settings.replace(kdc, &link.address.to_string())).unwrap();
    link.cut();
    let serve = log_in(site.serve(), &hdfs, "ringcache").env("KRB5_CONFIG", site.path("krb5.conf"));
    let server = serve.start();
    server.run(&["cat", "/f"]).assert_fails(1, &["KDC", "RINGCACHE.TEST"]);
    link.mend();
    assert_eq!(server.cat("/f"), b"f");
    link.cut();
    hdfs.write("/g", b"g");
    assert_eq!(server.run(&["cat", "/g", "--user", "ann"]).bytes(), b"g");
}
