//! Whatever one client or file does, the others go on.

use ringcache_protocol::{Code, Reply, Request};
use tokio::io::AsyncWriteExt;

use crate::origin::{Mood, content};
use crate::wire::{Wire, code, read};
use crate::{Bench, PAGE, until, with_node};

/// A new connection, a hit, `status`, and a miss of a new file of this length.
async fn assert_serves(bench: &Bench, length: u64) {
    let client = bench.connect().await;
    client.status().await.unwrap();
    for length in [PAGE, length] {
        let file = client.open(&format!("/{length}")).await.unwrap();
        assert!(*file.read_at(0, length).await.unwrap() == content(0..length));
    }
}

#[test]
fn clients_that_stop_reading_give_their_memory_back_and_later_get_every_byte() {
    const LENGTH: u64 = 150 * PAGE;
    with_node(&[], async |bench, client| {
        let mut stalled = Vec::new();
        for number in 0..16 {
            let mut wire = Wire::greeted(bench).await;
            let handle = wire.open(LENGTH + number).await;
            wire.send(read(handle, 0, LENGTH)).await;
            stalled.push(wire);
        }
        // Together they ask for several times the arena before they block.
        until(async || {
            let before = bench.origin.fetched_bytes();
            tokio::time::sleep(std::time::Duration::from_millis(300)).await;
            before > 32 << 20 && bench.origin.fetched_bytes() == before
        })
        .await;
        assert_serves(bench, 20 * PAGE).await;

        for mut wire in stalled {
            assert_eq!(wire.reply().await, Some(Reply::Done));
            let expected: Vec<_> = wire.ranges.iter().cloned().map(content).collect();
            assert!(wire.data.len() as u64 == LENGTH && wire.data == expected.concat());
        }
        until(async || {
            let status = client.status().await.unwrap();
            status.connections == 1 && status.memory.used_bytes == status.memory.cached_bytes
        })
        .await;
    });
}

#[test]
fn a_hung_file_and_unfinished_requests_hold_up_nothing_else() {
    const HUNG: u64 = 1 << 40;
    with_node(&["--origin-deadline", "10m"], async |bench, _| {
        bench.origin.set(Mood::HungFor(HUNG));
        let mut stuck = Vec::new();
        for number in 0..100 {
            let mut wire = Wire::greeted(bench).await;
            let handle = wire.open(HUNG).await;
            for request in 0..10 {
                wire.send(read(handle, (number * 10 + request) << 28, 64 << 20)).await;
            }
            let mut half = Wire::greeted(bench).await;
            let header = [0, 0, 2, 0, 3, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0];
            half.socket.write_all(&header).await.unwrap();
            stuck.extend([wire, half]);
        }
        assert_serves(bench, 20 * PAGE).await;
    });
}

#[test]
fn a_hung_file_does_not_hold_up_another_on_its_own_connection() {
    with_node(&["--origin-deadline", "10m"], async |bench, _| {
        bench.origin.set(Mood::HungFor(1 << 30));
        let mut wire = Wire::greeted(bench).await;
        let (hung, fine) = (wire.open(1 << 30).await, wire.open(3 * PAGE).await);
        for number in 0..8 {
            wire.send(read(hung, number << 26, 32 << 20)).await;
        }
        assert_eq!(wire.ask(read(fine, 0, 3 * PAGE)).await, Reply::Done);
    });
}

#[test]
fn requests_that_wait_behind_others_for_a_hung_origin_fail_at_their_deadline() {
    with_node(&["--origin-deadline", "1s"], async |bench, _| {
        bench.origin.set(Mood::Hung);
        let mut wire = Wire::greeted(bench).await;
        let handle = wire.open(1 << 30).await;
        for number in 0..40 {
            wire.send(read(handle, number << 24, 8 << 20)).await;
        }
        for _ in 0..40 {
            assert_eq!(code(wire.reply().await), Code::OriginUnavailable);
        }
    });
}

#[test]
fn a_cancel_ends_a_handle_s_reads_and_their_fetches_but_not_the_handle() {
    with_node(&["--origin-deadline", "10m"], async |bench, client| {
        bench.origin.set(Mood::Hung);
        let mut wire = Wire::greeted(bench).await;
        let handle = wire.open(100 * PAGE).await;
        wire.send(read(handle, 0, PAGE)).await;
        wire.send(read(handle, PAGE, 30 * PAGE)).await;
        until(async || client.status().await.unwrap().memory.used_bytes > 0).await;
        assert_eq!(wire.ask(Request::Cancel(handle)).await, Reply::Done);
        assert_eq!([code(wire.reply().await), code(wire.reply().await)], [Code::Cancelled; 2]);
        until(async || client.status().await.unwrap().memory.used_bytes == 0).await;

        bench.origin.set(Mood::Working);
        assert_eq!(wire.ask(read(handle, 5, 9)).await, Reply::Done);
        assert_eq!(wire.data, content(5..14));
    });
}

#[test]
fn the_time_that_a_client_takes_over_hits_does_not_count_against_a_later_miss() {
    with_node(&["--origin-deadline", "1s"], async |bench, client| {
        let file = client.open(&format!("/{}", 201 * PAGE)).await.unwrap();
        file.warm(0, 200 * PAGE).await.unwrap();
        let mut wire = Wire::greeted(bench).await;
        let handle = wire.open(201 * PAGE).await;
        wire.send(read(handle, 0, 201 * PAGE)).await;
        tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        assert_eq!(wire.reply().await, Some(Reply::Done));
    });
}
