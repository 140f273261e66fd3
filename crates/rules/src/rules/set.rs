//! Rules by prefix. A decision costs one hash look-up for each folder of the path.

use std::collections::{HashMap, HashSet};
use std::slice;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64;

use super::prefix::ancestors;
use super::{Document, Limits, Mode, Prefix, below};
use crate::InputError;
use crate::partition::{Keep, Location};

pub const MAX_RULES: usize = 250_000;
/// Hive's default.
pub const DEFAULT_WAREHOUSE: &str = "/user/hive/warehouse";

/// A rule's place in its own set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RuleId(u32);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RuleKind {
    Deny,
    Allow,
    Table { name: Arc<str>, keep: Option<Keep> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    /// The rule that set it. The rules below that one share it.
    pub owner: RuleId,
    pub bytes: u64,
}

/// The limits are those that apply: the rule's own, or else the nearest ones above it.
#[derive(Clone, Debug)]
pub struct Rule {
    pub id: RuleId,
    pub prefix: Prefix,
    pub kind: RuleKind,
    pub line: u32,
    /// The spellings of one entry of the document share it.
    entry: u32,
    pub quota: Option<Quota>,
    pub ttl: Option<Duration>,
    pub pin: bool,
    /// Load files as they are closed or renamed into place. It takes a tailer.
    pub preload: bool,
    /// In a cluster, keep every replica of a stripe warm.
    pub replicate: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Decision<'a> {
    Pass,
    Cache(Option<&'a Rule>),
    /// Cache if the path is in one of the newest partitions of the rule's table.
    IfNewest(&'a Rule, Keep),
}

/// The default caches everything.
#[derive(Clone, Debug, Default)]
pub struct RuleSet {
    mode: Mode,
    /// Whether a path that no rule covers is passed through.
    exclusive: bool,
    rules: Vec<Rule>,
    index: HashTable<RuleId>,
    longest_prefix: usize,
    /// The URI of the path `/`, if known. Rules for the folders above it cover plain paths too.
    root: String,
    other_origins: Vec<(Prefix, u32)>,
}

#[derive(Clone)]
struct Written {
    prefix: Prefix,
    kind: RuleKind,
    limits: Limits,
    line: u32,
    entry: u32,
}

impl RuleSet {
    /// `respell` may put a prefix into the form in which paths will be judged.
    pub fn new(
        document: &Document,
        mut respell: impl FnMut(&Prefix) -> Option<Prefix>,
    ) -> Result<Self, InputError> {
        Self::under_root(document, "", |prefix| respell(prefix).into_iter().collect())
    }

    /// As [`new`](Self::new), where the path `/` is the URI `root`. A rule holds under each of its
    /// `spellings`, of which the first replaces what was written.
    pub fn under_root(
        document: &Document,
        root: &str,
        mut spellings: impl FnMut(&Prefix) -> Vec<Prefix>,
    ) -> Result<Self, InputError> {
        let (mut written, mut aliases) = (flatten(document), Vec::new());
        for rule in &mut written {
            let mut spellings = spellings(&rule.prefix).into_iter();
            rule.prefix = spellings.next().unwrap_or_else(|| rule.prefix.clone());
            aliases.extend(spellings.map(|prefix| Written { prefix, ..rule.clone() }));
        }
        add_aliases(&mut written, aliases);
        // A folder sorts before all that is in it, so limits can be inherited in one pass.
        written.sort_unstable_by(|a, b| {
            (order(a.prefix.as_str()), a.line).cmp(&(order(b.prefix.as_str()), b.line))
        });
        let mut set = Self {
            mode: document.mode,
            exclusive: !document.allow.is_empty() || !document.databases.is_empty(),
            rules: Vec::with_capacity(written.len()),
            index: HashTable::with_capacity(written.len()),
            longest_prefix: 0,
            root: root.into(),
            other_origins: document.other_origins.clone(),
        };
        for same_prefix in written.chunk_by(|a, b| a.prefix == b.prefix) {
            set.add(settle(same_prefix)?);
        }
        Ok(set)
    }

    fn add(&mut self, Written { prefix, kind, limits, line, entry }: &Written) {
        let id = RuleId(self.rules.len() as u32);
        let above = self.rule_for(prefix.as_str());
        let quota = limits.quota.map(|bytes| Quota { owner: id, bytes });
        self.rules.push(Rule {
            id,
            prefix: prefix.clone(),
            kind: kind.clone(),
            line: *line,
            entry: *entry,
            quota: quota.or(above.and_then(|rule| rule.quota)),
            ttl: limits.ttl.or(above.and_then(|rule| rule.ttl)),
            pin: limits.pin.unwrap_or(above.is_some_and(|rule| rule.pin)),
            preload: limits.preload.unwrap_or(above.is_some_and(|rule| rule.preload)),
            replicate: limits.replicate.unwrap_or(above.is_some_and(|rule| rule.replicate)),
        });
        let hash = |id: &RuleId| xxh3_64(self.rules[id.0 as usize].prefix.as_str().as_bytes());
        self.index.insert_unique(hash(&id), id, hash);
        self.longest_prefix = self.longest_prefix.max(prefix.as_str().len());
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn caches_unlisted(&self) -> bool {
        !self.exclusive
    }

    pub fn other_origins(&self) -> &[(Prefix, u32)] {
        &self.other_origins
    }

    /// The rules for what is inside `folder`.
    pub fn rules_below(&self, folder: &str) -> impl Iterator<Item = &Rule> {
        let inside = format!("{}/", folder.trim_end_matches('/'));
        let first = self.rules.partition_point(|rule| order(rule.prefix.as_str()) < order(&inside));
        self.rules[first..].iter().take_while(move |rule| rule.prefix.as_str().starts_with(&inside))
    }

    /// URIs first, and then in the order of their prefixes.
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// The rules by the entry of the document that they spell: a table may have two folders.
    pub fn entries(&self) -> impl Iterator<Item = Vec<&Rule>> {
        let mut rules: Vec<_> = self.rules.iter().collect();
        rules.sort_by_key(|rule| rule.entry);
        let mut rules = rules.into_iter().peekable();
        std::iter::from_fn(move || {
            let entry = rules.peek()?.entry;
            Some(std::iter::from_fn(|| rules.next_if(|rule| rule.entry == entry)).collect())
        })
    }

    /// Every spelling of one rule.
    pub fn spellings_of<'a>(&'a self, rule: &'a Rule) -> impl Iterator<Item = &'a Rule> {
        self.rules.iter().filter(|other| other.entry == rule.entry)
    }

    pub fn rule(&self, id: RuleId) -> &Rule {
        &self.rules[id.0 as usize]
    }

    fn covering(&self, path: &str) -> impl Iterator<Item = &Rule> {
        let root = Some(&*self.root).filter(|root| !root.is_empty() && path.starts_with('/'));
        let above_root = root.into_iter().flat_map(|root| self.at_or_above(root));
        self.at_or_above(path).chain(above_root)
    }

    fn at_or_above(&self, path: &str) -> impl Iterator<Item = &Rule> {
        ancestors(path, self.longest_prefix).filter_map(|prefix| {
            let same = |id: &RuleId| self.rule(*id).prefix.as_str() == prefix;
            self.index.find(xxh3_64(prefix.as_bytes()), same).map(|id| self.rule(*id))
        })
    }

    /// The rule with the longest prefix that covers `path`, which must be clean like a [`Prefix`].
    pub fn rule_for(&self, path: &str) -> Option<&Rule> {
        self.covering(path).next()
    }

    pub fn decide(&self, path: &str) -> Decision<'_> {
        if self.mode.caches() { self.judge_as_if_on(path) } else { Decision::Pass }
    }

    pub fn judge_as_if_on(&self, path: &str) -> Decision<'_> {
        match self.rule_for(path) {
            None if self.exclusive => Decision::Pass,
            None => Decision::Cache(None),
            Some(rule) => match rule.kind {
                RuleKind::Deny => Decision::Pass,
                RuleKind::Table { keep: Some(keep), .. } => Decision::IfNewest(rule, keep),
                _ => Decision::Cache(Some(rule)),
            },
        }
    }

    /// The table that the files of `folder` belong to: a rule's, or else a guess from its names.
    pub fn locate<'a>(&self, folder: &'a str) -> Location<'a> {
        let table = self.covering(folder).find(|rule| matches!(rule.kind, RuleKind::Table { .. }));
        match table.filter(|rule| below(rule.prefix.as_str(), folder).is_some()) {
            Some(rule) => Location::within(folder, rule.prefix.as_str().len()),
            None => Location::guess(folder),
        }
    }
}

impl Rule {
    /// The part of a path that this rule covers, after the prefix.
    pub fn below<'a>(&self, path: &'a str) -> &'a str {
        // Of a rule above the root, only what is below the root is known.
        below(self.prefix.as_str(), path).or(path.strip_prefix('/')).unwrap_or_default()
    }
}

/// A URI may lie above the root, and so above every plain path.
fn order(prefix: &str) -> (bool, &str) {
    (prefix.starts_with('/'), prefix)
}

/// A rule's second name makes no exception to a written deny, and replaces no other settings.
fn add_aliases(written: &mut Vec<Written>, mut aliases: Vec<Written>) {
    if aliases.is_empty() {
        return;
    }
    let has_settings =
        |rule: &Written| rule.kind != RuleKind::Allow || rule.limits != Limits::default();
    let (mut denied, mut settled) = (HashMap::<_, bool>::new(), HashSet::new());
    for rule in written.iter() {
        *denied.entry(rule.prefix.as_str()).or_default() |= rule.kind == RuleKind::Deny;
        settled.extend(has_settings(rule).then(|| rule.prefix.clone()));
    }
    aliases.retain(|alias| {
        let path = alias.prefix.as_str();
        let is_denied = ancestors(path, path.len()).find_map(|it| denied.get(it)) == Some(&true);
        alias.kind == RuleKind::Deny
            || !is_denied && (!has_settings(alias) || settled.insert(alias.prefix.clone()))
    });
    written.append(&mut aliases);
}

fn flatten(document: &Document) -> Vec<Written> {
    let mut written = Vec::new();
    let mut add = |prefixes: &[Prefix], kind: RuleKind, limits, line| {
        let entry = written.len() as u32;
        for prefix in prefixes.iter().cloned() {
            written.push(Written { prefix, kind: kind.clone(), limits, line, entry });
        }
    };
    for allow in &document.allow {
        add(slice::from_ref(&allow.prefix), RuleKind::Allow, allow.limits, allow.line);
    }
    for (prefix, line) in &document.deny {
        add(slice::from_ref(prefix), RuleKind::Deny, Limits::default(), *line);
    }
    let default_warehouse = Prefix::root().join(&DEFAULT_WAREHOUSE[1..]);
    let warehouse = document.warehouse.as_ref().unwrap_or(&default_warehouse);
    for database in &document.databases {
        let name = database.name.strip_suffix(".db").unwrap_or(&database.name);
        let (parent, folder) = match &database.location {
            Some(location) => (location, String::new()),
            None => (warehouse, format!("{name}.db/")),
        };
        let Some(tables) = &database.tables else {
            let prefixes = spellings(&database.location, parent, folder.trim_end_matches('/'));
            add(&prefixes, RuleKind::Allow, Limits::default(), database.line);
            continue;
        };
        for table in tables {
            let depth = table.partition_depth;
            let keep = table.max_cached_partitions.map(|partitions| Keep { partitions, depth });
            let kind = RuleKind::Table { name: format!("{name}.{}", table.name).into(), keep };
            let prefixes = spellings(&table.location, parent, &format!("{folder}{}", table.name));
            add(&prefixes, kind, table.limits, table.line);
        }
    }
    written
}

/// Names have no case in Hive, which makes folders in lower case; other writers keep the case.
fn spellings(location: &Option<Prefix>, parent: &Prefix, names: &str) -> Vec<Prefix> {
    let lower = names.to_lowercase();
    let other = (location.is_none() && lower != names).then(|| parent.join(&lower));
    [location.clone().unwrap_or_else(|| parent.join(names))].into_iter().chain(other).collect()
}

/// Of several rules for one prefix a deny wins, and then the one that has settings.
fn settle(rules: &[Written]) -> Result<&Written, InputError> {
    if let Some(deny) = rules.iter().find(|rule| rule.kind == RuleKind::Deny) {
        return Ok(deny);
    }
    let settings = |rule: &Written| match rule.kind {
        RuleKind::Table { keep, .. } => (keep, rule.limits),
        _ => (None, rule.limits),
    };
    let mut with_settings = rules.iter().filter(|rule| settings(rule) != Default::default());
    let Some(first) = with_settings.next() else {
        return Ok(rules.iter().find(|rule| rule.kind != RuleKind::Allow).unwrap_or(&rules[0]));
    };
    match with_settings.find(|other| settings(other) != settings(first)) {
        None => Ok(first),
        Some(other) => Err(InputError::at(
            other.line.into(),
            format!("{} has other settings on line {}; keep one", first.prefix, first.line),
        )),
    }
}
