//! The decision at an open, and what follows from it for each read. An open handle follows a new
//! deny, TTL or quota; one that was passed through stays so.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use ringcache_engine::{File, Keep};
use ringcache_origin::FileVersion;
use ringcache_rules::partition::folder_of;
use ringcache_rules::rules::{Judgement, Mode};
use ringcache_rules::shadow::{self, Served, Tap};

use super::Policy;
use super::limits::FileNames;
use super::listings::Need;
use super::quota::Quota;

const NO_TTL: u64 = u64::MAX;

pub(crate) struct Terms {
    /// As of the open.
    pub cached: bool,
    pub replicated: bool,
    current: Arc<Current>,
    tap: Option<Arc<Tap>>,
    /// The file's name, while a trace is recorded.
    traced: Option<Arc<str>>,
    length: u64,
}

/// The part that changes with the rules. An upload to L2 holds it too.
struct Current {
    policy: Arc<Policy>,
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
        if self.generation.load(Relaxed) == self.policy.generation() {
            return false;
        }
        let mut quota = self.quota.lock();
        let (generation, in_force) = (self.policy.generation(), self.policy.in_force());
        let limits = in_force.limits(&self.names, &self.file.label, &self.policy.names);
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
        !self.passed.load(Relaxed) && !self.policy.store.is_purged(&self.file)
    }

    /// Nothing would remove an expired page from L2.
    fn may_use_l2(&self) -> bool {
        self.may_keep() && self.ttl_seconds.load(Relaxed) == NO_TTL
    }
}

impl Terms {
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

    /// False once the file is denied or purged.
    pub fn may_keep(&self) -> bool {
        self.current.may_keep()
    }

    pub fn may_use_l2(&self) -> bool {
        self.current.may_use_l2()
    }

    /// Gives the URI that a purge finds a page in L2 by, for as long as one may go there.
    pub fn uploader(&self) -> impl Fn() -> Option<String> + Send + Sync + use<> {
        let current = self.current.clone();
        move || current.may_use_l2().then(|| current.policy.label_uri(current.names.real()))
    }

    /// Warming takes only free room: it would otherwise push out what it has just loaded.
    pub fn has_room_to_warm(&self, page_bytes: usize) -> bool {
        self.current.quota.lock().as_ref().is_none_or(|quota| quota.charge(page_bytes))
    }
}

impl Policy {
    /// `file` is from [`open`](Self::open). May wait for a listing of the file's table.
    pub async fn terms(
        self: &Arc<Self>,
        uri: &str,
        user: &str,
        version: &FileVersion,
        file: &File,
    ) -> Terms {
        let current = Arc::new(Current {
            policy: self.clone(),
            file: file.clone(),
            names: FileNames::new(&self.names, uri, version),
            generation: AtomicU64::new(0),
            passed: AtomicBool::new(true),
            pinned: AtomicBool::new(false),
            quota: Mutex::new(None),
            ttl_seconds: AtomicU64::new(NO_TTL),
            next_expiry: AtomicU64::new(0),
        });
        if current.refresh() {
            // It may have been cached under another name.
            self.store.expire(file, self.pages_in(version.length), u32::MAX);
        }
        let in_force = self.in_force();
        let (rules, name) = (&in_force.rules, in_force.deciding_name(&current.names));
        let (cached, rule) = match rules.judge(name) {
            _ if current.passed.load(Relaxed) => (false, None),
            Judgement::Pass => (false, None),
            Judgement::Cache(rule) => (true, rule),
            Judgement::IfNewest(rule, keep) => {
                let newest = self.newest(rule, keep, user, Need::Covering(rule.below(name))).await;
                (newest.is_ok_and(|it| it.standing(rule.below(name)).is_cached()), Some(rule))
            }
        };
        let rule = rule.filter(|_| cached);
        let name = current.names.asked.as_str();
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
        Terms {
            cached,
            replicated: rule.is_some_and(|rule| rule.replicate),
            tap,
            traced: self.recorder.as_ref().map(|_| self.names.name_of(uri).into()),
            length: version.length,
            current,
        }
    }

    /// Drops the file's pages if they have outlived their TTL. Call it before looking for one.
    pub fn expire(&self, terms: &Terms, file: &File) {
        let Current { ttl_seconds, next_expiry, .. } = &*terms.current;
        terms.current.refresh();
        let seconds = ttl_seconds.load(Relaxed);
        if seconds == NO_TTL {
            return;
        }
        let now = self.store.now().as_secs();
        if now >= next_expiry.load(Relaxed) {
            let pages = self.pages_in(terms.length);
            let oldest = self.store.expire(file, pages, expired_before(now, seconds));
            next_expiry.store(oldest.map_or(now, u64::from).saturating_add(seconds), Relaxed);
        }
    }

    pub(super) fn pages_in(&self, length: u64) -> u32 {
        length.div_ceil(self.config.page_bytes.into()) as u32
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
