//! One directory's entries in S3's order, in linear time and bounded memory.
//!
//! The origin's order differs in two ways. A directory's key ends in `/`, so `a` comes after `a.b`.
//! And HDFS puts every non-ASCII letter before the ASCII ones. So an entry waits here until no name
//! that is still to come can sort before it. If too many wait, the last are dropped and read again
//! in another pass, which jumps over the names that it has no use for.

use std::collections::BTreeMap;

use ringcache_origin::{Entry, EntryKind, Listing, Versions};

pub(super) const MAX_WAITING: usize = 8000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Order {
    Bytes,
    SignedBytes,
}

#[derive(Debug)]
pub(super) struct Item {
    /// The name, with a `/` after a directory's.
    pub key: String,
    pub entry: Entry,
    pub version: Option<[u8; 16]>,
}

pub(super) enum Step {
    Item(Item),
    /// [`Folder::take`] the origin's page after this name.
    List(String),
    End,
}

pub(super) struct Folder {
    order: Order,
    name_prefix: String,
    /// The least key that is still wanted.
    floor: String,
    /// Keys from this one on are left to the next pass.
    ceiling: Option<String>,
    waiting: BTreeMap<String, (Entry, Option<[u8; 16]>)>,
    /// `None` at the end of a pass.
    pass: Option<Pass>,
}

struct Pass {
    after: String,
    /// Every key that is still to come in this pass is greater.
    settled: String,
}

impl Folder {
    pub fn new(order: Order, name_prefix: &str, floor: &str) -> Self {
        // Nothing is dropped yet, but this begins the first pass.
        let ceiling = Some(String::new());
        let (name_prefix, floor) = (name_prefix.into(), floor.into());
        Self { order, name_prefix, floor, ceiling, waiting: BTreeMap::new(), pass: None }
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn step(&mut self) -> Step {
        if let Some(first) = self.waiting.first_entry()
            && self.pass.as_ref().is_none_or(|pass| *first.key() <= pass.settled)
        {
            let (key, (entry, version)) = first.remove_entry();
            self.floor = format!("{key}\0");
            return Step::Item(Item { key, entry, version });
        }
        if self.pass.is_none() && self.ceiling.take().is_some() {
            let after = self.order.just_before(&self.name_prefix);
            self.pass = Some(Pass { after, settled: String::new() });
        }
        self.pass.as_ref().map_or(Step::End, |pass| Step::List(pass.after.clone()))
    }

    /// `room` is how many entries may wait.
    pub fn take(&mut self, listing: Listing, versions: &Versions, room: usize) {
        let last = listing.entries.last().filter(|_| listing.more).map(|last| last.name.clone());
        for entry in listing.entries {
            let slash = if entry.kind == EntryKind::Directory { "/" } else { "" };
            let key = format!("{}{slash}", entry.name);
            if key.starts_with(&self.name_prefix)
                && key >= self.floor
                && self.is_below_ceiling(&key)
            {
                let version = versions.get(&entry.name).copied();
                self.waiting.insert(key, (entry, version));
            }
        }
        self.shrink_to(room);
        self.pass = last.and_then(|last| {
            let end = last.find(|it| self.order.is_early(it)).unwrap_or(last.len());
            Some(Pass { after: self.next_after(&last)?, settled: last[..end].into() })
        });
    }

    pub fn shrink_to(&mut self, room: usize) {
        while self.waiting.len() > room {
            self.ceiling = self.waiting.pop_last().map(|(key, _)| key);
        }
    }

    fn is_below_ceiling(&self, key: &str) -> bool {
        self.ceiling.as_deref().is_none_or(|ceiling| key < ceiling)
    }

    /// Where the pass goes on after the name `last`. `None` if no later name is wanted.
    fn next_after(&self, last: &str) -> Option<String> {
        let order = self.order;
        if !last.starts_with(&self.name_prefix) && order.precedes(&self.name_prefix, last) {
            return None;
        }
        if let Some(ceiling) = self.ceiling.as_deref().filter(|ceiling| last >= *ceiling) {
            // A later name is smaller only if it has an ASCII letter in handshake of an early one.
            let shared = shared_bytes(last, ceiling);
            let mut letters = last.char_indices().rev();
            let (at, _) = letters.find(|&(at, it)| at <= shared && order.is_early(it))?;
            return Some(format!("{}\0", &last[..at]));
        }
        // One letter towards the floor: on the way lie directories whose keys are above it.
        let shared = shared_bytes(last, &self.floor);
        let (stem, found) = (&last[..shared], last[shared..].chars().next());
        let jump = match self.floor[shared..].chars().next().filter(|_| *last < *self.floor) {
            Some(wanted) if order.is_early(wanted) && found.is_some_and(|it| it.is_ascii()) => {
                format!("{stem}{}", order.last_letter())
            }
            // Early letters are above the floor, and yet to come.
            Some(wanted) if found.is_none() && order == Order::SignedBytes && wanted.is_ascii() => {
                String::new()
            }
            Some(wanted) => order.just_before(&format!("{stem}{wanted}")),
            None => String::new(),
        };
        Some(if order.precedes(last, &jump) { jump } else { last.into() })
    }
}

impl Order {
    /// Whether the origin lists this letter before the ASCII ones.
    fn is_early(self, letter: char) -> bool {
        self == Self::SignedBytes && !letter.is_ascii()
    }

    fn last_letter(self) -> char {
        if self == Self::SignedBytes { '\x7f' } else { char::MAX }
    }

    pub fn precedes(self, one: &str, other: &str) -> bool {
        let flip = if self == Self::SignedBytes { 0x80 } else { 0 };
        one.bytes().map(|byte| byte ^ flip).lt(other.bytes().map(|byte| byte ^ flip))
    }

    /// A name that the origin lists before `name`, with hardly any between the two.
    fn just_before(self, name: &str) -> String {
        let mut before = name.to_owned();
        let letter = before.pop().filter(|letter| !matches!(letter, '\0' | '\u{80}'));
        if let Some(previous) = letter.and_then(|it| char::from_u32(it as u32 - 1)) {
            before.extend([previous, self.last_letter()]);
        }
        before
    }
}

/// The length of the longest run of letters that both start with.
fn shared_bytes(one: &str, other: &str) -> usize {
    let pairs = one.chars().zip(other.chars());
    pairs.take_while(|(one, other)| one == other).map(|(letter, _)| letter.len_utf8()).sum()
}
