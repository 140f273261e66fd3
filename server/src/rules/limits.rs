//! The rules that hold for a file under all of its names.

use std::sync::Arc;
use std::time::Duration;

use ringcache_engine::Label;
use ringcache_origin::FileVersion;
use ringcache_rules::rules::{Decision, Rule, RuleKind};

use super::compiled::CompiledRules;
use super::names::{Names, SNAPSHOTS, is_in_snapshot};
use super::quota::Quota;

/// One file's names, as rules spell them.
pub(super) struct FileNames {
    /// What it was asked for by, less any snapshot.
    pub asked: String,
    /// With symbolic links resolved, if that is another.
    real: Option<String>,
    /// The `.snapshot` folder that it was asked for through.
    pub snapshots: Option<String>,
    has_unknown_names: bool,
    /// Under another, these names mean other files.
    epoch: u64,
}

/// The strictest that any of a file's names has.
#[derive(Default)]
pub(super) struct Limits {
    pub passed: bool,
    /// Its pages must go, and not only this reader pass them by.
    pub denied: bool,
    pub pinned: bool,
    pub ttl: Option<Duration>,
    pub quota: Option<Arc<Quota>>,
}

impl FileNames {
    pub fn new(names: &Names, uri: &str, version: &FileVersion) -> Self {
        let epoch = names.epoch();
        let real = version.links.real_uri.as_ref().map(|uri| names.own_name(uri));
        let snapshots = is_in_snapshot(uri).then(|| {
            let above = uri.split('/').take_while(|name| *name != SNAPSHOTS);
            names.own_name(&above.chain([SNAPSHOTS]).collect::<Vec<_>>().join("/"))
        });
        let has_unknown_names = version.links.has_unknown_names;
        Self { asked: names.own_name(uri), real, snapshots, has_unknown_names, epoch }
    }

    pub fn real(&self) -> &str {
        self.real.as_ref().unwrap_or(&self.asked)
    }

    /// Whether pages may be filed under a name that is none of these.
    pub fn shares_pages(&self) -> bool {
        self.snapshots.is_some() || self.has_unknown_names
    }

    /// The name that decides whether the file is cached at all: the first that has a rule.
    pub fn deciding_name(&self, compiled: &CompiledRules) -> &str {
        let has_rule = |name: &str| compiled.rules.rule_for(name).is_some();
        match self.rule_for_snapshots(compiled).and(self.snapshots.as_deref()) {
            Some(snapshots) => snapshots,
            None if has_rule(&self.asked) => &self.asked,
            None => self.real(),
        }
    }

    fn rule_for_snapshots<'a>(&self, compiled: &'a CompiledRules) -> Option<&'a Rule> {
        let folder = self.snapshots.as_deref()?;
        compiled.rules.rule_for(folder).filter(|rule| rule.prefix.as_str() == folder)
    }

    pub fn limits(&self, compiled: &CompiledRules, label: &Label, names: &Names) -> Limits {
        if self.epoch != names.epoch() {
            return Limits { passed: true, ..Limits::default() };
        }
        let real = compiled.rules.rule_for(self.real());
        let filed = self.shares_pages().then(|| compiled.rule_of_label(label, names)).flatten();
        let asked = self.real.as_ref().and_then(|_| compiled.rules.rule_for(&self.asked));
        let all = [filed, real, asked, self.rule_for_snapshots(compiled)];
        let rules = || all.into_iter().flatten();
        let is_deny = |rule: &Rule| rule.kind == RuleKind::Deny;
        let quota = rules().find_map(|rule| rule.quota).map(|quota| quota.owner);
        // A hard link could be anywhere, so every local rule must be taken to cover it.
        let local = self.has_unknown_names.then_some(&compiled.local);
        let may_escape = local.is_some_and(|it| it.denies || it.quotas > quota.iter().len());
        let decision = compiled.rules.decide(self.deciding_name(compiled));
        Limits {
            passed: may_escape || rules().any(is_deny) || matches!(decision, Decision::Pass),
            denied: compiled.rules.mode().caches() && real.is_some_and(is_deny),
            pinned: rules().any(|rule| rule.pin),
            ttl: rules().filter_map(|rule| rule.ttl).chain(local.and_then(|it| it.ttl)).min(),
            quota: quota.and_then(|owner| compiled.quotas.get(&owner).cloned()),
        }
    }
}

/// Whether the rule calls for pages to be dropped at some time.
pub(crate) fn is_limiting(rule: &Rule) -> bool {
    rule.kind == RuleKind::Deny || rule.ttl.is_some() || rule.quota.is_some()
}
