//! The messages behind [`FEATURE_WHY`].

use crate::Target;
use crate::wire::records;

/// Missed and Why.
pub const FEATURE_WHY: u64 = 512;

records! {
    /// What a client read of one file without any node.
    pub struct Missed {
        pub target: Target,
        /// As in a [`Report`](crate::Report).
        pub cause: String,
        pub bytes: u64,
    }
}
