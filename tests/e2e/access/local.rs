//! Without credentials: what another user of the server's host gets on each port.

use std::fs;
use std::io::Read;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use ringcache_testkit::faults::{is_root, skip};
use ringcache_testkit::{FileOptions, Hdfs, Mounted, Outcome, S3, Serve, Server, command};
use tempfile::TempDir;

use super::{curl, run_with};
use crate::kerberos::log_in;
use crate::rules::serve_with;
use crate::site::{PROGRAM, Site, ringcache};

const AS_NOBODY: [&str; 3] = ["--reuid", "nobody", "--clear-groups"];

/// The user `nobody`, with a directory and a copy of the program that it can reach.
struct Nobody(TempDir);

impl Nobody {
    fn new() -> Option<Self> {
        if !is_root() {
            skip("acting as another user takes root");
            return None;
        }
        let home = Self(TempDir::new_in("/tmp").unwrap());
        fs::set_permissions(home.0.path(), PermissionsExt::from_mode(0o777)).unwrap();
        // By another process, or one that this one forks meanwhile would keep the copy busy.
        Outcome::of(command("cp").args([PROGRAM, &home.path("ringcache")])).bytes();
        Some(home)
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn run(&self, args: &[&str]) -> Outcome {
        Outcome::of(command("setpriv").args(AS_NOBODY).arg(self.path("ringcache")).args(args))
    }

    fn ask(&self, server: &Server, args: &[&str]) -> Outcome {
        self.run(&[args, &["--server", &server.address]].concat())
    }

    fn get(&self, address: &str, path: &str) -> String {
        let curl = ["curl", "-qsSi", "--noproxy", "*", &format!("http://{address}{path}")];
        Outcome::of(command("setpriv").args(AS_NOBODY).args(curl)).text()
    }
}

#[test]
fn a_directory_and_the_names_in_it_are_for_the_server_s_user_and_root() {
    let (site, Some(nobody)) = (Site::new(), Nobody::new()) else { return };
    site.write("/w/payroll.db/t/f", b"secret");
    let (path, socket) = ("/w/payroll.db/t/f", nobody.path("socket"));
    let serve = serve_with(&site, serde_json::json!({"allow": ["/w/payroll.db"]}));
    let server = serve.set("--socket", &socket).set("--s3", "127.0.0.1:0").start();
    assert_eq!(server.run(&["cat", path, "--user", "nobody"]).bytes(), b"secret");
    assert_eq!(S3::of(&server).get(path).body, b"secret");
    server.warm("/w");

    let mapped = server.address.replace("127.0.0.1", "[::ffff:127.0.0.1]");
    for address in [&server.address, &mapped, &socket] {
        let run =
            |args: &[&str]| nobody.run(&[args, &["--server", address, "--user=root"]].concat());
        for verb in ["cat", "stat", "ls", "warm"] {
            run(&[verb, path]).assert_fails(1, &["nobody", "its own user and root"]);
        }
        for args in [&["purge", "/w"][..], &["rules", "show"], &["advise"]] {
            run(args).assert_fails(1, &["needs an admin"]);
        }
        assert!(!run(&["status", "--json"]).text().contains("payroll"));
    }
    for path in [path, "/w?list-type=2", "/"] {
        assert!(nobody.get(&server.s3_address(), path).starts_with("HTTP/1.1 403"), "{path}");
    }
    for path in ["/", "/metrics"] {
        let page = nobody.get(&server.http_address, path);
        assert!(page.starts_with("HTTP/1.1 200") && !page.contains("payroll"), "{page}");
        assert!(server.get(path).1.contains("payroll"));
    }

    let Some(mounted) = Mounted::new(&server, &["--user", "nobody"]) else { return };
    assert_eq!(mounted.shell("root", &format!("cat .{path}")).text(), "secret");
    for script in [&format!("cat .{path}"), "ls w", "ls"] {
        let outcome = mounted.shell("nobody", script);
        assert!(outcome.stdout.is_empty() && outcome.stderr.contains("Permission denied"));
    }
}

#[test]
fn a_page_under_a_foreign_name_is_refused() {
    let site = Site::new();
    let server = site.serve().start();
    let get = |path, host| {
        curl(&format!("http://{}{path}", server.http_address), &["-H", &format!("Host: {host}")])
    };
    for path in ["/", "/metrics", "/ui/advice"] {
        for host in ["evil.example:7461", "localhost.evil.example", "127.0.0.1.evil.example"] {
            assert!(get(path, host).starts_with("HTTP/1.1 403"), "{host}{path}");
        }
    }
    for (path, host) in [("/", "LocalHost:9"), ("/", "[::1]:7461"), ("/ready", "node.example")] {
        assert!(get(path, host).starts_with("HTTP/1.1 200"), "{host}{path}");
    }
}

#[test]
fn simple_hdfs_takes_any_name_but_its_events_are_for_admins() {
    let (site, hdfs, Some(nobody)) = (Site::new(), Hdfs::shared(), Nobody::new()) else { return };
    let private = FileOptions { owner: Some("ann"), mode: Some(0o600), ..Default::default() };
    hdfs.write_with("/f", b"hers", private);
    let server = site.serve_hdfs(&hdfs).also("--origin", site.origin().display()).start();
    assert_eq!(nobody.ask(&server, &["cat", "/f", "--user", "ann"]).bytes(), b"hers");
    nobody.ask(&server, &["cat", "/f"]).assert_fails(1, &["user=nobody"]);
    let directory = format!("file://{}", site.origin().display());
    nobody.ask(&server, &["ls", &directory]).assert_fails(1, &["its own user and root"]);

    let tailer = (Serve::tailer(PROGRAM).set("--origin", hdfs.uri()))
        .set("--user", hdfs.superuser())
        .env("HADOOP_CONF_DIR", hdfs.conf_dir())
        .start();
    nobody.run(&["watch", "/", "--tailer", &tailer.address]).assert_fails(1, &["needs an admin"]);
}

#[test]
fn in_front_of_kerberos_a_user_is_only_itself() {
    let (site, hdfs, Some(nobody)) = (Site::new(), Hdfs::kerberos(), Nobody::new()) else { return };
    for user in ["ann", "nobody"] {
        let private = FileOptions { owner: Some(user), mode: Some(0o600), ..Default::default() };
        hdfs.write_with(&format!("/b/{user}"), user.as_bytes(), private);
    }
    let serve = log_in(site.serve(), &hdfs, "ringcache").set("--s3", "127.0.0.1:0");
    let server = serve.set("--s3-user", "ann").start();
    assert_eq!(server.run(&["cat", "/b/ann", "--user", "ann"]).bytes(), b"ann");
    assert_eq!(S3::of(&server).get("/b/ann").body, b"ann");
    assert_eq!(nobody.ask(&server, &["cat", "/b/nobody"]).bytes(), b"nobody");
    nobody.ask(&server, &["cat", "/b/ann", "--user", "ann"]).assert_fails(1, &["only as itself"]);
    assert!(nobody.get(&server.s3_address(), "/b/nobody").starts_with("HTTP/1.1 200"));
    assert!(nobody.get(&server.s3_address(), "/b/ann").starts_with("HTTP/1.1 403"));
}

#[test]
fn in_front_of_kerberos_a_user_id_needs_no_token() {
    let (site, hdfs, Some(nobody)) = (Site::new(), Hdfs::kerberos(), Nobody::new()) else { return };
    for user in ["ann", "nobody"] {
        let private = FileOptions { owner: Some(user), mode: Some(0o600), ..Default::default() };
        hdfs.write_with(&format!("/{user}"), user.as_bytes(), private);
    }
    site.write("/f", b"granted");
    let granted = format!("file://{}/f", site.origin().display());
    let admin = site.token("ops", &["--admin", "--acts-for", "*"]);
    site.edit_credentials(|text| {
        format!(
            "{text}[[grant]]\nuser = '*'\nread = ['{granted}']\n\
             [[local]]\nuser = 'nobody'\nadmin = true\nacts_for = ['*']\n"
        )
    });
    let plain = log_in(site.serve(), &hdfs, "ringcache").unset("--allow-unauthenticated");
    let plain = plain.also("--origin", site.origin().display());
    let guarded = site.guarded(plain.clone());
    let closed = guarded.clone().start();
    nobody.ask(&closed, &["cat", "/nobody"]).assert_fails(1, &["a token is required"]);
    closed.stop();
    for (serve, has_credentials) in [(plain, false), (guarded.switch("--local-logins"), true)] {
        let server = serve.start();
        if has_credentials {
            assert_eq!(run_with(&server, &admin, &["cat", "/ann", "--user=ann"]).bytes(), b"ann");
        }
        assert_eq!(nobody.ask(&server, &["cat", "/nobody"]).bytes(), b"nobody");
        nobody.ask(&server, &["cat", "/ann"]).assert_fails(1, &["user=nobody"]);
        nobody.ask(&server, &["cat", "/ann", "--user=ann"]).assert_fails(1, &["nobody"]);
        let status = run_with(&server, &admin, &["status", "--json"]).json();
        assert_eq!(status["unidentified"]["users"][0]["user"], "ann");
        let seen = nobody.ask(&server, &["status", "--json"]).json();
        assert_eq!(seen["unidentified"], serde_json::json!({"refusals": 1, "users": []}));

        // The port gives nothing else, and nothing to a proxy that root runs.
        nobody.ask(&server, &["cat", &granted]).assert_fails(1, &["nobody"]);
        nobody.ask(&server, &["purge", "/"]).assert_fails(1, &["needs an admin"]);
        let advice = if has_credentials { "a token is required" } else { "Unix socket" };
        let refused = server.run(&["cat", "/ann", "--user=ann"]);
        assert!(refused.stdout.is_empty() && refused.stderr.contains(advice), "{}", refused.stderr);
        server.stop();
    }
}

#[test]
fn a_token_is_not_shown_to_a_port_that_another_user_holds() {
    let (site, Some(nobody)) = (Site::new(), Nobody::new()) else { return };
    let token = site.token("alice", &[]);
    let server = (Serve::new(nobody.path("ringcache")).set("--origin", nobody.path("")))
        .set("--cache", format!("{}:64MiB", nobody.path("cache")))
        .through(&[&["setpriv"], &AS_NOBODY[..]].concat())
        .start();
    run_with(&server, &token, &["status"]).assert_fails(1, &["not sent", "--server-user"]);
    run_with(&server, &token, &["status", "--server-user", "nobody"]).text();
    nobody.ask(&server, &["ls", "/"]).text();

    // One that has not accepted yet, so that no process holds the connection's other end.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    std::os::unix::fs::fchown(&listener, Some(4321), None).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let refused = ringcache(&["status", "--token-file", &token, "--server", &address]);
    refused.assert_fails(1, &["uid 4321"]);
    assert_eq!(listener.accept().unwrap().0.read(&mut [0]).unwrap(), 0);
}

#[test]
fn another_user_reads_through_shared_memory_but_finds_nobody_elses() {
    let Some(nobody) = Nobody::new() else { return };
    let (site, hdfs, shared) = (Site::new(), Hdfs::shared(), TempDir::new_in("/dev/shm").unwrap());
    fs::set_permissions(shared.path(), PermissionsExt::from_mode(0o755)).unwrap();
    let content = ringcache_testkit::random_bytes(1, 40 << 20);
    hdfs.write("/f", &content);
    let serve = site.serve_hdfs(&hdfs).set("--shared-memory", shared.path().display());
    serve.clone().switch("--share-arena").start().kill();
    let server = serve.start();
    let [own] = &crate::site::entries(shared.path())[..] else { panic!("a killed node's is left") };
    let own = shared.path().join(own);

    assert!(nobody.ask(&server, &["cat", "/f"]).bytes() == content);
    assert!(server.status()["shared_memory"]["sent_bytes"].as_u64() > Some(0));

    // Root's reader stalls with its window full, and is then killed.
    let mut cat = command(PROGRAM);
    cat.args(["cat", "/f", "--server", &server.address]).stdout(std::process::Stdio::piped());
    let mut reader = cat.spawn().unwrap();
    let maps = format!("/proc/{}/maps", reader.id());
    let window = ringcache_testkit::wait_for("its window", || {
        let maps = fs::read_to_string(&maps).unwrap();
        let line = maps.lines().find(|it| it.contains(own.to_str().unwrap()))?;
        Some(line[line.find("/dev/shm")?..].strip_suffix(" (deleted)")?.to_owned())
    });
    for (program, path) in [("ls", own.to_str().unwrap()), ("cat", &window), ("cat", &maps)] {
        let outcome = Outcome::of(command("setpriv").args(AS_NOBODY).args([program, path]));
        assert!(outcome.code != Some(0) && outcome.stdout.is_empty(), "{program} {path}");
    }
    reader.kill().unwrap();
    reader.wait().unwrap();
    ringcache_testkit::wait_for("its window to come back", || {
        (server.status()["shared_memory"]["windows"] == 0).then_some(())
    });
    server.stop();
    assert!(crate::site::entries(shared.path()).is_empty());
}
