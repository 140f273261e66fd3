//! The volume's bytes, as `docs/internals/format.md` specifies them. Decoders take any input without panic.
//!
//! ```text
//! volume    = superblock | purge table × 2 | partition … | superblock
//! partition = region …
//! region    = entry | entry | … →      ← … | summary block 1 | summary block 0
//! entry     = header | data, padded to 4 KiB
//! ```

mod entry;
mod geometry;
mod purges;
mod summary;
mod superblock;

use bytes::{Buf, BufMut};

pub use entry::{EntryAddress, Stamp};
pub use geometry::Geometry;
pub(crate) use purges::MAGIC as PURGES_MAGIC;
pub use purges::Purges;
pub(crate) use summary::MAGIC as SUMMARY_MAGIC;
pub use summary::{Record, SummaryBlock};
pub use superblock::{Found, Superblock};

/// The newest. Only a volume that has grown needs it.
pub const VERSION: u32 = 2;

/// Random, and new at each formatting, so that nothing left by another volume verifies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VolumeId(pub u128);

type Magic = [u8; 8];
const BODY_START: usize = size_of::<Magic>() + size_of::<u32>();

/// Every structure is a magic number, a CRC32 of all that follows it, and a zero-padded body.
fn seal(out: &mut [u8], magic: &Magic, write_body: impl FnOnce(&mut &mut [u8])) {
    let (mut head, body) = out.split_at_mut(BODY_START);
    let mut rest = &mut *body;
    write_body(&mut rest);
    rest.fill(0);
    head.put_slice(magic);
    head.put_u32_le(crc32fast::hash(body));
}

fn unseal<'a>(bytes: &'a [u8], magic: &Magic) -> Option<&'a [u8]> {
    let mut body = bytes.strip_prefix(magic)?;
    (body.try_get_u32_le().ok()? == crc32fast::hash(body)).then_some(body)
}

/// Whether `bytes` were never written, or are a whole structure of this kind, from any volume.
pub(crate) fn is_blank_or_sealed(bytes: &[u8], magic: &Magic) -> bool {
    unseal(bytes, magic).is_some()
        || bytes.chunks(crate::BLOCK_BYTES).all(|block| block == [0; crate::BLOCK_BYTES])
}

const TEXT_LENGTH_BYTES: usize = size_of::<u16>();

fn put_text(out: &mut impl BufMut, text: &str) {
    out.put_u16_le(text.len() as u16);
    out.put_slice(text.as_bytes());
}

fn take_text<'a>(body: &mut &'a [u8]) -> Option<&'a str> {
    let length = usize::from(body.try_get_u16_le().ok()?);
    str::from_utf8(body.split_off(..length)?).ok().filter(|_| length <= crate::MAX_FOLDER_BYTES)
}
