//! What some files hold, kept up to date. Polling follows renames and swapped links.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use metrics::{describe_gauge, gauge};
use ringcache_client::read_secret_file;
use tokio::sync::watch;

const POLL: Duration = Duration::from_millis(500);

pub(crate) type Reloaded<T> = watch::Receiver<Arc<T>>;

/// Fails if the files are unusable now. Later, the last good value stands in for them.
pub(crate) fn keep_loaded<T: Send + Sync + 'static, const N: usize>(
    kind: &'static str,
    paths: [PathBuf; N],
    parse: fn(&[PathBuf; N], &[String]) -> Result<T, String>,
) -> Result<Reloaded<T>, String> {
    let texts = read_all(&paths)?;
    let (current, reloaded) = watch::channel(Arc::new(parse(&paths, &texts)?));
    describe_gauge!("ringcache_secrets_healthy", "0 while a changed file cannot be used");
    let healthy = gauge!("ringcache_secrets_healthy", "file" => kind);
    healthy.set(1);
    let follow = move || {
        let (mut seen, mut is_new) = (Ok(texts), false);
        while !current.is_closed() {
            std::thread::sleep(POLL);
            let texts = read_all(&paths);
            // Only what stood still for a poll is taken, so a half-saved file shuts nobody out.
            if texts != seen {
                (seen, is_new) = (texts, true);
            } else if std::mem::take(&mut is_new) {
                let parsed = texts.and_then(|texts| parse(&paths, &texts));
                healthy.set(u8::from(parsed.is_ok()));
                match parsed {
                    Ok(value) => {
                        current.send_replace(Arc::new(value));
                        tracing::info!("reloaded the {kind} from {:?}", paths[0]);
                    }
                    Err(cause) => tracing::warn!("keeping the last good {kind}: {cause}"),
                }
            }
        }
    };
    let thread = std::thread::Builder::new().name("secrets".into()).spawn(follow);
    thread.map(|_| reloaded).map_err(|error| format!("cannot start a thread: {error}"))
}

pub(crate) fn read_all(paths: &[PathBuf]) -> Result<Vec<String>, String> {
    paths.iter().map(|path| read_secret_file(path)).collect()
}
