//! The main job against a real HDFS.

use std::io::Read;
use std::process::Stdio;

use ringcache_testkit::{FileOptions, Hdfs, random_bytes, wait_for};

use crate::reading::check_ends_of_files;
use crate::site::{MIB, Site, assert_same};

fn small_blocks() -> FileOptions<'static> {
    // No multiple of the page size, so that pages straddle blocks.
    FileOptions { block_size: Some(3 << 19), ..Default::default() }
}

#[test]
fn only_the_first_read_reaches_the_data_nodes_even_over_a_restart() {
    let (site, hdfs) = (Site::new(), Hdfs::exclusive());
    let content = random_bytes(1, 10 * MIB + 123);
    let length = content.len() as u64;
    hdfs.write_with("/f", &content, small_blocks());
    let serve = site.serve_hdfs(&hdfs);
    let server = serve.start();
    let at_first = hdfs.data_node_bytes_read();
    assert_same(&server.cat("/f"), &content);
    let after_cold = hdfs.data_node_bytes_read();
    assert!(after_cold - at_first >= length);

    assert_same(&server.cat("/f"), &content);
    server.stop();
    let server = serve.start();
    assert_same(&server.cat("/f"), &content);
    assert_eq!(hdfs.data_node_bytes_read(), after_cold);
    assert_eq!(server.read_bytes("disk"), length);
}

#[test]
fn erasure_coded_files_are_read_and_cached() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let server = site.serve_hdfs(&hdfs).start();
    let coded = FileOptions {
        ec_policy: Some("RS-3-2-1024k"),
        block_size: Some(2 << 20),
        ..Default::default()
    };
    // Less than a cell, and more than a block group.
    for (path, length) in [("/small", 1000), ("/large", 8 * MIB + 5)] {
        let content = random_bytes(2, length);
        hdfs.write_with(path, &content, coded);
        assert_same(&server.cat_range(path, length as u64 - 9, 99), &content[length - 9..]);
        assert_same(&server.cat(path), &content);
        let fetched = server.origin_bytes();
        assert_same(&server.cat(path), &content);
        assert_eq!(server.origin_bytes(), fetched);
    }
}

#[test]
fn odd_names_are_taken_literally() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let mut names = ["a b", "a%20b", "a+b", "100%", "день=東京", "what?#x", " padded "];
    names.sort();
    for name in names {
        hdfs.write(&format!("/d ir/{name}"), name.as_bytes());
    }
    let server = site.serve_hdfs(&hdfs).start();
    for name in names {
        assert_eq!(server.cat(&format!("/d ir/{name}")), name.as_bytes());
        assert_eq!(server.cat(&format!("{}/d ir/{name}", hdfs.uri())), name.as_bytes());
    }
    let listing = server.run(&["ls", "/d ir", "--json"]).json();
    let entries = listing.as_array().unwrap();
    let mut listed: Vec<_> = entries.iter().map(|entry| entry["name"].as_str().unwrap()).collect();
    listed.sort();
    assert_eq!(listed, names);
    assert!(server.warm(&hdfs.uri()).starts_with("warmed 7 files"));
}

#[tokio::test]
async fn the_end_of_a_file_is_the_same_cold_and_warm() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let make_file = |path: &str, length| {
        let content = random_bytes(length as u64, length);
        hdfs.write(path, &content);
        content
    };
    check_ends_of_files(site.serve_hdfs(&hdfs), make_file).await;
}

#[test]
fn a_read_goes_on_over_a_name_node_failover() {
    let (site, hdfs) = (Site::new(), Hdfs::exclusive());
    let content = random_bytes(4, 24 * MIB);
    hdfs.write_with("/f", &content, small_blocks());
    let server = site.serve_hdfs(&hdfs).start();
    let mut cat = server.command(&["cat", "/f"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut pipe = cat.stdout.take().unwrap();
    let mut bytes = vec![0; MIB];
    pipe.read_exact(&mut bytes).unwrap();

    hdfs.failover();
    assert!(server.origin_bytes() < content.len() as u64, "the read was already over");
    pipe.read_to_end(&mut bytes).unwrap();
    assert!(cat.wait().unwrap().success());
    assert_same(&bytes, &content);
    hdfs.write("/later", b"from the other NameNode");
    assert_eq!(server.cat("/later"), b"from the other NameNode");
}

#[test]
fn a_cached_file_is_still_denied_to_others_and_warm_goes_on_past_it() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let private = FileOptions { owner: Some("ann"), mode: Some(0o600), ..Default::default() };
    hdfs.write_with("/private", b"secret", private);
    hdfs.write("/public", b"open");
    let server = site.serve_hdfs(&hdfs).start();
    server.run(&["warm", "/private", "--user", "ann"]).bytes();
    assert_eq!(server.run(&["cat", "/private", "--user", "ann"]).bytes(), b"secret");
    let denied = server.run(&["cat", "/private", "--user", "bob"]);
    denied.assert_fails(1, &["/private", "denied"]);
    assert!(denied.stdout.is_empty());

    server.run(&["warm", "/", "--user", "bob"]).assert_fails(1, &["/private", "1 could not"]);
    assert_eq!(server.cat("/public"), b"open");
    assert_eq!(server.read_bytes("origin"), 0);
}

#[test]
fn files_behind_a_router_with_no_default_nameservice_are_cached() {
    let (site, hdfs) = (Site::new(), Hdfs::own(&[]));
    let content = random_bytes(1, 3 * MIB);
    hdfs.write("/f", &content);
    let server = site.serve().set("--origin", hdfs.start_router()).start();
    assert_same(&server.cat("/f"), &content);
    let after_cold = hdfs.data_node_bytes_read();
    wait_for("the pages on disk", || (server.metric("ringcache_disk_pages") == 3).then_some(()));
    assert_same(&server.cat("/f"), &content);
    assert_eq!(hdfs.data_node_bytes_read(), after_cold);
}

#[test]
fn a_cold_stream_asks_the_name_node_twice_and_once_for_each_32_mib() {
    let (site, hdfs) = (Site::new(), Hdfs::exclusive());
    let content = random_bytes(1, 64 * MIB);
    hdfs.write("/f", &content);
    let server = site.serve_hdfs(&hdfs).set("--memory", "1GiB").start();
    // Finds the active NameNode.
    server.run(&["ls", "/"]).bytes();
    let calls = || server.metric("ringcache_origin_calls_total");
    let before = calls();
    assert_same(&server.cat("/f"), &content);
    wait_for("the last check", || (calls() >= before + 4).then_some(()));
    assert_same(&server.cat("/f"), &content);
    assert_eq!(calls(), before + 4 + 1);
}
