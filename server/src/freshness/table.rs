//! The answers that one origin has given. No I/O, and the time is an argument.
//!
//! A question takes its place here before it is asked. An event removes that place like any other,
//! and an answer that finds its place gone is not kept: it may be from before the event.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ringcache_origin::OriginPath;

use super::question::{self, Outcome, Question};

/// Its share of the two trees' nodes, when they are half full.
const PLACE_BYTES: usize = 192;

/// Numbers the places in the order in which they were made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(u64);

struct Place {
    ticket: Ticket,
    expires: Instant,
    outcome: Option<Arc<Outcome>>,
    bytes: usize,
}

pub(super) struct Table {
    pub bytes: usize,
    places: BTreeMap<Arc<Question>, Place>,
    oldest_first: BTreeMap<Ticket, Arc<Question>>,
    tickets: u64,
    budget_bytes: usize,
    ttl: Duration,
}

impl Table {
    pub fn new(budget_bytes: usize, ttl: Duration) -> Self {
        let (places, oldest_first) = (BTreeMap::new(), BTreeMap::new());
        Self { bytes: 0, places, oldest_first, tickets: 0, budget_bytes, ttl }
    }

    pub fn get(&self, question: &Question, now: Instant) -> Option<Arc<Outcome>> {
        self.places.get(question).filter(|place| now < place.expires)?.outcome.clone()
    }

    /// Call it before asking. Those who ask together share a place, unless one wants it `fresh`.
    pub fn reserve(&mut self, question: &Arc<Question>, fresh: bool, now: Instant) -> Ticket {
        if let Some(place) = self.places.get(question).filter(|it| !fresh && now < it.expires) {
            return place.ticket;
        }
        self.remove(question);
        self.tickets += 1;
        let (ticket, bytes) = (Ticket(self.tickets), PLACE_BYTES + question.heap_bytes());
        let place = Place { ticket, expires: now + self.ttl, outcome: None, bytes };
        self.places.insert(question.clone(), place);
        self.oldest_first.insert(ticket, question.clone());
        self.grow_by(bytes);
        ticket
    }

    pub fn settle(&mut self, question: &Question, ticket: Ticket, outcome: &Outcome) {
        let is_open = |place: &&mut Place| place.ticket == ticket && place.outcome.is_none();
        let Some(place) = self.places.get_mut(question).filter(is_open) else { return };
        if question::lasts(outcome) {
            let bytes = question::heap_bytes(outcome);
            (place.outcome, place.bytes) = (Some(Arc::new(outcome.clone())), place.bytes + bytes);
            self.grow_by(bytes);
        }
    }

    /// Forgets whatever a change at `path` could alter, but for the place with the `spared` ticket.
    pub fn forget(&mut self, path: &OriginPath, spared: Option<Ticket>) {
        // The parent's time changes too, and the grandparent's listing shows that.
        let upwards = std::iter::successors(Some(path.clone()), OriginPath::parent).take(3);
        let stale = upwards.flat_map(|path| self.at(path)).chain(self.below(path));
        let stale = stale.filter(|(_, place)| Some(place.ticket) != spared);
        let stale: Vec<_> = stale.map(|(question, _)| question.clone()).collect();
        stale.iter().for_each(|question| self.remove(question));
    }

    /// What is known at and below `path`, expired or not.
    pub fn answers_under(&self, path: &OriginPath) -> impl Iterator<Item = (&Question, &Outcome)> {
        let places = self.at(path.clone()).chain(self.below(path));
        places.filter_map(|(question, place)| Some((&**question, place.outcome.as_deref()?)))
    }

    /// Returns the old contents, for the caller to drop outside its lock.
    pub fn clear(&mut self) -> impl Sized + use<> {
        self.bytes = 0;
        (std::mem::take(&mut self.places), std::mem::take(&mut self.oldest_first))
    }

    fn at(&self, path: OriginPath) -> impl Iterator<Item = (&Arc<Question>, &Place)> + use<'_> {
        let from = self.places.range::<Question, _>(Question::first_at(path.clone())..);
        from.take_while(move |(question, _)| question.path == path)
    }

    fn below(&self, path: &OriginPath) -> impl Iterator<Item = (&Arc<Question>, &Place)> + use<'_> {
        // No name holds a NUL, so none sorts before this one.
        let stem = format!("{}/", path.as_prefix());
        let first = OriginPath::parse(&format!("{stem}\u{1}")).into_iter();
        let from = first.flat_map(|it| self.places.range::<Question, _>(Question::first_at(it)..));
        from.take_while(move |(question, _)| question.path.as_str().starts_with(&stem))
    }

    fn grow_by(&mut self, bytes: usize) {
        self.bytes += bytes;
        while self.bytes > self.budget_bytes
            && let Some((_, oldest)) = self.oldest_first.pop_first()
        {
            self.remove(&oldest);
        }
    }

    fn remove(&mut self, question: &Question) {
        if let Some(place) = self.places.remove(question) {
            self.oldest_first.remove(&place.ticket);
            self.bytes -= place.bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use ringcache_origin::{Error, ErrorKind};

    use super::super::About;
    use super::*;

    const TTL: Duration = Duration::from_secs(60);

    fn path(text: &str) -> OriginPath {
        OriginPath::parse(text).unwrap()
    }

    fn question(text: &str) -> Arc<Question> {
        Arc::new(Question { path: path(text), user: "ana".into(), about: About::Status })
    }

    fn failure(kind: ErrorKind) -> Outcome {
        Err(Error::new(kind, "no"))
    }

    fn learn(table: &mut Table, text: &str, now: Instant) {
        let ticket = table.reserve(&question(text), false, now);
        table.settle(&question(text), ticket, &failure(ErrorKind::NotFound));
    }

    #[test]
    fn a_change_takes_its_tree_and_two_parents_but_no_sibling() {
        let (mut table, now) = (Table::new(1 << 20, TTL), Instant::now());
        let stale = ["/w", "/w/t", "/w/t/a", "/w/t/a/\u{1}", "/w/t/a/x/y", "/w/t/a/é"];
        let kept = ["/", "/w/t/a b", "/w/t/a.crc", "/w/t/a0", "/w/t/b", "/w/u"];
        stale.iter().chain(&kept).for_each(|text| learn(&mut table, text, now));
        table.forget(&path("/w/t/a"), None);
        assert_eq!(stale.map(|it| table.get(&question(it), now).is_some()), [false; 6]);
        assert_eq!(kept.map(|it| table.get(&question(it), now).is_some()), [true; 6]);
        table.forget(&path("/"), None);
        assert_eq!((table.bytes, table.oldest_first.len()), (0, 0));
    }

    #[test]
    fn an_answer_that_was_in_flight_during_an_event_is_discarded() {
        let (mut table, now, asked) = (Table::new(1 << 20, TTL), Instant::now(), question("/d/f"));
        let early = table.reserve(&asked, false, now);
        table.forget(&path("/d"), None);
        let late = table.reserve(&asked, false, now);
        table.settle(&asked, early, &failure(ErrorKind::NotFound));
        assert!(table.get(&asked, now).is_none());
        table.settle(&asked, late, &failure(ErrorKind::IsDirectory));
        assert!(question::agree(
            &table.get(&asked, now).unwrap(),
            &failure(ErrorKind::IsDirectory)
        ));
    }

    #[test]
    fn an_older_answer_cannot_take_a_fresh_one_s_place() {
        let (mut table, now, asked) = (Table::new(1 << 20, TTL), Instant::now(), question("/f"));
        let older = table.reserve(&asked, false, now);
        table.reserve(&asked, true, now);
        table.settle(&asked, older, &failure(ErrorKind::NotFound));
        assert!(table.get(&asked, now).is_none());
    }

    #[test]
    fn outages_and_refusals_to_serve_are_not_remembered() {
        let (mut table, now, asked) = (Table::new(1 << 20, TTL), Instant::now(), question("/f"));
        for kind in [ErrorKind::Unavailable, ErrorKind::Unsupported] {
            let ticket = table.reserve(&asked, false, now);
            table.settle(&asked, ticket, &failure(kind));
            assert!(table.get(&asked, now).is_none());
        }
    }

    #[test]
    fn answers_expire_and_the_oldest_make_room() {
        let (mut table, now) = (Table::new(10_000, TTL), Instant::now());
        (0..1000).for_each(|number| learn(&mut table, &format!("/{number}"), now));
        assert!(table.bytes <= 10_000 && table.get(&question("/0"), now).is_none());
        assert!(table.get(&question("/999"), now).is_some());
        assert!(table.get(&question("/999"), now + TTL).is_none());
    }
}
