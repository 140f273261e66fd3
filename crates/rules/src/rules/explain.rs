//! Rules and decisions in words.

use std::fmt;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use super::{Decision, Mode, Rule, RuleKind, RuleSet};
use crate::partition::{Content, Newest, Standing};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Explanation {
    /// `None` if that depends on a listing that was not at hand, or a folder has files of both kinds.
    pub cached: Option<bool>,
    pub reason: String,
    /// The deciding rule.
    pub rule: Option<String>,
    /// Of a folder that was judged by its files: all of them, and those that are cached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cached_files: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

/// The files of a folder, as the rules judge them.
#[derive(Default)]
pub struct Census {
    files: u64,
    cached: u64,
    /// A file that is not cached, or else any.
    example: Option<(String, Explanation)>,
}

impl Census {
    pub fn add(&mut self, path: &str, explanation: Explanation) {
        let is_cached = explanation.cached == Some(true);
        if self.example.is_none() || !is_cached && self.cached == self.files {
            self.example = Some((path.into(), explanation));
        }
        self.files += 1;
        self.cached += u64::from(is_cached);
    }

    pub fn files(&self) -> u64 {
        self.files
    }

    /// `None` without a file.
    pub fn explain(self) -> Option<Explanation> {
        let (Self { files, cached, .. }, (path, example)) = (&self, self.example.as_ref()?);
        let verb = if example.cached == Some(true) { "is" } else { "is not" };
        let why = &example.reason;
        Some(Explanation {
            cached: example.cached.filter(|_| *cached == 0 || cached == files),
            reason: format!("{cached} of its {files} files; {path:?} {verb}, as {why}"),
            files: Some(*files),
            cached_files: Some(*cached),
            ..example.clone()
        })
    }
}

impl RuleSet {
    /// Goes by the name alone to tell a folder from a file. `newest` is the listing of the table
    /// that [`RuleSet::decide`] names for this path, if any.
    pub fn explain(&self, path: &str, newest: Option<&Newest>) -> Explanation {
        let is_partition = |(rule, newest): (&Rule, &Newest)| {
            let folder = rule.below(path);
            newest.is_above_partitions(folder)
                || newest.standing(folder) == Standing::Unpartitioned
                    && !matches!(
                        newest.standing_of_folder(folder),
                        Standing::Unpartitioned | Standing::Hidden
                    )
        };
        if self.rules_below(path).next().is_some()
            || self.rule_for(path).zip(newest).is_some_and(is_partition)
        {
            self.explain_folder(path, newest)
        } else {
            self.explain_file(path, newest)
        }
    }

    pub fn explain_file(&self, path: &str, newest: Option<&Newest>) -> Explanation {
        self.explain_by(path, newest, |rest| rest.rsplit_once('/').map_or("", |(folder, _)| folder))
    }

    /// For any file that could be in the folder, or below it.
    pub fn explain_folder(&self, folder: &str, newest: Option<&Newest>) -> Explanation {
        let mut own = self.explain_by(folder, newest, |rest| rest);
        if let (Decision::IfNewest(rule, _), Some(newest)) = (self.decide(folder), newest)
            && newest.is_above_partitions(rule.below(folder))
        {
            let (inside, all) = (newest.kept_in(rule.below(folder)), newest.kept().len());
            own.cached = (inside == 0 && folder != rule.prefix.as_str()).then_some(false);
            own.reason = format!("it holds {inside} of the table's newest {all} partitions");
        }
        match self.exception_in(folder) {
            Some(other) => Explanation {
                reason: format!("{} in it has a rule of its own", other.prefix),
                rule: Some(self.describe(other)),
                ..Explanation::default()
            },
            None => own,
        }
    }

    /// Whether the rules could cache one file of the folder, and not another.
    pub fn divides(&self, folder: &str, newest: Option<&Newest>) -> bool {
        self.exception_in(folder).is_some()
            || matches!((self.decide(folder), newest), (Decision::IfNewest(rule, _), Some(newest))
                if newest.is_above_partitions(rule.below(folder)))
    }

    fn exception_in(&self, folder: &str) -> Option<&Rule> {
        let own = self.decide(folder);
        self.rules_below(folder).find(|rule| {
            !matches!(
                (own, self.decide(rule.prefix.as_str())),
                (Decision::Pass, Decision::Pass) | (Decision::Cache(_), Decision::Cache(_))
            )
        })
    }

    /// `folder_in` gives the folder that counts, of the part of `path` that is inside its table.
    fn explain_by(
        &self,
        path: &str,
        newest: Option<&Newest>,
        folder_in: fn(&str) -> &str,
    ) -> Explanation {
        if !self.mode().caches() {
            let reason = format!("the mode is {:?}", self.mode().name());
            return Explanation { cached: Some(false), reason, ..Explanation::default() };
        }
        let rule = self.rule_for(path);
        let (cached, reason) = match (self.decide(path), rule) {
            (Decision::Pass, Some(_)) => {
                (Some(false), "the longest matching prefix is denied".into())
            }
            (Decision::Pass, None) => (Some(false), "no allowed prefix or table covers it".into()),
            (Decision::Cache(None), _) => {
                (Some(true), "nothing denies it, and there is no list of what to allow".into())
            }
            (Decision::Cache(_), _) => {
                (Some(true), "the longest matching prefix is allowed".into())
            }
            (Decision::IfNewest(rule, keep), _) => {
                let folder = folder_in(rule.below(path));
                match (Content::of_folder(folder), newest) {
                    (Content::Metadata, _) => {
                        (Some(true), "it is the table's metadata, which is in no partition".into())
                    }
                    (_, None) => (
                        None,
                        format!("only the table's newest {} partitions are", keep.partitions),
                    ),
                    (_, Some(newest)) => {
                        let standing = newest.standing_of_folder(folder);
                        (Some(standing.is_cached()), partition_reason(standing, newest))
                    }
                }
            }
        };
        let rule = rule.map(|rule| self.describe(rule));
        Explanation { cached, reason, rule, ..Explanation::default() }
    }

    /// One line: where the rule is written, what it covers and its limits.
    pub fn describe(&self, rule: &Rule) -> String {
        let place = match rule.line {
            0 => "advised".to_owned(),
            line => format!("line {line}"),
        };
        let mut text = match &rule.kind {
            RuleKind::Deny => return format!("{place}: deny {}", rule.prefix),
            RuleKind::Allow => format!("{place}: allow {}", rule.prefix),
            RuleKind::Table { .. } => format!("{place}: {}", rule.subject()),
        };
        if let RuleKind::Table { keep: Some(keep), .. } = rule.kind {
            text += &format!(", newest {} partitions", keep.partitions);
            text.extend(keep.depth.map(|depth| format!(" at depth {depth}")));
        }
        if let Some(quota) = rule.quota {
            text += &format!(", quota {}", ByteSize(quota.bytes));
            if quota.owner != rule.id {
                text += &format!(" shared with {}", self.rule(quota.owner).prefix);
            }
        }
        text.extend(rule.ttl.map(|ttl| format!(", ttl {}", humantime::format_duration(ttl))));
        text.extend(rule.pin.then_some(", pinned"));
        text.extend(rule.preload.then_some(", preloaded"));
        text.extend(rule.replicate.then_some(", replicated"));
        text
    }

    /// What the set as a whole does.
    pub fn summary(&self) -> String {
        let count = |wanted: fn(&RuleKind) -> bool| {
            self.rules().iter().filter(|rule| wanted(&rule.kind)).count()
        };
        let effect = match (self.mode(), self.caches_unlisted()) {
            (Mode::Off, _) => "nothing is cached or observed",
            (Mode::Observe, _) => "nothing is cached, and reads are observed",
            (Mode::Auto, _) => "the advisor adds tables that are not denied",
            (Mode::On, true) => "everything that is not denied is cached",
            (Mode::On, false) => "everything else is passed through",
        };
        format!(
            "mode {}, {} allowed, {} denied, {} tables: {effect}",
            self.mode().name(),
            count(|kind| *kind == RuleKind::Allow),
            count(|kind| *kind == RuleKind::Deny),
            count(|kind| matches!(kind, RuleKind::Table { .. })),
        )
    }
}

impl Rule {
    /// What the rule is for.
    pub fn subject(&self) -> String {
        match &self.kind {
            RuleKind::Table { name, .. } => format!("table {name} at {}", self.prefix),
            _ => self.prefix.to_string(),
        }
    }
}

fn partition_reason(standing: Standing, newest: &Newest) -> String {
    let kept = newest.kept().len();
    match (standing, newest.kept().last()) {
        (Standing::Kept { rank }, _) => {
            format!("its partition is number {rank} of the newest {kept}")
        }
        (Standing::Unlisted, _) => "its partition is new since the table was listed".into(),
        (Standing::Older, Some(oldest)) => {
            format!("its partition is older than the newest {kept}, which go back to {oldest}")
        }
        (Standing::Older, None) => "none of the table's partitions are to be cached".into(),
        (Standing::Hidden, _) => "it is in a hidden or temporary folder of the table".into(),
        (Standing::Unpartitioned, _) => "it is in the table, but in no partition".into(),
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decision = match self.cached {
            Some(true) => "cached",
            Some(false) => "not cached",
            None if self.files.is_some() => "partly cached",
            None => "perhaps cached",
        };
        write!(formatter, "{decision}: {}", self.reason)?;
        self.rule.iter().try_for_each(|rule| write!(formatter, "\n{rule}"))?;
        self.warning.iter().try_for_each(|warning| write!(formatter, "\nwarning: {warning}"))
    }
}
