//! ```text
//! 0             4      6          8            16
//! | body length | kind | reserved | request id | body …
//! ```

use bytes::{Buf, BufMut, Bytes, BytesMut};

use crate::DecodeError;
use crate::wire::newtypes;

pub const HEADER_BYTES: usize = 16;

newtypes! {
    /// Chosen by the client; every reply repeats it. Zero means the connection itself.
    pub struct RequestId(pub u64);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub body_bytes: u32,
    pub kind: u16,
    pub id: RequestId,
}

impl Header {
    pub fn encode(&self, out: &mut impl BufMut) {
        out.put_u32_le(self.body_bytes);
        out.put_u16_le(self.kind);
        out.put_u16_le(0);
        out.put_u64_le(self.id.0);
    }

    /// Refuses a body over `limit` before any of it is read.
    pub fn decode(bytes: &[u8; HEADER_BYTES], limit: usize) -> Result<Self, DecodeError> {
        let mut input = &bytes[..];
        let (body_bytes, kind, _reserved) =
            (input.get_u32_le(), input.get_u16_le(), input.get_u16_le());
        if body_bytes as usize > limit {
            return Err(DecodeError::TooLarge { length: body_bytes as usize, limit });
        }
        Ok(Self { body_bytes, kind, id: RequestId(input.get_u64_le()) })
    }

    /// Takes the first frame off `input`, once all of it is there.
    pub fn split_frame(
        input: &mut BytesMut,
        limit: usize,
    ) -> Result<Option<(Self, Bytes)>, DecodeError> {
        let Some(bytes) = input.first_chunk() else { return Ok(None) };
        let header = Self::decode(bytes, limit)?;
        if input.len() < HEADER_BYTES + header.body_bytes as usize {
            return Ok(None);
        }
        input.advance(HEADER_BYTES);
        Ok(Some((header, input.split_to(header.body_bytes as usize).freeze())))
    }
}

pub(crate) fn put(out: &mut BytesMut, kind: u16, id: RequestId, body: impl FnOnce(&mut BytesMut)) {
    let start = out.len();
    out.put_bytes(0, HEADER_BYTES);
    body(out);
    let body_bytes = (out.len() - start - HEADER_BYTES) as u32;
    Header { body_bytes, kind, id }.encode(&mut &mut out[start..]);
}

/// An enum of whole frames, each variant with its kind number and at most one body.
macro_rules! messages {
    ($(#[$meta:meta])* pub enum $name:ident {
        $($(#[$variant_meta:meta])* $variant:ident $(($body:ident: $kind:ty))? = $number:literal,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_meta])* $variant $(($kind))?,)*
        }

        impl $name {
            /// Appends the whole frame, header included.
            pub fn encode(&self, id: $crate::RequestId, out: &mut bytes::BytesMut) {
                match self {
                    $(Self::$variant $(($body))? => $crate::frame::put(out, $number, id, |_out| {
                        $($crate::wire::Wire::put($body, _out);)?
                    }),)*
                }
            }

            /// Bytes after the last known field are ignored: later releases append fields.
            pub fn decode(kind: u16, mut body: bytes::Bytes) -> Result<Self, $crate::DecodeError> {
                Ok(match kind {
                    $($number => Self::$variant
                        $((<$kind as $crate::wire::Wire>::take(&mut body)?))?,)*
                    _ => return Err($crate::DecodeError::UnknownKind(kind)),
                })
            }
        }
    };
}

pub(crate) use messages;
