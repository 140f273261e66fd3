use ringcache_client::Client;
use ringcache_protocol::{FEATURE_LEASES, Hello, Reply, Request};
use tokio::io::AsyncWriteExt;

use crate::origin::content;
use crate::wire::{Wire, read};
use crate::{Bench, PAGE, until, with_node};

const LENGTH: u64 = 2 * PAGE;

/// Has asked for a whole file, and read none of the answer.
async fn borrower(bench: &Bench) -> Wire {
    let mut wire = Wire::silent(bench).await;
    let hello = Hello { features: FEATURE_LEASES, ..Hello::new("test") };
    let Reply::Welcome(welcome) = wire.ask(Request::Hello(hello)).await else { panic!() };
    assert_eq!(welcome.features, FEATURE_LEASES);
    let handle = wire.open(LENGTH).await;
    wire.send(read(handle, 0, LENGTH)).await;
    wire
}

async fn pinned_bytes(client: &Client) -> u64 {
    client.purge("/").await.unwrap();
    client.status().await.unwrap().memory.used_bytes
}

fn is_the_file(data: &[u8]) -> bool {
    let (first, second) = (content(0..PAGE), content(PAGE..LENGTH));
    data == [&first[..], &second].concat() || data == [second, first].concat()
}

#[test]
fn lent_memory_is_pinned_until_its_acknowledgement() {
    with_node(&[], async |bench, client| {
        let mut wire = borrower(bench).await;
        assert_eq!(wire.reply().await, Some(Reply::Done));
        assert!(is_the_file(&wire.data));
        until(async || pinned_bytes(&client).await <= LENGTH).await;
        assert_eq!(pinned_bytes(&client).await, LENGTH);

        for (received, left) in [(LENGTH - 1, PAGE), (LENGTH, 0)] {
            wire.send(Request::Received(received)).await;
            // An acknowledgement has no reply, and is taken in before the request that follows it.
            assert!(matches!(wire.ask(Request::Status).await, Reply::Status(_)));
            assert_eq!(pinned_bytes(&client).await, left);
        }
    });
}

#[test]
fn bytes_left_in_a_socket_stay_right_while_their_memory_is_reused() {
    with_node(&[], async |bench, client| {
        let mut wire = borrower(bench).await;
        wire.socket.shutdown().await.unwrap();
        until(async || client.status().await.unwrap().connections == 1).await;
        until(async || pinned_bytes(&client).await == 0).await;

        let other = client.open(&format!("/{}", 400 * PAGE)).await.unwrap();
        let mut chunks = other.chunks(LENGTH, u64::MAX);
        while chunks.next().await.unwrap().is_some() {}

        assert_eq!(wire.reply().await, Some(Reply::Done));
        assert!(is_the_file(&wire.data));
    });
}

#[test]
fn the_client_returns_what_it_is_lent() {
    with_node(&["--shared-memory", "off"], async |_, client| {
        assert_ne!(client.server().features & FEATURE_LEASES, 0);
        let file = client.open(&format!("/{}", 100 * PAGE)).await.unwrap();
        // Frames that are leased and frames that are copied, in more than a pipe holds.
        assert!(*file.read_at(9, 99 * PAGE).await.unwrap() == content(9..99 * PAGE + 9));
        until(async || pinned_bytes(&client).await == 0).await;
    });
}
