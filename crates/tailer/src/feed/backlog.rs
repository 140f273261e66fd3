//! The recent events of one log, with no hole: everything after `floor`, up to `position`.

use std::collections::VecDeque;
use std::sync::Arc;

use ringcache_origin::{Edit, EditKind, Edits};
use ringcache_protocol::{Event, EventKind, TxId};

/// What the allocator adds to a block, about.
const ALLOCATION_OVERHEAD: usize = 24;

/// The events of one read, in order.
pub(crate) struct Batch {
    pub last: TxId,
    pub events: Vec<Event>,
}

impl From<Edits> for Batch {
    fn from(read: Edits) -> Self {
        let mut events: Vec<_> = read.edits.into_iter().map(event).collect();
        events.shrink_to_fit();
        Self { last: TxId(read.last), events }
    }
}

impl Batch {
    fn footprint(&self) -> usize {
        let fixed = size_of::<Self>() + 4 * ALLOCATION_OVERHEAD;
        fixed + self.events.iter().map(footprint).sum::<usize>()
    }
}

/// More than the event takes on the wire, too.
pub(crate) fn footprint(event: &Event) -> usize {
    size_of::<Event>() + event.paths().map(|path| path.len() + ALLOCATION_OVERHEAD).sum::<usize>()
}

fn event(Edit { txid, path, kind }: Edit) -> Event {
    let creates_directory = kind == EditKind::Create { directory: true };
    let (kind, to, length) = match kind {
        EditKind::Create { .. } => (EventKind::Create, None, None),
        EditKind::Append => (EventKind::Append, None, None),
        EditKind::Close { length } => (EventKind::Close, None, length),
        EditKind::Truncate { length } => (EventKind::Truncate, None, length),
        EditKind::Rename { to } => (EventKind::Rename, Some(to), None),
        EditKind::Delete => (EventKind::Delete, None, None),
        EditKind::Permission => (EventKind::Permission, None, None),
        EditKind::Times => (EventKind::Times, None, None),
    };
    Event { txid: TxId(txid), kind, path, to, length, creates_directory }
}

#[derive(Default)]
pub(crate) struct Backlog {
    /// How often it has started afresh. Nothing connects the positions of two epochs.
    pub epoch: u64,
    pub position: TxId,
    pub bytes: usize,
    floor: TxId,
    batches: VecDeque<Arc<Batch>>,
}

impl Backlog {
    pub fn restart_at(&mut self, position: TxId) {
        *self = Self { epoch: self.epoch + 1, position, floor: position, ..Self::default() };
    }

    /// The newest batch stays whatever its size, or no watcher could keep up.
    pub fn push(&mut self, batch: Batch, budget_bytes: usize) {
        self.position = batch.last;
        if batch.events.is_empty() {
            return;
        }
        self.bytes += batch.footprint();
        while self.bytes > budget_bytes
            && let Some(oldest) = self.batches.pop_front()
        {
            self.bytes -= oldest.footprint();
            self.floor = oldest.last;
        }
        self.batches.push_back(Arc::new(batch));
    }

    /// The first `most` batches that reach past `after`, and how far they take a reader.
    /// `None` if some of what followed `after` is no longer here.
    pub fn since(&self, after: TxId, most: usize) -> Option<(Vec<Arc<Batch>>, TxId)> {
        let first = self.batches.partition_point(|batch| batch.last <= after);
        let end = self.batches.len().min(first + most);
        let reach =
            if end == self.batches.len() { self.position } else { self.batches[end - 1].last };
        (after >= self.floor).then(|| (self.batches.range(first..end).cloned().collect(), reach))
    }
}
