//! The rules that hold for a file under all of its names, and the name that its pages go under.

use std::sync::Arc;
use std::time::Duration;

use ringcache_engine::{File, FileId, Label, Prefix};
use ringcache_origin::{FileVersion, Origin, OriginPath};
use ringcache_rules::rules::{Judgement, Rule, RuleKind, below};

use super::Policy;
use super::in_force::InForce;
use super::names::{Names, SNAPSHOTS, is_in_snapshot};
use super::quota::Quota;

/// One file's names, as rules spell them.
pub(super) struct FileNames {
    /// What it was asked for by, less any snapshot.
    pub asked: String,
    /// With symbolic links resolved, if that is another.
    real: Option<String>,
    /// The `.snapshot` folder that it was asked for through.
    snapshots: Option<String>,
    has_unknown_names: bool,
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
        let real = version.links.real_uri.as_ref().map(|uri| names.own_name(uri));
        let snapshots = is_in_snapshot(uri).then(|| {
            let above = uri.split('/').take_while(|name| *name != SNAPSHOTS);
            names.own_name(&above.chain([SNAPSHOTS]).collect::<Vec<_>>().join("/"))
        });
        let has_unknown_names = version.links.has_unknown_names;
        Self { asked: names.own_name(uri), real, snapshots, has_unknown_names }
    }

    pub fn real(&self) -> &str {
        self.real.as_ref().unwrap_or(&self.asked)
    }

    /// Whether pages may be filed under a name that is none of these.
    fn shares_pages(&self) -> bool {
        self.snapshots.is_some() || self.has_unknown_names
    }
}

impl InForce {
    /// The name that decides whether the file is cached at all: the first that has a rule.
    pub fn deciding_name<'a>(&self, file: &'a FileNames) -> &'a str {
        let has_rule = |name: &str| self.rules.rule_for(name).is_some();
        match self.rule_for_snapshots(file).and(file.snapshots.as_deref()) {
            Some(snapshots) => snapshots,
            None if has_rule(&file.asked) => &file.asked,
            None => file.real(),
        }
    }

    fn rule_for_snapshots(&self, file: &FileNames) -> Option<&Rule> {
        let folder = file.snapshots.as_deref()?;
        self.rules.rule_for(folder).filter(|rule| rule.prefix.as_str() == folder)
    }

    pub fn limits(&self, file: &FileNames, label: &Label, names: &Names) -> Limits {
        let real = self.rules.rule_for(file.real());
        let filed = file.shares_pages().then(|| self.rule_of_label(label, names)).flatten();
        let asked = file.real.as_ref().and_then(|_| self.rules.rule_for(&file.asked));
        let all = [filed, real, asked, self.rule_for_snapshots(file)];
        let rules = || all.into_iter().flatten();
        let is_deny = |rule: &Rule| rule.kind == RuleKind::Deny;
        let quota = rules().find_map(|rule| rule.quota).map(|quota| quota.owner);
        // A hard link could be anywhere, so every local rule must be taken to cover it.
        let local = file.has_unknown_names.then_some(&self.local);
        let may_escape = local.is_some_and(|it| it.denies || it.quotas > quota.iter().len());
        let judgement = self.rules.judge(self.deciding_name(file));
        Limits {
            passed: may_escape || rules().any(is_deny) || matches!(judgement, Judgement::Pass),
            denied: self.rules.mode().caches() && real.is_some_and(is_deny),
            pinned: rules().any(|rule| rule.pin),
            ttl: rules().filter_map(|rule| rule.ttl).chain(local.and_then(|it| it.ttl)).min(),
            quota: quota.and_then(|owner| self.quotas.get(&owner).cloned()),
        }
    }
}

/// Whether the rule calls for pages to be dropped at some time.
pub(super) fn is_limiting(rule: &Rule) -> bool {
    rule.kind == RuleKind::Deny || rule.ttl.is_some() || rule.quota.is_some()
}

impl Policy {
    /// Opens version `id` in the store. Pages have one label, which sweeps and purges go by, so a
    /// second name does not take them from the first.
    pub fn open(&self, id: FileId, uri: &str, version: &FileVersion) -> File {
        if version.links == Default::default() && !is_in_snapshot(uri) {
            return self.store.open(id, &self.names.own_uri(uri));
        }
        let (in_force, file) = (self.in_force(), FileNames::new(&self.names, uri, version));
        let has_limits = |rule: &Rule| rule.kind != RuleKind::Deny && is_limiting(rule);
        let limited = |name: &str| in_force.rules.rule_for(name).is_some_and(has_limits);
        let name =
            if limited(&file.asked) && !limited(file.real()) { &file.asked } else { file.real() };
        let pages = self.pages_in(version.length);
        let filed = file.shares_pages().then(|| self.store.label_of(id, pages)).flatten();
        let filed = filed.filter(|label| {
            !limited(name) || in_force.rule_of_label(label, &self.names).is_some_and(has_limits)
        });
        let label = filed.unwrap_or_else(|| {
            let own = self.label_uri(name);
            match file.snapshots {
                Some(_) => self.store.label(&format!("{own}/{SNAPSHOTS}/{}", hex::encode(id.0))),
                None => self.store.label(&own),
            }
        });
        self.store.open_as(id, label)
    }

    pub(super) fn label_uri(&self, name: &str) -> String {
        self.names.own_uri(&self.names.uri_of(name)).into_owned()
    }

    /// Whether moving a file or a tree puts it under a deny, a TTL or a quota that it was not under.
    pub fn gains_limits(&self, from_uri: &str, to_uri: &str) -> bool {
        let in_force = self.in_force();
        let [from, to] = [from_uri, to_uri].map(|uri| self.names.own_name(uri));
        let limits = |rule: &Rule| (rule.kind == RuleKind::Deny, rule.ttl, rule.quota);
        let [was, is] = [&from, &to].map(|name| in_force.rules.rule_for(name));
        let mut inside = in_force.rules.rules_below(&to);
        in_force.rules.mode().caches()
            && (is.is_some_and(is_limiting) && is.map(limits) != was.map(limits)
                || inside.any(is_limiting))
    }

    /// All that a purge of `text` may mean, as own URIs. Blocks.
    pub fn meanings(&self, text: &str) -> Vec<String> {
        self.names.meanings(text)
    }

    /// The prefixes of every label for these own URIs. A volume may be from a release that filed
    /// pages under whatever name they were read by.
    pub fn label_prefixes(&self, own_uris: &[String]) -> Vec<Prefix> {
        let mut uris = own_uris.to_vec();
        let folders = self.store.folders_on_disk();
        for folder in folders.iter().map(|folder| folder.path()) {
            let own = self.names.own_uri(folder);
            for uri in own_uris.iter().filter(|_| own != folder) {
                match uri.rsplit_once('/') {
                    _ if below(uri, &own).is_some() => {
                        uris.push(folder.to_owned());
                    }
                    Some((parent, name)) if parent == own => uris.push(format!("{folder}/{name}")),
                    _ => {}
                }
            }
        }
        uris.sort_unstable();
        uris.dedup_by(|inner, outer| below(outer, inner).is_some());
        uris.iter().map(|uri| Prefix::new(uri)).collect()
    }

    pub fn in_origins(&self, own_uri: &str) -> Vec<(Arc<dyn Origin>, OriginPath)> {
        self.names.in_origins(own_uri)
    }
}
