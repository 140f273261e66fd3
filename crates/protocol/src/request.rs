use bytes::Bytes;

use crate::frame::messages;
use crate::wire::records;
use crate::{ByteRange, Handle, PresignedUrl, Target, VersionId};

messages! {
    pub enum Request {
        Hello(body: Hello) = 1,
        Open(body: Open) = 2,
        Read(body: Read) = 3,
        Close(body: Handle) = 4,
        Stat(body: Target) = 5,
        List(body: List) = 6,
        Status = 7,
        /// Puts the pages under these ranges on disk, and sends none of them.
        Warm(body: Read) = 8,
        Purge(body: Target) = 9,
        Report(body: Report) = 10,
        GetPrefixes(body: crate::GetPrefixes) = 11,
        Bypassed(body: Vec<crate::Bypass>) = 12,
        Explain(body: Target) = 13,
        Advise(body: crate::Advise) = 14,
        GetRules = 15,
        Watch(body: crate::Watch) = 16,
        Poll(body: crate::Poll) = 17,
        /// Ends the reads in progress on a handle, which stays open.
        Cancel(body: Handle) = 18,
        /// Asks for shared memory.
        Share = 19,
        /// Empty if the client has mapped what was offered, and otherwise why it has not.
        Attach(body: String) = 20,
        /// Has a node read its configuration file again.
        Reload = 21,
        Missed(body: Vec<crate::why::Missed>) = 22,
        Why(body: Target) = 23,
        ListVersions(body: List) = 24,
        Probe(body: crate::why::Probe) = 25,
        /// The tag of the ring that the client has, or 0.
        GetRing(body: u64) = 32,
        GetLoad = 33,
        GetMember = 34,
        Drain(body: crate::cluster::Drain) = 35,
        /// The file bytes that the client has taken off this connection so far. It has no reply.
        Received(body: u64) = 64,
        /// The bytes of Placed frames that the client has copied so far. It has no reply.
        Copied(body: u64) = 65,
    }
}

records! {
    pub struct Hello {
        pub magic: [u8; 8],
        pub min_version: u16,
        pub max_version: u16,
        pub features: u64,
        pub client: String,
        pub credentials: Bytes,
    }

    pub struct Open {
        pub target: Target,
        pub flags: u32,
        /// Fail with `FileChanged` unless the file still has this version.
        pub version: Option<VersionId>,
    } appended {
        /// Hadoop's `CallerContext`, for the NameNode's audit log. Empty for none.
        pub caller_context: String,
        /// A GET of the object, signed by the reader. It stands in for a token and a grant.
        pub presigned: PresignedUrl,
    }

    pub struct Read {
        pub handle: Handle,
        pub ranges: Vec<ByteRange>,
    }

    pub struct List {
        pub target: Target,
        /// The last name of the page before; empty at first.
        pub after: String,
    }

    /// What a client did without the server since its last report.
    pub struct Report {
        pub fallbacks: Vec<Fallbacks>,
    }

    pub struct Fallbacks {
        pub cause: String,
        pub count: u64,
    }
}

impl Request {
    pub const COPIED_KIND: u16 = 65;
}

impl Hello {
    pub fn new(client: impl Into<String>) -> Self {
        Self {
            magic: crate::MAGIC,
            min_version: crate::MIN_VERSION,
            max_version: crate::MAX_VERSION,
            features: 0,
            client: client.into(),
            credentials: Bytes::new(),
        }
    }
}

impl Open {
    pub fn new(target: Target, flags: u32) -> Self {
        let (caller_context, presigned) = Default::default();
        Self { target, flags, version: None, caller_context, presigned }
    }

    /// Ask the origin now, whatever the server remembers.
    pub const FRESH: u32 = 1;
    /// Fail with `NotCached` rather than pass the file through.
    pub const ONLY_IF_CACHED: u32 = 2;
    /// Send an HDFS file's located blocks, from which the client can read without the server.
    pub const LOCATIONS: u32 = 4;
    /// Keep every page that is read on disk, as a Warm would.
    pub const KEEP: u32 = 8;
}
