//! Taking rights away, by command and by accident.

use std::fs;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::process::Stdio;

use ringcache_client::Code;
use ringcache_testkit::faults::is_root;
use ringcache_testkit::{S3, command, wait_for};

use super::{connect, run_with};
use crate::site::{MIB, Site, ringcache};

#[tokio::test]
async fn a_broken_deleted_or_hanging_file_soon_grants_nothing() {
    let faults: [fn(&str); 3] = [
        |path| fs::write(path, "[[\n").unwrap(),
        |path| fs::remove_file(path).unwrap(),
        |path| {
            let pipe = format!("{path}.pipe");
            rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, 0o600.into()).unwrap();
            fs::rename(pipe, path).unwrap();
        },
    ];
    let mut nodes = Vec::new();
    for fault in faults {
        let site = Site::new();
        site.write("/b/f", b"bytes");
        let (token, path) = (site.token("alice", &["--read", "/"]), site.named("credentials"));
        let key = ringcache(&["token", "alice", "--s3", "--credentials", &path]).text();
        let serve = site.guarded(site.serve()).set("--socket", site.named("socket"));
        let server = serve.set("--s3", "127.0.0.1:0").start();
        let file = connect(&server, &token).await.open("/b/f").await.unwrap();
        assert_eq!(S3::of(&server).signed(&key).get("/b/f").body, b"bytes");
        fault(&path);
        nodes.push((server, site, token, key, file));
    }
    for (server, site, ..) in &nodes {
        wait_for("the alarm", || (server.metric("ringcache_secrets_healthy") == 0).then_some(()));
        let status = ringcache(&["status", "--server", &site.named("socket")]).text();
        assert!(status.contains("credentials file is unusable"), "{status}");
    }
    for (server, _, token, key, file) in &nodes {
        wait_for("the end of the grace", || {
            let status: serde_json::Value = serde_json::from_str(&server.get("/").1).unwrap();
            (status["credentials"]["expired"] == true).then_some(())
        });
        run_with(server, token, &["cat", "/b/f"]).assert_fails(1, &["missing or broken"]);
        S3::of(server).signed(key).get("/b/f").assert_error(403, "InvalidAccessKeyId");
        let cut_off = "ringcache_clients_cut_off_total{reason=\"revoked\"}";
        wait_for("its connection to end", || {
            server.get("/metrics").1.contains(cut_off).then_some(())
        });
        assert_eq!(file.read_at(0, 5).await.unwrap_err().code(), Some(Code::Unauthenticated));
    }
    let (server, site, ..) = &nodes[1];
    let token = site.token("alice", &["--read", "/"]);
    wait_for("the repair", || {
        run_with(server, &token, &["cat", "/b/f"]).code.filter(|it| *it == 0)
    });
}

#[test]
fn revoke_ends_a_user_s_tokens_and_keeps_the_file_s_owner_mode_and_link() {
    let site = Site::new();
    site.write("/f", b"bytes");
    let [alice, bob] = ["alice", "bob"].map(|user| site.token(user, &["--read", "/"]));
    let (link, real) = (site.named("credentials"), site.path("real"));
    fs::rename(&link, &real).unwrap();
    symlink(&real, &link).unwrap();
    fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
    if is_root() {
        chown(&real, Some(4321), Some(1234)).unwrap();
    }
    let access = || fs::metadata(&real).map(|it| (it.uid(), it.gid(), it.mode())).unwrap();
    let (before, server) = (access(), site.guarded(site.serve()).start());

    let revoke = || ringcache(&["token", "revoke", "alice", "--credentials", &link]);
    let said = revoke().text();
    assert!(said.starts_with("revoked token ") && said.contains("kept the [[grant]]"), "{said}");
    wait_for("the revocation", || {
        run_with(&server, &alice, &["cat", "/f"]).code.filter(|it| *it == 1)
    });
    assert_eq!(run_with(&server, &bob, &["cat", "/f"]).bytes(), b"bytes");
    assert_eq!((access(), fs::read_link(&link).unwrap()), (before, real.clone()));
    revoke().assert_fails(1, &["nothing was revoked"]);
}

#[test]
fn revoking_an_s3_key_ends_its_download() {
    let site = Site::new();
    site.write("/b/f", &vec![7; 48 * MIB]);
    let path = site.named("credentials");
    let key = ringcache(&["token", "alice", "--s3", "--read=/", "--credentials", &path]).text();
    let server = site.guarded(site.serve()).set("--s3", "127.0.0.1:0").start();
    let secret: Vec<_> = key.lines().filter_map(|line| Some(line.split_once('=')?.1)).collect();
    let mut curl = command("curl");
    curl.args([
        "-qs",
        "--noproxy",
        "*",
        "--aws-sigv4",
        "aws:amz:us-east-1:s3",
        "-u",
        &secret.join(":"),
    ]);
    curl.args([
        "-H",
        "x-amz-content-sha256: UNSIGNED-PAYLOAD",
        &format!("{}/b/f", S3::of(&server).url),
    ]);
    let mut download = curl.stdout(Stdio::piped()).spawn().unwrap();
    let mut first = [0];
    download.stdout.as_mut().unwrap().read_exact(&mut first).unwrap();
    assert_eq!(first, [7]);

    ringcache(&["token", "revoke", "alice", "--credentials", &path]).text();
    wait_for("the cut", || server.get("/metrics").1.contains("reason=\"revoked\"").then_some(()));
    let rest = download.wait_with_output().unwrap();
    assert!(!rest.status.success() && rest.stdout.len() < 48 * MIB - 1);
}

#[test]
fn revoke_cuts_out_only_the_entries_that_it_names() {
    let site = Site::new();
    let path = site.named("credentials");
    let revoke = |text: &str, args: &[&str]| {
        fs::write(&path, text).unwrap();
        let outcome = ringcache(&[&["token", "revoke", "--credentials", &path], args].concat());
        (outcome, fs::read_to_string(&path).unwrap())
    };
    let token = |digit: &str| format!("[[token]]\nuser = 'a'\nsha256 = '{}'\n", digit.repeat(64));
    let (old, new) = (token("a"), token("b"));
    let key = "  [[S3-Key]] # hers\r\n  User = ' a '\r\n  id = 'K'\r\n  secret = '''\r\nx'''\r\n";
    let (of_a, of_b) = ("{user='a', id='K', secret='x'}", "{user='b', id='L', secret='y'}");
    for (text, args, expected) in [
        (format!("# top\n{old}# next\n{new}"), &["a"][..], "# top\n# next\n".into()),
        (format!("{old}{new}"), &["--id", "AAAAAAAA"], new.clone()),
        (format!("{old}acts_for = [\n 'x',\n]\n{}", new.trim_end()), &["a"], String::new()),
        (format!("{key}{new}"), &["a", "--id", "K"], format!("   # hers\r\n{new}")),
        (format!("s3_key = [\n {of_a},\n {of_b},\n]"), &["a"], format!("s3_key = [\n {of_b},\n]")),
    ] {
        let (outcome, left) = revoke(&text, args);
        outcome.text();
        assert_eq!(left, expected, "{text}");
    }
    let said = revoke(&format!("{old}{}", new.replace("'a'", "'A'")), &["a"]).0.text();
    assert!(said.contains("kept token bbbbbbbb of \"A\""), "{said}");
    for (text, args, cause) in [
        (old.clone(), &["--id", "aaa"][..], "no such token"),
        (old.clone(), &["b", "--id", "aaaaaaaa"], "no such token"),
        (format!("{old}[["), &["a"], "line 4"),
        (format!("s3_key = {of_a}"), &["a"], "by hand"),
    ] {
        let (outcome, left) = revoke(&text, args);
        outcome.assert_fails(1, &[cause]);
        assert_eq!(left, text);
    }
}
