//! No reply from a NameNode may panic its decoder.
#![no_main]

libfuzzer_sys::fuzz_target!(|frame: &[u8]| {
    ringcache_origin::check_namenode_reply(frame);
});
