//! What some files hold, kept up to date. Polling follows renames and swapped links.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use metrics::{describe_gauge, gauge};
use ringcache_client::read_secret_file;
use tokio::sync::watch;

const POLL: Duration = Duration::from_millis(500);
const READ_DEADLINE: Duration = Duration::from_secs(5);
/// Time to mend a slip, and all that a revocation can be held up by one.
const GRACE: Duration = Duration::from_secs(30);

pub(crate) type Reloaded<T> = watch::Receiver<Loaded<T>>;

pub(crate) struct Loaded<T> {
    pub value: Arc<T>,
    /// Why the files cannot be used.
    pub problem: Option<String>,
    /// Whether the fallback has taken the last good value's permit.
    pub expired: bool,
}

impl<T> Loaded<T> {
    fn new(value: T) -> Self {
        Self { value: Arc::new(value), problem: None, expired: false }
    }
}

/// Fails if the files are unusable now. Later, the last good value stands in for them: for
/// [`GRACE`] if there is a `fallback`, and else for good.
pub(crate) fn keep_loaded<T: Send + Sync + 'static, const N: usize>(
    kind: &'static str,
    paths: [PathBuf; N],
    parse: fn(&[PathBuf; N], &[String]) -> Result<T, String>,
    fallback: Option<fn() -> T>,
) -> Result<Reloaded<T>, String> {
    let texts = read_all(&paths)?;
    let (current, reloaded) = watch::channel(Loaded::new(parse(&paths, &texts)?));
    describe_gauge!("ringcache_secrets_healthy", "0 while a changed file cannot be used");
    let healthy = gauge!("ringcache_secrets_healthy", "file" => kind);
    healthy.set(1);
    // On a thread of its own, so that a file system that hangs cannot stop the clock.
    let ((sender, readings), polled) = (mpsc::sync_channel(0), paths.clone());
    spawn(move || {
        while sender.send(read_all(&polled)).is_ok() {
            std::thread::sleep(POLL);
        }
    })?;
    spawn(move || {
        let (mut seen, mut is_new, mut stale_since) = (Ok(texts), false, None);
        while !current.is_closed() {
            let hung = |_| Err(format!("reading {:?} takes over {READ_DEADLINE:?}", paths[0]));
            let texts = readings.recv_timeout(READ_DEADLINE).unwrap_or_else(hung);
            // Only what stood still for a poll is taken, so a half-saved file shuts nobody out.
            if texts != seen {
                (seen, is_new) = (texts, true);
                stale_since.get_or_insert_with(Instant::now);
            } else if std::mem::take(&mut is_new) {
                let parsed = texts.and_then(|texts| parse(&paths, &texts));
                let is_healthy = parsed.is_ok();
                match parsed {
                    Ok(value) => {
                        stale_since = None;
                        current.send_replace(Loaded::new(value));
                        tracing::info!("reloaded the {kind} from {:?}", paths[0]);
                    }
                    Err(cause) => {
                        tracing::warn!("cannot use the {kind}: {cause}");
                        current.send_modify(|loaded| loaded.problem = Some(cause));
                    }
                }
                healthy.set(u8::from(is_healthy));
            }
            if let Some(fallback) = fallback
                && stale_since.is_some_and(|since| since.elapsed() >= GRACE)
                && !current.borrow().expired
            {
                tracing::error!("{:?} is still unusable, so it now grants nothing", paths[0]);
                healthy.set(0);
                current.send_modify(|loaded| {
                    (loaded.value, loaded.expired) = (Arc::new(fallback()), true);
                    loaded.problem.get_or_insert(format!("{:?} keeps changing", paths[0]));
                });
            }
        }
    })?;
    Ok(reloaded)
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<(), String> {
    let thread = std::thread::Builder::new().name("secrets".into()).spawn(work);
    thread.map(drop).map_err(|error| format!("cannot start a thread: {error}"))
}

pub(crate) fn read_all(paths: &[PathBuf]) -> Result<Vec<String>, String> {
    paths.iter().map(|path| read_secret_file(path)).collect()
}
