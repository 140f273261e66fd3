//! Tokens, user ids, admins, and what strangers get.

use std::fs;
use std::io::Read;

use ringcache_client::Code;
use ringcache_protocol::{GetPrefixes, Header, Hello, Reply, Request, RequestId};
use ringcache_testkit::{Server, wait_for};
use serde_json::json;

use super::{audit_lines, connect, curl, run_with, silent_connection, token_in};
use crate::rules::serve_with;
use crate::site::{Site, assert_same, ringcache};

#[test]
fn a_token_is_one_user_and_an_engine_s_acts_for_those_it_names() {
    let site = Site::new();
    let bytes = site.file("/a/f", 300_000);
    let alice = site.token("alice", &["--read", "/a"]);
    let (bob, engine) =
        (site.token("bob", &[]), site.token("presto", &["--acts-for", "alice,eve"]));
    let server = site.guarded(site.serve()).start();

    assert_same(&run_with(&server, &alice, &["cat", "/a/f"]).bytes(), &bytes);
    assert_same(&run_with(&server, &engine, &["cat", "/a/f", "--user", "alice"]).bytes(), &bytes);
    for command in ["cat", "stat", "ls", "warm"] {
        let posing = run_with(&server, &bob, &[command, "/a/f", "--user", "alice"]);
        posing.assert_fails(1, &["\"bob\"", "may not act for \"alice\""]);
    }
    run_with(&server, &engine, &["cat", "/a/f", "--user", "bob"]).assert_fails(1, &["may not act"]);
    run_with(&server, &engine, &["cat", "/a/f", "--user", "eve"])
        .assert_fails(1, &["grant", "eve"]);

    server.run(&["cat", "/a/f", "--user", "alice"]).assert_fails(1, &["--token-file"]);
    let forged = format!("ringcache.alice.{}", "7".repeat(64));
    fs::write(&bob, &forged).unwrap();
    let refused = run_with(&server, &bob, &["status"]);
    refused.assert_fails(1, &["token", "unknown", "bob.token"]);
    let misplaced = run_with(&server, &forged, &["status"]);
    misplaced.assert_fails(1, &["token", "file"]);
    for text in [refused.stderr, misplaced.stderr, server.log()] {
        assert!(!text.contains(&forged) && !text.contains(&token_in(&alice)), "{text}");
    }
}

#[test]
fn the_unix_socket_goes_by_the_peer_s_user_id() {
    let site = Site::new();
    let bytes = site.file("/f", 1000);
    let (me, alice) =
        (ringcache_client::Options::default().user, site.token("alice", &["--read=/"]));
    let socket = site.named("socket");
    let _server = site.guarded(site.serve()).set("--socket", &socket).start();
    let local = |args: &[&str]| ringcache(&[args, &["--server", &socket]].concat());

    local(&["cat", "/f"]).assert_fails(1, &["grant", &me]);
    local(&["cat", "/f", "--user", "alice"]).assert_fails(1, &["by uid", "may not act"]);
    assert_same(&local(&["cat", "/f", "--token-file", &alice]).bytes(), &bytes);
    local(&["purge", "/f"]).text();

    site.edit_credentials(|text| format!("{text}\n[[local]]\nuser = {me:?}\nacts_for = \"*\"\n"));
    wait_for("the new entry", || {
        local(&["cat", "/f", "--user", "alice"]).code.filter(|it| *it == 0)
    });
    local(&["purge", "/f"]).assert_fails(1, &["needs an admin"]);
}

#[test]
fn only_an_admin_purges_or_learns_the_names_of_tables() {
    let site = Site::new();
    site.file("/w/payroll.db/t/f", 1000);
    let alice = site.token("alice", &["--read", "/w"]);
    let (engine, admin) =
        (site.token("presto", &["--acts-for=*"]), site.token("ops", &["--admin"]));
    let rules = json!({"allow": ["/w/payroll.db"], "deny": ["/w/payroll.db/tmp"]});
    let server = site.guarded(serve_with(&site, rules)).start();
    run_with(&server, &alice, &["warm", "/w"]).text();
    run_with(&server, &alice, &["cat", "/w/payroll.db/t/f"]).bytes();
    wait_for("advice", || run_with(&server, &admin, &["advise"]).code.filter(|it| *it == 0));

    for args in
        [&["purge", "/w/x"][..], &["rules", "show"], &["rules", "explain", "/w"], &["advise"]]
    {
        run_with(&server, &alice, args).assert_fails(1, &["needs an admin", "alice"]);
        let through_engine = run_with(&server, &engine, &[args, &["--user", "ops"]].concat());
        through_engine.assert_fails(1, &["needs an admin", "presto"]);
        run_with(&server, &admin, args).text();
    }
    let status = |token: &str| run_with(&server, token, &["status", "--json"]).text();
    assert!(status(&admin).contains("payroll") && !status(&alice).contains("payroll"));
    assert!(!prefixes(&server, &engine).is_empty() && prefixes(&server, &alice).is_empty());

    let get = |path, flags: &[&str]| curl(&format!("http://{}{path}", server.http_address), flags);
    let (admin, alice) = (token_in(&admin), token_in(&alice));
    for path in ["/", "/metrics"] {
        for flags in [&[][..], &["--oauth2-bearer", &alice]] {
            let page = get(path, flags);
            assert!(page.starts_with("HTTP/1.1 200") && !page.contains("payroll"), "{page}");
        }
        assert!(get(path, &["--oauth2-bearer", &admin]).contains("payroll"));
        assert!(get(path, &["--user", &format!("me:{admin}")]).contains("payroll"));
        assert!(get(path, &["--oauth2-bearer", &admin[1..]]).starts_with("HTTP/1.1 401"));
    }
    assert!(get("/login", &[]).contains("www-authenticate: Basic"));
    assert!(get("/login", &["--user", &format!("me:{alice}")]).starts_with("HTTP/1.1 401"));
    assert!(get("/login", &["--user", &format!("me:{admin}")]).starts_with("HTTP/1.1 303"));
    assert!(get("/ready", &[]).starts_with("HTTP/1.1 200"));
}

/// Sends a Hello and a request at once, and returns every reply until the server hangs up.
fn converse(server: &Server, token: &str, request: Request) -> Vec<Reply> {
    let mut frames = bytes::BytesMut::new();
    let hello = Hello { credentials: token.to_owned().into(), ..Hello::new("test") };
    Request::Hello(hello).encode(RequestId(1), &mut frames);
    request.encode(RequestId(2), &mut frames);
    let (mut socket, mut replies) = (silent_connection(&server.address), Vec::new());
    std::io::Write::write_all(&mut socket, &frames).unwrap();
    socket.shutdown(std::net::Shutdown::Write).unwrap();
    socket.read_to_end(&mut replies).unwrap();
    let mut replies = replies[..].into();
    std::iter::from_fn(|| Header::split_frame(&mut replies, 1 << 20).unwrap())
        .map(|(header, body)| Reply::decode(header.kind, body).unwrap())
        .collect()
}

fn prefixes(server: &Server, token_file: &str) -> Vec<String> {
    let asked = GetPrefixes { file_system: "file://".into(), known_tag: 0 };
    match converse(server, &token_in(token_file), Request::GetPrefixes(asked)).pop() {
        Some(Reply::Prefixes(prefixes)) => [prefixes.allow, prefixes.deny].concat(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn strangers_get_one_refusal_and_cannot_keep_users_out() {
    let site = Site::new();
    let bytes = site.file("/f", 1000);
    let alice = site.token("alice", &["--read", "/"]);
    let server = site.guarded(site.serve()).start();
    for (token, code) in [("", Code::Unauthenticated), (&"x".repeat(3000), Code::Malformed)] {
        let replies = converse(&server, token, Request::Status);
        assert!(matches!(&replies[..], [Reply::Failure(it)] if it.code == code), "{replies:?}");
    }

    let mut crowd: Vec<_> = (0..300).map(|_| silent_connection(&server.address)).collect();
    assert!(server.metric("ringcache_connections") <= 256);
    let read = wait_for("a user to get in", || {
        Some(run_with(&server, &alice, &["cat", "/f"])).filter(|read| read.code == Some(0))
    });
    assert_same(&read.stdout, &bytes);
    assert_eq!(crowd[0].read(&mut [0]).unwrap(), 0);
}

#[tokio::test]
async fn a_token_is_rotated_under_an_open_file_and_a_revoked_one_loses_its_handles() {
    let site = Site::new();
    let bytes = site.file("/f", 1000);
    let (alice, bob) = (site.token("alice", &["--read", "/"]), site.token("bob", &["--read", "/"]));
    let server = site.guarded(site.serve()).start();
    let of_alice = connect(&server, &alice).await.open("/f").await.unwrap();
    let of_bob = connect(&server, &bob).await.open("/f").await.unwrap();

    site.edit_credentials(|_| String::new());
    site.token("alice", &["--read", "/"]);
    let revoked = "ringcache_clients_cut_off_total{reason=\"revoked\"} 2";
    wait_for("both connections to end", || {
        server.get("/metrics").1.contains(revoked).then_some(())
    });
    assert_same(&of_alice.read_at(0, 1000).await.unwrap(), &bytes);
    assert_eq!(of_bob.read_at(0, 1000).await.unwrap_err().code(), Some(Code::Unauthenticated));
}

#[test]
fn the_audit_log_has_opens_denials_and_purges_and_may_be_renamed() {
    let site = Site::new();
    site.file("/a/new\nline", 10);
    let (alice, admin) = (site.token("alice", &["--read", "/a"]), site.token("ops", &["--admin"]));
    let (log, rotated) = (site.named("audit"), site.named("audit.1"));
    let server = site.guarded(site.serve()).set("--audit-log", &log).start();
    run_with(&server, &alice, &["cat", "/a/new\nline"]).bytes();
    wait_for("the first line", || audit_lines(&log).pop());
    fs::rename(&log, &rotated).unwrap();
    for (token, args) in [
        (&alice, ["ls", "/b"]),
        (&alice, ["cat", "/a/none"]),
        (&alice, ["purge", "/a"]),
        (&admin, ["purge", "/a"]),
    ] {
        run_with(&server, token, &args);
    }
    server.run(&["status"]);
    assert_eq!(server.metric("ringcache_denials_total"), 3);
    server.stop();

    let lines = [audit_lines(&rotated), audit_lines(&log)].concat();
    let told = lines.iter().map(|it| json!([it["action"], it["result"], it["caller"], it["path"]]));
    let expected = json!([
        ["open", "allowed", "alice", "/a/new\nline"],
        ["stat", "denied", "alice", "/b"],
        ["open", "failed", "alice", "/a/none"],
        ["purge", "denied", "alice", "/a"],
        ["purge", "allowed", "ops", "/a"],
        ["connect", "denied", null, null],
    ]);
    assert_eq!(json!(told.collect::<Vec<_>>()), expected);
    assert!(!json!(lines).to_string().contains(&token_in(&alice)));
}
