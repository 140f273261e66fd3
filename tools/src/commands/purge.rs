use std::collections::HashSet;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use indicatif::ProgressBar;
use ringcache_client::{Client, Code, Error, Purged};
use serde::Serialize;

use crate::connect::{QueryArgs, about};
use crate::exit::complain;
use crate::output::{print_json, printable, size, warn};
use crate::targets::{Target, TargetOptions, expand};

/// The reply comes once the bytes are overwritten, and there may be terabytes of them.
const TIMEOUT: Duration = Duration::from_secs(6 * 3600);

#[derive(clap::Args)]
pub struct Args {
    /// Files, trees, globs or DATABASE.TABLE; - reads a list from standard input. A path need not
    /// exist at the origin any more
    #[arg(value_name = "TARGET", required = true)]
    targets: Vec<String>,
    #[command(flatten)]
    options: TargetOptions,
    /// Print the paths, and erase nothing
    #[arg(long, conflicts_with = "json")]
    dry_run: bool,
    #[command(flatten)]
    query: QueryArgs,
}

/// What was erased, of one path or of all.
#[derive(Default, Serialize)]
struct Erased {
    matched: bool,
    disk_bytes: u64,
    memory_bytes: u64,
    l2_objects: u64,
}

#[derive(Default, Serialize)]
struct Report {
    #[serde(flatten)]
    total: Erased,
    paths: Vec<PathReport>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct PathReport {
    path: String,
    #[serde(flatten)]
    erased: Erased,
}

struct Job {
    client: Client,
    progress: ProgressBar,
    report: Report,
    done: HashSet<String>,
    failures: Vec<anyhow::Error>,
}

pub fn run(
    Args { targets, options, dry_run, query: QueryArgs { json, client } }: Args,
) -> Result<()> {
    let words = options.read(&targets)?;
    let (mut report, mut failures) = client.with_default_timeout(TIMEOUT).run(async |client| {
        let located = options.locate(&client, words).await?;
        let (progress, (report, done, failures)) =
            (crate::progress::waiting("purging"), Default::default());
        let mut job = Job { client, progress, report, done, failures };
        let outcome = if dry_run { job.list(located).await } else { job.purge_all(located).await };
        job.failures.extend(outcome.err());
        Ok((job.report, job.failures))
    })?;
    let shown = if json {
        report.warnings.extend(failures.iter().map(|failure| format!("{failure:#}")));
        print_json(&report)
    } else {
        print(&report, &targets)
    };
    // A closed pipe must not hide that bytes remain.
    let last = failures.pop();
    failures.iter().for_each(complain);
    last.map_or(shown, Err)
}

impl Job {
    async fn list(&self, targets: Vec<Target>) -> Result<()> {
        for target in targets {
            let paths = match target {
                Target::Path(path) => vec![path],
                Target::Glob(pattern) => expand(&self.client, &pattern).await?,
            };
            let print = |path: &String| writeln!(io::stdout(), "{}", printable(path));
            self.progress.suspend(|| paths.iter().try_for_each(print))?;
        }
        Ok(())
    }

    /// Goes on past a path that fails: what can be erased should be.
    async fn purge_all(&mut self, targets: Vec<Target>) -> Result<()> {
        for target in targets {
            match target {
                Target::Path(path) => self.purge(path).await?,
                Target::Glob(pattern) => self.purge_glob(pattern).await?,
            }
        }
        Ok(())
    }

    /// A file by this very name may be gone from the origin and still be cached. Then it was meant,
    /// and not the others that its name matches.
    async fn purge_glob(&mut self, pattern: String) -> Result<()> {
        let literal = match self.client.purge(&pattern).await {
            // Which was meant cannot be told without every node, so both are erased.
            Err(error @ Error::Incomplete { .. }) => self.fail(&pattern, error).map(|()| None)?,
            Err(error) => return self.fail(&pattern, error),
            Ok(purged) if Erased::of(&purged).matched => {
                self.add(pattern, purged);
                return Ok(());
            }
            Ok(purged) => Some(purged),
        };
        match expand(&self.client, &pattern).await {
            Ok(paths) if paths == [pattern.as_str()] => {
                literal.into_iter().for_each(|it| self.add(pattern.clone(), it))
            }
            Ok(paths) => {
                for path in paths {
                    self.purge(path).await?;
                }
            }
            Err(error) => self.failures.push(anyhow::anyhow!(
                "{error:#}. What is gone from the origin may still be cached: purge its path, or \
                 the folder above it"
            )),
        }
        Ok(())
    }

    async fn purge(&mut self, path: String) -> Result<()> {
        if !self.done.contains(&path) {
            match self.client.purge(&path).await {
                Ok(purged) => self.add(path, purged),
                Err(error) => self.fail(&path, error)?,
            }
        }
        Ok(())
    }

    /// Ends the job if the next path would fare no better.
    fn fail(&mut self, path: &str, error: Error) -> Result<()> {
        let is_own = match error.code() {
            Some(code) => !matches!(code, Code::PermissionDenied | Code::Unauthenticated),
            None => matches!(error, Error::Incomplete { done: 1.., .. } | Error::TooLarge { .. }),
        };
        let failure = about(path)(error);
        if !is_own {
            return Err(failure);
        }
        self.failures.push(failure);
        Ok(())
    }

    fn add(&mut self, path: String, purged: Purged) {
        let (erased, Report { total, paths, warnings }) = (Erased::of(&purged), &mut self.report);
        total.matched |= erased.matched;
        total.disk_bytes += erased.disk_bytes;
        total.memory_bytes += erased.memory_bytes;
        total.l2_objects += erased.l2_objects;
        for warning in purged.details.warnings {
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
        self.done.insert(path.clone());
        paths.push(PathReport { path, erased });
    }
}

impl Erased {
    fn of(purged: &Purged) -> Self {
        let (Purged { disk_bytes, memory_bytes, .. }, l2_objects) =
            (purged, purged.details.l2_objects);
        let matched = disk_bytes + memory_bytes + l2_objects > 0;
        Self { matched, disk_bytes: *disk_bytes, memory_bytes: *memory_bytes, l2_objects }
    }

    fn describe(&self, what: &str) -> String {
        let (disk, memory) = (size(self.disk_bytes), size(self.memory_bytes));
        let rest = match self.l2_objects {
            _ if !self.matched => format!(": nothing that is cached matches {what}"),
            0 => String::new(),
            1 => ", and 1 page from L2".into(),
            pages => format!(", and {pages} pages from L2"),
        };
        format!("purged {disk} from disk and {memory} from memory{rest}")
    }
}

fn print(Report { total, paths, warnings }: &Report, typed: &[String]) -> Result<()> {
    warnings.iter().for_each(|warning| warn(warning));
    let mut out = io::stdout().lock();
    for PathReport { path, erased } in paths {
        match typed {
            [only] if only == path => writeln!(out, "{}", erased.describe(&printable(path)))?,
            _ => writeln!(out, "{}: {}", printable(path), erased.describe("it"))?,
        }
    }
    if paths.len() > 1 {
        writeln!(out, "{} paths: {}", paths.len(), total.describe("them"))?;
    }
    Ok(())
}
