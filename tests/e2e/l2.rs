//! Nodes that share a real MinIO bucket.

use std::net::TcpListener;

use ringcache_testkit::faults::Relay;
use ringcache_testkit::{FileOptions, Hdfs, Minio, Serve, Server, random_bytes, wait_for};

use crate::site::{MIB, Site, assert_same};

/// A node with an empty cache.
fn node(site: &Site, minio: &Minio, serve: Serve) -> Serve {
    minio
        .reach(serve)
        .set("--cache", site.cache(&format!("cache-{}", fastrand::u64(..)), "128MiB"))
        .set("--l2", minio.uri())
        .set("--l2-deadline", "60s")
}

/// The objects, less the index that purges use.
fn pages(minio: &Minio) -> Vec<String> {
    minio.paths().into_iter().filter(|path| !path.contains("/v1/names/")).collect()
}

fn reads(server: &Server, result: &str) -> u64 {
    server.metric(&format!("ringcache_l2_reads_total{{result=\"{result}\"}}"))
}

fn uploads(server: &Server, result: &str) -> u64 {
    server.metric(&format!("ringcache_l2_uploads_total{{result=\"{result}\"}}"))
}

#[test]
fn a_cold_node_reads_a_warmed_table_without_the_data_nodes_and_only_with_permission() {
    let (site, hdfs, minio) = (Site::new(), Hdfs::exclusive(), Minio::shared());
    // More than may wait for upload at once.
    let files = [("/t/a", 40 * MIB + 7), ("/t/b", 1), ("/t/empty", 0)];
    let files = files.map(|(path, length)| (path, random_bytes(length as u64, length)));
    let private = FileOptions { owner: Some("ann"), mode: Some(0o600), ..Default::default() };
    files.iter().for_each(|(path, content)| hdfs.write_with(path, content, private));
    let total = files.iter().map(|(_, content)| content.len() as u64).sum::<u64>();
    let first = node(&site, &minio, site.serve_hdfs(&hdfs)).start();
    first.run(&["warm", "/t", "--user", "ann"]).bytes();
    assert_eq!((first.origin_bytes(), uploads(&first, "stored")), (total, 42));
    first.kill();

    let before = hdfs.data_node_bytes_read();
    let second = node(&site, &minio, site.serve_hdfs(&hdfs)).start();
    second.run(&["cat", "/t/b", "--user", "bob"]).assert_fails(1, &["denied"]);
    for (path, content) in &files {
        assert_same(&second.run(&["cat", path, "--user", "ann"]).bytes(), content);
    }
    assert_eq!(hdfs.data_node_bytes_read(), before);
    assert_eq!((second.read_bytes("l2"), second.origin_bytes()), (total, 0));
    assert_eq!(uploads(&second, "stored"), 0);

    hdfs.write("/t/b", b"n");
    assert_eq!(second.cat("/t/b"), b"n");
}

#[test]
fn damaged_and_missing_objects_are_read_from_the_origin_and_put_right() {
    let (site, minio) = (Site::new(), Minio::shared());
    let content = site.file("/f", 5 * MIB);
    let first = node(&site, &minio, site.serve()).start();
    assert_same(&first.cat("/f"), &content);
    wait_for("the uploads", || (uploads(&first, "stored") == 5).then_some(()));
    let paths = pages(&minio);
    let sound: Vec<_> = paths.iter().map(|path| minio.get(path)).collect();
    let mut flipped = sound[0].clone();
    flipped[MIB / 2] ^= 1;
    minio.put(&paths[0], &flipped);
    minio.put(&paths[1], &sound[1][..1000]);
    minio.put(&paths[2], &sound[4]);
    minio.delete(&paths[3]);

    let second = node(&site, &minio, site.serve()).start();
    assert_same(&second.cat("/f"), &content);
    assert_eq!(["hit", "damaged", "miss"].map(|result| reads(&second, result)), [1, 3, 1]);
    assert_eq!((second.read_bytes("l2"), second.read_bytes("origin")), (1 << 20, 4 << 20));
    wait_for("the repairs", || (uploads(&second, "stored") == 4).then_some(()));
    assert!(paths.iter().map(|path| minio.get(path)).eq(sound.iter().cloned()));

    // A warm-up also replaces what a lifecycle rule has taken, though the disk has it.
    minio.delete(&paths[3]);
    first.warm("/f");
    assert_same(&minio.get(&paths[3]), &sound[3]);
}

#[test]
fn a_silent_bucket_is_soon_passed_over() {
    let (site, minio) = (Site::new(), Minio::shared());
    let content = site.file("/f", 48 * MIB);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = node(&site, &minio, site.serve())
        .env("AWS_ENDPOINT_URL", format!("http://{}", silent.local_addr().unwrap()))
        .set("--l2-deadline", "100ms")
        .start();
    assert_same(&server.cat("/f"), &content);
    assert!(reads(&server, "failed") >= 3 && reads(&server, "skipped") > 0);
    assert_eq!(server.metric("ringcache_l2_healthy{direction=\"read\"}"), 0);
    server.warm("/f");
    let ended = || uploads(&server, "failed") + uploads(&server, "dropped");
    wait_for("every upload to be given up", || (ended() >= 48).then_some(()));
    assert!(uploads(&server, "dropped") > 0);
    assert!(server.log().contains("did not answer within 100ms"));
}

#[test]
fn a_bucket_that_was_down_is_used_again() {
    let (site, minio) = (Site::new(), Minio::shared());
    let (content, link) = (site.file("/f", 4 * MIB), Relay::to(minio.address()));
    let endpoint = format!("http://{}", link.address);
    let server = node(&site, &minio, site.serve()).env("AWS_ENDPOINT_URL", endpoint).start();
    link.cut();
    server.warm("/f");
    assert_same(&server.cat("/f"), &content);
    link.mend();
    wait_for("the bucket to be filled", || {
        server.warm("/f");
        std::thread::sleep(std::time::Duration::from_millis(500));
        (pages(&minio).len() == 4).then_some(())
    });
    assert_eq!(server.metric("ringcache_l2_healthy"), 2);
}

#[test]
fn what_is_never_cached_reaches_neither_the_disk_nor_the_bucket() {
    let (site, hdfs, minio) = (Site::new(), Hdfs::shared(), Minio::shared());
    hdfs.write("/denied/f", b"denied");
    hdfs.write_with("/open", b"open", FileOptions { hold_open: true, ..Default::default() });
    hdfs.encryption_zone("/zone");
    hdfs.write("/zone/f", b"encrypted");
    std::fs::write(site.path("rules.json"), r#"{"deny": ["/denied"]}"#).unwrap();
    let serve = site.serve_hdfs(&hdfs).set("--rules", site.path("rules.json").display());
    let server = node(&site, &minio, serve).start();
    assert_eq!(server.cat("/denied/f"), b"denied");
    assert_eq!(server.cat("/open"), b"open");
    server.run(&["warm", "/open"]).assert_fails(1, &["being written"]);
    for command in ["cat", "warm"] {
        server.run(&[command, "/zone/f"]).assert_fails(1, &["encryption zone"]);
    }
    server.run(&["warm", "/denied/f"]);
    assert_eq!(server.metric("ringcache_l2_reads_total"), 0);
    assert_eq!(
        server.metric("ringcache_disk_pages") + server.metric("ringcache_memory_tier_bytes"),
        0
    );

    hdfs.close("/open");
    server.warm("/open");
    server.stop();
    assert!(matches!(&pages(&minio)[..], [only] if only.ends_with("/0-4")));
}
