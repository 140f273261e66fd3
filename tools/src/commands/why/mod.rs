//! How much of a table the cluster holds, and where its missed bytes went.

mod causes;
mod coverage;

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::{Result, bail};
use ringcache_client::{Client, Code};
use ringcache_protocol::why::{Cause, Explanation, Reads};
use ringcache_rules::partition::folder_of;
use serde::Serialize;

use self::coverage::{Coverage, Location, Share};
use crate::connect::QueryArgs;
use crate::nodes::{Answers, Unreachable, ask_all};
use crate::output::{percent, print_fields, print_json, print_table, size};
use crate::targets::TargetOptions;

#[derive(clap::Args)]
pub struct Args {
    /// A table as DATABASE.TABLE, a path or URI, or a glob
    #[arg(value_name = "TABLE|PATH")]
    target: String,
    #[command(flatten)]
    options: TargetOptions,
    #[command(flatten)]
    query: QueryArgs,
}

#[derive(Default, Serialize)]
struct Report {
    paths: Vec<String>,
    #[serde(flatten)]
    all: Figures,
    /// What to do about the largest cause.
    advice: String,
    partitions: Vec<Partition>,
    /// Where the figures are incomplete or estimated.
    notes: Vec<String>,
    nodes: usize,
    unreachable: Vec<Unreachable>,
}

#[derive(Serialize)]
struct Partition {
    table: String,
    partition: String,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Default, Serialize)]
struct Figures {
    /// Of the files that the origin has now. `None` where none was listed.
    size_bytes: Option<u64>,
    cached_bytes: Option<u64>,
    missed_bytes: u64,
    #[serde(flatten)]
    reads: Reads,
}

impl Figures {
    fn add_share(&mut self, share: Share) {
        *self.size_bytes.get_or_insert(0) += share.size_bytes;
        *self.cached_bytes.get_or_insert(0) += share.cached_bytes;
    }

    fn add_reads(&mut self, reads: &Reads) {
        self.reads.add(reads);
        self.missed_bytes = self.reads.missed_bytes();
    }
}

pub fn run(args: Args) -> Result<()> {
    let words = args.options.read(&[args.target])?;
    args.query.client.run(async |client| {
        let report = gather(&client, args.options.paths(&client, words).await?).await?;
        if args.query.json { print_json(&report) } else { print(&report) }
    })
}

async fn gather(client: &Client, paths: Vec<String>) -> Result<Report> {
    let mut report = Report::default();
    let mut counted = Vec::new();
    for path in &paths {
        let is_file = client.stat(path).await.is_ok_and(|entry| !entry.is_directory);
        if is_file {
            report
                .note("reads are counted by folder, so they include those of the file's siblings");
        }
        counted.push(if is_file { folder_of(path) } else { path });
    }
    // A folder's counts include those below it.
    counted.sort_by_key(|path| Vec::from_iter(path.split('/')));
    counted.dedup_by(|inner, outer| ringcache_rules::rules::below(outer, inner).is_some());
    let counted = &counted;
    let ask = |node: Client| async move {
        let mut answers = Vec::new();
        for path in counted {
            answers.push(node.why(path).await?);
        }
        Ok(answers)
    };
    let Answers { reached, unreachable } = ask_all(client, ask).await?;
    (report.nodes, report.unreachable) = (reached.len(), unreachable);

    let mut rows = BTreeMap::<Location, Figures>::new();
    for Explanation { sampling, forgotten_bytes, has_merged_folders, partitions } in
        reached.into_iter().flat_map(|it| it.1)
    {
        if sampling > 1 {
            report.note("large nodes follow a sample of their pages, so causes are estimated");
        }
        if forgotten_bytes > 0 {
            report.note("some nodes have dropped the counts of tables that were not read for long");
        }
        if has_merged_folders {
            report.note("partitions that were not read for long count only towards their table");
        }
        for it in partitions {
            report.all.add_reads(&it.reads);
            rows.entry((it.table, it.partition)).or_default().add_reads(&it.reads);
        }
    }
    let Coverage { shares, failures, notes } = coverage::measure(client, &paths).await?;
    let names_nothing = |error: &&ringcache_client::Error| match error.code() {
        // A table may have been read before it was dropped.
        Some(Code::NotFound) => rows.is_empty(),
        code => code == Some(Code::InvalidPath),
    };
    if let Some(error) = failures.iter().find(names_nothing).filter(|_| shares.is_empty()) {
        bail!("{error}");
    }
    for (location, share) in shares {
        report.all.add_share(share);
        rows.entry(location).or_default().add_share(share);
    }
    let is_outside = failures.iter().any(|it| it.code() == Some(Code::UnknownOrigin));
    report.notes.extend(failures.first().map(|first| {
        format!("sizes leave out what could not be listed ({} in all): {first}", failures.len())
    }));
    notes.iter().for_each(|note| report.note(note));
    report.advice = causes::advice(&report.all.reads, is_outside);
    if report.nodes > 1
        && report.all.reads.causes.first().is_some_and(|it| it.cause == Cause::FirstRead)
    {
        report
            .note("jobs that read only their own host's node gain only from `warm --direct` there");
    }
    let partition = |((table, partition), figures)| Partition { table, partition, figures };
    Ok(Report { paths, partitions: rows.into_iter().map(partition).collect(), ..report })
}

impl Report {
    fn note(&mut self, note: &str) {
        if !self.notes.iter().any(|it| it == note) {
            self.notes.push(note.into());
        }
    }
}

fn print(report: &Report) -> Result<()> {
    let Figures { size_bytes, cached_bytes, missed_bytes, reads } = &report.all;
    let several = report.partitions.iter().any(|it| it.table != report.partitions[0].table);
    let head = ["partition", "size", "cached", "hit", "missed", "mostly"].map(String::from);
    let rows = report.partitions.iter().map(|Partition { table, partition, figures }| {
        let name = match (several, partition.is_empty()) {
            (true, true) => table.clone(),
            (true, false) => format!("{}/{partition}", table.trim_end_matches('/')),
            (false, true) => "(in none)".into(),
            (false, false) => partition.clone(),
        };
        let [listed, cached] = [figures.size_bytes, figures.cached_bytes];
        vec![
            name,
            listed.map_or("-".into(), size),
            percent(cached.unwrap_or(0) as f64, listed.unwrap_or(0) as f64),
            size(figures.reads.hit_bytes),
            size(figures.missed_bytes),
            figures.reads.causes.first().map(causes::describe).unwrap_or_default(),
        ]
    });
    // The summary comes last, where it stays on the screen.
    if !report.partitions.is_empty() {
        print_table(&Vec::from_iter([head.to_vec()].into_iter().chain(rows)))?;
        writeln!(io::stdout())?;
    }
    let mut fields = Vec::from_iter(report.paths.iter().map(|path| ("path", path.clone())));
    fields.extend(size_bytes.zip(*cached_bytes).map(|(all, cached)| {
        let share = percent(cached as f64, all as f64);
        ("cached", format!("{} of {} ({share})", size(cached), size(all)))
    }));
    let (hit, missed) = (size(reads.hit_bytes), size(*missed_bytes));
    let (reached, all) = (report.nodes, report.nodes + report.unreachable.len());
    fields.push(("read", format!("{hit} hit, {missed} missed; nodes: {reached} of {all}")));
    fields.extend(reads.causes.iter().map(|it| {
        let share = percent(it.bytes as f64, *missed_bytes as f64);
        ("missed", format!("{} ({share}) {}", size(it.bytes), causes::describe(it)))
    }));
    fields.extend(report.notes.iter().map(|note| ("note", note.clone())));
    fields.push(("what to do", report.advice.clone()));
    print_fields(&fields)
}
