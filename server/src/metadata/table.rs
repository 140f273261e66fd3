//! One origin's cached metadata. No I/O, and the time is an argument.
//!
//! A key takes its slot here before the origin is asked. An event removes that slot like any other,
//! and a value that finds its slot gone is not kept: it may be from before the event.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ringcache_origin::OriginPath;

use super::key::{self, Key, Outcome};

/// Its share of the two trees' nodes, when they are half full.
const SLOT_BYTES: usize = 192;

/// Numbers the slots in the order in which they were made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(u64);

struct Slot {
    ticket: Ticket,
    expires: Instant,
    outcome: Option<Arc<Outcome>>,
    bytes: usize,
}

pub(super) struct Table {
    pub bytes: usize,
    slots: BTreeMap<Arc<Key>, Slot>,
    oldest_first: BTreeMap<Ticket, Arc<Key>>,
    tickets: u64,
    budget_bytes: usize,
    ttl: Duration,
}

impl Table {
    pub fn new(budget_bytes: usize, ttl: Duration) -> Self {
        let (slots, oldest_first) = (BTreeMap::new(), BTreeMap::new());
        Self { bytes: 0, slots, oldest_first, tickets: 0, budget_bytes, ttl }
    }

    pub fn set_budget(&mut self, bytes: usize) {
        self.budget_bytes = bytes;
        self.grow_by(0);
    }

    pub fn get(&self, key: &Key, now: Instant) -> Option<Arc<Outcome>> {
        self.slots.get(key).filter(|slot| now < slot.expires)?.outcome.clone()
    }

    /// Call it before asking. Those who ask together share a slot, unless one wants it `fresh`.
    pub fn reserve(&mut self, key: &Arc<Key>, fresh: bool, now: Instant) -> Ticket {
        if let Some(slot) = self.slots.get(key).filter(|it| !fresh && now < it.expires) {
            return slot.ticket;
        }
        self.remove(key);
        self.tickets += 1;
        let (ticket, bytes) = (Ticket(self.tickets), SLOT_BYTES + key.heap_bytes());
        let slot = Slot { ticket, expires: now + self.ttl, outcome: None, bytes };
        self.slots.insert(key.clone(), slot);
        self.oldest_first.insert(ticket, key.clone());
        self.grow_by(bytes);
        ticket
    }

    pub fn fill(&mut self, key: &Key, ticket: Ticket, outcome: &Outcome) {
        let is_open = |slot: &&mut Slot| slot.ticket == ticket && slot.outcome.is_none();
        let Some(slot) = self.slots.get_mut(key).filter(is_open) else { return };
        if key::is_cacheable(outcome) {
            let bytes = key::heap_bytes(outcome);
            (slot.outcome, slot.bytes) = (Some(Arc::new(outcome.clone())), slot.bytes + bytes);
            self.grow_by(bytes);
        }
    }

    /// Whatever a change at `path` could alter, but for the slot with the `spared` ticket.
    pub fn stale(
        &self,
        path: &OriginPath,
        spared: Option<Ticket>,
    ) -> impl Iterator<Item = &Arc<Key>> + use<'_> {
        // The parent's time changes too, and the grandparent's listing shows that.
        let upwards = std::iter::successors(Some(path.clone()), OriginPath::parent).take(3);
        let stale = upwards.flat_map(|path| self.at(path)).chain(self.below(path));
        stale.filter(move |(_, slot)| Some(slot.ticket) != spared).map(|(key, _)| key)
    }

    pub fn invalidate(&mut self, path: &OriginPath, spared: Option<Ticket>) {
        let stale: Vec<_> = self.stale(path, spared).cloned().collect();
        stale.iter().for_each(|key| self.remove(key));
    }

    /// What is known at and below `path`, expired or not.
    pub fn values_under(&self, path: &OriginPath) -> impl Iterator<Item = (&Key, &Outcome)> {
        let slots = self.at(path.clone()).chain(self.below(path));
        slots.filter_map(|(key, slot)| Some((&**key, slot.outcome.as_deref()?)))
    }

    /// Returns the old contents, for the caller to drop outside its lock.
    pub fn clear(&mut self) -> impl Sized + use<> {
        self.bytes = 0;
        (std::mem::take(&mut self.slots), std::mem::take(&mut self.oldest_first))
    }

    fn at(&self, path: OriginPath) -> impl Iterator<Item = (&Arc<Key>, &Slot)> + use<'_> {
        let from = self.slots.range::<Key, _>(Key::first_at(path.clone())..);
        from.take_while(move |(key, _)| key.path == path)
    }

    fn below(&self, path: &OriginPath) -> impl Iterator<Item = (&Arc<Key>, &Slot)> + use<'_> {
        // No name holds a NUL, so none sorts before this one.
        let stem = format!("{}/", path.as_prefix());
        let first = OriginPath::parse(&format!("{stem}\u{1}")).into_iter();
        let from = first.flat_map(|it| self.slots.range::<Key, _>(Key::first_at(it)..));
        from.take_while(move |(key, _)| key.path.as_str().starts_with(&stem))
    }

    fn grow_by(&mut self, bytes: usize) {
        self.bytes += bytes;
        while self.bytes > self.budget_bytes
            && let Some((_, oldest)) = self.oldest_first.pop_first()
        {
            self.remove(&oldest);
        }
    }

    fn remove(&mut self, key: &Key) {
        if let Some(slot) = self.slots.remove(key) {
            self.oldest_first.remove(&slot.ticket);
            self.bytes -= slot.bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use ringcache_origin::{Error, ErrorKind};

    use super::*;
    use crate::metadata::key::Kind;

    const TTL: Duration = Duration::from_secs(60);

    fn path(text: &str) -> OriginPath {
        OriginPath::parse(text).unwrap()
    }

    fn key(text: &str) -> Arc<Key> {
        Arc::new(Key { path: path(text), user: "ana".into(), kind: Kind::Status })
    }

    fn failure(kind: ErrorKind) -> Outcome {
        Err(Error::new(kind, "no"))
    }

    fn learn(table: &mut Table, text: &str, now: Instant) {
        let ticket = table.reserve(&key(text), false, now);
        table.fill(&key(text), ticket, &failure(ErrorKind::NotFound));
    }

    #[test]
    fn a_change_takes_its_tree_and_two_parents_but_no_sibling() {
        let (mut table, now) = (Table::new(1 << 20, TTL), Instant::now());
        let stale = ["/w", "/w/t", "/w/t/a", "/w/t/a/\u{1}", "/w/t/a/x/y", "/w/t/a/é"];
        let kept = ["/", "/w/t/a b", "/w/t/a.crc", "/w/t/a0", "/w/t/b", "/w/u"];
        stale.iter().chain(&kept).for_each(|text| learn(&mut table, text, now));
        table.invalidate(&path("/w/t/a"), None);
        assert_eq!(stale.map(|it| table.get(&key(it), now).is_some()), [false; 6]);
        assert_eq!(kept.map(|it| table.get(&key(it), now).is_some()), [true; 6]);
        table.invalidate(&path("/"), None);
        assert_eq!((table.bytes, table.oldest_first.len()), (0, 0));
    }

    #[test]
    fn an_answer_that_was_in_flight_during_an_event_is_discarded() {
        let (mut table, now, asked) = (Table::new(1 << 20, TTL), Instant::now(), key("/d/f"));
        let early = table.reserve(&asked, false, now);
        table.invalidate(&path("/d"), None);
        let late = table.reserve(&asked, false, now);
        table.fill(&asked, early, &failure(ErrorKind::NotFound));
        assert!(table.get(&asked, now).is_none());
        table.fill(&asked, late, &failure(ErrorKind::IsDirectory));
        assert!(key::agree(&table.get(&asked, now).unwrap(), &failure(ErrorKind::IsDirectory)));
    }

    #[test]
    fn an_older_answer_cannot_take_a_fresh_one_s_slot() {
        let (mut table, now, asked) = (Table::new(1 << 20, TTL), Instant::now(), key("/f"));
        let older = table.reserve(&asked, false, now);
        table.reserve(&asked, true, now);
        table.fill(&asked, older, &failure(ErrorKind::NotFound));
        assert!(table.get(&asked, now).is_none());
    }

    #[test]
    fn outages_and_refusals_to_serve_are_not_remembered() {
        let (mut table, now, asked) = (Table::new(1 << 20, TTL), Instant::now(), key("/f"));
        for kind in [ErrorKind::Unavailable, ErrorKind::Unsupported] {
            let ticket = table.reserve(&asked, false, now);
            table.fill(&asked, ticket, &failure(kind));
            assert!(table.get(&asked, now).is_none());
        }
    }

    #[test]
    fn answers_expire_and_the_oldest_make_room() {
        let (mut table, now) = (Table::new(10_000, TTL), Instant::now());
        (0..1000).for_each(|number| learn(&mut table, &format!("/{number}"), now));
        assert!(table.bytes <= 10_000 && table.get(&key("/0"), now).is_none());
        assert!(table.get(&key("/999"), now).is_some());
        assert!(table.get(&key("/999"), now + TTL).is_none());
    }
}
