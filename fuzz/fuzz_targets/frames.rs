//! A stream splits into the same frames however it arrives, and what decodes survives a round trip.
#![no_main]

use bytes::{Bytes, BytesMut};
use ringcache_protocol::{DataHead, Header, MAX_REQUEST_BYTES, Reply, Request};

fn split<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> Vec<(Header, Bytes)> {
    let (mut input, mut frames) = (BytesMut::new(), Vec::new());
    for piece in pieces {
        input.extend_from_slice(piece);
        loop {
            match Header::split_frame(&mut input, MAX_REQUEST_BYTES) {
                Ok(Some(frame)) => frames.push(frame),
                Ok(None) => break,
                Err(_) => return frames,
            }
        }
    }
    frames
}

macro_rules! round_trip {
    ($message:ident, $header:expr, $body:expr) => {
        if let Ok(message) = $message::decode($header.kind, $body.clone()) {
            let mut encoded = BytesMut::new();
            message.encode($header.id, &mut encoded);
            let (header, body) = Header::split_frame(&mut encoded, usize::MAX).unwrap().unwrap();
            assert_eq!((header.kind, header.id, encoded.len()), ($header.kind, $header.id, 0));
            assert_eq!($message::decode(header.kind, body).unwrap(), message);
        }
    };
}

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    let frames = split([stream].into_iter());
    assert_eq!(frames, split(stream.chunks(7)));
    for (header, mut body) in frames {
        round_trip!(Request, header, body);
        round_trip!(Reply, header, body);
        if DataHead::decode(&mut body).is_ok() {
            assert_eq!(body.len(), header.body_bytes as usize - DataHead::BYTES);
        }
    }
});
