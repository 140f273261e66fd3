//! Shared memory, from a client that does only what the test says.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use ringcache_client::Client;
use ringcache_protocol::sharing::{CLOSED_AT, Offer, Placed, WINDOW_BYTES};
use ringcache_protocol::{Reply, Request};
use tokio::io::AsyncWriteExt;

use crate::origin::content;
use crate::wire::{Wire, read};
use crate::{Bench, PAGE, until, with_node};

/// With the window's file, and the arena's if there is one.
async fn attached(bench: &Bench) -> (Wire, Offer, Vec<File>) {
    let mut wire = Wire::greeted(bench).await;
    let Reply::Offer(offer) = wire.ask(Request::Share).await else { panic!("no offer") };
    let files = [&offer.window, &offer.arena].into_iter().flat_map(File::open).collect();
    assert_eq!(wire.ask(Request::Attach(String::new())).await, Reply::Done);
    (wire, offer, files)
}

fn bytes_at(file: &File, position: u64, bytes: usize) -> Vec<u8> {
    let mut found = vec![0; bytes];
    file.read_exact_at(&mut found, position).unwrap();
    found
}

fn is_right(files: &[File], it: &Placed) -> bool {
    let found = bytes_at(&files[usize::from(it.in_arena)], it.position, it.bytes as usize);
    found == content(it.offset..it.offset + u64::from(it.bytes))
}

async fn scan(client: &Client, length: u64) {
    let file = client.open(&format!("/{length}")).await.unwrap();
    // Off the page boundaries, so that frames of both kinds come.
    assert!(*file.read_at(PAGE - 9, length).await.unwrap() == content(PAGE - 9..length));
}

#[test]
fn the_client_reads_through_shared_memory_and_gives_it_back() {
    for flags in [&[][..], &["--share-arena"]] {
        with_node(flags, async |bench, client| {
            let reader = bench.connect().await;
            for _ in 0..3 {
                scan(&reader, 150 * PAGE).await;
            }
            let shared = client.status().await.unwrap().shared_memory;
            assert!(shared.windows == 1 && shared.sent_bytes >= 2 * 149 * PAGE, "{shared:?}");
            drop(reader);
            until(async || {
                let status = client.status().await.unwrap();
                let pinned = status.memory.used_bytes - status.memory.cached_bytes;
                (status.shared_memory.windows, pinned) == (0, 0)
            })
            .await;
        });
    }
}

#[test]
fn a_window_has_no_name_by_the_time_it_has_bytes_and_none_is_overwritten_unacknowledged() {
    with_node(&[], async |bench, client| {
        let (mut wire, offer, files) = attached(bench).await;
        assert!(!Path::new(&offer.window).exists() && offer.arena.is_empty());
        assert_eq!(bytes_at(&files[0], 0, 16), offer.nonce);
        let handle = wire.open(100 * PAGE).await;
        wire.send(read(handle, 0, 100 * PAGE)).await;
        let full = WINDOW_BYTES as u64 - PAGE;
        until(async || client.status().await.unwrap().shared_memory.sent_bytes == full).await;
        scan(&client, 400 * PAGE).await;

        let (mut copied, mut ended) = (0, false);
        while !ended {
            ended = wire.next_placed().await.is_none_or(|placed| {
                assert!(is_right(&files, &placed));
                copied += u64::from(placed.bytes);
                false
            });
            wire.send(Request::Copied(copied)).await;
        }
        assert_eq!((copied, wire.data.len()), (100 * PAGE, 0));
    });
}

#[test]
fn what_is_placed_in_the_arena_outlasts_a_purge_and_is_marked_before_it_is_reused() {
    with_node(&["--share-arena"], async |bench, client| {
        let (mut wire, offer, files) = attached(bench).await;
        assert!(!Path::new(&offer.arena).exists());
        let handle = wire.open(2 * PAGE).await;
        wire.send(read(handle, 7, 2 * PAGE)).await;
        let placed = [wire.next_placed().await.unwrap(), wire.next_placed().await.unwrap()];
        client.purge("/").await.unwrap();
        scan(&client, 400 * PAGE).await;
        assert!(placed.iter().all(|it| it.in_arena && is_right(&files, it)));

        let is_closed = || bytes_at(&files[0], CLOSED_AT as u64, 4) != [0; 4];
        assert!(!is_closed());
        wire.socket.shutdown().await.unwrap();
        until(async || is_closed()).await;
    });
}

#[test]
fn a_client_that_cannot_map_stays_on_its_socket_and_status_says_why() {
    with_node(&[], async |bench, client| {
        let mut wire = Wire::greeted(bench).await;
        assert!(matches!(wire.ask(Request::Share).await, Reply::Offer(_)));
        assert_eq!(wire.ask(Request::Attach("elsewhere".into())).await, Reply::Done);
        let handle = wire.open(PAGE).await;
        assert_eq!(wire.ask(read(handle, 0, PAGE)).await, Reply::Done);
        assert!(wire.data == content(0..PAGE));
        let shared = client.status().await.unwrap().shared_memory;
        assert_eq!(
            (shared.windows, &*shared.last_refusal.unwrap()),
            (0, "the client says: elsewhere")
        );
    });
    with_node(&["--shared-memory", "off"], async |_, client| {
        scan(&client, 20 * PAGE).await;
        assert_eq!(client.status().await.unwrap().shared_memory.sent_bytes, 0);
    });
}

#[test]
fn more_requests_than_the_server_takes_at_once_do_not_wait_for_an_acknowledgement_behind_them() {
    with_node(&[], async |bench, _| {
        let (mut wire, ..) = attached(bench).await;
        let handle = wire.open(PAGE).await;
        for _ in 0..600 {
            wire.send(read(handle, 0, PAGE)).await;
        }
        wire.socket.shutdown().await.unwrap();
        for _ in 0..600 {
            while wire.next_placed().await.is_some() {}
        }
    });
}
