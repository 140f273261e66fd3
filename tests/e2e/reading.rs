//! The right bytes from a directory origin.

use std::io::Read;
use std::process::Stdio;

use ringcache_client::{Buffer, ByteRange, Client};
use ringcache_testkit::{Outcome, Serve, command};

use crate::site::{MIB, PROGRAM, Site, assert_same};

pub const EDGE_PAGE: usize = 128 << 10;

/// Reads around the end of files of awkward lengths, cold, warm and from disk alone.
pub async fn check_ends_of_files(serve: Serve, make_file: impl Fn(&str, usize) -> Vec<u8>) {
    let serve = serve.set("--page-size", EDGE_PAGE);
    let mut cases = Vec::new();
    for length in [0, 1, EDGE_PAGE - 1, EDGE_PAGE, EDGE_PAGE + 1] {
        // A file for each offset, so that each is the first read of a cold file.
        for offset in [0, length.saturating_sub(1), length, length + 1, usize::MAX] {
            let path = format!("/edge-{}", cases.len());
            cases.push((make_file(&path, length), path, offset));
        }
    }
    let check = async |address: &str| {
        let client = Client::connect(address).await.unwrap();
        for (content, path, offset) in &cases {
            let file = client.open(path).await.unwrap();
            let rest = content.get(*offset..).unwrap_or_default();
            for length in [2, 0, 1, EDGE_PAGE, usize::MAX] {
                let bytes = file.read_at(*offset as u64, length as u64).await.unwrap();
                assert_same(&bytes, &rest[..length.min(rest.len())]);
            }
        }
    };
    let server = serve.start();
    check(&server.address).await;
    server.warm("/");
    check(&server.address).await;
    server.stop();
    let server = serve.start();
    check(&server.address).await;
    assert_eq!(server.origin_bytes(), 0);
}

#[tokio::test]
async fn the_end_of_a_file_is_the_same_cold_and_warm() {
    let site = Site::new();
    check_ends_of_files(site.serve(), |path, length| site.file(path, length)).await;
}

#[test]
fn a_second_read_costs_the_origin_nothing_and_the_metrics_say_so() {
    let site = Site::new();
    let content = site.file("/a/b", 5 * MIB + 17);
    let length = content.len() as u64;
    let server = site.serve().start();
    assert_eq!(server.get("/ready").0, 200);
    assert_same(&server.cat("/a/b"), &content);
    assert_eq!((server.origin_bytes(), server.read_bytes("origin")), (length, length));
    assert_same(&server.cat("/a/b"), &content);
    assert_eq!(server.origin_bytes(), length);
    assert_eq!(server.read_bytes("memory") + server.read_bytes("disk"), length);

    server.warm("/a");
    assert!(server.metric("ringcache_disk_written_bytes_total") >= length);
    assert!(server.metric("ringcache_origin_calls_total") >= 2);
    assert_eq!(server.metric("ringcache_checksum_failures_total"), 0);
    for histogram in ["ringcache_read_seconds", "ringcache_open_seconds"] {
        assert!(server.metric(&format!("{histogram}_bucket{{le=\"+Inf\"}}")) >= 2);
    }
}

#[test]
fn cat_cuts_its_range_at_the_end_of_the_file() {
    let site = Site::new();
    let content = site.file("/f", 3 * MIB);
    let server = site.serve().start();
    assert_same(&server.cat_range("/f", MIB as u64 - 5, 4099), &content[MIB - 5..][..4099]);
    assert_same(&server.cat_range("/f", 7, u64::MAX), &content[7..]);
    assert_same(&server.run(&["cat", "/f", "--offset", "2MiB"]).bytes(), &content[2 * MIB..]);
    for (offset, length) in [(0, 0), (3 << 20, 1), (u64::MAX, u64::MAX)] {
        assert_same(&server.cat_range("/f", offset, length), &[]);
    }
}

#[test]
fn cat_ends_quietly_when_its_reader_leaves_but_not_when_its_output_is_lost() {
    let site = Site::new();
    site.file("/f", 20 * MIB);
    let server = site.serve().start();
    let mut cat = server.command(&["cat", "/f"]);
    let mut running = cat.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    running.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let ended = running.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), &ended.stderr[..]), (Some(0), &b""[..]));

    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    Outcome::of(cat.stdout(full)).assert_fails(1, &["standard output", "space"]);
}

#[test]
fn a_file_larger_than_memory_and_disk_streams_through() {
    let site = Site::new();
    let content = site.file("/f", 150 * MIB + 1);
    let server = site.serve().set("--cache", site.cache("cache", "64MiB")).start();
    assert_same(&server.cat("/f"), &content);
    assert_same(&server.cat("/f"), &content);
}

#[tokio::test]
async fn many_ranges_from_many_tasks_share_one_connection() {
    let site = Site::new();
    let content = site.file("/f", 8 * MIB);
    let server = site.serve().start();
    let file = Client::connect(&server.address).await.unwrap().open("/f").await.unwrap();
    let reads = (0..400).map(async |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let ranges = [9, 5000, 300_000]
            .map(|most| ByteRange { offset: random.u64(..7 << 20), length: random.u64(..most) });
        let buffer = file.read_ranges(&ranges, Buffer::new()).await.unwrap();
        for (part, range) in buffer.parts().zip(ranges) {
            assert_same(part, &content[range.offset as usize..][..range.length as usize]);
        }
    });
    futures::future::join_all(reads).await;
}

#[test]
fn a_unix_socket_serves_after_an_address_that_does_not() {
    let (site, short_path) = (Site::new(), tempfile::tempdir().unwrap());
    let content = site.file("/f", 2 * MIB);
    let socket = short_path.path().join("s").display().to_string();
    let serve = site.serve().set("--socket", &socket);
    // The second start finds the socket that the first left behind.
    for address in [format!("unix:{socket}"), format!("{socket}.missing,{socket}")] {
        let server = serve.start();
        let cat = Outcome::of(command(PROGRAM).args(["cat", "/f", "--server", &address]));
        assert_same(&cat.bytes(), &content);
        server.kill();
    }
}
