//! The messages behind [`FEATURE_RULES`].

use crate::wire::records;
use crate::{ByteRange, Target};

/// GetPrefixes, Bypassed, Explain, Advise and GetRules.
pub const FEATURE_RULES: u64 = 1;

records! {
    pub struct GetPrefixes {
        /// Scheme and authority, as in `hdfs://lake`.
        pub file_system: String,
        /// The tag of the lists that the client has, or 0.
        pub known_tag: u64,
    }

    /// The longest prefix decides. A path under none is for the server to decide.
    #[derive(Default)]
    pub struct Prefixes {
        /// If it is the known tag, the client's lists still hold and these are empty.
        pub tag: u64,
        pub keep_ms: u32,
        pub wants_bypassed: bool,
        pub allow: Vec<String>,
        pub deny: Vec<String>,
    }

    /// What a client read of one file without the cache, because the rules said so.
    pub struct Bypass {
        pub target: Target,
        pub file_length: u64,
        pub ranges: Vec<ByteRange>,
    }

    pub struct Advise {
        /// 0 means the server's own.
        pub capacity_bytes: u64,
    }
}
