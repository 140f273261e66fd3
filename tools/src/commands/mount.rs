use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ringcache_mount::{Config, Namespace};
use rustix::io::Errno;
use tokio::signal::unix::{SignalKind, signal};

use crate::connect::{ClientArgs, about};
use crate::exit::usage;

const MAX_DEFAULT_THREADS: usize = 8;
const MAX_WAIT: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub struct Args {
    /// An existing directory to mount on
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// What to show there: absolute under the first origin, or a full URI
    #[arg(long, default_value = "/")]
    path: String,
    /// Let other users in, each with their own permissions [default: true for root]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    allow_other: Option<bool>,
    /// How long a running program may be shown the attributes that it saw before. An open always asks
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_wait)]
    entry_timeout: Duration,
    /// How long a call waits for a server that has gone away
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_wait)]
    reconnect: Duration,
    /// Go around the kernel's page cache: faster for large reads, slower for small ones
    #[arg(long)]
    no_page_cache: bool,
    /// Threads that take the kernel's requests [default: one for each processor, at most 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=64))]
    threads: Option<u8>,
    #[command(flatten)]
    client: ClientArgs,
}

pub fn run(args: Args) -> Result<()> {
    check_mount_point(&args.directory)?;
    let processors = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = args.threads.map_or(processors.min(MAX_DEFAULT_THREADS), usize::from);
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let outcome = runtime.block_on(serve(&args, threads));
    // Files that are still open must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

async fn serve(args: &Args, threads: usize) -> Result<()> {
    let mut options = args.client.options();
    options.reconnect_window = args.reconnect;
    let client = args.client.connect_with(options.clone()).await?;
    let root = client.stat(&args.path).await.map_err(about(&args.path))?;
    if !root.is_directory {
        bail!("{:?} is a file: --path takes a directory", args.path);
    }
    let shared = args.allow_other.unwrap_or(rustix::process::geteuid().is_root());
    options.relays = true;
    let relay = if shared { args.client.connect_with(options).await? } else { client.clone() };
    let namespace = Namespace::new(client, relay, &args.path, root, args.entry_timeout);
    let config = Config { threads, shared, page_cache: !args.no_page_cache };

    let (mut terminate, mut interrupt, mut hang_up) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
        signal(SignalKind::hangup())?,
    );
    let directory = &args.directory;
    let mut session = ringcache_mount::mount(namespace, directory, config).with_context(|| {
        format!("cannot mount on {directory:?}, which takes /dev/fuse, and root or fusermount3")
    })?;
    let mut unmounter = session.unmount_callable();
    let ended = tokio::task::spawn_blocking(|| session.run());
    // Whoever started the mount may not be listening.
    let _ = writeln!(io::stdout(), "mounted on {}", directory.display());
    tokio::select! {
        ended = ended => return ended?.context("the mount failed"),
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        _ = hang_up.recv() => {}
    }
    unmounter.unmount().with_context(|| format!("cannot unmount {directory:?}"))
}

fn check_mount_point(directory: &Path) -> Result<()> {
    // Unlike a stat, this is never answered from what the kernel remembers of a dead mount.
    match directory.read_dir() {
        Ok(_) => Ok(()),
        Err(error) if Errno::from_io_error(&error) == Some(Errno::NOTCONN) => {
            bail!("a mount that was killed is still on {directory:?}: run fusermount3 -u on it")
        }
        Err(error) => Err(usage(format!("cannot mount on {directory:?}: {error}"))),
    }
}

fn parse_wait(text: &str) -> Result<Duration> {
    Some(humantime::parse_duration(text)?).filter(|it| *it <= MAX_WAIT).context("at most an hour")
}
