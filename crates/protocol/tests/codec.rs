mod placement;

use std::collections::BTreeMap;

use bytes::{Bytes, BytesMut};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ringcache_protocol::cluster::*;
use ringcache_protocol::*;

const ID: RequestId = RequestId(258);
const VERSION: VersionId = VersionId([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]);

fn vector(name: &str) -> BytesMut {
    let vectors: BTreeMap<_, _> =
        include_str!("vectors.txt").lines().filter_map(|line| line.split_once(' ')).collect();
    hex::decode(vectors[name]).unwrap().as_slice().into()
}

fn split(name: &str) -> (Header, Bytes) {
    Header::split_frame(&mut vector(name), MAX_REPLY_BYTES).unwrap().unwrap()
}

fn requests() -> Vec<(&'static str, Request)> {
    let target = || Target { user: "ana".into(), path: "hdfs://lake/a b/ü+%.orc".into() };
    let ranges = [(0, 4096), (5_000_000_000, 16)];
    let ranges = ranges.map(|(offset, length)| ByteRange { offset, length }).into();
    let read = Read { handle: Handle(7), ranges };
    let fallbacks = vec![Fallbacks { cause: "timeout".into(), count: 3 }];
    let bypass =
        Bypass { target: target(), file_length: 5_000_000_016, ranges: read.ranges.clone() };
    let get_prefixes = GetPrefixes { file_system: "hdfs://lake".into(), known_tag: 9 };
    let watch = Watch { origin: "hdfs://lake/w".into(), prefixes: vec!["/a/ü".into()] };
    vec![
        ("hello", Request::Hello(Hello::new("test"))),
        ("open", Request::Open(Open::new(target(), 2))),
        ("open-version", Request::Open(Open { version: Some(VERSION), ..Open::new(target(), 1) })),
        ("read", Request::Read(read.clone())),
        ("close", Request::Close(Handle(7))),
        ("cancel", Request::Cancel(Handle(7))),
        (
            "open-context",
            Request::Open(Open { caller_context: "q1".into(), ..Open::new(target(), 2) }),
        ),
        (
            "open-presigned",
            Request::Open(Open { presigned: PresignedUrl("u".into()), ..Open::new(target(), 8) }),
        ),
        (
            "missed",
            Request::Missed(vec![why::Missed {
                target: target(),
                cause: "timeout".into(),
                bytes: 3,
            }]),
        ),
        ("why", Request::Why(target())),
        ("list-versions", Request::ListVersions(List { target: target(), after: "m".into() })),
        (
            "probe",
            Request::Probe(why::Probe {
                part_bytes: 4096,
                files: vec![why::ProbedFile { version: VERSION, length: 3 }],
            }),
        ),
        ("copied", Request::Copied(5_000_000_000)),
        ("share", Request::Share),
        ("attach", Request::Attach("no".into())),
        ("stat", Request::Stat(target())),
        ("list", Request::List(List { target: target(), after: "m".into() })),
        ("status", Request::Status),
        ("warm", Request::Warm(read)),
        ("purge", Request::Purge(target())),
        ("report", Request::Report(Report { fallbacks })),
        ("get-prefixes", Request::GetPrefixes(get_prefixes)),
        ("bypassed", Request::Bypassed(vec![bypass])),
        ("explain", Request::Explain(target())),
        ("advise", Request::Advise(Advise { capacity_bytes: 5_000_000_000 })),
        ("get-rules", Request::GetRules),
        ("watch", Request::Watch(watch)),
        ("poll", Request::Poll(Poll { after: TxId(5_000_000_000), token: 9 })),
        ("get-ring", Request::GetRing(9)),
        ("received", Request::Received(5_000_000_000)),
        ("get-load", Request::GetLoad),
        ("get-member", Request::GetMember),
        ("drain", Request::Drain(Drain { user: "ana".into(), action: DrainAction::Begin })),
    ]
}

fn replies() -> Vec<(&'static str, Reply)> {
    let length = 5_000_000_016;
    let entry = Entry {
        name: "ü.orc".into(),
        is_directory: false,
        length,
        modified_ms: 1_700_000_000_123,
        mode: 0o640,
        owner: "ana".into(),
        group: "ads".into(),
        file_id: 16390,
    };
    let welcome = Welcome {
        version: 1,
        features: 0,
        page_bytes: 1 << 20,
        node_id: "n1".into(),
        server: "0.1.0".into(),
        info: Default::default(),
    };
    let backends = vec!["a:8020".into(), "b:8020".into()];
    let origins = vec![ringcache_protocol::OriginInfo { uri: "hdfs://lake".into(), backends }];
    let info = ringcache_protocol::ServerInfo { origins, max_staleness_ms: 5000 };
    let hdfs = Some(HdfsVersion {
        block_pool: "BP-1".into(),
        last_block_id: (1 << 63) + 16,
        generation_stamp: 1001,
    });
    let (handle, located_blocks, etag) = (Handle(7), Bytes::new(), String::new());
    let opened =
        Opened { handle, version: VERSION, length, cached: true, hdfs, located_blocks, etag };
    let purged = |details| Purged { disk_bytes: 3, memory_bytes: 4, details };
    let located = Opened { located_blocks: Bytes::from_static(b"\x08\x01"), ..opened.clone() };
    let (allow, deny) = (vec!["/a".into()], vec!["/".into(), "/a/ü".into()]);
    let prefixes = Prefixes { tag: 10, keep_ms: 60_000, wants_bypassed: true, allow, deny };
    let watching = Watching {
        origin: "hdfs://lake/w".into(),
        name_nodes: vec!["nn1:8020".into()],
        position: TxId(5_000_000_000),
    };
    let event = |txid, kind, to, length| Event {
        txid: TxId(txid),
        kind,
        path: "/a".into(),
        to,
        length,
        creates_directory: false,
    };
    let events = Events {
        position: TxId(12),
        proven: Some(9),
        resync: None,
        name_node: "nn1:8020".into(),
        events: vec![
            event(10, EventKind::Close, None, Some(3)),
            event(11, EventKind::Rename, Some("/b".into()), None),
        ],
    };
    let resync =
        Events { proven: None, resync: Some(Resync::TooSlow), events: vec![], ..events.clone() };
    let (stripe_bytes, replicas) = (128 << 20, 2);
    let member = Member {
        id: "n1".into(),
        address: "w1:7460".into(),
        capacity_bytes: 500_000_000_000,
        up: true,
        state: MemberState::Draining,
        stripe_bytes,
        replicas,
    };
    let (root, members) = ("hdfs://lake/w".into(), vec![member.clone()]);
    let view = View { tag: 10, frozen: false, stripe_bytes, replicas, root, members };
    let progress = DrainProgress {
        state: MemberState::Drained,
        cached_bytes: 3,
        handed_over_bytes: 2,
        failures: 1,
        first_failure: "gone".into(),
    };
    vec![
        ("member", Reply::Member(member)),
        ("ring", Reply::Ring(view)),
        ("load", Reply::Load(Load { bytes_per_second: 5_000_000_000, hot: vec![Position(7)] })),
        ("drain-progress", Reply::DrainProgress(progress)),
        ("welcome-origins", Reply::Welcome(Welcome { info, ..welcome.clone() })),
        ("welcome", Reply::Welcome(welcome)),
        ("failure", Reply::Failure(Failure::new(Code::NotFound, "gone"))),
        ("done", Reply::Done),
        ("opened-etag", Reply::Opened(Opened { etag: "e".into(), ..opened.clone() })),
        ("opened", Reply::Opened(opened)),
        ("opened-locations", Reply::Opened(located)),
        (
            "versions",
            Reply::Versions(why::Versions {
                table: "/t".into(),
                partition: "d=1".into(),
                entries: vec![why::VersionedEntry { entry: entry.clone(), version: Some(VERSION) }],
                more: true,
            }),
        ),
        ("probed", Reply::Probed(Bytes::from_static(&[5]))),
        ("entry", Reply::Entry(entry.clone())),
        ("listing", Reply::Listing(Listing { entries: vec![entry], more: true, left_out: vec![] })),
        ("status-reply", Reply::Status("{}".into())),
        ("warmed", Reply::Warmed(Warmed { loaded_bytes: 1, already_on_disk_bytes: 2 })),
        ("purged", Reply::Purged(purged(PurgeDetails::default()))),
        (
            "purged-details",
            Reply::Purged(purged(PurgeDetails { l2_objects: 5, warnings: vec!["a".into()] })),
        ),
        ("prefixes", Reply::Prefixes(prefixes)),
        ("json", Reply::Json("{}".into())),
        ("watching", Reply::Watching(watching)),
        ("events", Reply::Events(events)),
        ("events-resync", Reply::Events(resync)),
    ]
}

#[test]
fn requests_match_the_golden_frames() {
    for (name, request) in requests() {
        let mut encoded = BytesMut::new();
        request.encode(ID, &mut encoded);
        assert_eq!(encoded, vector(name), "{name}");
        let (header, body) = split(name);
        assert_eq!((header.id, Request::decode(header.kind, body)), (ID, Ok(request)));
    }
}

#[test]
fn replies_match_the_golden_frames() {
    for (name, reply) in replies() {
        let mut encoded = BytesMut::new();
        reply.encode(ID, &mut encoded);
        assert_eq!(encoded, vector(name), "{name}");
        let (header, body) = split(name);
        assert_eq!(Reply::decode(header.kind, body), Ok(reply));
    }
}

#[test]
fn shared_memory_matches_the_golden_frames() {
    let offer = sharing::Offer { window: "/w".into(), nonce: "n".into(), arena: String::new() };
    let (source, position) = (Source::Disk, 4096);
    let placed =
        sharing::Placed { range: 1, offset: 9, source, in_arena: true, position, bytes: 7 };
    let mut frames = BytesMut::new();
    Reply::Offer(offer).encode(ID, &mut frames);
    placed.encode(ID, &mut frames);
    assert_eq!(frames, [vector("offer"), vector("placed")].concat());
    assert_eq!(sharing::Placed::decode(&mut split("placed").1), Ok(placed));
    assert_eq!(split("copied").0.kind, Request::COPIED_KIND);
}

#[test]
fn data_matches_the_golden_frame() {
    let (header, mut body) = split("data");
    let head = DataHead::decode(&mut body).unwrap();
    assert_eq!((head.range, head.offset, head.source), (1, 5_000_000_000, Source::Disk));
    assert_eq!((header.kind, &body[..]), (DataHead::KIND, &b"PAR1"[..]));
    let mut encoded = BytesMut::new();
    head.encode(ID, body.len(), &mut encoded);
    encoded.extend(body);
    assert_eq!(encoded, vector("data"));
}

#[test]
fn fields_and_codes_of_a_later_release_are_tolerated() {
    let (header, body) = split("failure");
    let mut later = [&body[..], b"new field"].concat();
    later[1] = 0x7f;
    let reply = Reply::decode(header.kind, later.into());
    assert_eq!(reply, Ok(Reply::Failure(Failure::new(Code::Internal, "gone"))));
}

#[test]
fn every_cut_of_a_request_is_refused() {
    for (name, _) in requests() {
        let (header, body) = split(name);
        // Without its appended fields, it is an earlier release's whole request.
        let open = split("open").1.len();
        let earlier = match name {
            "open-context" => vec![open],
            "open-presigned" => vec![open, open + 4],
            _ => vec![],
        };
        for cut in (0..body.len()).filter(|cut| !earlier.contains(cut)) {
            assert_eq!(
                Request::decode(header.kind, body.slice(..cut)),
                Err(DecodeError::Truncated)
            );
        }
    }
}

#[test]
fn an_oversized_frame_is_refused_from_its_header() {
    let mut input = BytesMut::from(&b"GET / HTTP/1.1\r\n"[..]);
    let result = Header::split_frame(&mut input, MAX_REQUEST_BYTES);
    assert!(matches!(result, Err(DecodeError::TooLarge { .. })), "{result:?}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn frames_survive_any_split_of_the_stream(step in 1usize..200) {
        let stream: Vec<u8> = requests().iter().flat_map(|(name, _)| vector(name)).collect();
        let (mut input, mut decoded) = (BytesMut::new(), Vec::new());
        for piece in stream.chunks(step) {
            input.extend(piece);
            while let Some((header, body)) = Header::split_frame(&mut input, MAX_REQUEST_BYTES)? {
                decoded.push(Request::decode(header.kind, body)?);
            }
        }
        prop_assert!(decoded.iter().eq(requests().iter().map(|(_, request)| request)));
    }
}
