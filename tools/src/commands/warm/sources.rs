//! What a rule set or a trace asks to have warmed.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use futures::TryStreamExt;
use ringcache_client::{Client, Code, Error};
use ringcache_rules::partition::{Folder, Newest, SurveyError};
use ringcache_rules::rules::{Decision, Rule, RuleKind, RuleSet};
use ringcache_rules::trace::TraceReader;
use tokio::runtime::Handle;

use super::job::{FileRanges, Job, check_count};
use crate::connect::about;
use crate::output::size;
use crate::rules::warn_missing;
use crate::walk::{self, Found};

impl Job {
    pub(super) async fn find_by_rules(&mut self, rules: &RuleSet) -> Result<()> {
        ensure!(
            rules.mode().caches(),
            "the rules cache nothing: their mode is {}",
            rules.mode().name()
        );
        if rules.caches_unlisted() {
            self.find("/", |path| rules.rule_for(path).is_none()).await?;
        }
        for spellings in rules.entries().filter(|entry| entry[0].kind != RuleKind::Deny) {
            let mut missing = 0;
            for rule in &spellings {
                match self.find_by_rule(rules, rule).await {
                    Err(error)
                        if error.downcast_ref().and_then(Error::code) == Some(Code::NotFound) =>
                    {
                        missing += 1;
                    }
                    found => found.or_else(|error| self.skip(error))?,
                }
            }
            // A rule may be ahead of its table.
            if missing == spellings.len() {
                warn_missing(&spellings[0].subject());
            }
        }
        Ok(())
    }

    async fn find_by_rule(&mut self, rules: &RuleSet, rule: &Rule) -> Result<()> {
        let root = rule.prefix.as_str();
        let decides = |path: &str| rules.rule_for(path).is_some_and(|found| found.id == rule.id);
        let Decision::IfNewest(_, keep) = rules.decide(root) else {
            return self.find(root, decides).await;
        };
        let (client, table, runtime) = (self.client.clone(), root.to_owned(), Handle::current());
        let list =
            move |folder: &str| runtime.block_on(list(&client, &format!("{table}/{folder}")));
        let newest = tokio::task::spawn_blocking(move || Newest::survey(keep, list)).await?;
        let newest = newest.map_err(|error| match error {
            SurveyError::Listing(error) => error,
            other => anyhow::anyhow!("{root}: {other}"),
        })?;
        let wanted = |path: &str| decides(path) && newest.standing(rule.below(path)).is_cached();
        // Only the folders that lead to a kept partition are opened, and all that is beside them.
        let mut folders = vec![root.to_owned()];
        while let Some(folder) = folders.pop() {
            let mut entries = walk::list(&self.client, &folder);
            while let Some(entry) = entries.try_next().await.map_err(about(&folder))? {
                let path = format!("{}/{}", folder.trim_end_matches('/'), entry.name);
                let inside = rule.below(&path);
                if !entry.is_directory {
                    if wanted(&path) {
                        self.add(root, Found { path, length: entry.length }).await?;
                    }
                } else if newest.is_above_partitions(inside) {
                    folders.extend((newest.kept_in(inside) > 0).then_some(path));
                } else if newest.standing_of_folder(inside).is_cached() {
                    self.find(&path, wanted).await?;
                }
            }
        }
        Ok(())
    }

    /// Wants each page that the trace read.
    pub(super) fn find_by_trace(&mut self, trace: &Path) -> Result<()> {
        let input = crate::progress::open(trace)?;
        let (mut reader, page_bytes) =
            (TraceReader::new(input)?, u64::from(self.client.server().page_bytes));
        let mut files = HashMap::<String, Spans>::new();
        let (mut bytes, capacity) = (0u64, self.estimate.capacity_bytes());
        while let Some(read) = reader.next_read()? {
            let range = read.range();
            if range.is_empty() {
                continue;
            }
            let end = range.end.checked_next_multiple_of(page_bytes).unwrap_or(u64::MAX);
            let pages = range.start / page_bytes * page_bytes..end.min(read.file_length);
            bytes = bytes.saturating_add(files.entry(read.path()).or_default().add(pages));
            ensure!(
                bytes <= capacity,
                "it reads at least {}, which does not fit in the cache ({}): warm a part of it",
                size(bytes),
                size(capacity)
            );
            check_count("the trace", files.len())?;
        }
        for (path, spans) in &files {
            spans
                .0
                .iter()
                .try_for_each(|(start, end)| self.estimate.take("the trace", path, *start..*end))?;
        }
        let wanted = |(path, spans): (String, Spans)| FileRanges {
            path,
            ranges: spans.0.into_iter().map(|(start, end)| start..end).collect(),
            whole: false,
        };
        self.files = files.into_iter().map(wanted).collect();
        Ok(())
    }
}

async fn list(client: &Client, path: &str) -> Result<Folder> {
    let mut folder = Folder::default();
    let mut entries = walk::list(client, path);
    while let Some(entry) = entries.try_next().await.map_err(about(path))? {
        folder.add(entry.name, entry.is_directory);
    }
    Ok(folder)
}

/// Ranges that neither overlap nor touch: each start, with its end.
#[derive(Default)]
struct Spans(BTreeMap<u64, u64>);

impl Spans {
    /// Returns how many bytes are new.
    fn add(&mut self, Range { mut start, mut end }: Range<u64>) -> u64 {
        let mut had = 0;
        while let Some((&from, &to)) =
            self.0.range(..=end).next_back().filter(|(_, to)| **to >= start)
        {
            self.0.remove(&from);
            (start, end, had) = (start.min(from), end.max(to), had + (to - from));
        }
        self.0.insert(start, end);
        end - start - had
    }
}
