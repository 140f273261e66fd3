//! No edit-log reply may panic its decoder, or yield edits that a tailer could not pass on.
#![no_main]

use ringcache_origin::{OriginPath, decode_edits_reply};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&after, body)) = input.split_first() else { return };
    let after = u64::from(after);
    let Some(read) = decode_edits_reply(body, after) else { return };
    assert!(read.last >= after);
    assert!(read.edits.is_sorted_by_key(|edit| edit.txid));
    for edit in read.edits {
        assert!(after < edit.txid && edit.txid <= read.last);
        assert_eq!(OriginPath::parse(&edit.path).expect("a valid path").as_str(), edit.path);
    }
});
