//! How far to fetch ahead of a sequential reader. The window grows with the run, so what is fetched
//! in vain is never more than what was read.

use std::collections::VecDeque;
use std::ops::Range;

use parking_lot::{Mutex, MutexGuard};

const REMEMBERED_PAGES: usize = 128;

/// A read may also have to wait for the pages behind it to leave a small arena.
pub(super) fn max_window_bytes(arena_bytes: usize) -> u64 {
    (arena_bytes as u64 / 8).min(8 << 20)
}

#[derive(Default)]
pub(super) struct ReadAhead(Mutex<Run>);

#[derive(Default)]
pub(super) struct Run {
    /// What the reader has asked for without a jump.
    read: Range<u64>,
    /// Pages before this one need no further look.
    pub next_page: u32,
    /// Pages fetched for this reader, with how far it has read each.
    fetched: VecDeque<(u32, usize)>,
}

impl ReadAhead {
    /// Takes the next read. If that continues the run, gives the run and the window in bytes.
    pub fn advance(&self, read: Range<u64>) -> Option<(MutexGuard<'_, Run>, u64)> {
        let mut run = self.0.lock();
        if read.start != run.read.end {
            (run.read, run.next_page) = (read.start.min(read.end)..read.end, 0);
            return None;
        }
        let window = run.read.end - run.read.start;
        run.read.end = read.end;
        Some((run, window))
    }

    /// Whether these bytes were fetched ahead for this reader, and it has not had them yet.
    pub fn fetched(&self, page: u32, within: &Range<usize>) -> bool {
        let mut run = self.0.lock();
        let Some((_, read_to)) = run.fetched.iter_mut().find(|it| it.0 == page) else {
            return false;
        };
        let first_time = within.start >= *read_to;
        *read_to = within.end.max(*read_to);
        first_time
    }
}

impl Run {
    pub fn add_fetched(&mut self, page: u32) {
        if self.fetched.len() == REMEMBERED_PAGES {
            self.fetched.pop_front();
        }
        self.fetched.push_back((page, 0));
    }
}
