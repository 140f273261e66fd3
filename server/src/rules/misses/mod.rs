//! Why bytes were missed, for `ringcache why`. A read adds to its own handle's counters, and those
//! are moved to the ledger off the serving cores.
//!
//! | Module | Job |
//! |---|---|
//! | `history` | What last became of each page |
//! | `ledger` | The counts of each folder |
//! | `purge_times` | When each path was last purged |

mod history;
mod ledger;
mod purge_times;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use ringcache_origin::is_uri;
use ringcache_protocol::why::{Cause, Explanation, Missed, PartitionReads, Reads};
use ringcache_rules::partition::folder_of;
use ringcache_rules::rules::{RuleSet, below};
use xxhash_rust::xxh3::xxh3_64;

pub(crate) use self::history::Fate;
use self::history::{History, Record};
use self::ledger::{Ledger, OTHER_FOLDERS};
use self::purge_times::PurgeTimes;
use super::active::ActiveRules;
use super::names::split;
use crate::metrics::PerCore;

/// About 20,000 folders.
const SERVED_LEDGER_BYTES: usize = 6 << 20;
/// Apart, since any client may report anything.
const REPORTED_LEDGER_BYTES: usize = 2 << 20;
/// Between two drains. A handle that finds no room is listed by its next read.
const MAX_FILES_A_CORE: usize = 8192;
const MAX_NAME_BYTES: usize = 2048;
const MAX_DETAIL_BYTES: usize = 512;
const MAX_CLIENT_CAUSE_BYTES: usize = 32;

pub(crate) struct Misses {
    active: Arc<ActiveRules>,
    history: History,
    /// The handles that have counts to collect.
    listed: PerCore<Mutex<Vec<Arc<FileReads>>>>,
    served: Mutex<Ledger>,
    reported: Mutex<Ledger>,
    purges: PurgeTimes,
}

/// One handle's counts.
pub(crate) struct FileReads {
    name: Box<str>,
    name_hash: u64,
    version: u64,
    /// Why nothing of it is cached, if that is so.
    passed_for: Option<Cause>,
    hit_bytes: AtomicU64,
    /// By cause. Pages outside the sample count as unknown.
    missed_bytes: [AtomicU64; Cause::ALL.len()],
    is_listed: AtomicBool,
}

/// What may have dropped a page besides want of room.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub ttl: Option<Duration>,
    pub has_full_quota: bool,
}

impl FileReads {
    /// `name` is what rules call it.
    pub(super) fn new(name: &str, version: [u8; 16], passed_for: Option<Cause>) -> Arc<Self> {
        Arc::new(Self {
            name: cut(name, MAX_NAME_BYTES).into(),
            name_hash: xxh3_64(name.as_bytes()),
            version: u128::from_le_bytes(version) as u64,
            passed_for,
            hit_bytes: AtomicU64::new(0),
            missed_bytes: Default::default(),
            is_listed: AtomicBool::new(false),
        })
    }
}

impl Misses {
    pub(super) fn new(active: Arc<ActiveRules>, cache_pages: u64) -> Self {
        Self {
            active,
            history: History::new(cache_pages),
            listed: PerCore::default(),
            served: Ledger::new(SERVED_LEDGER_BYTES).into(),
            reported: Ledger::new(REPORTED_LEDGER_BYTES).into(),
            purges: PurgeTimes::default(),
        }
    }

    /// A page is to be fetched. Further reads of one pass over it have the cause of the first.
    pub fn note_fetch(
        &self,
        file: &FileReads,
        page: u32,
        is_new_use: bool,
        fate: Fate,
        limits: Limits,
    ) {
        let Some(slot) = self.history.slot(file.name_hash, page) else { return };
        let now = self.now();
        let cause = match slot.get() {
            None => Cause::FirstRead,
            Some(last) if !last.has_version(file.version) => Cause::Changed,
            Some(last) if !last.is_served || !is_new_use => last.cause,
            Some(last) => match last.fate {
                Fate::Undecided => last.cause,
                Fate::NotAdmitted => Cause::NotAdmitted,
                Fate::OverQuota => Cause::Quota,
                Fate::Kept => self.cause_of_loss(file, last.age(now), limits),
            },
        };
        slot.set(Record { version: file.version, cause, fate, is_served: false, fetched_at: now });
    }

    /// A page is on disk. It may have been warmed, or be from before a restart.
    pub fn note_kept(&self, file: &FileReads, page: u32, is_new: bool) {
        let Some(slot) = self.history.slot(file.name_hash, page) else { return };
        let last = slot.get().filter(|last| last.has_version(file.version));
        if is_new || !last.is_some_and(|it| it.fate == Fate::Kept && it.is_served) {
            let (cause, fetched_at) = match last.filter(|_| !is_new) {
                Some(last) => (last.cause, last.fetched_at),
                None => (Cause::FirstRead, self.now()),
            };
            let version = file.version;
            slot.set(Record { version, cause, fate: Fate::Kept, is_served: true, fetched_at });
        }
    }

    pub fn note_purge(&self, path: &str) {
        if let Some(name) = self.active.names.respell(path) {
            self.purges.note(cut(&name, MAX_NAME_BYTES), self.now());
        }
    }

    pub fn count_hit(&self, file: &Arc<FileReads>, page: u32, bytes: u64, is_from_disk: bool) {
        if is_from_disk {
            self.note_kept(file, page, false);
        } else {
            self.mark_served(file, page);
        }
        self.count(file, &file.hit_bytes, bytes);
    }

    pub fn count_miss(&self, file: &Arc<FileReads>, page: u32, bytes: u64) {
        let cause = file.passed_for.unwrap_or_else(|| self.mark_served(file, page));
        self.count(file, &file.missed_bytes[cause as usize], bytes);
    }

    /// Takes what a client read without any node. Blocks.
    pub fn count_reported(&self, missed: &[Missed]) {
        let rules = &self.active.current().rules;
        for Missed { target, cause, bytes } in missed {
            let name = self.name_of(&target.path);
            let refusal = (cause == "not_cached").then(|| refusing_rule(rules, &name)).flatten();
            let (cause, detail) = match (cause.as_str(), &refusal) {
                (_, Some(rule)) => (Cause::Rule, rule.as_str()),
                ("being_written", _) => (Cause::BeingWritten, ""),
                ("unknown_origin" | "wrong_cluster", _) => (Cause::OutsideOrigins, ""),
                (label, _) => (Cause::Fallback, cut(label, MAX_CLIENT_CAUSE_BYTES)),
            };
            let mut reads = Reads::default();
            reads.add_missed(cause, cut(detail, MAX_DETAIL_BYTES), *bytes);
            if *bytes > 0 {
                self.reported.lock().add(folder_of(cut(&name, MAX_NAME_BYTES)), &reads, rules);
            }
        }
    }

    /// Moves the handles' counts to the ledger, unless somebody is just doing so.
    pub(super) fn drain(&self) {
        self.served.try_lock().into_iter().for_each(|mut ledger| self.drain_into(&mut ledger));
    }

    /// The reads under a path, by partition. Blocks.
    pub fn explain(&self, path: &str) -> Explanation {
        let (name, rules) = (self.name_of(path), &self.active.current().rules);
        let mut ledgers = [self.served.lock(), self.reported.lock()];
        self.drain_into(&mut ledgers[0]);
        // What lies outside every origin has no plain path, and is found by its URI's.
        let outside =
            |folder| path_in(folder).filter(|_| self.active.names.locate(folder).is_none());
        let is_asked =
            |folder| below(&name, folder).or_else(|| below(&name, outside(folder)?)).is_some();
        let mut sums = BTreeMap::<_, Reads>::new();
        for (folder, reads) in ledgers.iter().flat_map(|it| it.iter()).filter(|it| is_asked(it.0)) {
            let location = match folder.strip_suffix(OTHER_FOLDERS) {
                Some(_) => (folder_of(folder), OTHER_FOLDERS),
                None => (rules.locate(folder).table, rules.locate(folder).partition),
            };
            sums.entry(location).or_default().add(reads);
        }
        let mut all = Reads::default();
        sums.values().for_each(|reads| all.add(reads));
        let partition = |((table, partition), reads): ((&str, &str), Reads)| PartitionReads {
            table: table.into(),
            partition: partition.into(),
            reads: apportion(reads, &all),
        };
        let table = rules.locate(&name).table;
        Explanation {
            has_merged_folders: table != name && ledgers.iter().any(|it| it.has_merged(table)),
            sampling: self.history.sampling,
            forgotten_bytes: ledgers[0].forgotten_bytes.saturating_add(ledgers[1].forgotten_bytes),
            partitions: sums.into_iter().map(partition).collect(),
        }
    }

    /// The table and the partition of a folder.
    pub fn locate(&self, folder: &str) -> (String, String) {
        let (name, compiled) = (self.name_of(folder), self.active.current());
        let location = compiled.rules.locate(&name);
        (location.table.into(), location.partition.into())
    }

    fn now(&self) -> u64 {
        self.active.store.now().as_secs()
    }

    fn name_of(&self, path: &str) -> String {
        let outside = || path.replacen("s3a://", "s3://", 1).trim_end_matches('/').into();
        self.active.names.respell(path).unwrap_or_else(outside)
    }

    fn cause_of_loss(&self, file: &FileReads, age: u64, limits: Limits) -> Cause {
        if self.purges.latest(&file.name).is_some_and(|at| self.now().saturating_sub(at) <= age) {
            Cause::Purged
        } else if limits.ttl.is_some_and(|ttl| age + 1 >= ttl.as_secs()) {
            Cause::Expired
        } else if limits.has_full_quota {
            Cause::Quota
        } else {
            Cause::Evicted
        }
    }

    /// Returns the cause of the page's last fetch.
    fn mark_served(&self, file: &FileReads, page: u32) -> Cause {
        let Some(slot) = self.history.slot(file.name_hash, page) else { return Cause::Unknown };
        let last = slot.get().filter(|last| last.has_version(file.version));
        last.iter()
            .filter(|it| !it.is_served)
            .for_each(|it| slot.set(Record { is_served: true, ..*it }));
        last.map_or(Cause::FirstRead, |last| last.cause)
    }

    fn count(&self, file: &Arc<FileReads>, counter: &AtomicU64, bytes: u64) {
        counter.fetch_add(bytes, SeqCst);
        if !file.is_listed.load(SeqCst) {
            let mut listed = self.listed.local().lock();
            if listed.len() < MAX_FILES_A_CORE {
                file.is_listed.store(true, SeqCst);
                listed.push(file.clone());
            }
        }
    }

    fn drain_into(&self, ledger: &mut Ledger) {
        let rules = &self.active.current().rules;
        for file in self.listed.iter().flat_map(|it| std::mem::take(&mut *it.lock())) {
            file.is_listed.store(false, SeqCst);
            let mut reads = Reads { hit_bytes: file.hit_bytes.swap(0, SeqCst), causes: Vec::new() };
            for (cause, bytes) in Cause::ALL.into_iter().zip(&file.missed_bytes) {
                let bytes = bytes.swap(0, SeqCst);
                let rule = match cause {
                    _ if bytes == 0 => continue,
                    Cause::Rule => refusing_rule(rules, &file.name),
                    Cause::Quota | Cause::Expired => rules.explain(&file.name, None).rule,
                    _ => None,
                };
                reads.add_missed(cause, cut(&rule.unwrap_or_default(), MAX_DETAIL_BYTES), bytes);
            }
            ledger.add(folder_of(&file.name), &reads, rules);
        }
    }
}

/// The rule, or the want of one, that may keep a file out.
fn refusing_rule(rules: &RuleSet, name: &str) -> Option<String> {
    let explanation = rules.explain(name, None);
    (explanation.cached != Some(true)).then(|| explanation.rule.unwrap_or(explanation.reason))
}

/// Shares out the misses of pages that are not in the sample, as the partition's own sampled pages
/// have missed, or else as those of `all` have.
fn apportion(mut reads: Reads, all: &Reads) -> Reads {
    let sampled = |reads: &Reads| {
        Vec::from_iter(reads.causes.iter().filter(|it| it.cause <= Cause::Quota).cloned())
    };
    let unknown = reads.causes.extract_if(.., |it| it.cause == Cause::Unknown);
    let mut left: u64 = unknown.map(|it| it.bytes).sum();
    let sample = Some(sampled(&reads)).filter(|it| !it.is_empty()).unwrap_or_else(|| sampled(all));
    let mut weight: u128 = sample.iter().map(|it| u128::from(it.bytes)).sum();
    for missed in sample {
        let share = (u128::from(left) * u128::from(missed.bytes) / weight) as u64;
        reads.add_missed(missed.cause, &missed.detail, share);
        (left, weight) = (left - share, weight - u128::from(missed.bytes));
    }
    reads.add_missed(Cause::Unknown, "", left);
    reads
}

fn path_in(uri: &str) -> Option<&str> {
    let (_, path) = split(uri);
    is_uri(uri).then_some(if path.is_empty() { "/" } else { path })
}

fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reads(causes: &[(Cause, u64)]) -> Reads {
        let mut reads = Reads::default();
        causes.iter().for_each(|(cause, bytes)| reads.add_missed(*cause, "", *bytes));
        reads
    }

    #[test]
    fn unsampled_misses_are_shared_out_as_the_sample_and_no_byte_is_lost() {
        use Cause::{Changed, Evicted, FirstRead, Rule, Unknown};
        let all = reads(&[(Changed, 1), (Rule, 50)]);
        assert_eq!(
            apportion(reads(&[(Evicted, 3), (FirstRead, 1), (Rule, 9), (Unknown, 401)]), &all),
            reads(&[(Evicted, 303), (FirstRead, 102), (Rule, 9)])
        );
        assert_eq!(apportion(reads(&[(Unknown, 7)]), &all), reads(&[(Changed, 7)]));
        assert_eq!(apportion(reads(&[(Unknown, 7)]), &reads(&[])), reads(&[(Unknown, 7)]));
    }
}
