//! Each message is encoded, framed and decoded again: what both ends pay together.

use std::hint::black_box;

use bytes::{Bytes, BytesMut};
use criterion::Criterion;
use ringcache_protocol::{
    ByteRange, DataHead, Handle, Header, MAX_REQUEST_BYTES, Open, Read, Request, RequestId, Source,
    Target,
};

pub fn benchmarks(criterion: &mut Criterion) {
    let read = |count| {
        let ranges = (0..count).map(|page| ByteRange { offset: page << 20, length: 4096 });
        Request::Read(Read { handle: Handle(7), ranges: ranges.collect() })
    };
    let path = "/warehouse/trips.db/fares/day=2026-01-31/part-00042.parquet".into();
    let open = Open::new(Target { user: "presto".into(), path }, 0);
    let requests =
        [("open", Request::Open(open)), ("read, 1 range", read(1)), ("read, 64 ranges", read(64))];
    let mut wire = BytesMut::with_capacity(64 << 10);
    for (name, request) in requests {
        criterion.bench_function(&format!("codec/{name}"), |bencher| {
            bencher.iter(|| {
                black_box(&request).encode(RequestId(1), &mut wire);
                let (header, body) = frame(&mut wire);
                Request::decode(header.kind, body).expect("a valid request")
            });
        });
    }

    let head = DataHead { range: 0, offset: 1 << 30, crc32: 1, source: Source::Disk };
    criterion.bench_function("codec/data head", |bencher| {
        bencher.iter(|| {
            black_box(&head).encode(RequestId(1), 0, &mut wire);
            DataHead::decode(&mut frame(&mut wire).1).expect("a valid head")
        });
    });
}

fn frame(wire: &mut BytesMut) -> (Header, Bytes) {
    Header::split_frame(wire, MAX_REQUEST_BYTES).expect("a small frame").expect("a whole frame")
}
