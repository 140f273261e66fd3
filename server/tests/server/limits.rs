use futures::StreamExt;
use ringcache_protocol::{ByteRange, Code, Handle, Hello, MAX_RANGES, Read, Reply, Request};
use tokio::io::AsyncWriteExt;

use crate::origin::content;
use crate::wire::{Wire, code, open, read};
use crate::{PAGE, with_node};

#[test]
fn a_flood_of_requests_is_answered_in_full_after_the_client_closes_its_half() {
    with_node(&[], async |bench, _| {
        let mut wire = Wire::greeted(bench).await;
        let handle = wire.open(PAGE).await;
        for offset in 0..2000 {
            wire.send(read(handle, offset, 1)).await;
        }
        wire.send(Request::Close(handle)).await;
        wire.socket.shutdown().await.unwrap();
        for _ in 0..2001 {
            assert_eq!(wire.reply().await, Some(Reply::Done));
        }
        assert_eq!((wire.reply().await, wire.data.len()), (None, 2000));
    });
}

#[test]
fn a_bad_request_fails_alone() {
    with_node(&[], async |bench, client| {
        let mut other = Wire::greeted(bench).await;
        let foreign = other.open(10).await;
        let mut wire = Wire::greeted(bench).await;
        assert_eq!(code(wire.ask(read(foreign, 0, 1)).await), Code::BadHandle);
        assert_eq!(code(wire.ask(Request::Close(Handle(0))).await), Code::BadHandle);

        let handle = wire.open(10).await;
        let ranges = vec![ByteRange { offset: 0, length: 1 }; MAX_RANGES + 1];
        assert_eq!(
            code(wire.ask(Request::Read(Read { handle, ranges })).await),
            Code::LimitExceeded
        );
        assert_eq!(code(wire.ask(open(u64::MAX)).await), Code::Unsupported);
        wire.socket.write_all(&[0, 0, 0, 0, 99, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0]).await.unwrap();
        assert_eq!(code(wire.reply().await), Code::Unsupported);
        let panicked = client.list("/").next().await.unwrap().unwrap_err();
        assert_eq!(panicked.code(), Some(Code::Internal));

        assert_eq!(wire.ask(read(handle, u64::MAX, u64::MAX)).await, Reply::Done);
        assert_eq!(wire.ask(read(handle, 8, u64::MAX)).await, Reply::Done);
        assert_eq!(wire.data, content(8..10));
    });
}

#[test]
fn the_hello_comes_first_and_settles_on_a_common_version() {
    with_node(&[], async |bench, _| {
        let greet = async |request| Wire::silent(bench).await.ask(request).await;
        assert_eq!(code(greet(open(1)).await), Code::Malformed);
        let later = Hello { max_version: 9, features: 1 << 63, ..Hello::new("test") };
        let reply = greet(Request::Hello(later.clone())).await;
        assert!(matches!(reply, Reply::Welcome(it) if (it.version, it.features) == (1, 0)));
        let too_late = Hello { min_version: 9, ..later };
        assert_eq!(code(greet(Request::Hello(too_late)).await), Code::Unsupported);
    });
}

#[test]
fn connections_and_handles_past_the_limit_are_refused() {
    with_node(&["--max-connections", "2"], async |bench, client| {
        let mut wire = Wire::greeted(bench).await;
        assert_eq!(code(Wire::silent(bench).await.reply().await), Code::LimitExceeded);

        let mut refused = 0;
        for _ in 0..129 {
            for _ in 0..128 {
                wire.send(open(1)).await;
            }
            for _ in 0..128 {
                refused += usize::from(!matches!(wire.reply().await, Some(Reply::Opened(_))));
            }
        }
        assert_eq!(refused, 128);
        client.open("/1").await.unwrap();
    });
}
