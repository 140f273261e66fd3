//! `warm` tells the truth.

use std::fs;
use std::os::unix::fs::FileExt;

use ringcache_engine::VOLUME_FILE;
use ringcache_testkit::Serve;

use crate::site::{MIB, Site};

/// It holds 52 MiB.
fn small(site: &Site) -> Serve {
    site.serve().set("--cache", site.cache("cache", "64MiB")).set("--memory", "8MiB")
}

#[test]
fn a_warm_up_of_a_full_and_hot_cache_stays_until_it_is_read() {
    for files in [10, 50] {
        let site = Site::new();
        site.file("/hot", 52 * MIB);
        (0..files).for_each(|number| drop(site.file(&format!("/new/{number}"), MIB)));
        let server = small(&site).start();
        (0..4).for_each(|_| drop(server.cat("/hot")));
        server.warm("/new");
        server.cat_range("/hot", 0, 20 * MIB as u64);
        server.cat_range("/hot", 0, 20 * MIB as u64);
        server.stop();

        let server = small(&site).start();
        (0..files).for_each(|number| drop(server.cat(&format!("/new/{number}"))));
        assert_eq!(server.origin_bytes(), 0, "of {files}");
    }
}

#[test]
fn a_warm_up_that_nobody_read_goes_before_pages_that_are_in_use() {
    let site = Site::new();
    for (path, size) in [("/hot", 12), ("/unread", 36), ("/new", 18)] {
        site.file(path, size * MIB);
    }
    let server = small(&site).start();
    ["/hot", "/unread"].iter().for_each(|path| drop(server.warm(path)));
    (0..3).for_each(|_| drop(server.cat("/hot")));
    server.warm("/new");
    let before = server.origin_bytes();
    server.cat("/hot");
    assert_eq!(server.origin_bytes(), before);
}

#[test]
fn files_that_cannot_fit_with_their_headers_and_gaps_are_refused_before_any_write() {
    for (files, bytes) in [(7000, 1000), (56, 900 << 10)] {
        let site = Site::new();
        (0..files).for_each(|number| drop(site.file(&format!("/t/{number}"), bytes)));
        let server = small(&site).start();
        server.run(&["warm", "/t"]).assert_fails(1, &["does not fit"]);
        assert_eq!(server.origin_bytes(), 0);
    }
}

#[test]
fn a_page_that_the_disk_has_lost_is_loaded_again() {
    let site = Site::new();
    let content = site.file("/f", 4 * MIB);
    let server = small(&site).start();
    server.warm("/f");
    server.stop();
    let path = site.path("cache").join(VOLUME_FILE);
    let block = fs::read(&path).unwrap().chunks(4096).position(|it| it == &content[MIB..][..4096]);
    let volume = fs::File::options().write(true).open(path).unwrap();
    volume.write_all_at(&[0; 4096], block.unwrap() as u64 * 4096).unwrap();

    let said = small(&site).start().warm("/f");
    assert!(said.contains("1.0 MiB loaded, 3.0 MiB already on disk"), "{said}");
}
