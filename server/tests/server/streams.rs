//! What streams cost the origin.

use futures::future::join_all;
use ringcache_client::Client;
use ringcache_protocol::{ByteRange, Source};

use crate::origin::content;
use crate::{PAGE, until, with_node};

const MIB: u64 = 1 << 20;

async fn pages_on_disk(client: &Client) -> u64 {
    client.status().await.unwrap().disks[0].pages
}

#[test]
fn neighbouring_ranges_of_a_vectored_read_are_one_run() {
    with_node(&[], async |bench, client| {
        let file = client.open(&format!("/{}", 100 * PAGE)).await.unwrap();
        file.warm(12 * PAGE, PAGE).await.unwrap();
        bench.origin.take_reads();
        let starts =
            [10 * PAGE, 10 * PAGE + 999, 11 * PAGE + 5, 12 * PAGE, 13 * PAGE, 15 * PAGE - 9];
        let ranges = starts.map(|offset| ByteRange { offset, length: 99 });
        let buffer = file.read_ranges(&ranges, Default::default()).await.unwrap();
        assert!(*buffer == starts.map(|start| content(start..start + 99)).concat());
        let mut runs = bench.origin.take_reads();
        runs.sort_by_key(|run| run.start);
        assert_eq!(runs, [10 * PAGE..12 * PAGE, 13 * PAGE..16 * PAGE]);
    });
}

#[test]
fn more_streams_than_memory_holds_fetch_each_byte_once() {
    // With no writes to spend, the disk takes none of their pages.
    with_node(&["--write-budget", "1KiB"], async |bench, client| {
        let lengths = (0..400).map(|number| 3 * PAGE - number);
        let files =
            join_all(lengths.map(async |it| client.open(&format!("/{it}")).await.unwrap())).await;
        let mut read_bytes = 0;
        for offset in (0..3 * PAGE).step_by(PAGE as usize / 2) {
            for file in &files {
                let bytes = file.read_at(offset, PAGE / 2).await.unwrap();
                assert!(*bytes == content(offset..offset + bytes.len() as u64));
                read_bytes += bytes.len() as u64;
            }
        }
        assert!(
            bench.origin.fetched_bytes() * 100 <= read_bytes * 102,
            "{}",
            bench.origin.fetched_bytes()
        );
    });
}

#[test]
fn a_stream_is_confirmed_once_for_each_32_mib_and_at_its_close() {
    with_node(&["--memory", "512MiB"], async |bench, client| {
        bench.origin.demand_confirmations();
        let file = client.open(&format!("/{}", 9 * PAGE)).await.unwrap();
        for page in [8, 0, 5] {
            file.read_at(page * PAGE, PAGE).await.unwrap();
        }
        let other = client.open(file.path()).await.unwrap().read_at(0, PAGE).await.unwrap();
        assert_eq!((other.sources().get(Source::Memory), bench.origin.reads()), (PAGE, 3));
        drop(file);
        until(async || pages_on_disk(&client).await == 3).await;
        assert_eq!(bench.origin.confirmations(), 1);

        let file = client.open(&format!("/{}", 70 * MIB)).await.unwrap();
        for offset in (0..70).map(|it| it * MIB) {
            assert!(*file.read_at(offset, MIB).await.unwrap() == content(offset..offset + MIB));
        }
        until(async || bench.origin.confirmations() >= 3).await;
        drop(file);
        client.purge("/").await.unwrap();
        assert!(bench.origin.confirmations() <= 4, "{}", bench.origin.confirmations());
    });
}
