//! The decision at an open, and what follows from it for each read. A handle keeps its terms
//! when the rules change.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use ringcache_engine::{File, Keep};
use ringcache_origin::FileVersion;
use ringcache_policy::partition::folder_of;
use ringcache_policy::rules::{Judgement, Mode};
use ringcache_policy::shadow::{self, Served, Tap};

use super::Policy;
use super::listings::Need;
use super::quota::Quota;

pub(crate) struct Terms {
    pub cached: bool,
    pub replicated: bool,
    pinned: bool,
    quota: Option<Arc<Quota>>,
    ttl: Option<Ttl>,
    tap: Option<Arc<Tap>>,
    /// The file's name, while a trace is recorded.
    traced: Option<Arc<str>>,
    length: u64,
}

struct Ttl {
    seconds: u64,
    /// No page of the file expires before this Unix second.
    next_expiry: AtomicU64,
}

impl Terms {
    /// `admission` is what the engine would do with a missed page.
    pub fn keep(&self, admission: Keep, page_bytes: usize) -> Keep {
        let keep = if self.pinned { Keep::Disk } else { admission };
        match &self.quota {
            Some(quota) if keep != Keep::Nothing && !quota.charge(page_bytes) => {
                quota.pressed.store(!self.pinned, Relaxed);
                Keep::Nothing
            }
            _ => keep,
        }
    }

    /// Warming takes only free room: it would otherwise push out what it has just loaded.
    pub fn has_room_to_warm(&self, page_bytes: usize) -> bool {
        self.quota.as_ref().is_none_or(|quota| quota.charge(page_bytes))
    }
}

impl Policy {
    /// May wait for a listing of the file's table.
    pub async fn terms(self: &Arc<Self>, uri: &str, user: &str, version: &FileVersion) -> Terms {
        let (in_force, name) = (self.in_force(), self.names.name_of(uri));
        let rules = &in_force.rules;
        let (cached, rule) = match rules.judge(name) {
            Judgement::Pass => (false, None),
            Judgement::Cache(rule) => (true, rule),
            Judgement::IfNewest(rule, keep) => {
                let newest = self.newest(rule, keep, user, Need::Covering(rule.below(name))).await;
                (newest.is_ok_and(|it| it.standing(rule.below(name)).is_cached()), Some(rule))
            }
        };
        let rule = rule.filter(|_| cached);
        let tap = (rules.mode() != Mode::Off).then(|| {
            let location = rules.locate(folder_of(name));
            let tag = u128::from_le_bytes(version.id) as u32;
            Tap::new(shadow::File {
                path: name,
                location,
                length: version.length,
                version: tag,
                user,
            })
        });
        let ttl = rule.and_then(|rule| rule.ttl);
        Terms {
            cached,
            replicated: rule.is_some_and(|rule| rule.replicate),
            pinned: rule.is_some_and(|rule| rule.pin),
            quota: rule.and_then(|rule| in_force.quotas.get(&rule.quota?.owner).cloned()),
            ttl: ttl.map(|ttl| Ttl { seconds: ttl.as_secs(), next_expiry: AtomicU64::new(0) }),
            tap,
            traced: self.recorder.as_ref().map(|_| name.into()),
            length: version.length,
        }
    }

    /// Drops the file's pages if they have outlived their TTL. Call it before looking for one.
    pub fn expire(&self, terms: &Terms, file: &File) {
        let Some(Ttl { seconds, next_expiry }) = &terms.ttl else { return };
        let now = self.store.now().as_secs();
        if now >= next_expiry.load(Relaxed) {
            let pages = terms.length.div_ceil(self.config.page_bytes.into()) as u32;
            let oldest = self.store.expire(file, pages, expired_before(now, *seconds));
            next_expiry.store(oldest.map_or(now, u64::from).saturating_add(*seconds), Relaxed);
        }
    }

    pub fn count_read(&self, terms: &Terms, range: Range<u64>, hit: bool) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Relaxed));
        if let Some((recorder, name)) = self.recorder.as_ref().zip(terms.traced.as_ref()) {
            recorder.record(name, terms.length, range.clone());
        }
        let served = match (terms.cached, hit) {
            (false, _) => Served::Passed,
            (true, false) => Served::Miss,
            (true, true) => Served::Hit,
        };
        if let Some(tap) = &terms.tap {
            self.feed.read(THREAD.with(|number| *number), tap, range, served);
        }
    }
}

/// Times are kept in whole seconds, so a page may go up to a second early, but never late.
pub(super) fn expired_before(now: u64, ttl_seconds: u64) -> u32 {
    (now + 1).saturating_sub(ttl_seconds) as u32
}
