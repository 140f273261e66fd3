use futures::future::join_all;
use ringcache_client::{Buffer, ByteRange, Code, Error, Failure};
use ringcache_protocol::{Reply, RequestId};

use crate::peer::{PAGE_BYTES, Scene, data_frame, data_frames, frame};

#[tokio::test]
async fn frames_may_come_in_any_order_and_be_split_anywhere() {
    let Scene { mut peer, file, content, .. } = Scene::new(3 << 20).await;
    // Some reads outgrow these, and must spare their neighbours.
    let mut buffers = Buffer::batch(3, 1 << 20);
    buffers.resize_with(6, Buffer::new);
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut any_range = || {
            let scale = random.u32(1..22);
            ByteRange { offset: random.u64(..3 << 20), length: random.u64(1..1 << scale) }
        };
        let asked: Vec<_> = buffers.iter().map(|_| [any_range(), any_range()]).collect();
        let reads = asked.iter().zip(buffers).map(|(ranges, into)| file.read_ranges(ranges, into));
        let serve = async {
            let mut replies = Vec::new();
            for _ in &asked {
                let (id, read) = peer.read_request().await;
                let mut frames = data_frames(id, &read, &content);
                random.shuffle(&mut frames);
                frames.insert(0, frame(id, Reply::Done));
                replies.push(frames);
            }
            let mut wire = Vec::new();
            while !replies.is_empty() {
                let next = random.usize(..replies.len());
                wire.extend_from_slice(&replies[next].pop().unwrap());
                replies.retain(|frames| !frames.is_empty());
            }
            let mut rest = &wire[..];
            while !rest.is_empty() {
                let scale = random.u32(1..20);
                let piece = random.usize(1..1 << scale).min(rest.len());
                peer.send(rest.split_off(..piece).unwrap()).await;
                tokio::task::yield_now().await;
            }
        };
        let (results, ()) = tokio::join!(join_all(reads), serve);
        buffers = results.into_iter().map(Result::unwrap).collect();
        for (ranges, buffer) in asked.iter().zip(&buffers) {
            let expected = ranges.map(|range| {
                let end = content.len().min((range.offset + range.length) as usize);
                &content[range.offset as usize..end]
            });
            assert!(buffer.parts().eq(expected), "seed {seed}");
            assert!(**buffer == expected.concat(), "seed {seed}");
        }
    }
}

#[tokio::test]
async fn a_read_lands_in_the_callers_memory_if_it_fits() {
    let Scene { mut peer, file, content, .. } = Scene::new(1 << 20).await;
    for (length, fits) in [(99_999, true), (100_000, true), (100_001, false)] {
        let memory = vec![0; 100_000];
        let (start, ranges) = (memory.as_ptr(), [ByteRange { offset: 7, length }]);
        let serve = async {
            let (id, read) = peer.read_request().await;
            peer.send(&data_frames(id, &read, &content).concat()).await;
            peer.send(&frame(id, Reply::Done)).await;
        };
        let (buffer, ()) = tokio::join!(file.read_ranges(&ranges, Buffer::over(memory)), serve);
        let buffer = buffer.unwrap();
        assert!(buffer[..] == content[7..][..length as usize]);
        assert_eq!(buffer.as_ptr() == start, fits);
    }
}

#[tokio::test]
async fn a_reply_is_understood_a_byte_at_a_time_and_tells_its_sources() {
    let Scene { mut peer, file, content, .. } = Scene::new(2 << 20).await;
    let serve = async {
        let (id, read) = peer.read_request().await;
        for byte in [data_frames(id, &read, &content).concat(), frame(id, Reply::Done)].concat() {
            peer.send(&[byte]).await;
            tokio::task::yield_now().await;
        }
    };
    let (bytes, ()) = tokio::join!(file.read_at(PAGE_BYTES - 3, 10), serve);
    let bytes = bytes.unwrap();
    assert_eq!((bytes.sources().memory, bytes.sources().disk), (3, 7));
    assert_eq!(bytes[..], content[PAGE_BYTES as usize - 3..][..10]);
}

/// Answers a read of bytes 10 to 20 with these frames and then Done.
async fn error_after(frames: impl FnOnce(RequestId) -> Vec<u8>) -> Error {
    let Scene { mut peer, file, .. } = Scene::new(100).await;
    let serve = async {
        let (id, _) = peer.read_request().await;
        peer.send(&[frames(id), frame(id, Reply::Done)].concat()).await;
    };
    tokio::join!(file.read_at(10, 10), serve).0.unwrap_err()
}

#[tokio::test]
async fn frames_that_do_not_cover_the_range_exactly_are_an_error() {
    let lies: [&[(usize, u64, usize)]; 10] = [
        &[],
        &[(0, 10, 9)],
        &[(0, 11, 9)],
        &[(0, 10, 5), (0, 10, 5)],
        &[(0, 10, 10), (0, 10, 10)],
        &[(0, 10, 0), (0, 10, 10)],
        &[(0, 9, 10)],
        &[(0, 10, 11)],
        &[(1, 10, 10)],
        &[(0, u64::MAX, 20)],
    ];
    for lie in lies {
        let error = error_after(|id| {
            let frames = lie.iter().map(|&(range, at, n)| data_frame(id, range, at, &vec![1; n]));
            frames.flatten().collect()
        });
        assert!(matches!(error.await, Error::Protocol(_)), "{lie:?}");
    }
}

#[tokio::test]
async fn a_flipped_bit_is_an_error() {
    let error = error_after(|id| {
        let mut frame = data_frame(id, 0, 10, &[1; 10]);
        *frame.last_mut().unwrap() ^= 4;
        frame
    });
    assert!(matches!(error.await, Error::Checksum { offset: 10 }));
}

#[tokio::test]
async fn noise_is_an_error_and_never_a_panic() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let error = error_after(|id| {
            let mut body = vec![0; random.usize(..40)];
            random.fill(&mut body);
            let (length, kind) = (body.len() as u32, random.u32(132..140));
            [&length.to_le_bytes()[..], &kind.to_le_bytes(), &id.0.to_le_bytes(), &body].concat()
        });
        assert!(matches!(error.await, Error::Protocol(_)), "seed {seed}");
    }
}

#[tokio::test]
async fn reads_that_are_empty_or_too_large_never_reach_the_server() {
    let Scene { file, .. } = Scene::new(1 << 20).await;
    assert!(file.read_at(1 << 20, 5).await.unwrap().is_empty());
    assert!(file.read_at(u64::MAX, u64::MAX).await.unwrap().is_empty());
    for (count, length) in [(4097, 1), (2000, u64::MAX)] {
        let ranges = vec![ByteRange { offset: 0, length }; count];
        let outcome = file.read_ranges(&ranges, Buffer::new()).await;
        assert!(matches!(outcome, Err(Error::TooLarge { .. })));
    }
}

#[tokio::test]
async fn chunks_come_in_order_and_stop_for_good_at_an_error() {
    let Scene { mut peer, file, content, .. } = Scene::new(4 << 20).await;
    let serve = async {
        let mut reads = Vec::new();
        for _ in 0..4 {
            reads.push(peer.read_request().await);
        }
        for (id, read) in reads.into_iter().rev() {
            if read.ranges[0].offset == 2 * PAGE_BYTES {
                peer.reply(id, Reply::Failure(Failure::new(Code::FileChanged, "gone"))).await;
            } else {
                peer.answer_read(id, &read, &content).await;
            }
        }
    };
    let mut chunks = file.chunks(5, u64::MAX);
    let mut seen = Vec::new();
    let consume = async {
        while let Ok(Some(chunk)) = chunks.next().await {
            seen.extend_from_slice(chunk);
        }
    };
    tokio::join!(consume, serve);
    assert!(seen == content[5..2 << 20]);
    assert_eq!(chunks.next().await.unwrap_err().code(), Some(Code::FileChanged));
}
