//! The decision at an open, and what follows from it for each read. An open handle follows a new
//! deny, TTL or quota; one that was passed through stays so.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use ringcache_engine::{File, Keep};
use ringcache_origin::FileVersion;
use ringcache_protocol::why::Cause;
use ringcache_rules::rules::Decision;

use super::active::ActiveRules;
use super::limits::FileNames;
use super::misses::{Fate, FileReads, Limits, Misses};
use super::partitions::Partitions;
use super::quota::Quota;
use super::usage::{FileUsage, Usage};
use crate::per_core_arc::CoreArc;

const NO_TTL: u64 = u64::MAX;

pub(crate) struct FilePolicy {
    /// As of the open.
    pub cached: bool,
    pub replicated: bool,
    pub usage: FileUsage,
    pub reads: Arc<FileReads>,
    current: Arc<Current>,
}

/// The part that changes with the rules. An upload to L2 holds it too.
struct Current {
    active: CoreArc<ActiveRules>,
    file: File,
    names: FileNames,
    /// Of the rule set that the rest follows.
    generation: AtomicU64,
    passed: AtomicBool,
    pinned: AtomicBool,
    quota: Mutex<Option<Arc<Quota>>>,
    ttl_seconds: AtomicU64,
    /// No page of the file expires before this Unix second.
    next_expiry: AtomicU64,
}

impl Current {
    /// Returns whether new rules deny the file. While they are the same it costs two loads.
    fn refresh(&self) -> bool {
        if self.generation.load(Relaxed) == self.active.generation() {
            return false;
        }
        let mut quota = self.quota.lock();
        let (generation, compiled) = (self.active.generation(), self.active.current());
        let limits = self.names.limits(&compiled, &self.file.label, &self.active.names);
        *quota = limits.quota;
        self.passed.store(limits.passed, Relaxed);
        self.pinned.store(limits.pinned, Relaxed);
        self.ttl_seconds.store(limits.ttl.map_or(NO_TTL, |ttl| ttl.as_secs()), Relaxed);
        self.next_expiry.store(0, Relaxed);
        self.generation.store(generation, Relaxed);
        limits.denied
    }

    fn may_keep(&self) -> bool {
        self.refresh();
        !self.passed.load(Relaxed) && !self.active.store.is_purged(&self.file)
    }

    /// Nothing would remove an expired page from L2.
    fn may_use_l2(&self) -> bool {
        self.may_keep() && self.ttl_seconds.load(Relaxed) == NO_TTL
    }
}

impl FilePolicy {
    pub(super) async fn decide(
        active: &CoreArc<ActiveRules>,
        partitions: &Arc<Partitions>,
        usage: &Usage,
        uri: &str,
        user: &str,
        version: &FileVersion,
        file: &File,
    ) -> Self {
        let current = Arc::new(Current {
            active: active.clone(),
            file: file.clone(),
            names: FileNames::new(&active.names, uri, version),
            generation: AtomicU64::new(0),
            passed: AtomicBool::new(true),
            pinned: AtomicBool::new(false),
            quota: Mutex::new(None),
            ttl_seconds: AtomicU64::new(NO_TTL),
            next_expiry: AtomicU64::new(0),
        });
        if current.refresh() {
            // It may have been cached under another name.
            active.store.evict(file.id);
        }
        let compiled = active.current();
        let (rules, name) = (&compiled.rules, current.names.deciding_name(&compiled));
        let (cached, rule) = match rules.decide(name) {
            _ if current.passed.load(Relaxed) => (false, None),
            Decision::Pass => (false, None),
            Decision::Cache(rule) => (true, rule),
            Decision::IfNewest(rule, keep) => {
                let standing = partitions.standing(rule, keep, user, rule.below(name)).await;
                (standing.is_ok_and(|it| it.is_cached()), Some(rule))
            }
        };
        let replicated = cached && rule.is_some_and(|rule| rule.replicate);
        let names = [&current.names.asked, active.names.name_of(uri), user];
        let usage =
            usage.open(rules, names, version.length, u128::from_le_bytes(version.id) as u32);
        let passed_for = match cached {
            true => version.uncacheable.map(|_| Cause::BeingWritten),
            false => Some(Cause::Rule),
        };
        let reads = FileReads::new(&current.names.asked, version.cache_id(), passed_for);
        Self { cached, replicated, usage, reads, current }
    }

    /// Drops the file's pages if they have outlived their TTL. Call it before looking for one.
    pub fn expire(&self) {
        let Current { active, file, ttl_seconds, next_expiry, .. } = &*self.current;
        self.current.refresh();
        let seconds = ttl_seconds.load(Relaxed);
        if seconds == NO_TTL {
            return;
        }
        let now = active.store.now().as_secs();
        if now >= next_expiry.load(Relaxed) {
            let oldest = active.store.expire(file.id, expired_before(now, seconds));
            next_expiry.store(oldest.map_or(now, u64::from).saturating_add(seconds), Relaxed);
        }
    }

    /// `admission` is what the engine would do with a missed page.
    pub fn keep(&self, admission: Keep, page_bytes: usize) -> Keep {
        if !self.may_keep() {
            return Keep::Nothing;
        }
        let pinned = self.current.pinned.load(Relaxed);
        let keep = if pinned { Keep::Disk } else { admission };
        match &*self.current.quota.lock() {
            Some(quota) if keep != Keep::Nothing && !quota.charge(page_bytes) => {
                quota.pressed.store(!pinned, Relaxed);
                Keep::Nothing
            }
            _ => keep,
        }
    }

    /// For a page that is about to be fetched.
    pub fn note_fetch(&self, misses: &Misses, page: u32, is_new_use: bool, fate: Fate) {
        // A sweep leaves a full quota some room.
        let is_full = |quota: &Arc<Quota>| quota.used.load(Relaxed) >= quota.bytes / 4 * 3;
        let has_full_quota = self.current.quota.lock().as_ref().is_some_and(is_full);
        let limits = Limits { ttl: self.ttl(), has_full_quota };
        misses.note_fetch(&self.reads, page, is_new_use, fate, limits);
    }

    /// False once the file is denied or purged.
    pub fn may_keep(&self) -> bool {
        self.current.may_keep()
    }

    pub fn ttl(&self) -> Option<Duration> {
        self.current.refresh();
        Some(self.current.ttl_seconds.load(Relaxed))
            .filter(|&it| it != NO_TTL)
            .map(Duration::from_secs)
    }

    pub fn may_use_l2(&self) -> bool {
        self.current.may_use_l2()
    }

    /// Gives the URI that a purge finds a page in L2 by, for as long as one may go there.
    pub fn uploader(&self) -> impl Fn() -> Option<String> + Send + Sync + use<> {
        let current = self.current.clone();
        move || current.may_use_l2().then(|| current.active.names.label_uri(current.names.real()))
    }

    /// Warming takes only free room: it would otherwise push out what it has just loaded.
    pub fn has_room_to_warm(&self, page_bytes: usize) -> bool {
        self.current.quota.lock().as_ref().is_none_or(|quota| quota.charge(page_bytes))
    }
}

/// Times are kept in whole seconds, so a page may go up to a second early, but never late.
pub(super) fn expired_before(now: u64, ttl_seconds: u64) -> u32 {
    (now + 1).saturating_sub(ttl_seconds) as u32
}
