//! Keeps a deep queue's later reads back from the device. One that has them all may finish them in
//! a burst, and then idles while their bytes are verified and sent and the readers ask again. The
//! queued reads fill that gap.

use std::collections::VecDeque;

use super::read_cost;

/// A device always gets this much from each core, and half of what there is beyond it. So 128 small
/// reads go at once: their rate depends on the depth more than on any gap.
const MIN_ISSUED_BYTES: usize = 2 << 20;

/// One core's reads of one device.
pub(super) struct ReadQueue<Read> {
    /// Oldest first, each with its cost.
    held: VecDeque<(Read, usize)>,
    held_bytes: usize,
    issued_bytes: usize,
}

impl<Read> ReadQueue<Read> {
    pub fn new() -> Self {
        Self { held: VecDeque::new(), held_bytes: 0, issued_bytes: 0 }
    }

    pub fn add(&mut self, read: Read, bytes: usize) {
        self.held_bytes += read_cost(bytes);
        self.held.push_back((read, read_cost(bytes)));
    }

    /// The next read that the device should have now.
    pub fn issue(&mut self) -> Option<Read> {
        let wanted = self.issued_bytes < self.held_bytes.max(MIN_ISSUED_BYTES);
        let (read, bytes) = self.held.pop_front_if(|_| wanted)?;
        self.held_bytes -= bytes;
        self.issued_bytes += bytes;
        Some(read)
    }

    /// Call it once for every read that was issued.
    pub fn complete(&mut self, bytes: usize) {
        self.issued_bytes -= read_cost(bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn issued(queue: &mut ReadQueue<usize>) -> Vec<usize> {
        std::iter::from_fn(|| queue.issue()).collect()
    }

    fn with_reads(count: usize, bytes: usize) -> ReadQueue<usize> {
        let mut queue = ReadQueue::new();
        (0..count).for_each(|number| queue.add(number, bytes));
        queue
    }

    #[test]
    fn a_shallow_queue_goes_whole_and_a_deep_one_by_half() {
        for (count, bytes, wanted) in
            [(1, 2 * MIB, 1), (2, MIB, 2), (128, 4096, 128), (16, MIB, 8), (512, 4096, 256)]
        {
            assert_eq!(issued(&mut with_reads(count, bytes)).len(), wanted, "{count} of {bytes}");
        }
    }

    #[test]
    fn completions_alone_bring_out_every_read_in_order() {
        let mut queue = with_reads(8, MIB);
        for burst in [&[0, 1, 2, 3][..], &[4, 5], &[6, 7], &[]] {
            assert_eq!(issued(&mut queue), burst);
            burst.iter().for_each(|_| queue.complete(MIB));
        }
    }
}
