//! The messages behind [`FEATURE_CLUSTER`], and what servers and clients must work out alike.

mod heat;
mod registry;
mod ring;

use serde::{Deserialize, Serialize};

pub use self::heat::{Heat, Load, spread};
pub use self::registry::Registration;
pub use self::ring::{MAX_MEMBERS, Position, Ring};
use crate::wire::{numbered, records};

/// GetRing, GetLoad, GetMember and Drain. Only a member of a cluster offers it.
pub const FEATURE_CLUSTER: u64 = 4;

numbered! {
    #[derive(Default, Serialize, Deserialize)]
    #[serde(rename_all = "lowercase")]
    #[non_exhaustive]
    pub enum MemberState: u8 else Serving {
        /// It still holds its stripes, while their next nodes load them.
        Draining = 2,
        /// It holds no stripes.
        Drained = 3,
        #[default]
        #[serde(other)]
        Serving = 1,
    }
}

numbered! {
    #[non_exhaustive]
    pub enum DrainAction: u8 else Ask {
        Ask = 0,
        /// Hand the cached pages over, and then leave the ring.
        Begin = 1,
        LeaveNow = 2,
        Rejoin = 3,
    }
}

records! {
    #[derive(Default, Serialize, Deserialize)]
    #[serde(default)]
    pub struct Member {
        pub id: String,
        pub address: String,
        /// Its weight. 0 for a listed address that has never answered.
        pub capacity_bytes: u64,
        /// False while it is away and keeps its place.
        pub up: bool,
        pub state: MemberState,
        /// What it was started with. The ring goes by the majority.
        pub stripe_bytes: u64,
        pub replicas: u16,
    }

    /// A cluster as one server sees it.
    #[derive(Default)]
    pub struct View {
        /// Changes whenever the rest does. If it is the client's known tag, the rest is left empty.
        pub tag: u64,
        /// The server is cut off from the source of membership.
        pub frozen: bool,
        pub stripe_bytes: u64,
        pub replicas: u16,
        /// The URI that plain paths lie under.
        pub root: String,
        /// In the order of their ids' bytes.
        pub members: Vec<Member>,
    }

    pub struct Drain {
        /// Who lists and opens the files that are handed over.
        pub user: String,
        pub action: DrainAction,
    }

    #[derive(Default)]
    pub struct DrainProgress {
        pub state: MemberState,
        /// What was on its disks at the start.
        pub cached_bytes: u64,
        pub handed_over_bytes: u64,
        /// Files and directories that were not handed over, and why the first was not.
        pub failures: u64,
        pub first_failure: String,
    }
}

impl MemberState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Serving => "serving",
            Self::Draining => "draining",
            Self::Drained => "drained",
        }
    }
}

impl Member {
    /// Whether stripes are placed on it.
    pub fn is_placed(&self) -> bool {
        self.capacity_bytes > 0 && self.state != MemberState::Drained
    }

    /// It was drained and then stopped, so nobody should miss it.
    pub fn has_left(&self) -> bool {
        !self.up && self.state == MemberState::Drained
    }
}
