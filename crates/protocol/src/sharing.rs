//! Shared memory between a server and a client on its host. The socket still carries every frame, and
//! says where in a mapped file a read's bytes lie.

use bytes::{Bytes, BytesMut};

use crate::wire::{Wire, records};
use crate::{DecodeError, Header, RequestId, Source};

pub const FEATURE_SHARED_MEMORY: u64 = 64;

/// A window's file: its nonce, the word [`CLOSED_AT`], and from [`WINDOW_DATA_AT`] on its data.
pub const WINDOW_BYTES: usize = 4 << 20;
pub const NONCE_BYTES: usize = 16;
/// A `u32` that is not 0 once the server may have reused what it placed in its arena.
pub const CLOSED_AT: usize = NONCE_BYTES;
pub const WINDOW_DATA_AT: usize = 4 << 10;
/// Less than this is cheaper on the socket.
pub const MIN_PLACED_BYTES: usize = 16 << 10;

records! {
    /// Files for the client to map for reading. Their names are secret, and last until its Attach.
    pub struct Offer {
        pub window: String,
        /// What the window's file starts with.
        pub nonce: Bytes,
        /// Empty unless the server shares its arena with this client.
        pub arena: String,
    }

    /// In place of a Data frame.
    #[derive(Copy)]
    pub struct Placed {
        pub range: u32,
        pub offset: u64,
        pub source: Source,
        pub in_arena: bool,
        /// In that file.
        pub position: u64,
        pub bytes: u32,
    }
}

impl Placed {
    pub const KIND: u16 = 142;
    pub const BYTES: usize = 26;

    pub fn encode(&self, id: RequestId, out: &mut BytesMut) {
        Header { body_bytes: Self::BYTES as u32, kind: Self::KIND, id }.encode(out);
        self.put(out);
    }

    pub fn decode(body: &mut Bytes) -> Result<Self, DecodeError> {
        Self::take(body)
    }
}
