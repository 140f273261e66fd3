//! How messages name a file and its bytes.

use crate::wire::{newtypes, records};

newtypes! {
    /// An open file, bound to one version and to its connection.
    pub struct Handle(pub u64);

    pub struct VersionId(pub [u8; 16]);
}

records! {
    pub struct Target {
        pub user: String,
        /// Absolute under the first origin, or a full URI. Literal text, not percent-encoded.
        pub path: String,
    }

    #[derive(Copy)]
    pub struct ByteRange {
        pub offset: u64,
        pub length: u64,
    }
}
