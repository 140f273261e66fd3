//! How messages name and describe a file and its bytes.

use crate::wire::{newtypes, numbered, records};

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

    pub struct Entry {
        pub name: String,
        pub is_directory: bool,
        pub length: u64,
        /// In two's complement before 1970, as in HDFS.
        pub modified_ms: u64,
        pub mode: u16,
        pub owner: String,
        pub group: String,
        pub file_id: u64,
    }

    #[derive(Copy)]
    pub struct ByteRange {
        pub offset: u64,
        pub length: u64,
    }
}

numbered! {
    pub enum Source: u8 else Origin {
        Memory = 1,
        Disk = 2,
        L2 = 3,
        Origin = 4,
    }
}

impl Source {
    pub const ALL: [Self; 4] = [Self::Memory, Self::Disk, Self::L2, Self::Origin];

    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Disk => "disk",
            Self::L2 => "l2",
            Self::Origin => "origin",
        }
    }
}
