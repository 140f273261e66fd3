//! Flags and the TOML file.

use std::fs;

use ringcache_testkit::{Serve, command};

use crate::site::{PROGRAM, Site};

fn with_config(site: &Site, serve: Serve, text: &str) -> Serve {
    fs::write(site.path("ringcache.toml"), text).unwrap();
    serve.set("--config", site.path("ringcache.toml").display())
}

#[test]
fn the_file_sets_everything_and_a_flag_wins() {
    let (site, other) = (Site::new(), Site::new());
    let (content, other_content) = (site.file("/f", 10), other.file("/f", 20));
    let text = format!(
        "origin = [{:?}]\ncache = [{:?}]\nnode-id = \"from-file\"\npage-size = \"256KiB\"\n",
        site.origin(),
        site.cache("cache", "64MiB"),
    );
    // As Notepad saves it.
    let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let serve = with_config(&site, Serve::new(PROGRAM), &text);
    let server = serve.start();
    assert_eq!(server.status()["node_id"], "from-file");
    assert_eq!(server.cat("/f"), content);
    server.stop();

    let server =
        serve.set("--node-id", "from-flag").set("--origin", other.origin().display()).start();
    let status = server.status();
    assert_eq!(status["node_id"], "from-flag");
    assert_eq!(status["page_bytes"], 256 << 10);
    assert_eq!(server.cat("/f"), other_content);
}

#[test]
fn mistakes_in_settings_are_wrong_usage() {
    let site = Site::new();
    for (text, cause) in [("memroy = \"1GiB\"", "memroy"), ("\n\ncores = ", "line 3")] {
        with_config(&site, site.serve(), text)
            .refusal()
            .assert_fails(2, &["ringcache.toml", cause]);
    }
    for flag in ["--origin", "--cache"] {
        site.serve().unset(flag).refusal().assert_fails(2, &[flag]);
    }
    let no_size = site.path("cache").display().to_string();
    site.serve().set("--cache", no_size).refusal().assert_fails(2, &["DIR:SIZE"]);
    site.serve().set("--page-size", "3MiB").refusal().assert_fails(2, &["page"]);
}

#[test]
fn listening_beyond_loopback_needs_a_flag() {
    // In a network namespace of its own, "all interfaces" is reachable from nowhere.
    let isolated = ["unshare", "--map-root-user", "--net"];
    let works = command("unshare").args(&isolated[1..]).arg("true").status();
    if !works.is_ok_and(|status| status.success()) {
        assert!(std::env::var_os("CI").is_none(), "CI must be able to make a network namespace");
        return eprintln!("skipped: this user cannot make a network namespace");
    }
    let site = Site::new();
    let serve = site.serve().through(&isolated);
    for flag in ["--listen", "--http"] {
        serve.clone().set(flag, "0.0.0.0:0").refusal().assert_fails(2, &["--allow-remote"]);
    }
    let open = serve.set("--listen", "0.0.0.0:0").set("--http", "0.0.0.0:0");
    assert!(open.clone().switch("--allow-remote").start().address.starts_with("0.0.0.0:"));
    std::fs::write(site.path("credentials"), "").unwrap();
    let guarded = open.set("--credentials", site.path("credentials").display()).start();
    assert!(guarded.log().contains("has no TLS"));
}
