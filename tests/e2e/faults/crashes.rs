//! A full cache that churns.

use std::cell::Cell;
use std::time::Duration;

use futures::future::join_all;
use ringcache_client::{Client, Source};
use ringcache_protocol::Code;
use ringcache_testkit::random_bytes;

use super::{CHECKSUM_FAILURES, PAGE, pages_on, small};
use crate::site::{MIB, Site, assert_same};

const KILLS: u64 = 3;

#[tokio::test]
async fn kill_9_under_churn_leaves_right_bytes_and_mostly_hits() {
    let site = Site::new();
    let content = site.file("/f", 48 * MIB);
    let (serve, pages) = (small(&site), content.len() / PAGE);
    let mut server = serve.start();
    let capacity = server.status()["disks"][0]["capacity_bytes"].as_u64().unwrap() as usize / PAGE;
    for round in 0..=KILLS {
        let file = Client::connect(&server.address).await.unwrap().open("/f").await.unwrap();
        let read = async |page: usize, bytes: usize| {
            let read = file.read_at((page * PAGE) as u64, bytes as u64).await.unwrap();
            assert_same(&read, &content[page * PAGE..][..bytes]);
            read.sources().get(Source::Origin) == 0
        };
        if round > 0 {
            let (recovered, mut hits) = (pages_on(&server, 0), 0);
            for page in 0..pages {
                hits += usize::from(read(page, 5000).await);
            }
            // Only the regions that were being reclaimed or written may be missing.
            assert!(
                hits >= capacity * 9 / 10,
                "{hits} hits of {recovered} recovered of {capacity}"
            );
            assert_eq!(server.metric(CHECKSUM_FAILURES), 0);
        }
        if round == KILLS {
            break;
        }

        let warmed = Cell::new(0);
        let churn = join_all((0..4).map(async |task| {
            let mut random = fastrand::Rng::with_seed(4 * round + task);
            loop {
                // A full cache refuses pages that are read once, but not those that are warmed.
                let offset = (random.usize(..pages) * PAGE) as u64;
                let loaded = match file.warm(offset, 8 * PAGE as u64).await {
                    // The other tasks can push its pages out again.
                    Err(error) if error.code() == Some(Code::DiskUnavailable) => 0,
                    warmed => warmed.unwrap().loaded_bytes,
                };
                warmed.update(|bytes| bytes + loaded as usize);
                read(random.usize(..pages), PAGE).await;
            }
        }));
        let enough = async {
            while warmed.get() < if round == 0 { 36 * MIB } else { 10 * MIB } {
                tokio::time::sleep(Duration::from_millis(3)).await;
            }
            server.kill();
        };
        tokio::select! {
            _ = churn => unreachable!("the churn has no end"),
            () = enough => server = serve.start(),
        }
    }
}

#[test]
fn a_new_version_that_admission_refuses_still_ends_the_old_one() {
    let site = Site::new();
    let serve = small(&site);
    let server = serve.start();
    for filler in ["/a", "/b", "/c"] {
        site.file(filler, 14 * MIB);
        server.warm(filler);
    }
    site.file("/f", PAGE);
    server.warm("/f");
    let (pages, fetched) = (pages_on(&server, 0), server.origin_bytes());

    let new = random_bytes(2, PAGE);
    site.write("/f", &new);
    assert_same(&server.cat_range("/f", 70_001, 99), &new[70_001..70_100]);
    assert_eq!(server.origin_bytes() - fetched, 99, "admission took the page");
    assert_eq!(pages_on(&server, 0), pages - 1);
    // Perhaps before the disk has heard that the old page is dead.
    server.kill();
    assert_same(&serve.start().cat("/f"), &new);
}
