//! What this node caches: the active rules, and the shadow cache that watches all reads. The rule
//! language itself is in `ringcache_rules`.
//!
//! | Module | Job |
//! |---|---|
//! | `reloader`, `last_good`, `sweep` | Loading rule sets, and evicting what they no longer allow |
//! | `queries`, `explain` | Replies to clients |
//! | `report`, `missing` | This part of the status |
//! | `file_policy`, `labeler`, `limits`, `quota` | What applies to one file, under all its names |
//! | `usage`, `trace`, `misses` | The shadow cache, the trace, and the causes of misses |
//! | `partitions` | The newest partitions of each table |
//! | `active`, `compiled`, `names`, `origins` | The rule set, in this node's names |
//! | `on_disk` | Each table's bytes on the disks |

mod active;
mod compiled;
mod explain;
mod file_policy;
mod labeler;
mod last_good;
mod limits;
mod misses;
mod missing;
mod names;
mod on_disk;
mod origins;
mod partitions;
mod queries;
mod quota;
mod reloader;
mod report;
mod sweep;
mod trace;
mod usage;

use std::sync::Arc;

use ringcache_engine::{DiskConfig, File, Store};
use ringcache_origin::{FileVersion, Origin};
pub(crate) use ringcache_protocol::status::OTHER_TABLES;
use ringcache_protocol::status::Status;

use self::active::ActiveRules;
use self::compiled::CompiledRules;
pub use self::compiled::check_rules;
pub use self::explain::explain_path;
pub(crate) use self::file_policy::FilePolicy;
use self::labeler::Labeler;
use self::last_good::LastGood;
pub(crate) use self::limits::is_limiting;
pub(crate) use self::misses::Fate;
pub use self::missing::find_missing;
use self::names::Names;
use self::partitions::Partitions;
use self::queries::Queries;
use self::reloader::Reloader;
pub(crate) use self::report::MAX_TABLES;
use self::trace::TraceRecorder;
pub(crate) use self::usage::{Saved as SavedUsage, Usage};
use crate::Error;
use crate::background::Background;
use crate::config::Config;
use crate::per_core_arc::PerCoreArc;

pub(crate) struct Rules {
    pub active: Arc<ActiveRules>,
    /// Each open file refers to them.
    active_by_core: PerCoreArc<ActiveRules>,
    pub labeler: Labeler,
    partitions: Arc<Partitions>,
    pub usage: Arc<Usage>,
    pub queries: Arc<Queries>,
    /// `None` without `--rules`.
    pub reloader: Option<Arc<Reloader>>,
}

/// The part of [`Rules`] that can be refused, made before the disks are touched.
pub(crate) struct InitialRules {
    names: Names,
    compiled: CompiledRules,
    problem: Option<String>,
    last_good: Option<LastGood>,
    trace: Option<TraceRecorder>,
}

impl InitialRules {
    pub fn load(
        config: &Config,
        origins: &[Arc<dyn Origin>],
        background: &Background,
    ) -> Result<Self, Error> {
        let names = Names::new(origins.to_vec());
        let last_good = config.rule_source().map(|source| LastGood::new(source, &config.cache));
        let (compiled, problem) = match &last_good {
            Some(last_good) => reloader::first_rules(last_good, &names, &background.0)?,
            None => (CompiledRules::built_in("{}", &names), None),
        };
        let trace = config.record_trace.as_deref().map(TraceRecorder::open).transpose()?;
        Ok(Self { names, compiled, problem, last_good, trace })
    }
}

impl Rules {
    pub fn new(
        InitialRules { names, compiled, problem, last_good, trace }: InitialRules,
        config: &Config,
        store: &Arc<Store>,
        background: &Background,
    ) -> Self {
        let active = Arc::new(ActiveRules::new(config, store.clone(), names, compiled));
        let partitions = Arc::new(Partitions::new(active.clone(), background.0.clone()));
        let usage = Arc::new(Usage::new(&active, config.shadow_window, trace));
        let queries =
            Queries::new(active.clone(), partitions.clone(), usage.clone(), background.clone());
        sweep::sweep(&active, &partitions);
        active.set_problem(problem);
        let reloader = last_good.map(|last_good| {
            last_good.set_disks(mounted(&config.cache, store));
            let (active, partitions, usage) = (active.clone(), partitions.clone(), usage.clone());
            Arc::new(Reloader { active, partitions, usage, last_good })
        });
        let labeler = Labeler(active.clone());
        let active_by_core = PerCoreArc::new(active.clone());
        Self {
            active,
            active_by_core,
            labeler,
            partitions,
            usage,
            queries: Arc::new(queries),
            reloader,
        }
    }

    /// `file` is from the labeler. May wait for a listing of the file's table.
    pub async fn policy_for(
        &self,
        uri: &str,
        user: &str,
        version: &FileVersion,
        file: &File,
    ) -> FilePolicy {
        FilePolicy::decide(
            self.active_by_core.get(),
            &self.partitions,
            &self.usage,
            uri,
            user,
            version,
            file,
        )
        .await
    }

    /// Checks the rules against other origins, and returns what applies them. Blocks.
    pub fn prepare_origins(
        &self,
        origins: &[Arc<dyn Origin>],
        background: &Background,
    ) -> Result<impl FnOnce() + use<'_>, String> {
        let last_good = self.reloader.as_ref().map(|reloader| &reloader.last_good);
        origins::prepare(&self.active, last_good, origins, &background.0)
    }

    /// Counts the quotas, as must be done at once under new origins. Blocks.
    pub fn sweep(&self) {
        let _alone = self.active.compiling.lock();
        sweep::sweep(&self.active, &self.partitions);
    }

    /// The last good rules are kept there. It does not wait for that, as a disk may hang.
    pub fn set_disks(&self, disks: &[DiskConfig], background: &Background) {
        if let Some(reloader) = &self.reloader {
            reloader.last_good.set_disks(mounted(disks, &self.active.store));
            reloader.save_rules(&background.0);
        }
    }

    /// A status with only the rules, the shadow cache and up to so many tables filled in.
    pub fn status(&self, tables: usize) -> Status {
        report::status(&self.active, &self.usage, tables)
    }
}

/// A file in any other would lie on the file system under its mount point.
fn mounted(disks: &[DiskConfig], store: &Store) -> Vec<DiskConfig> {
    let names =
        Vec::from_iter(store.stats().disks.into_iter().filter_map(|it| it.id.and(Some(it.name))));
    disks.iter().filter(|disk| names.contains(&disk.name())).cloned().collect()
}
