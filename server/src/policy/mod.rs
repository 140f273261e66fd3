//! What this node caches: the rules in force, and the shadow cache that watches all reads.
//!
//! | Module | Job |
//! |---|---|
//! | `args` | The flags |
//! | `source`, `zookeeper`, `last_good` | Where rule sets come from, and where the last good one waits |
//! | `in_force`, `names` | A rule set as this node's origins and labels need it |
//! | `listings` | The newest partitions of each table |
//! | `limits`, `terms`, `quota`, `preloads` | What applies to one open file under all its names, and to a new one |
//! | `moves` | Cached files that were moved under a rule |
//! | `upkeep`, `sweep` | The thread that loads rule sets and evicts what they no longer allow |
//! | `model` | What the shadow cache simulates |
//! | `answers`, `report`, `recorder` | Replies to clients, status and metrics, the trace |

mod answers;
mod args;
mod in_force;
mod last_good;
mod limits;
mod listings;
mod model;
mod moves;
mod names;
mod preloads;
mod quota;
mod recorder;
mod report;
mod source;
mod sweep;
mod terms;
mod upkeep;
mod zookeeper;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard, RwLock};
use ringcache_engine::Store;
use ringcache_origin::Origin;
use ringcache_rules::shadow::{self, Feed, Shadow};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

pub use self::answers::explain_with;
pub use self::args::PolicyArgs;
use self::in_force::InForce;
pub use self::in_force::check_with;
use self::last_good::LastGood;
pub(crate) use self::last_good::start_of;
use self::listings::Listings;
pub use self::model::new_shadow;
use self::names::Names;
use self::recorder::Recorder;
pub(crate) use self::report::render_metrics;
pub use self::source::RulesSource;
pub(crate) use self::terms::Terms;
pub use self::zookeeper::RulesNode;
use crate::{Error, Settings};

/// The part of a [`Policy`] that can be refused, made before the disks are touched.
pub(crate) struct Prepared {
    names: Names,
    in_force: InForce,
    problem: Option<String>,
    last_good: Option<LastGood>,
    recorder: Option<Recorder>,
}

pub(crate) struct Policy {
    store: Arc<Store>,
    names: Names,
    runtime: Handle,
    source: Option<RulesSource>,
    refresh: Duration,
    in_force: RwLock<Arc<InForce>>,
    problem: Mutex<Option<String>>,
    loads: AtomicU64,
    last_good: Option<LastGood>,
    listings: Listings,
    /// Changes whenever the plain prefixes may have.
    tag: AtomicU64,
    sweep_due: AtomicBool,
    config: shadow::Config,
    feed: Feed,
    shadow: Mutex<Shadow>,
    recorder: Option<Recorder>,
    /// Answers can be large, so few are made at once.
    answering: Arc<Semaphore>,
    started: Instant,
}

impl Prepared {
    pub fn new(
        settings: &Settings,
        origins: &[Arc<dyn Origin>],
        runtime: &Handle,
    ) -> Result<Self, Error> {
        let (names, args) = (Names::new(origins.to_vec()), &settings.policy);
        let last_good =
            args.rules.as_ref().map(|source| LastGood::new(source, &settings.engine.disks));
        let (in_force, problem) = match args.rules.as_ref().zip(last_good.as_ref()) {
            Some((source, last_good)) => upkeep::first_rules(source, last_good, &names, runtime)?,
            None => (InForce::built_in("{}", &names), None),
        };
        let recorder = args.record_trace.as_deref().map(Recorder::open).transpose()?;
        Ok(Self { names, in_force, problem, last_good, recorder })
    }
}

impl Policy {
    pub fn new(
        prepared: Prepared,
        settings: &Settings,
        store: Arc<Store>,
        runtime: Handle,
    ) -> Arc<Self> {
        let Prepared { names, in_force, problem, last_good, recorder } = prepared;
        let config = shadow::Config {
            capacity_bytes: store.stats().disks.iter().map(|disk| disk.capacity_bytes).sum(),
            page_bytes: store.page_bytes() as u32,
            window: settings.policy.window(),
        };
        let in_force = Arc::new(in_force);
        let policy = Arc::new(Self {
            store,
            names,
            runtime,
            source: settings.policy.rules.clone(),
            refresh: settings.policy.refresh(),
            in_force: RwLock::new(in_force.clone()),
            problem: Mutex::new(None),
            loads: AtomicU64::new(0),
            last_good,
            listings: Listings::default(),
            // Random, so that a client's tag from before a restart does not match.
            tag: AtomicU64::new(fastrand::u64(1..u64::MAX / 2)),
            sweep_due: AtomicBool::new(false),
            config,
            feed: Feed::new(config),
            shadow: Mutex::new(new_shadow(config)),
            recorder,
            answering: Arc::new(Semaphore::new(2)),
            started: Instant::now(),
        });
        policy.enforce(in_force);
        policy.sweep();
        policy.set_problem(problem);
        policy
    }

    /// Writes out what is left of the trace.
    pub fn finish(&self) {
        self.recorder.iter().for_each(Recorder::finish);
    }

    fn in_force(&self) -> Arc<InForce> {
        self.in_force.read().clone()
    }

    /// The rules, or a table's newest partitions, are no longer what they were.
    fn note_change(&self) {
        self.tag.fetch_add(1, Relaxed);
        self.sweep_soon();
    }

    pub fn sweep_soon(&self) {
        self.sweep_due.store(true, Relaxed);
    }

    /// With every read so far in it.
    fn shadow(&self) -> MutexGuard<'_, Shadow> {
        let mut shadow = self.shadow.lock();
        shadow.advance(self.started.elapsed());
        self.feed.drain(&mut shadow);
        shadow
    }
}
