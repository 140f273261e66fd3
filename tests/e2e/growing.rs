//! HDFS files that are still being written are passed through, up to their readable length.

use std::fs;

use ringcache_testkit::{FileOptions, Hdfs, Mounted, S3, random_bytes};

use crate::kerberos::{log_in, settings_with};
use crate::site::{MIB, Site, assert_same};

fn held_open() -> FileOptions<'static> {
    FileOptions { hold_open: true, block_size: Some(3 << 19), ..Default::default() }
}

#[test]
fn cat_gives_what_is_flushed_and_warm_goes_on_past_it() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let content = random_bytes(3, 2 * MIB);
    let server = site.serve_hdfs(&hdfs).start();
    hdfs.write_with("/new", &content, held_open());
    hdfs.write("/grown", &content[..MIB]);
    hdfs.write("/closed", b"closed");
    server.warm("/grown");
    hdfs.append_and_hold("/grown", &content[MIB..]);
    let report = server.warm("/");
    assert!(
        report.starts_with("warmed 1 file") && report.contains("2 still being written"),
        "{report}"
    );
    for path in ["/new", "/grown"] {
        let before = server.origin_bytes();
        assert_same(&server.cat(path), &content);
        assert_same(&server.cat(path), &content);
        assert_eq!(server.origin_bytes() - before, 2 * content.len() as u64);
        hdfs.close(path);
        assert_same(&server.cat(path), &content);
    }
}

#[test]
fn a_data_node_tells_the_length_at_each_protection_level() {
    for level in ["authentication", "integrity", "privacy"] {
        let (site, hdfs) = (Site::new(), Hdfs::kerberos_at(level));
        let settings = settings_with(&site, &hdfs, &["dfs.data.transfer.protection"], level);
        let server =
            log_in(site.serve(), &hdfs, "ringcache").env("HADOOP_CONF_DIR", settings).start();
        let content = random_bytes(1, 2 * MIB + 5);
        hdfs.write_with("/f", &content, held_open());
        assert_same(&server.run(&["cat", "/f", "--user", "ann"]).bytes(), &content);
        hdfs.close("/f");
    }
}

#[test]
fn s3_lists_what_it_serves_and_keeps_to_the_length_that_a_client_saw() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    hdfs.write_with("/b/log", b"so far", held_open());
    let server = site.serve_hdfs(&hdfs).set("--s3", "127.0.0.1:0").start();
    let s3 = S3::of(&server);
    let tag_of = |content: &str| {
        let (listing, head) = (s3.get("/b?list-type=2"), s3.with(&["--head"]).get("/b/log"));
        assert_eq!(listing.all("Size"), [content.len().to_string()]);
        assert_eq!(listing.all("Size"), [head.header("content-length")]);
        assert_eq!(listing.all("ETag"), [head.header("etag")]);
        assert_eq!(s3.get("/b/log").body, content.as_bytes());
        assert_eq!(s3.with(&["--range", "3-"]).get("/b/log").body, content.as_bytes()[3..]);
        head.header("etag").to_owned()
    };
    let first = tag_of("so far");
    let pinned = s3.with(&["--header", &format!("If-Match: {first}"), "--range", "-3"]);
    hdfs.append_and_hold("/b/log", b", so good");
    assert_ne!(tag_of("so far, so good"), first);
    assert_eq!(pinned.get("/b/log").body, b"far");
    hdfs.close("/b/log");
    assert_eq!(pinned.get("/b/log").header("etag"), first);
    hdfs.write("/b/log", b"another file");
    pinned.get("/b/log").assert_error(412, "PreconditionFailed");
}

#[test]
fn the_mount_shows_and_reads_the_flushed_length() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    hdfs.write_with("/log", b"one", held_open());
    let server = site.serve_hdfs(&hdfs).start();
    let flags = ["--allow-other=false", "--entry-timeout", "0s"];
    let Some(mounted) = Mounted::new(&server, &flags) else { return };
    for (more, all) in [("", "one"), (" two", "one two")] {
        hdfs.append_and_hold("/log", more.as_bytes());
        assert_eq!(fs::metadata(mounted.path("log")).unwrap().len(), all.len() as u64);
        assert_eq!(fs::read_to_string(mounted.path("log")).unwrap(), all);
    }
    hdfs.close("/log");
}
