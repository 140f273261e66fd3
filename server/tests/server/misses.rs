use ringcache_protocol::{ByteRange, Code, Reply, Request, Source};

use crate::origin::{Mood, content};
use crate::wire::{Wire, read};
use crate::{Bench, PAGE, until, with_node};

/// Returns once every reader's request has reached the server, with the origin hung.
async fn pile_up_on_one_page(bench: &Bench, readers: usize) -> Vec<Wire> {
    bench.origin.set(Mood::Hung);
    let mut wires = Vec::new();
    for _ in 0..readers {
        let mut wire = Wire::greeted(bench).await;
        let handle = wire.open(PAGE).await;
        wire.send(read(handle, 0, PAGE)).await;
        // An open takes a turn through the runtime, so the read before it has begun.
        wire.open(PAGE).await;
        wires.push(wire);
    }
    wires
}

#[test]
fn sixty_four_readers_share_one_fetch_that_outlives_the_first() {
    with_node(&[], async |bench, _| {
        let mut wires = pile_up_on_one_page(bench, 64).await;
        wires.remove(0).socket.set_zero_linger().unwrap();
        bench.origin.set(Mood::Working);
        for mut wire in wires {
            assert_eq!(wire.reply().await, Some(Reply::Done));
            assert!(wire.data == content(0..PAGE));
        }
        assert_eq!(bench.origin.reads(), 1);
    });
}

#[test]
fn a_fetch_that_stops_in_mid_body_fails_all_its_readers_and_is_not_remembered() {
    with_node(&[], async |bench, client| {
        let wires = pile_up_on_one_page(bench, 8).await;
        bench.origin.set(Mood::StopsInMidBody);
        for mut wire in wires {
            let reply = wire.reply().await;
            assert!(
                matches!(reply, Some(Reply::Failure(it)) if it.code == Code::OriginUnavailable)
            );
            assert_eq!(wire.data, [0u8; 0]);
        }
        let status = client.status().await.unwrap();
        assert_eq!((status.memory.used_bytes, status.disks[0].pages), (0, 0));

        bench.origin.set(Mood::Working);
        let file = client.open(&format!("/{PAGE}")).await.unwrap();
        assert!(*file.read_at(0, PAGE).await.unwrap() == content(0..PAGE));
    });
}

#[test]
fn cached_pages_are_served_while_misses_wait_for_a_hung_origin() {
    with_node(&[], async |bench, _| {
        let mut wire = Wire::greeted(bench).await;
        let handle = wire.open(1000 * PAGE).await;
        assert_eq!(wire.ask(read(handle, 0, PAGE)).await, Reply::Done);
        bench.origin.set(Mood::Hung);
        for scan in 1..9 {
            wire.send(read(handle, scan * 100 * PAGE, 50 * PAGE)).await;
        }
        wire.data.clear();
        assert_eq!(wire.ask(read(handle, 5, 100)).await, Reply::Done);
        assert_eq!(wire.data, content(5..105));
        bench.origin.set(Mood::Working);
    });
}

#[test]
fn the_pages_of_a_vectored_read_are_fetched_at_once_by_one_reader() {
    with_node(&[], async |bench, client| {
        let file = client.open(&format!("/{}", 100 * PAGE)).await.unwrap();
        let ranges = [70, 3, 40, 9].map(|page| ByteRange { offset: page * PAGE + 1, length: 10 });
        bench.origin.set(Mood::Hung);
        let release = async {
            until(async || bench.origin.reads() == 4).await;
            bench.origin.set(Mood::Working);
        };
        let (buffer, ()) = tokio::join!(file.read_ranges(&ranges, Default::default()), release);
        let expected = ranges.map(|range| content(range.offset..range.offset + 10));
        assert_eq!(*buffer.unwrap(), expected.concat());
        file.read_at(50 * PAGE, 1).await.unwrap();
        assert_eq!(bench.origin.readers(), 1);
        client.open(file.path()).await.unwrap().read_at(0, 1).await.unwrap();
        assert_eq!(bench.origin.readers(), 2, "each handle has the blocks of its own open");
    });
}

#[test]
fn a_sequential_reader_is_fetched_ahead_of_and_a_random_one_is_not() {
    with_node(&[], async |bench, client| {
        let random = client.open(&format!("/{}", 99 * PAGE)).await.unwrap();
        for page in [0, 50, 20, 70] {
            random.read_at(page * PAGE, PAGE).await.unwrap();
        }
        assert_eq!(bench.origin.take_reads().len(), 4);

        let scan = client.open(&format!("/{}", 40 * PAGE)).await.unwrap();
        for page in 0..40 {
            let bytes = scan.read_at(page * PAGE, PAGE).await.unwrap();
            assert!(*bytes == content(page * PAGE..(page + 1) * PAGE));
            assert_eq!(bytes.sources().get(Source::Origin), PAGE, "page {page} is no hit");
            if page == 4 {
                until(async || bench.origin.fetched_bytes() > 5 * PAGE).await;
            }
        }
        assert_eq!(bench.origin.fetched_bytes(), 40 * PAGE);
        assert!(bench.origin.reads() <= 12, "{:?}", bench.origin.take_reads());
    });
}

#[test]
fn scattered_reads_of_refused_pages_fetch_only_their_ranges() {
    with_node(&[], async |bench, client| {
        for length in [200 * PAGE, 201 * PAGE] {
            client.open(&format!("/{length}")).await.unwrap().warm(0, length).await.unwrap();
        }
        bench.origin.take_reads();
        let cold = client.open(&format!("/{}", 50 * PAGE)).await.unwrap();
        let ranges: Vec<_> = (1..100).map(|step| step * 65_000..step * 65_000 + 300).collect();
        for range in &ranges {
            assert_eq!(*cold.read_at(range.start, 300).await.unwrap(), content(range.clone()));
        }
        let fetched: u64 = bench.origin.take_reads().iter().map(|it| it.end - it.start).sum();
        assert_eq!(fetched, 99 * 300);
    });
}

#[test]
fn a_warm_that_cannot_fit_is_refused_before_it_evicts_anything() {
    with_node(&[], async |bench, _| {
        let mut wire = Wire::greeted(bench).await;
        let Request::Read(whole) = read(wire.open(1 << 40).await, 0, u64::MAX) else { panic!() };
        let reply = wire.ask(Request::Warm(whole)).await;
        assert!(matches!(reply, Reply::Failure(it) if it.code == Code::DiskUnavailable));
        assert_eq!(bench.origin.reads(), 0);
    });
}
