//! The S3 front end, request by request.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::symlink;

use ringcache_testkit::{Hdfs, S3, random_bytes, wait_for};

use super::with_s3;
use crate::site::{MIB, Site, assert_same};

#[test]
fn objects_of_any_size_are_read_whole_or_in_ranges_and_cached_for_every_interface() {
    let site = Site::new();
    let server = with_s3(site.serve()).start();
    let s3 = S3::of(&server);
    for length in [0, 1, MIB - 1, MIB, MIB + 1, 12 * MIB + 5] {
        let path = format!("/b/{length}");
        let content = site.file(&path, length);
        let reply = s3.get(&path);
        assert_eq!((reply.status, reply.header("content-length")), (200, &*length.to_string()));
        assert_same(&reply.body, &content);
        let fetched = server.origin_bytes();
        assert_same(&server.cat(&path), &content);
        assert_eq!(server.origin_bytes(), fetched, "S3 has cached it for the protocol");

        let beyond = s3.with(&["--range", &format!("{length}-")]).get(&path);
        beyond.assert_error(416, "InvalidRange");
        assert_eq!(beyond.header("content-range"), format!("bytes */{length}"));
    }
    let content = site.file("/b/f", 3 * MIB);
    let (first, last) = (MIB - 3, 2 * MIB + 2);
    let ranged = s3.with(&["--range", &format!("{first}-{last}")]);
    for reply in [ranged.get("/b/f"), ranged.with(&["--head"]).get("/b/f")] {
        assert_eq!(reply.status, 206);
        assert_eq!(reply.header("content-range"), format!("bytes {first}-{last}/{}", 3 * MIB));
        assert_eq!(reply.header("content-length"), (MIB + 6).to_string());
    }
    assert_same(&ranged.get("/b/f").body, &content[first..=last]);
    assert_same(&s3.get("/b/f?partNumber=1").body, &content);
    let typed = s3.get("/b/1?response-content-type=text%2Fcsv");
    assert_eq!(typed.header("content-type"), "text/csv");
}

#[test]
fn mistakes_get_s3s_own_errors() {
    let site = Site::new();
    site.file("/b/dir/f", 9);
    site.file("/loose", 9);
    let server = with_s3(site.serve()).start();
    let s3 = S3::of(&server);
    assert_eq!(s3.get("/").all("Name"), ["b"]);
    for key in ["missing", "dir", "dir/", "dir//f", "./dir/f", "../loose", "dir/f/", "%00", "%01"] {
        s3.get(&format!("/b/{key}")).assert_error(404, "NoSuchKey");
    }
    for prefix in ["missing/", "dir//", "../", "/", "dir/f/"] {
        assert_eq!(s3.get(&format!("/b?list-type=2&prefix={prefix}")).all("KeyCount"), ["0"]);
    }
    for (path, status, code) in [
        ("/missing/f", 404, "NoSuchBucket"),
        ("/loose", 404, "NoSuchBucket"),
        ("/missing?location", 404, "NoSuchBucket"),
        ("/../b/dir/f", 400, "InvalidBucketName"),
        ("/b/%ff", 400, "InvalidURI"),
        ("/b?max-keys=-1", 400, "InvalidArgument"),
        ("/b?encoding-type=rot13", 400, "InvalidArgument"),
        ("/b?list-type=2&continuation-token=zz", 400, "InvalidArgument"),
        ("/b/dir/f?versionId=7", 400, "InvalidArgument"),
        ("/b/dir/f?response-content-type=a%0D%0Ab", 400, "InvalidArgument"),
        ("/b/dir/f?partNumber=2", 416, "InvalidPartNumber"),
        ("/b/dir/f?acl", 501, "NotImplemented"),
    ] {
        s3.get(path).assert_error(status, code);
    }
    let upload = format!("@{}", site.local("/big").display());
    site.file("/big", 8 * MIB);
    for method in ["PUT", "POST", "DELETE"] {
        let write =
            s3.with(&["--request", method, "--data-binary", &upload, "--header", "Expect:"]);
        let message = write.get("/b/dir/f").assert_error(405, "MethodNotAllowed");
        assert!(message.contains("write to the origin"), "{message}");
    }
    let remote = site.serve().set("--s3", "0.0.0.0:0").switch("--allow-remote");
    remote.refusal().assert_fails(2, &["--s3", "--credentials"]);
}

#[test]
fn an_object_has_one_etag_that_outlasts_a_restart_and_no_overwrite() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    hdfs.write("/b/f", b"first");
    let modified_ms = hdfs.modified_ms("/b/f");
    let serve = with_s3(site.serve_hdfs(&hdfs));
    let etag = |s3: &S3| {
        let listed = s3.get("/b?list-type=2").all("ETag").concat();
        assert_eq!(s3.get("/b/f").header("etag"), listed);
        assert_eq!(s3.with(&["--head"]).get("/b/f").header("etag"), listed);
        assert!(listed.starts_with('"') && listed.ends_with("-1\""), "{listed}");
        listed
    };
    let first = etag(&S3::of(&serve.start()));
    let server = serve.start();
    let s3 = S3::of(&server);
    assert_eq!(etag(&s3), first);
    let given = |header: &str| s3.with(&["--header", &format!("{header}: {first}")]).get("/b/f");
    assert_eq!((given("If-None-Match").status, given("If-Match").status), (304, 200));

    let dated = |flags: &[&str]| s3.with(flags).get("/b/f").header("last-modified").to_owned();
    let ranged = ["--range", "0-1"];
    assert_eq!(dated(&ranged), dated(&[]));
    hdfs.set_times("/b/f", 1_000_000_000_000);
    assert_eq!(dated(&["--head"]), "Sun, 09 Sep 2001 01:46:40 GMT");
    hdfs.write("/b/f", b"newer");
    assert!(!dated(&ranged).contains(" 2001 "), "a new version has its own time");

    hdfs.write("/b/f", b"other");
    hdfs.set_times("/b/f", modified_ms);
    assert_ne!(etag(&s3), first);
    assert_eq!(given("If-None-Match").body, b"other");
    given("If-Match").assert_error(412, "PreconditionFailed");
}

#[test]
fn hdfs_is_listed_in_s3s_order_with_no_call_for_each_key() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let mut names: Vec<_> =
        (0..1100).flat_map(|it| [format!("a-{it}"), format!("é{it}")]).collect();
    names.extend(["a.b", "a0", "aé"].map(String::from));
    hdfs.create_empty("/b", &names);
    hdfs.write("/b/a/b", b"inside");
    names.push("a/b".into());
    names.sort();
    let server = with_s3(site.serve_hdfs(&hdfs)).start();
    let s3 = S3::of(&server);

    let (mut keys, mut token) = (Vec::new(), Some(String::new()));
    while let Some(last) = token {
        let page = s3.get(&format!("/b?list-type=2&max-keys=700&continuation-token={last}"));
        assert_eq!(page.all("ETag").len(), page.all("Key").len());
        keys.extend(page.all("Key"));
        token = page.all("NextContinuationToken").pop();
    }
    assert_eq!(keys, names);
    assert!(server.metric("ringcache_origin_calls_total") < 10);

    let page = s3.get("/b?delimiter=/&marker=a.b&max-keys=4");
    assert_eq!(page.all("Prefix"), ["", "a/"]);
    assert_eq!(page.all("Key"), ["a0", "aé", "é0"]);
    assert_eq!(page.all("NextMarker"), ["é0"]);
    assert_eq!(s3.get("/b?prefix=%C3%A9109&max-keys=2").all("Key"), ["é109", "é1090"]);
}

#[test]
fn a_file_that_changes_under_a_download_cuts_it_short() {
    let site = Site::new();
    let content = site.file("/b/f", 48 * MIB);
    let server = with_s3(site.serve()).start();
    let (mut download, mut received) = (begin_download(&server.s3_address()), vec![0; 1024]);
    download.read_exact(&mut received).unwrap();
    site.write("/b/f", &random_bytes(7, content.len()));
    // It may end with a reset.
    let _ = download.read_to_end(&mut received);
    let body = &received[received.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4..];
    assert!(body.len() < content.len());
    assert_same(body, &content[..body.len()]);
}

#[test]
fn clients_that_stop_reading_are_cut_off_and_too_many_are_refused() {
    let site = Site::new();
    let content = site.file("/b/f", 24 * MIB);
    let serve = with_s3(site.serve()).set("--memory", "16MiB").set("--max-connections", 24);
    let server = serve.start();
    let stalled: Vec<_> = (0..20).map(|_| begin_download(&server.s3_address())).collect();
    assert_same(&S3::of(&server).get("/b/f").body, &content);
    wait_for("a cut-off", || server.get("/metrics").1.contains("reason=\"slow\"").then_some(()));
    drop(stalled);

    let mut idle = Vec::new();
    let refusal = wait_for("a refusal", || {
        idle.extend((0..8).map(|_| TcpStream::connect(server.s3_address()).unwrap()));
        Some(S3::of(&server).get("/")).filter(|reply| reply.status != 200)
    });
    refusal.assert_error(503, "SlowDown");
}

fn begin_download(address: &str) -> TcpStream {
    let mut socket = TcpStream::connect(address).unwrap();
    socket.write_all(b"GET /b/f HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
    socket
}

#[test]
fn a_bucket_may_be_named_in_the_host_and_a_foreign_host_is_refused() {
    let site = Site::new();
    let staging = site.file("/staging/trips/p0", 7);
    let production = site.file("/trips/p0", 10);
    let serve = site.serve().also("--s3-domain", "example").also("--s3-domain", "s3.example");
    let server = with_s3(serve).start();
    let at = |host: &str| S3::of(&server).with(&["--header", &format!("Host: {host}")]);
    for host in ["localhost:7470", "S3.Example", "s3.example.:80", "[::1]:7470", "127.0.0.2"] {
        assert_same(&at(host).get("/trips/p0").body, &production);
    }
    for host in ["staging.localhost:7470", "staging.s3.example", "staging.example"] {
        assert_same(&at(host).get("/trips/p0").body, &staging);
        assert_eq!(at(host).get("/?list-type=2").all("Key"), ["trips/p0"]);
    }
    assert_same(&at("trips.localhost").get("/p0").body, &production);
    at("absent.localhost").get("/trips/p0").assert_error(404, "NoSuchBucket");
    for host in ["unrelated.test", "notlocalhost", "localhost.test", "trips.127.0.0.1"] {
        for path in ["/trips/p0", "/"] {
            assert!(at(host).get(path).assert_error(400, "InvalidRequest").contains("--s3-domain"));
        }
    }
}

#[test]
fn an_empty_directory_exists_and_links_in_a_loop_are_left_out() {
    let site = Site::new();
    for (name, other) in [("a", "../b"), ("b", "../a")] {
        site.file(&format!("/b/{name}/f"), 1);
        symlink(other, site.local(&format!("/b/{name}/other"))).unwrap();
        symlink("..", site.local(&format!("/b/{name}/up"))).unwrap();
    }
    std::fs::create_dir(site.local("/b/empty")).unwrap();
    let server = with_s3(site.serve()).start();
    let s3 = S3::of(&server);
    assert_eq!(s3.get("/b?list-type=2").all("Key"), ["a/f", "a/other/f", "b/f", "b/other/f"]);
    assert!(server.warm("/b").starts_with("warmed 4 files"));
    assert_eq!(s3.get("/b?list-type=2&delimiter=/&prefix=empty/").all("Key"), ["empty/"]);
    assert_eq!(["/b/empty/", "/b/empty"].map(|key| s3.get(key).status), [200, 404]);

    // Also one that holds only empty ones, however a client asks.
    std::fs::create_dir(site.local("/b/empty/deeper")).unwrap();
    for query in ["list-type=2&max-keys=1&prefix=empty/", "prefix=empty/", "prefix=empty"] {
        let page = s3.get(&format!("/b?{query}"));
        assert_eq!(page.all("Key"), ["empty/"], "{query}");
        assert_eq!(page.all("ETag"), [s3.with(&["--head"]).get("/b/empty/").header("etag")]);
    }
    assert_eq!(s3.get("/b?delimiter=/&prefix=empty/").all("Prefix"), ["empty/", "empty/deeper/"]);
    assert_eq!(s3.get("/b?prefix=empty/&marker=empty/").all("Key"), [""; 0]);
}

#[test]
fn every_error_says_its_cause_also_to_a_head() {
    let site = Site::new();
    site.file("/b/dir/f", 9);
    symlink("loop", site.local("/b/loop")).unwrap();
    let server = with_s3(site.serve()).start();
    let s3 = S3::of(&server);
    for (path, status, code, cause) in [
        ("/b/dir", 404, "NoSuchKey", "is a directory"),
        ("/b/dir/", 404, "NoSuchKey", "no file under it"),
        ("/b/dir/f/g", 404, "NoSuchKey", "not a directory"),
        ("/b/dir//f", 404, "NoSuchKey", "component"),
        ("/b/loop", 404, "NoSuchKey", "form a loop"),
        ("/b/%07%3C%C3%A9", 404, "NoSuchKey", "no such file"),
        ("/gone/f", 404, "NoSuchBucket", "no top-level directory \"gone\""),
        ("/../f", 400, "InvalidBucketName", "top-level directory"),
        ("/b/%ff", 400, "InvalidURI", "UTF-8"),
        (&format!("/b/{}", "k".repeat(1025)), 400, "KeyTooLongError", "1024 bytes"),
    ] {
        let reply = s3.get(path);
        let message = reply.assert_error(status, code);
        assert!(message.contains(cause), "{path}: {message}");
        assert_eq!(reply.all("RequestId"), [reply.header("x-amz-request-id")]);
        let head = s3.with(&["--head"]).get(path);
        assert_eq!((head.status, head.header("x-amz-error-code")), (status, code));
        assert!(head.header("x-amz-error-message").contains(cause), "{path}");
    }
    assert!(s3.get("/b?prefix=%07").assert_error(400, "InvalidArgument").contains("encoding-type"));
}
