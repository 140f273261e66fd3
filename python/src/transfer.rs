//! Reads of any size into a caller's memory. The caller copies one request's bytes while the next
//! ones arrive. The I/O thread does not get that memory, since it could write there after a
//! failure or an interrupt has ended the call.

use std::collections::VecDeque;
use std::mem::{self, MaybeUninit};
use std::sync::Arc;

use ringcache_client::ByteRange;
use ringcache_protocol::MAX_RANGES;

use crate::block::Block;
use crate::error::Result;
use crate::file::File;
use crate::process::{Call, Runtime};

/// One long range goes in requests of this size, which stay in the processor's cache.
const PIECE_BYTES: usize = 1 << 20;
const PIECES_AT_ONCE: usize = 8;
/// Many ranges go in one request, up to this size.
const BATCH_BYTES: usize = 16 << 20;
const BATCHES_AT_ONCE: usize = 2;

pub type Room<'a> = &'a mut [MaybeUninit<u8>];

#[derive(Default)]
struct Request<'a> {
    ranges: Vec<ByteRange>,
    rooms: Vec<Room<'a>>,
    bytes: usize,
}

/// Fills all of each room from its offset on, which must lie in the file. To be called without the GIL.
pub fn fill(runtime: &Runtime, file: &Arc<File>, parts: Vec<(u64, Room<'_>)>) -> Result<()> {
    let (max_ranges, at_once) =
        if parts.len() == 1 { (1, PIECES_AT_ONCE) } else { (MAX_RANGES, BATCHES_AT_ONCE) };
    let mut pending = VecDeque::new();
    for Request { ranges, rooms, .. } in plan(parts, max_ranges) {
        if pending.len() == at_once {
            pending.pop_front().map_or(Ok(()), receive)?;
        }
        pending.push_back((runtime.start(file.clone().read(ranges, None)), rooms));
    }
    pending.into_iter().try_for_each(receive)
}

fn plan(parts: Vec<(u64, Room<'_>)>, max_ranges: usize) -> Vec<Request<'_>> {
    let (mut requests, mut next) = (Vec::new(), Request::default());
    for (mut offset, mut rest) in parts {
        while !rest.is_empty() {
            let bytes = rest.len().min(PIECE_BYTES - (offset % PIECE_BYTES as u64) as usize);
            next.rooms.extend(rest.split_off_mut(..bytes));
            next.ranges.push(ByteRange { offset, length: bytes as u64 });
            next.bytes += bytes;
            offset += bytes as u64;
            if next.ranges.len() == max_ranges || next.bytes >= BATCH_BYTES {
                requests.push(mem::take(&mut next));
            }
        }
    }
    requests.extend((next.bytes > 0).then_some(next));
    requests
}

fn receive((call, rooms): (Call<Result<Block>>, Vec<Room<'_>>)) -> Result<()> {
    let block = call.wait()??;
    let mut rest = &block[..];
    for room in rooms {
        room.write_copy_of_slice(rest.split_off(..room.len()).expect("bytes for every range"));
    }
    Ok(())
}
