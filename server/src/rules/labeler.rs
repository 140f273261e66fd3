//! The name that a file's pages are filed under. Sweeps and purges go by it.

use std::sync::Arc;

use ringcache_engine::{CachedFile, File, FileId, Prefix};
use ringcache_origin::FileVersion;
use ringcache_rules::rules::{Rule, RuleKind, below};

use super::active::ActiveRules;
use super::limits::{FileNames, is_limiting};
use super::names::{SNAPSHOTS, is_in_snapshot};

pub(crate) struct Labeler(pub(super) Arc<ActiveRules>);

impl Labeler {
    /// What the version's pages are kept under. Earlier releases used its plain id, and pages that
    /// they cached under this name since the file was written stay in use.
    pub fn file_id(&self, version: &FileVersion, uri: &str) -> FileId {
        let (plain, own) = (FileId(version.id), FileId(version.cache_id()));
        let cached = (plain != own).then(|| self.0.store.find(plain)).flatten();
        let cached = cached.filter(|it| it.label.path_hash() == Prefix::new(uri).path_hash());
        if cached.is_some_and(|it| version.owns_pages_since(it.cached_at.into())) {
            plain
        } else {
            own
        }
    }

    /// Opens the version in the store. Pages have one label, so a second name does not take them from the first.
    pub fn open(&self, uri: &str, version: &FileVersion) -> File {
        let id = self.file_id(version, uri);
        if version.links == Default::default() && !is_in_snapshot(uri) {
            return self.0.store.open(id, &self.0.names.own_uri(uri));
        }
        let (compiled, file) = (self.0.current(), FileNames::new(&self.0.names, uri, version));
        let has_limits = |rule: &Rule| rule.kind != RuleKind::Deny && is_limiting(rule);
        let limited = |name: &str| compiled.rules.rule_for(name).is_some_and(has_limits);
        let name =
            if limited(&file.asked) && !limited(file.real()) { &file.asked } else { file.real() };
        let filed = file.shares_pages().then(|| Some(self.0.store.find(id)?.label)).flatten();
        let filed = filed.filter(|label| {
            !limited(name) || compiled.rule_of_label(label, &self.0.names).is_some_and(has_limits)
        });
        let label = filed.unwrap_or_else(|| {
            let own = self.0.names.label_uri(name);
            match file.snapshots {
                Some(_) => self.0.store.label(&format!("{own}/{SNAPSHOTS}/{}", hex::encode(id.0))),
                None => self.0.store.label(&own),
            }
        });
        self.0.store.open_as(id, label)
    }

    /// Gives a cached file its new name, if a move has put it under another limiting rule.
    pub fn relabel_if_limited(&self, id: FileId, uri: &str) {
        let ActiveRules { store, names, .. } = &*self.0;
        let compiled = self.0.current();
        let Some(CachedFile { label, .. }) = store.find(id) else { return };
        let was = compiled.rule_of_label(&label, names);
        let is = compiled.rules.rule_for(&names.own_name(uri));
        if is.is_some_and(is_limiting) && is.map(|rule| rule.id) != was.map(|rule| rule.id) {
            store.open(id, &names.own_uri(uri));
            self.0.sweep_soon();
        }
    }

    /// Whether moving a file or a tree puts it under a deny, a TTL or a quota that it was not under.
    pub fn gains_limits(&self, from_uri: &str, to_uri: &str) -> bool {
        let compiled = self.0.current();
        let [from, to] = [from_uri, to_uri].map(|uri| self.0.names.own_name(uri));
        let limits = |rule: &Rule| (rule.kind == RuleKind::Deny, rule.ttl, rule.quota);
        let [was, is] = [&from, &to].map(|name| compiled.rules.rule_for(name));
        let mut inside = compiled.rules.rules_below(&to);
        compiled.rules.mode().caches()
            && (is.is_some_and(is_limiting) && is.map(limits) != was.map(limits)
                || inside.any(is_limiting))
    }

    /// The prefixes of every label for these own URIs. Blocks.
    pub fn label_prefixes(&self, own_uris: &[String]) -> Vec<Prefix> {
        let mut uris = own_uris.to_vec();
        for (folder, own) in &self.0.on_disk().aliases {
            for uri in own_uris {
                match uri.rsplit_once('/') {
                    _ if below(uri, own).is_some() => {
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
}
