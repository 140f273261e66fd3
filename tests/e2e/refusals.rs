//! Each mistake gets an error that names its cause, and harms nothing else.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::symlink;

use bytes::BytesMut;
use ringcache_protocol::{Code, Header, Hello, MAX_REPLY_BYTES, Reply, Request, RequestId};

use crate::site::{Site, entries, ringcache};

#[test]
fn bad_paths_are_named_and_the_server_serves_on() {
    let site = Site::new();
    let content = site.file("/dir/good", 100);
    fs::write(site.path("outside"), "secret").unwrap();
    symlink(site.path("outside"), site.local("/absolute")).unwrap();
    symlink("..", site.local("/up")).unwrap();
    let server = site.serve().start();
    let beside = format!("file://{}", site.path("outside").display());
    for (path, cause) in [
        ("/missing", "no such file"),
        ("/dir", "is a directory"),
        ("/dir/good/below", "not a directory"),
        ("dir/good", "absolute"),
        ("/../outside", ".."),
        ("/dir/../../outside", ".."),
        ("/absolute", "link"),
        ("/up/outside", "link"),
        (&beside, "origin"),
    ] {
        let outcome = server.run(&["cat", path]);
        outcome.assert_fails(1, &[path]);
        assert!(outcome.stderr.replace(path, "").contains(cause), "{path}: {}", outcome.stderr);
        assert!(outcome.stdout.is_empty());
    }
    for command in ["ls", "stat", "warm"] {
        server.run(&[command, "/missing"]).assert_fails(1, &["/missing"]);
        server.run(&[command, "/up"]).assert_fails(1, &["/up"]);
    }
    assert_eq!(server.cat("/dir/good"), content);
}

#[test]
fn a_malformed_frame_ends_only_its_own_connection() {
    let site = Site::new();
    let content = site.file("/f", 100);
    let server = site.serve().start();
    let open_kind = 2;
    for (body_bytes, body, cause) in [(3, &b"abc"[..], "inside a field"), (u32::MAX, b"", "limit")]
    {
        let mut frames = BytesMut::new();
        Request::Hello(Hello::new("test")).encode(RequestId(1), &mut frames);
        Header { body_bytes, kind: open_kind, id: RequestId(2) }.encode(&mut frames);
        frames.extend_from_slice(body);
        let mut socket = TcpStream::connect(&server.address).unwrap();
        socket.write_all(&frames).unwrap();
        let mut replies = Vec::new();
        socket.read_to_end(&mut replies).unwrap();

        let mut replies = BytesMut::from(&replies[..]);
        let frames =
            std::iter::from_fn(|| Header::split_frame(&mut replies, MAX_REPLY_BYTES).unwrap());
        let (header, body) = frames.last().expect("a reply");
        let Ok(Reply::Failure(failure)) = Reply::decode(header.kind, body) else { panic!() };
        assert!(failure.code == Code::Malformed && failure.message.contains(cause), "{failure}");
        assert_eq!(server.cat("/f"), content);
    }
}

#[test]
fn a_port_in_use_is_named() {
    let site = Site::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    for flag in ["--listen", "--http"] {
        site.serve().set(flag, &address).refusal().assert_fails(1, &[&address, "in use"]);
    }
}

#[test]
fn a_volume_held_by_another_server_is_left_to_it() {
    let site = Site::new();
    let content = site.file("/f", 5000);
    let server = site.serve().start();
    server.warm("/f");
    let directory = site.path("cache").display().to_string();
    site.serve().refusal().assert_fails(1, &[&directory, "another"]);
    assert_eq!(server.cat("/f"), content);
    assert_eq!(server.read_bytes("origin"), 0);
}

#[test]
fn too_little_disk_space_is_named_and_none_is_taken() {
    let site = Site::new();
    let space = rustix::fs::statvfs(site.origin()).unwrap();
    let too_much = (space.f_blocks * space.f_frsize + (1 << 30)).to_string();
    let serve = site.serve().set("--cache", site.cache("cache", &too_much));
    serve.refusal().assert_fails(1, &[&site.path("cache").display().to_string(), "free"]);
    site.serve().start().stop();
}

#[test]
fn files_that_the_server_did_not_create_are_never_overwritten() {
    let site = Site::new();
    let precious = "somebody's only copy\n".repeat(1000);
    fs::create_dir(site.path("cache")).unwrap();
    let bystander = site.path("cache/notes");
    fs::write(&bystander, &precious).unwrap();
    site.serve().start().stop();

    let its_own: Vec<_> = entries(&site.path("cache"));
    assert!(its_own.len() > 1);
    for path in its_own.iter().filter(|path| **path != bystander) {
        fs::write(path, &precious).unwrap();
    }
    site.serve().refusal().assert_fails(1, &[&site.path("cache").display().to_string()]);
    for path in its_own {
        assert!(fs::read_to_string(&path).unwrap() == precious, "{} changed", path.display());
    }

    let no_socket = tempfile::NamedTempFile::new().unwrap();
    fs::write(&no_socket, &precious).unwrap();
    let (serve, path) = (site.serve().set("--cache", site.cache("new", "64MiB")), no_socket.path());
    serve.set("--socket", path.display()).refusal().assert_fails(1, &[path.to_str().unwrap()]);
    assert!(fs::read_to_string(path).unwrap() == precious);
}

#[test]
fn a_client_command_says_why_it_has_no_server() {
    let directory = tempfile::tempdir().unwrap();
    let nowhere = directory.path().join("nowhere").display().to_string();
    ringcache(&["status", "--server", &nowhere]).assert_fails(1, &[&nowhere, "ringcache serve"]);
    ringcache(&["status", "--server", "no-port"]).assert_fails(2, &["HOST:PORT"]);

    let site = Site::new();
    let server = site.serve().start();
    let wrong_port = ringcache(&["status", "--server", &server.http_address]);
    wrong_port.assert_fails(1, &[&server.http_address]);
}
