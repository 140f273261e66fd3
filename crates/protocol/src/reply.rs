use bytes::{Bytes, BytesMut};

use crate::frame::messages;
use crate::wire::{Wire, records};
use crate::{DecodeError, Entry, Failure, Handle, Header, RequestId, Source, VersionId};

messages! {
    /// Each of these ends its request. The frames before a read's end are [`DataHead`]s.
    pub enum Reply {
        Welcome(body: Welcome) = 129,
        Failure(body: Failure) = 130,
        Done = 131,
        Opened(body: Opened) = 133,
        Entry(body: Entry) = 134,
        Listing(body: Listing) = 135,
        /// A [`Status`](crate::status::Status) as JSON.
        Status(body: String) = 136,
        Warmed(body: Warmed) = 137,
        Purged(body: Purged) = 138,
        Prefixes(body: crate::Prefixes) = 139,
        Json(body: String) = 140,
        Offer(body: crate::sharing::Offer) = 141,
        Watching(body: crate::Watching) = 144,
        Events(body: crate::Events) = 145,
        Versions(body: crate::why::Versions) = 146,
        Probed(body: Bytes) = 147,
        Ring(body: crate::cluster::View) = 160,
        Load(body: crate::cluster::Load) = 161,
        Member(body: crate::cluster::Member) = 162,
        DrainProgress(body: crate::cluster::DrainProgress) = 163,
    }
}

records! {
    pub struct Welcome {
        pub version: u16,
        pub features: u64,
        pub page_bytes: u32,
        pub node_id: String,
        pub server: String,
    } appended {
        pub info: ServerInfo,
    }

    /// Empty from a tailer, and from a release that does not tell.
    #[derive(Default)]
    pub struct ServerInfo {
        /// That of plain paths, then the rest in order. Servers with equal lists serve the same files.
        pub origins: Vec<OriginInfo>,
        /// How old the answer to an open may be. 0 without a tailer.
        pub max_staleness_ms: u32,
    }

    #[derive(PartialOrd, Ord)]
    pub struct OriginInfo {
        pub uri: String,
        /// What lies behind the URI, in order. For HDFS, each NameNode's `host:port`.
        pub backends: Vec<String>,
    }

    pub struct Opened {
        pub handle: Handle,
        pub version: VersionId,
        pub length: u64,
        /// False when reads are only passed through.
        pub cached: bool,
        pub hdfs: Option<HdfsVersion>,
    } appended {
        /// The NameNode's `LocatedBlocksProto` for this user, if [`Open::LOCATIONS`] was asked.
        ///
        /// [`Open::LOCATIONS`]: crate::Open::LOCATIONS
        pub located_blocks: Bytes,
        /// The object's, without quotes, if the Open was presigned.
        pub etag: String,
    }

    pub struct HdfsVersion {
        pub block_pool: String,
        pub last_block_id: u64,
        pub generation_stamp: u64,
    }

    /// The start of a data frame's body. The file's bytes fill the rest of it, and are kept apart
    /// so that neither side has to copy them.
    #[derive(Copy)]
    pub struct DataHead {
        /// Which of the request's ranges the bytes belong to.
        pub range: u32,
        /// Where they start in the file.
        pub offset: u64,
        pub crc32: u32,
        pub source: Source,
    }

    pub struct Listing {
        pub entries: Vec<Entry>,
        pub more: bool,
    } appended {
        /// The entries that cannot be served, and why, in words.
        pub left_out: Vec<String>,
    }

    #[derive(Copy, Default)]
    pub struct Warmed {
        pub loaded_bytes: u64,
        pub already_on_disk_bytes: u64,
    }

    #[derive(Default)]
    pub struct Purged {
        pub disk_bytes: u64,
        pub memory_bytes: u64,
    } appended {
        pub details: PurgeDetails,
    }

    #[derive(Default)]
    pub struct PurgeDetails {
        /// Pages deleted from the L2 bucket.
        pub l2_objects: u64,
        /// What could not be checked or erased yet, in words.
        pub warnings: Vec<String>,
    }
}

impl std::fmt::Display for OriginInfo {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.backends[..] {
            [] => out.write_str(&self.uri),
            backends => write!(out, "{} ({})", self.uri, backends.join(", ")),
        }
    }
}

impl DataHead {
    pub const KIND: u16 = 132;
    pub const BYTES: usize = 17;

    /// Appends a frame up to where its `data_bytes` bytes of file follow.
    pub fn encode(&self, id: RequestId, data_bytes: usize, out: &mut BytesMut) {
        Header { body_bytes: (Self::BYTES + data_bytes) as u32, kind: Self::KIND, id }.encode(out);
        self.put(out);
    }

    /// Leaves the file's bytes in `body`.
    pub fn decode(body: &mut Bytes) -> Result<Self, DecodeError> {
        Self::take(body)
    }
}
