//! A purge leaves no byte of its files on the volume or in L2, and says what it did not do.

use std::fs;

use ringcache_testkit::faults::Relay;
use ringcache_testkit::{FileOptions, Hdfs, Minio, random_bytes};
use serde_json::json;

use crate::rules::{is_cached, write_rules};
use crate::site::{MIB, Site};

/// Whether any block of `content` is on the volume.
fn remains(site: &Site, content: &[u8]) -> bool {
    let volume = fs::read(site.path("cache/ringcache.volume")).unwrap();
    let starts: std::collections::HashSet<_> = content.chunks(4096).map(|it| &it[..16]).collect();
    volume.chunks(4096).any(|block| starts.contains(&block[..16]))
}

#[test]
fn every_copy_is_overwritten_also_those_that_died_before_a_restart() {
    let site = Site::new();
    let serve = site.serve().set("--cache", site.cache("cache", "64MiB"));
    let (older, kept) = (site.file("/t/f", 3 * MIB), site.file("/kept", 2 * MIB));
    let server = serve.start();
    server.warm("/");
    let newer = site.file("/t/f", 2 * MIB);
    server.warm("/t");
    server.stop();
    fs::remove_dir_all(site.local("/t")).unwrap();
    assert!(remains(&site, &older) && remains(&site, &newer));

    let server = serve.start();
    assert_eq!(
        server.run(&["purge", "/t"]).text(),
        "purged 2.0 MiB from disk and 0 B from memory\n"
    );
    server.kill();
    assert!(!remains(&site, &older) && !remains(&site, &newer));
    let server = serve.start();
    assert!(server.cat("/kept") == kept && server.origin_bytes() == 0);
    assert!(server.run(&["purge", "/t"]).text().contains("nothing that is cached matches /t"));
    assert_eq!(server.run(&["purge", "/t", "--json"]).json()["matched"], false);
}

#[test]
fn a_purge_by_the_new_name_finds_renamed_files_or_says_that_it_could_not_look() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let [deep, single] = [1, 2].map(|seed| random_bytes(seed, 8192));
    hdfs.write("/old/day/f", &deep);
    hdfs.write("/single", &single);
    hdfs.write_with("/closed/f", b"x", FileOptions { owner: Some("ann"), ..Default::default() });
    hdfs.chmod("/closed", 0o700);
    let server = site.serve_hdfs(&hdfs).set("--cache", site.cache("cache", "64MiB")).start();
    ["/old", "/single"].iter().for_each(|path| drop(server.warm(path)));
    hdfs.rename("/old", "/new");
    hdfs.rename("/single", "/moved");
    for (path, content) in [("/new", &deep), ("/moved", &single)] {
        assert_eq!(server.run(&["purge", path, "--json"]).json()["disk_bytes"], 8192);
        assert!(!remains(&site, content), "{path}");
    }
    server.run(&["purge", "/closed", "--user", "bob"]).assert_fails(0, &["may remain", "denied"]);
}

#[tokio::test]
async fn a_handle_from_before_a_purge_puts_nothing_back() {
    let site = Site::new();
    let content = site.file("/t/f", 8 * MIB);
    let server = site.serve().set("--cache", site.cache("cache", "64MiB")).start();
    let client = ringcache_client::Client::connect(&server.address).await.unwrap();
    let file = client.open("/t/f").await.unwrap();
    let read = async {
        for offset in (0..content.len()).step_by(MIB).cycle().take(24) {
            let bytes = file.read_at(offset as u64, MIB as _).await.unwrap();
            assert!(bytes[..] == content[offset..offset + MIB]);
        }
    };
    tokio::join!(read, async { client.purge("/t").await.unwrap() });
    assert_eq!(server.metric("ringcache_memory_tier_bytes"), 0);
    drop((file, client));
    server.stop();
    assert!(!remains(&site, &content));
}

#[test]
fn l2_loses_what_any_node_uploaded_and_never_gets_what_has_a_ttl() {
    let (site, minio) = (Site::new(), Minio::shared());
    let link = Relay::to(minio.address());
    let rules = write_rules(&site, json!({"allow": ["/", {"prefix": "/brief", "ttl": "1h"}]}));
    let node = |cache| {
        let serve = minio.reach(site.serve()).set("--cache", site.cache(cache, "64MiB"));
        let serve = serve.env("AWS_ENDPOINT_URL", format!("http://{}", link.address));
        serve.set("--l2", minio.uri()).set("--l2-deadline", "60s").set("--rules", &rules).start()
    };
    for (path, length) in [("/t/f", 2 * MIB), ("/tt/f", 7), ("/brief/f", 9)] {
        site.file(path, length);
    }
    let first = node("first");
    first.warm("/");
    assert!(is_cached(&first, "/brief/f"));
    site.file("/t/f", 5);
    first.warm("/t");
    first.stop();
    fs::remove_dir_all(site.local("/t")).unwrap();

    let second = node("second");
    link.cut();
    second.run(&["purge", "/t"]).assert_fails(1, &["may remain in L2"]);
    link.mend();
    assert_eq!(second.run(&["purge", "/t", "--json"]).json()["l2_objects"], 3);
    let left = minio.paths();
    assert!(matches!(&left[..], [page, _entry] if page.ends_with("/0-7")), "{left:?}");
}
