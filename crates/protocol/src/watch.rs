//! The messages behind [`FEATURE_WATCH`], which tailers speak.

use crate::wire::{newtypes, numbered, records};

/// Watch and Poll.
pub const FEATURE_WATCH: u64 = 2;
pub const DEFAULT_TAILER_ADDRESS: &str = "127.0.0.1:7462";

newtypes! {
    /// A transaction in a nameservice's edit log. Every tailer knows it by the same number.
    #[derive(Default, PartialOrd, Ord)]
    pub struct TxId(pub u64);
}

numbered! {
    #[non_exhaustive]
    pub enum EventKind: u8 else Other {
        /// From a later release: anything at or under the path may have changed.
        Other = 0,
        Create = 1,
        Append = 2,
        Close = 3,
        Truncate = 4,
        Rename = 5,
        Delete = 6,
        /// Mode, owner, group or ACL.
        Permission = 7,
        /// The modification time was set.
        Times = 8,
    }
}

numbered! {
    /// Why events were skipped.
    #[non_exhaustive]
    pub enum Resync: u8 else Gap {
        /// HDFS no longer gives them.
        Gap = 1,
        /// The watcher is further behind than the tailer allows.
        TooSlow = 2,
        /// The log has not reached the watcher's position, which must be from another log.
        UnknownPosition = 3,
    }
}

records! {
    /// Adds prefixes to the connection. The first one binds it to a nameservice.
    pub struct Watch {
        /// The URI that plain prefixes lie under. Empty: the tailer's origin that holds the first
        /// prefix.
        pub origin: String,
        pub prefixes: Vec<String>,
    }

    pub struct Watching {
        /// What to send as [`Watch::origin`] to mean the same at another tailer.
        pub origin: String,
        /// Tells apart two clusters with one name.
        pub name_nodes: Vec<String>,
        /// The last transaction that the tailer has read.
        pub position: TxId,
    }

    #[derive(Copy)]
    pub struct Poll {
        pub after: TxId,
        /// Comes back in [`Events::proven`]. Watchers send a reading of their own clock.
        pub token: u64,
    }

    pub struct Events {
        /// Poll after this next.
        pub position: TxId,
        /// Every change that HDFS had acknowledged when the Poll with this token was sent lies at
        /// or before `position`.
        pub proven: Option<u64>,
        /// Events up to `position` were skipped.
        pub resync: Option<Resync>,
        /// The active one.
        pub name_node: String,
        pub events: Vec<Event>,
    }

    pub struct Event {
        /// The events of a concat share one.
        pub txid: TxId,
        pub kind: EventKind,
        /// Absolute in HDFS, whatever the origin's root.
        pub path: String,
        /// A rename's new path.
        pub to: Option<String>,
        /// After a close or a truncate, where the log has it.
        pub length: Option<u64>,
        /// Set when a directory is created. The log does not say so for other events.
        pub creates_directory: bool,
    }
}

impl EventKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Other => "other",
            Self::Create => "create",
            Self::Append => "append",
            Self::Close => "close",
            Self::Truncate => "truncate",
            Self::Rename => "rename",
            Self::Delete => "delete",
            Self::Permission => "permission",
            Self::Times => "times",
        }
    }

    /// Whether it can change what a user finds below its path.
    pub fn reaches_below(self) -> bool {
        !matches!(self, Self::Append | Self::Close | Self::Truncate | Self::Times)
    }
}

impl Resync {
    pub fn name(self) -> &'static str {
        match self {
            Self::Gap => "gap",
            Self::TooSlow => "too_slow",
            Self::UnknownPosition => "unknown_position",
        }
    }
}

impl Event {
    /// Its path, and a rename's new one.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        [self.path.as_str()].into_iter().chain(self.to.as_deref())
    }
}
