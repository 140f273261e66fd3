//! What the cache directory holds, and what outlasts the process.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ringcache_client::Client;

use crate::site::{MIB, Site, assert_same, entries};

#[test]
fn what_was_warmed_survives_kill_9_whichever_io_reads_it() {
    let site = Site::new();
    let mut files = vec![("/t/large".to_owned(), site.file("/t/large", 20 * MIB + 1))];
    for number in 0..40 {
        let path = format!("/t/day={}/part-{number}", number % 3);
        files.push((path.clone(), site.file(&path, number * 1000)));
    }
    let total = files.iter().map(|(_, content)| content.len() as u64).sum::<u64>();
    for (writer, reader) in [("auto", "pread"), ("pread", "auto")] {
        let serve = site.serve().set("--cache", site.cache(writer, "128MiB"));
        let server = serve.clone().set("--io", writer).start();
        assert!(server.warm("/t").starts_with("warmed 41 files"));
        server.kill();

        // Nor does the number of cores matter.
        let server = serve.set("--io", reader).set("--cores", 1).start();
        files.iter().for_each(|(path, content)| assert_same(&server.cat(path), content));
        assert_eq!((server.origin_bytes(), server.read_bytes("disk")), (0, total));
        assert!(server.warm("/t").contains(" 0 B loaded"));
        assert!(reader != "pread" || server.status()["io"] == "pread");
    }
}

#[tokio::test]
async fn sigterm_ends_the_server_well_with_clients_connected_and_keeps_what_was_read() {
    let site = Site::new();
    let content = site.file("/f", 6 * MIB);
    let server = site.serve().start();
    let file = Client::connect(&server.address).await.unwrap().open("/f").await.unwrap();
    assert_same(&file.read_at(0, u64::MAX).await.unwrap(), &content);
    server.stop();
    let server = site.serve().start();
    assert_same(&server.cat("/f"), &content);
    assert_eq!(server.origin_bytes(), 0);
}

#[test]
fn a_purge_outlasts_kill_9_and_spares_a_neighbour_with_a_longer_name() {
    let site = Site::new();
    let (purged, kept) = (site.file("/t/a/f", 3 * MIB), site.file("/t/ab/f", 2 * MIB));
    let server = site.serve().start();
    server.warm("/t");
    assert!(!server.run(&["purge", "/t/a"]).text().starts_with("purged 0 B"));
    server.kill();

    let server = site.serve().start();
    assert_same(&server.cat("/t/ab/f"), &kept);
    assert_eq!(server.origin_bytes(), 0);
    assert_same(&server.cat("/t/a/f"), &purged);
    assert_eq!(server.origin_bytes(), purged.len() as u64);
    // What is cached after a purge is not covered by it.
    server.warm("/t/a");
    server.kill();
    assert!(site.serve().start().warm("/t").contains(" 0 B loaded"));
}

#[test]
fn a_purge_empties_memory_too() {
    let site = Site::new();
    let content = site.file("/f", 2 * MIB);
    let server = site.serve().start();
    server.cat("/f");
    server.run(&["purge", "/f"]).bytes();
    assert_same(&server.cat("/f"), &content);
    assert_eq!(server.origin_bytes(), 2 * content.len() as u64);
}

#[test]
fn several_cache_directories_share_a_file_in_any_order() {
    let site = Site::new();
    let content = site.file("/f", 40 * MIB);
    let serve = |[first, second]: [&str; 2]| {
        let serve = site.serve().set("--cache", site.cache(first, "64MiB"));
        serve.also("--cache", site.cache(second, "64MiB")).start()
    };
    let server = serve(["one", "two"]);
    server.warm("/f");
    let status = server.status();
    let pages = [0, 1].map(|disk| status["disks"][disk]["pages"].as_u64().unwrap());
    assert!(pages[0] > 0 && pages[1] > 0 && pages[0] + pages[1] == 40, "{pages:?}");
    server.stop();
    let server = serve(["two", "one"]);
    assert_same(&server.cat("/f"), &content);
    assert_eq!(server.origin_bytes(), 0);
}

fn file_bytes(path: &Path) -> u64 {
    let metadata = path.metadata().unwrap();
    if metadata.is_dir() {
        entries(path).iter().map(|entry| file_bytes(entry)).sum()
    } else {
        metadata.len().max(metadata.blocks() * 512)
    }
}

#[test]
fn the_smallest_cache_stays_within_its_size_under_churn() {
    let site = Site::new();
    let server = site.serve().set("--cache", site.cache("cache", "64MiB")).start();
    for number in 0..10 {
        let path = format!("/{number}");
        let content = site.file(&path, 14 * MIB);
        server.warm(&path);
        assert_same(&server.cat(&path), &content);
    }
    assert!(server.metric("ringcache_disk_written_bytes_total") >= 140 << 20);
    server.stop();
    let used = file_bytes(&site.path("cache"));
    assert!((32 << 20..=64 << 20).contains(&used), "{used} bytes");
}

#[test]
fn warm_says_when_the_data_cannot_fit() {
    let site = Site::new();
    let server = site.serve().set("--cache", site.cache("cache", "64MiB")).start();
    let sparse = |path, bytes| std::fs::File::create(site.local(path)).unwrap().set_len(bytes);
    sparse("/far-too-large", 1 << 30).unwrap();
    server.run(&["warm", "/far-too-large"]).assert_fails(1, &["does not fit", "--cache"]);
    assert_eq!(server.origin_bytes(), 0);

    // Only the two blocks that each small file takes tip them over.
    let capacity = server.status()["disks"][0]["capacity_bytes"].as_u64().unwrap();
    let small_files = ((64 << 20) - capacity) / 8192;
    (0..small_files).for_each(|number| site.write(&format!("/tight/{number}"), b"x"));
    sparse("/tight/large", capacity - small_files).unwrap();
    server.run(&["warm", "/tight"]).assert_fails(1, &["does not fit"]);
    assert_eq!(server.origin_bytes(), 0);
}
