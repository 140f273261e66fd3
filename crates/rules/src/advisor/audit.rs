//! The NameNode's audit log, streamed. It tells which files were opened, but not how much of them
//! was read: an open counts as a read of the whole file.

use std::io::Read;

use memchr::memmem::Finder;
use xxhash_rust::xxh3::xxh3_64;

use super::{Advice, QueryCounts, Verdict, choose};
use crate::InputError;
use crate::demand::{Bounds, Demand, Item, Place};
use crate::input::{Line, Lines};
use crate::partition::{Content, Location, folder_of};
use crate::rules::RuleSet;

const BOUNDS: Bounds = Bounds { tables: 32_768, partitions: 1 << 20, samples: 450_000, steps: 1 };
const MAX_EXAMPLE_BYTES: usize = 512;
/// Tables are cold if together they make up no more than this share of the queries, or opens.
const COLD_QUERIES: f64 = 0.05;
const COLD_OPENS: f64 = 0.01;

pub struct AuditLog {
    pub lines: u64,
    pub opens: u64,
    pub unreadable_lines: u64,
    /// Those of `opens` that were of tables' data.
    data_opens: u64,
    demand: Demand,
    queries: Option<QueryCounts>,
    locations: RuleSet,
    operator: RuleSet,
    fields: [Finder<'static>; 5],
}

impl AuditLog {
    /// `operator` gives the deny list, and the locations of the tables that it names.
    pub fn new(queries: Option<QueryCounts>, operator: RuleSet) -> Self {
        Self {
            lines: 0,
            opens: 0,
            unreadable_lines: 0,
            data_opens: 0,
            demand: Demand::new(BOUNDS, 1),
            locations: queries.as_ref().map(QueryCounts::locations).unwrap_or_default(),
            queries,
            operator,
            fields: ["allowed=", "cmd=", "src=", "dst=", "perm="].map(Finder::new),
        }
    }

    /// Adds a log, plain or gzip. Give the oldest first. Returns its first unreadable line.
    pub fn read(&mut self, input: impl Read + Send) -> Result<Option<u64>, InputError> {
        let mut lines = Lines::new(input)?;
        let mut first_unreadable = None;
        while let Some(line) = lines.next()? {
            let understood = match line {
                Line::Text(line) if line.trim_ascii().is_empty() => continue,
                Line::Text(line) => self.add_line(line).is_some(),
                Line::TooLong => false,
            };
            self.lines += 1;
            if !understood {
                self.unreadable_lines += 1;
                first_unreadable.get_or_insert(lines.number());
            }
        }
        Ok(first_unreadable)
    }

    fn add_line(&mut self, line: &[u8]) -> Option<()> {
        let [allowed, cmd, src, dst, perm] = &self.fields;
        let (before, rest) = cut(line, cmd)?;
        let (command, rest) = cut(rest, src)?;
        let (source, rest) = cut(rest, dst)?;
        let destination = cut(rest, perm).map_or(rest, |(destination, _)| destination);
        if allowed.find(before).is_some_and(|at| before[at..].starts_with(b"allowed=false")) {
            return Some(());
        }
        let text = |bytes| str::from_utf8(bytes).ok().map(str::trim);
        self.add(text(command)?, &unescape(text(source)?), &unescape(text(destination)?))
    }

    fn add(&mut self, command: &str, source: &str, destination: &str) -> Option<()> {
        // A rename is logged as `rename` or as `rename (options=[…])`.
        match command.split(' ').next()? {
            "open" | "create" | "append" | "truncate" | "delete" | "rename"
                if !source.starts_with('/') =>
            {
                return None;
            }
            "open" => self.open(source),
            "create" | "append" | "truncate" | "delete" => self.change(source),
            "rename" => [source, destination].into_iter().for_each(|path| self.change(path)),
            "concat" => self.change(destination),
            _ => {}
        }
        Some(())
    }

    fn locate<'a>(&self, folder: &'a str) -> Location<'a> {
        match self.locations.rule_for(folder) {
            Some(table) => Location::within(folder, table.prefix.as_str().len()),
            None => self.operator.locate(folder),
        }
    }

    fn open(&mut self, path: &str) {
        self.opens += 1;
        let location = self.locate(folder_of(path));
        let place = Place::new(location);
        // Every query opens many of these, and each would count as much as a file of data.
        if Content::of_file(location.below(path)) == Content::Metadata {
            self.demand.visit(&place);
            return;
        }
        self.data_opens += 1;
        let table = self.demand.count_read(&place, 1);
        let example = match location.partition {
            "" => location.below(folder_of(path)),
            partition => partition,
        };
        if *table.example != *example && example.len() <= MAX_EXAMPLE_BYTES {
            table.example = example.into();
        }
        self.demand.sample(&place, Item { hash: xxh3_64(path.as_bytes()), size: 1, version: 0 });
    }

    /// The log does not say whether `path` is a file, a partition or a table.
    fn change(&mut self, path: &str) {
        // Staging folders may lie above the table.
        let is_data = |path| Content::of_file(path) == Content::Data;
        if !path.starts_with('/')
            || !is_data(path)
            || !is_data(self.locate(folder_of(path)).below(path))
        {
            return;
        }
        self.demand.forget(xxh3_64(path.as_bytes()));
        let as_folder = self.locate(path);
        let place = Place::new(as_folder);
        let known = self.demand.known(place.table);
        let depth = |partition: &str| partition.split('/').count();
        let is_table = known.is_some() && as_folder.table == path;
        let is_partition = !as_folder.partition.is_empty()
            && path.len() == as_folder.table.len() + 1 + as_folder.partition.len()
            && known.is_some_and(|table| {
                !table.example.is_empty() && depth(&table.example) == depth(as_folder.partition)
            });
        let place = if is_table || is_partition {
            self.demand.replace(&place);
            place
        } else {
            // A folder above the partitions, such as a day of hours, is not itself one.
            let mut location = self.locate(folder_of(path));
            if path.rsplit('/').next().is_some_and(|name| name.contains('=')) {
                location.partition = "";
            }
            Place::new(location)
        };
        self.demand.visit(&place).0.steps[0].changed += 1.0;
    }

    /// The names in the query counts that match no table of the log, the most queried first.
    pub fn unmatched_queries(&self) -> Vec<&str> {
        let locations = self.demand.tables().map(|(_, table)| &*table.location);
        self.queries.as_ref().map(|queries| queries.unmatched(locations)).unwrap_or_default()
    }

    /// `file_bytes` gives the usual size of the files in a folder. It is asked once for each
    /// table, most opened first. Tables with fewer than `min_queries` are left out.
    pub fn advise(
        &self,
        capacity_bytes: u64,
        min_queries: Option<u64>,
        mut file_bytes: impl FnMut(&str) -> u64,
    ) -> Advice {
        let mut candidates = choose::candidates(&self.demand, |table| {
            file_bytes(format!("{}/{}", table.location, table.example).as_str()).max(1) as f64
        });
        if let Some(queries) = &self.queries {
            let min_queries =
                min_queries.unwrap_or_else(|| least_hot(queries.counts(), COLD_QUERIES));
            let min_opens =
                least_hot(candidates.iter().map(|it| it.table.read() as u64), COLD_OPENS);
            for candidate in &mut candidates {
                let advice = &mut candidate.advice;
                advice.queries = queries.of(&advice.location);
                if advice.queries.unwrap_or(0) < min_queries {
                    advice.verdict = Verdict::FewQueries;
                } else if (candidate.table.read() as u64) < min_opens {
                    advice.verdict = Verdict::FewReads;
                }
            }
        }
        choose::rule_out_denied(&mut candidates, &self.operator);
        // Opens of tables that were forgotten for being quiet count at the mean size.
        let bytes: f64 = candidates.iter().map(|it| it.advice.read_bytes as f64).sum();
        let opens: f64 = candidates.iter().map(|it| it.table.read()).sum();
        choose::choose(candidates, bytes * self.data_opens as f64 / opens.max(1.0), capacity_bytes)
    }
}

/// What comes before and after a field's name, which starts the line or follows white space.
fn cut<'a>(line: &'a [u8], name: &Finder<'_>) -> Option<(&'a [u8], &'a [u8])> {
    let at = name.find_iter(line).find(|at| *at == 0 || line[at - 1].is_ascii_whitespace())?;
    Some((&line[..at], &line[at + name.needle().len()..]))
}

/// The NameNode escapes paths as Java does strings, which JSON's escapes cover.
fn unescape(path: &str) -> std::borrow::Cow<'_, str> {
    let unescaped =
        path.contains('\\').then(|| serde_json::from_str::<String>(&format!("\"{path}\"")));
    unescaped.and_then(Result::ok).map_or(path.into(), Into::into)
}

/// The smallest count that is not in the cold tail.
fn least_hot(counts: impl Iterator<Item = u64>, cold_share: f64) -> u64 {
    let mut counts: Vec<_> = counts.collect();
    counts.sort_unstable();
    let mut cold = counts.iter().map(|count| *count as f64).sum::<f64>() * cold_share;
    let hot = counts.into_iter().find(|count| {
        cold -= *count as f64;
        cold < 0.0
    });
    hot.unwrap_or(1)
}
