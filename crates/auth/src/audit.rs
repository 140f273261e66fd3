//! One JSON line for each event. A request never waits for the disk: lines that find no room are
//! counted, and the log says how many they were.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use metrics::{counter, describe_counter};
use parking_lot::Mutex;
use ringcache_protocol::{Failure, Target};
use serde_json::json;
use thread_local::ThreadLocal;

use crate::Caller;

/// It is split among the processors, down to the least share.
const MAX_WAITING_BYTES: usize = 8 << 20;
const MIN_SHARE_BYTES: usize = 512 << 10;
const PAUSE: Duration = Duration::from_millis(100);
const DROPPED: &str = "ringcache_audit_dropped_total";

pub(crate) struct Audit {
    path: PathBuf,
    /// For each thread, so that opens share no lock.
    waiting: ThreadLocal<Mutex<Batch>>,
    share_bytes: usize,
    /// Held while writing, so that batches keep their order.
    is_failing: Mutex<bool>,
}

#[derive(Default)]
struct Batch {
    lines: Vec<(Instant, String)>,
    bytes: usize,
    dropped: u64,
}

impl Audit {
    pub fn start(path: &Path) -> Result<Arc<Self>, String> {
        let failed = |error| format!("--audit-log {path:?}: {error}");
        append_to(path).map_err(failed)?;
        describe_counter!(DROPPED, "Events left out of the audit log");
        counter!(DROPPED).increment(0);
        let (waiting, is_failing) = Default::default();
        let processors = std::thread::available_parallelism().map_or(1, usize::from);
        let share_bytes = (MAX_WAITING_BYTES / processors).max(MIN_SHARE_BYTES);
        let audit = Arc::new(Self { path: path.into(), waiting, share_bytes, is_failing });
        let weak = Arc::downgrade(&audit);
        let write = move || {
            while weak.upgrade().map(|audit| audit.flush()).is_some() {
                std::thread::sleep(PAUSE);
            }
        };
        std::thread::Builder::new().name("audit".into()).spawn(write).map_err(failed)?;
        Ok(audit)
    }

    pub fn record(
        &self,
        caller: &Caller,
        action: &str,
        target: Option<&Target>,
        result: &str,
        failure: Option<&Failure>,
    ) {
        let event = json!({
            "time": now(),
            "action": action,
            "result": result,
            "user": target.map(|target| &target.user),
            "path": target.map(|target| &target.path),
            "caller": Some(&caller.role.user).filter(|name| !name.is_empty()),
            "proof": caller.proof.to_string(),
            "peer": caller.peer.map(|peer| peer.to_string()),
            "reason": failure.map(|failure| &failure.message),
        });
        let line = format!("{event}\n");
        let mut waiting = self.waiting.get_or_default().lock();
        if waiting.bytes + line.len() > self.share_bytes {
            waiting.dropped += 1;
            counter!(DROPPED).increment(1);
        } else {
            waiting.bytes += line.len();
            waiting.lines.push((Instant::now(), line));
        }
    }

    /// The file is opened anew each time, so it can be rotated by renaming it.
    pub fn flush(&self) {
        let mut is_failing = self.is_failing.lock();
        // All at one moment, or a later event could be written before an earlier one.
        let locked = Vec::from_iter(self.waiting.iter().map(Mutex::lock));
        let batches = Vec::from_iter(locked.into_iter().map(|mut it| std::mem::take(&mut *it)));
        let dropped: u64 = batches.iter().map(|batch| batch.dropped).sum();
        let mut events = Vec::from_iter(batches.into_iter().flat_map(|batch| batch.lines));
        events.sort_by_key(|(at, _)| *at);
        let lines = events.len() as u64;
        let mut text = String::from_iter(events.into_iter().map(|(_, line)| line));
        if dropped > 0 {
            text += &format!("{}\n", json!({"time": now(), "action": "dropped", "count": dropped}));
        }
        if text.is_empty() {
            return;
        }
        let written = append_to(&self.path).and_then(|mut file| {
            // A full disk may have cut the last line short.
            file.write_all(if *is_failing { b"\n" } else { b"" })?;
            file.write_all(text.as_bytes())
        });
        if let Err(error) = &written {
            self.waiting.get_or_default().lock().dropped += lines + dropped;
            counter!(DROPPED).increment(lines);
            if !*is_failing {
                tracing::warn!("cannot write the audit log {:?}: {error}", self.path);
            }
        }
        *is_failing = written.is_err();
    }
}

/// A new file is for its owner alone.
pub(crate) fn append_to(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create(true).mode(0o600).open(path)
}

fn now() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}
