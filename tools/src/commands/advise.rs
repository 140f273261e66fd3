use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use ringcache_client::Client;
use ringcache_origin::{EntryKind, Origin, OriginPath};
use ringcache_protocol::status::Prediction;
use ringcache_rules::advisor::{Advice, AuditLog, QueryCounts, TableAdvice, Verdict};
use ringcache_rules::partition::Content;
use ringcache_rules::rules::{Document, RuleSet};
use ringcache_rules::shadow::{Config, Report, Shadow};
use ringcache_server::RulesSource;
use serde_json::Value;

use crate::connect::ClientArgs;
use crate::exit::usage;
use crate::nodes::ask_all;
use crate::output::{print_json, printable, size};
use crate::progress::{self, open};
use crate::rules;

const UNMATCHED_SHOWN: usize = 10;
/// Listings for file sizes. The less opened tables get `--file-size`.
const MAX_MEASURED_TABLES: usize = 2000;
const REJECTED_TABLES_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// The room to fill [default: the server's, or its cluster's]
    #[arg(long, value_name = "SIZE")]
    capacity: Option<ByteSize>,
    /// Print one JSON object, with the ranking and the rule set
    #[arg(long)]
    json: bool,
    /// Advise from a recorded trace; - is standard input
    #[arg(long, value_name = "FILE", requires = "capacity", conflicts_with = "audit_log")]
    trace: Option<PathBuf>,
    /// Advise from NameNode audit logs, plain or gzip, oldest first; - is standard input
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "capacity")]
    audit_log: Vec<PathBuf>,
    /// A CSV with the columns table and queries: take only the tables that are hot in it too
    #[arg(long, value_name = "FILE", requires = "audit_log")]
    queries: Option<PathBuf>,
    /// What makes a table hot [default: being outside the last 5% of all queries]
    #[arg(long, value_name = "N", requires = "queries")]
    min_queries: Option<u64>,
    /// Keep this rule set's deny list, TTLs, quotas and pins, and use its tables' locations
    #[arg(long, value_name = "FILE|zk://…", requires = "audit_log")]
    rules: Option<RulesSource>,
    /// Measure each table's files here, since the log has no sizes
    #[arg(long, value_name = "URI", requires = "audit_log")]
    origin: Option<String>,
    /// The size of the files that are not measured [default: 128MiB]
    #[arg(long, value_name = "SIZE", requires = "audit_log")]
    file_size: Option<ByteSize>,
    #[command(flatten)]
    client: ClientArgs,
}

/// The rule set goes to standard output and the ranking to standard error, so that the output
/// can be saved and used as it is.
pub fn run(args: Args) -> Result<()> {
    let capacity = args.capacity.map(|size| size.0);
    if [args.capacity, args.file_size].contains(&Some(ByteSize(0))) {
        return Err(usage("--capacity and --file-size must be above zero"));
    }
    let report: Value = match (capacity, &args.trace) {
        (Some(capacity), Some(trace)) => {
            from_trace(trace, capacity).with_context(|| trace.display().to_string())?
        }
        (Some(capacity), _) if !args.audit_log.is_empty() => from_audit_logs(&args, capacity)?,
        _ => {
            let _progress = progress::waiting("ranking tables");
            args.client.run(async |client| from_servers(&client, capacity).await)?
        }
    };
    let advice: Advice = serde::Deserialize::deserialize(&report)?;
    ensure!(
        !advice.tables.is_empty(),
        "the server has seen no reads within its window; let it run, or give an --audit-log"
    );
    if args.json {
        return print_json(&report);
    }
    print_ranking(&advice)?;
    print_json(&report["rules"])
}

/// Each node of a cluster advises on its share of the room, and sees its share of the reads.
async fn from_servers(client: &Client, capacity: Option<u64>) -> Result<Value> {
    let Some(ring) = client.ring() else {
        return Ok(serde_json::from_str(&client.advice_json(capacity).await?)?);
    };
    let placed = || ring.view().members.iter().filter(|member| member.is_placed());
    let total: f64 = placed().map(|member| member.capacity_bytes as f64).sum();
    let advise = |node: Client| async move {
        let Some(member) = placed().find(|member| member.id == node.server().node_id) else {
            return Ok(None);
        };
        let share = |bytes| ((bytes as f64 * member.capacity_bytes as f64 / total) as u64).max(1);
        node.advice_json(capacity.map(share)).await.map(Some)
    };
    let answers = ask_all(client, advise).await?;
    let texts = answers.reached.iter().filter_map(|(_, text)| text.as_deref());
    let advice = Advice::merge(&texts.map(serde_json::from_str).collect::<Result<Vec<_>, _>>()?);
    let operator =
        RuleSet::new(&Document::parse(client.rules_json().await?.as_bytes())?, |_| None)?;
    let mut report: Value = serde_json::from_str(&advice.to_json(&operator))?;
    report["unreachable"] = serde_json::to_value(answers.unreachable)?;
    Ok(report)
}

fn from_trace(trace: &Path, capacity_bytes: u64) -> Result<Value> {
    let config = Config { capacity_bytes, page_bytes: 1 << 20, window: Duration::MAX };
    let (mut shadow, operator) = (Shadow::new(config), RuleSet::default());
    shadow.play(open(trace)?)?;
    let Report { capacities, overall, .. } = shadow.report();
    ensure!(overall.read_bytes > 0, "it has no reads");
    let advice = Advice::from_shadow(&shadow, capacity_bytes, &operator);
    let mut report: Value = serde_json::from_str(&advice.to_json(&operator))?;
    let predict = |(capacity_bytes, byte_hit_rate)| Prediction { capacity_bytes, byte_hit_rate };
    report["working_set_bytes"] = overall.working_set_bytes.into();
    report["predictions"] = serde_json::to_value(
        capacities.into_iter().zip(overall.hit_rates).map(predict).collect::<Vec<_>>(),
    )?;
    Ok(report)
}

fn from_audit_logs(args: &Args, capacity_bytes: u64) -> Result<Value> {
    let named = |path: &Path| path.display().to_string();
    let read_queries = |path| anyhow::Ok(QueryCounts::parse(open(path)?)?);
    let queries =
        args.queries.as_deref().map(|path| read_queries(path).with_context(|| named(path)));
    let operator = args.rules.as_ref().map_or(Ok(RuleSet::default()), |it| {
        rules::load(it, &args.client.proof.zookeeper).map(|it| it.rules)
    })?;
    let origin = args
        .origin
        .as_ref()
        .map(|uri| ringcache_origin::connect(uri, &Default::default()))
        .transpose()?;
    let mut log = AuditLog::new(queries.transpose()?, operator.clone());
    let mut notes = io::stderr();
    for path in &args.audit_log {
        let first_unreadable = open(path)
            .map_err(Into::into)
            .and_then(|file| log.read(file))
            .with_context(|| named(path))?;
        if let Some(line) = first_unreadable {
            writeln!(
                notes,
                "{}: line {line} is the first that is no audit record",
                printable(&named(path))
            )?;
        }
    }
    writeln!(
        notes,
        "{} lines, {} opens, {} unreadable lines",
        log.lines, log.opens, log.unreadable_lines
    )?;
    ensure!(
        log.opens > 0,
        "the log has no line with cmd=open; is it the NameNode's hdfs-audit.log?"
    );

    let unmatched = log.unmatched_queries();
    if !unmatched.is_empty() {
        let (count, some) = (unmatched.len(), &unmatched[..unmatched.len().min(UNMATCHED_SHOWN)]);
        writeln!(
            notes,
            "{count} names in --queries match no table in the log, such as {some:?}: write \
             DATABASE.TABLE, or add a column `location`. --json has them all"
        )?;
    }

    let (runtime, user) = (crate::connect::runtime()?, args.client.user());
    let assumed = args.file_size.unwrap_or(ByteSize::mib(128));
    let (mut tables, mut measured, mut failure) = (0, 0, None);
    let progress = progress::waiting("ranking tables");
    let advice = log.advise(capacity_bytes, args.min_queries, |folder| {
        tables += 1;
        let origin = origin.as_ref().filter(|_| tables <= MAX_MEASURED_TABLES && failure.is_none());
        let mean = origin.and_then(|origin| {
            runtime
                .block_on(mean_file_bytes(&**origin, &user, folder))
                .map_err(|error| failure = Some(error))
                .ok()?
        });
        measured += usize::from(mean.is_some());
        mean.unwrap_or(assumed.0)
    });
    drop(progress);
    failure.map_or(Ok(()), Err)?;
    if measured < tables {
        let count = tables - measured;
        writeln!(
            notes,
            "files are taken to be {assumed} in {count} of {tables} tables: see --origin and --file-size"
        )?;
    }
    let mut report: Value = serde_json::from_str(&advice.to_json(&operator))?;
    for (key, count) in
        [("lines", log.lines), ("opens", log.opens), ("unreadable_lines", log.unreadable_lines)]
    {
        report[key] = count.into();
    }
    report["unmatched_queries"] = unmatched.into();
    Ok(report)
}

/// Only an origin that is down is an error: the log also names what is gone, or is not ours to see.
async fn mean_file_bytes(origin: &dyn Origin, user: &str, folder: &str) -> Result<Option<u64>> {
    let Ok(path) = OriginPath::parse(folder) else { return Ok(None) };
    let entries = match origin.list(user, &path, "").await {
        Ok(listing) => listing.entries,
        Err(error) if error.kind == ringcache_origin::ErrorKind::Unavailable => {
            return Err(error.into());
        }
        Err(_) => return Ok(None),
    };
    let files = entries.iter().filter(|entry| {
        entry.kind == EntryKind::File && Content::of_file(&entry.name) == Content::Data
    });
    let (count, bytes) = files
        .fold((0, 0u64), |(count, bytes), file| (count + 1, bytes.saturating_add(file.length)));
    Ok(bytes.checked_div(count))
}

fn print_ranking(advice: &Advice) -> io::Result<()> {
    let mut out = io::stderr().lock();
    let mut row = |cells: [&str; 6], table: &str| {
        let [verdict, rest @ ..] = cells;
        writeln!(
            out,
            "{verdict:14}{}  {}",
            rest.map(|cell| format!("{cell:>12}")).concat(),
            printable(table)
        )
    };
    row(["verdict", "partitions", "room", "read", "would hit", "changes"], "table")?;
    let shown = advice.chosen().count() + REJECTED_TABLES_SHOWN;
    for table in advice.tables.iter().take(shown) {
        let TableAdvice { verdict, read_bytes, .. } = *table;
        let if_chosen = |cell: String| if verdict == Verdict::Cache { cell } else { "-".into() };
        let partitions =
            if_chosen(table.partitions.map_or("all".into(), |count| count.to_string()));
        let hits = if_chosen(format!(
            "{:.0}%",
            100.0 * table.predicted_hit_bytes as f64 / read_bytes.max(1) as f64
        ));
        let (room, changes) =
            (if_chosen(size(table.cached_bytes)), format!("{:.0}%", 100.0 * table.change_share));
        row(
            [verdict.describe(), &partitions, &room, &size(read_bytes), &hits, &changes],
            &table.location,
        )?;
    }
    if advice.tables.len() > shown {
        writeln!(out, "and {} more that are left out: see --json", advice.tables.len() - shown)?;
    }
    let (rate, room) =
        (100.0 * advice.predicted_hit_rate, advice.chosen().map(|it| it.cached_bytes).sum());
    writeln!(
        out,
        "predicted hit rate {rate:.1}%, using {} of {}",
        size(room),
        size(advice.capacity_bytes)
    )
}
