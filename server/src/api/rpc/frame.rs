//! A frame in an outbox, and how much of it is still to be sent.

use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};
use ringcache_engine::Slice;
use ringcache_protocol::sharing::Placed;
use ringcache_protocol::{DataHead, RequestId, Source};

use crate::budget::Permit;
use crate::service::{Piece, Stream};
use crate::shared_memory::Placer;

/// A read's file bytes.
pub(super) struct Data {
    pub id: RequestId,
    pub source: Source,
    /// Its last bytes are the piece's. `None` while it is parked.
    pub slice: Option<Slice>,
    pub stream: Arc<Stream>,
    /// What is still to be sent.
    pub piece: Piece,
    pub leased: bool,
    /// A miss holds these too.
    pub fetched: Option<Box<[Permit; 2]>>,
}

impl Data {
    pub fn unsent(&self) -> &[u8] {
        self.slice.as_ref().map_or(&[], |it| &it[it.len() - self.len()..])
    }

    pub fn len(&self) -> usize {
        self.piece.within.len()
    }

    pub fn is_parked(&self) -> bool {
        self.slice.is_none() && self.len() > 0
    }

    /// Encodes what goes before all that is unsent, on the socket.
    pub fn encode_head(&self, out: &mut BytesMut) {
        let whole = self.slice.as_ref().filter(|it| it.len() == self.len());
        let crc32 = whole.map_or_else(|| crc32fast::hash(self.unsent()), Slice::crc32);
        let Piece { range_number: range, offset, .. } = self.piece;
        DataHead { range, offset, crc32, source: self.source }.encode(self.id, self.len(), out);
    }

    /// Puts its next bytes in shared memory, and encodes the frame that says so. Returns how many of
    /// them were copied, or `None` if there is no room.
    pub fn place(&mut self, placer: &mut Placer, out: &mut BytesMut) -> Option<usize> {
        let place = placer.place(self.slice.as_ref()?, self.len())?;
        let (Piece { range_number: range, offset, .. }, source) = (&self.piece, self.source);
        let (in_arena, position, bytes) = (place.in_arena, place.position, place.bytes as u32);
        Placed { range: *range, offset: *offset, source, in_arena, position, bytes }
            .encode(self.id, out);
        self.piece.skip(place.bytes);
        Some(if in_arena { 0 } else { place.bytes })
    }
}

pub(super) struct Frame {
    /// With data, it is encoded only when its turn has come.
    pub head: Bytes,
    pub data: Option<Data>,
    pub _permit: Option<Permit>,
}

impl Frame {
    /// Each with whether it is leased.
    pub fn parts(&self) -> [(&[u8], bool); 2] {
        [
            (&self.head, false),
            self.data.as_ref().map(|it| (it.unsent(), it.leased)).unwrap_or_default(),
        ]
    }

    pub fn len(&self) -> usize {
        self.head.len() + self.data.as_ref().map_or(0, Data::len)
    }

    pub fn advance(&mut self, bytes: usize) {
        let of_head = bytes.min(self.head.len());
        self.head.advance(of_head);
        self.data.iter_mut().for_each(|it| it.piece.skip(bytes - of_head));
    }

    /// Moves the first `kept` bytes of its data to the heap, and lets go of the arena.
    pub fn park(&mut self, kept: usize) {
        let Some(data) = &mut self.data else { return };
        let kept = kept.min(data.unsent().len());
        if kept > 0 {
            self.head = [&self.head, &data.unsent()[..kept]].concat().into();
            data.piece.skip(kept);
        }
        (data.slice, data.leased) = (None, false);
    }
}
