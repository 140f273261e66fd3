//! The credentials file, and ZooKeeper's secret.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use ringcache_testkit::{ZooKeeper, wait_for};
use serde_json::json;

use super::{run_with, token_in};
use crate::rules::write_rules;
use crate::site::{Site, ringcache};

const SECRET: &str = "hunter2hunter2";

#[test]
fn a_mistake_is_named_by_its_line_and_never_quoted() {
    let site = Site::new();
    let key = "[[s3_key]]\nuser = \"a\"\nid = \"K\"\n";
    for (text, cause) in [
        (format!("{key}secret = {SECRET}"), "line 4"),
        (format!("{key}secret = \"{SECRET}"), "line 4"),
        (format!("{key}secret = \"{SECRET}\\q\""), "line 4"),
        (format!("{key}{SECRET} = \"x\""), "line 4: [[s3_key]] takes user, id, secret"),
        (format!("{key}secret = [\"{SECRET}\"]"), "line 4: secret needs text"),
        (format!("{key}secret = \"{SECRET}\"\n{key}secret = \"x\""), "line 7: id repeats"),
        (format!("\n{SECRET}"), "line 2"),
        (format!("[{SECRET}]"), "line 1: expected [[token]]"),
        (format!("[[token]]\nuser = \"a\"\nsha256 = \"{SECRET}\""), "line 3: sha256 must be"),
        (format!("[[local]]\nuser = \"a\"\nadmin = \"{SECRET}\""), "line 3: admin must be true"),
        ("[[grant]]\nuser = \"a\"\nread = [\"/a/*\"]".into(), "line 3: read takes absolute"),
        (key.into(), "line 1: secret is missing"),
    ] {
        fs::write(site.path("credentials"), &text).unwrap();
        let refusal = site.guarded(site.serve()).refusal();
        refusal.assert_fails(2, &["credentials", cause]);
        assert!(!refusal.stderr.contains(SECRET), "{}", refusal.stderr);
        ringcache(&["token", "a", "--credentials", &site.named("credentials")])
            .assert_fails(1, &[cause]);
        assert_eq!(fs::read_to_string(site.path("credentials")).unwrap(), text);
    }
}

#[test]
fn files_work_as_editors_save_them_and_a_broken_one_is_reported_until_it_is_mended() {
    let site = Site::new();
    site.file("/f", 10);
    let alice = site.token("alice", &["--read", "/"]);
    let saved = fs::read_to_string(site.path("credentials")).unwrap();
    assert!(!saved.contains(&token_in(&alice)));
    assert_eq!(site.path("credentials").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    site.edit_credentials(|text| {
        let text =
            text.replace("[[token]]\nuser = \"alice\"", "# hers\n[[Token]]\n USER=' alice '");
        format!("\u{feff}{}", text.trim_end().replace('\n', " \r\n"))
    });
    let bob = site.token("bob", &["--read", "/"]);
    fs::write(&alice, format!("\u{feff} {} \r\n\r\n", token_in(&alice))).unwrap();
    let server = site.guarded(site.serve()).start();
    run_with(&server, &bob, &["cat", "/f"]).bytes();
    run_with(&server, &alice, &["cat", "/f"]).bytes();

    site.edit_credentials(|text| text + "[[token");
    wait_for("the alarm", || (server.metric("ringcache_secrets_healthy") == 0).then_some(()));
    assert!(server.get("/").1.contains("the server's log says why"));
    site.edit_credentials(|_| saved);
    wait_for("the repair", || (server.metric("ringcache_secrets_healthy") == 1).then_some(()));
    run_with(&server, &bob, &["cat", "/f"]).assert_fails(1, &["revoked"]);
}

#[test]
fn rules_in_zookeeper_are_closed_to_those_without_its_secret() {
    let (site, zookeeper) = (Site::new(), ZooKeeper::start());
    let (secret, other) = (site.named("zk"), site.named("other"));
    fs::write(&secret, format!("ringcache:{SECRET}\n")).unwrap();
    fs::write(&other, "ringcache:guess\n").unwrap();
    write_rules(&site, json!({"deny": ["/a"]}));
    let (file, node) =
        (site.named("rules.json"), |path| format!("zk://{}{path}", zookeeper.address()));
    let rules = |args: &[&str], secret: Option<&str>| {
        let flag = secret.map(|file| format!("--zk-secret-file={file}"));
        ringcache(&[&["rules"], args, flag.as_deref().as_slice()].concat())
    };
    rules(&["push", &file, &node("/older")], None).text();
    for path in ["/older", "/ringcache/rules/new"] {
        rules(&["push", &file, &node(path)], Some(&secret)).text();
        assert!(rules(&["show", &node(path)], Some(&secret)).text().contains("/a"));
        for stranger in [None, Some(&*other)] {
            rules(&["show", &node(path)], stranger).assert_fails(1, &["--zk-secret-file"]);
            rules(&["push", &file, &node(path)], stranger).assert_fails(1, &["--zk-secret-file"]);
        }
    }
    rules(&["push", &file, &node("/ringcache/rules/beside")], None).assert_fails(1, &["refuses"]);

    let serve = site.serve().set("--rules", node("/ringcache/rules/new"));
    let status = serve.set("--zk-secret-file", &secret).start().status();
    assert!(status["rules"]["summary"].to_string().contains("1 denied"), "{status}");
    assert!(!status.to_string().contains(SECRET));

    rules(&["push", &file, &node("/open")], None).text();
    let (admin, serve) =
        (site.token("ops", &["--admin"]), site.serve().set("--rules", node("/open")));
    site.guarded(serve.clone()).refusal().assert_fails(2, &["--zk-secret-file"]);
    let serve = serve.set("--zk-secret-file", &secret);
    let status = run_with(&site.guarded(serve.clone()).start(), &admin, &["status"]).text();
    assert!(status.contains("open to everyone") && !status.contains("1 denied"), "{status}");
    let server = serve.start();
    assert!(server.run(&["status"]).text().contains("1 denied"));
    wait_for("the set to be closed", || {
        rules(&["show", &node("/open")], None).code.filter(|it| *it == 1)
    });
    rules(&["push", &file, &node("/open")], None).assert_fails(1, &["--zk-secret-file"]);
}
