//! Writes every read to a trace. A reader never waits for it: rows that find no room are counted.

use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, Read, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::time::Duration;

use ringcache_rules::trace::{TraceRead, TraceWriter};

use crate::Error;

const QUEUED_ROWS: usize = 65_536;
const PAUSE: Duration = Duration::from_millis(50);
const MAX_TRACE_BYTES: u64 = 16 << 30;
const FINISH_TIME: Duration = Duration::from_secs(2);

enum Message {
    Read(Arc<str>, u64, Range<u64>),
    /// Dropped once all before it are written.
    Mark(SyncSender<()>),
}

pub(super) struct TraceRecorder {
    queue: SyncSender<Message>,
    dropped: metrics::Counter,
}

impl TraceRecorder {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let trace = append_to(path)
            .map_err(|error| Error::Usage(format!("--record-trace {path:?}: {error}")))?;
        let (queue, rows) = mpsc::sync_channel(QUEUED_ROWS);
        let path = path.to_owned();
        let record = move || {
            if let Err(error) = write_rows(trace, &rows) {
                tracing::warn!("recording to {path:?} has stopped: {error}");
            }
        };
        std::thread::Builder::new()
            .name("trace".into())
            .spawn(record)
            .map_err(Error::system("start a thread"))?;
        metrics::describe_counter!("ringcache_trace_dropped_total", "Reads left out of the trace");
        Ok(Self { queue, dropped: metrics::counter!("ringcache_trace_dropped_total") })
    }

    pub fn record(&self, file: &Arc<str>, file_length: u64, range: Range<u64>) {
        if self.queue.try_send(Message::Read(file.clone(), file_length, range)).is_err() {
            self.dropped.increment(1);
        }
    }

    pub fn finish(&self) {
        let (mark, reached) = mpsc::sync_channel(0);
        let _ = self.queue.try_send(Message::Mark(mark));
        let _ = reached.recv_timeout(FINISH_TIME);
    }
}

fn append_to(path: &Path) -> io::Result<TraceWriter<BufWriter<File>>> {
    let file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)?;
    let length = file.metadata()?.len();
    if length == 0 {
        return TraceWriter::new(BufWriter::new(file));
    }
    let header = std::mem::take(TraceWriter::new(Vec::new())?.get_mut());
    let mut start = Vec::new();
    (&file).take(header.len() as u64).read_to_end(&mut start)?;
    if start != header {
        return Err(io::Error::other("it holds something other than a trace; name another file"));
    }
    // A crash may have left part of a row, which would spoil the whole trace for its readers.
    let mut end = vec![0; length.min(64 << 10) as usize];
    let offset = length - end.len() as u64;
    file.read_exact_at(&mut end, offset)?;
    if let Some(last) = end.iter().rposition(|byte| *byte == b'\n') {
        file.set_len(offset + last as u64 + 1)?;
    }
    Ok(TraceWriter::resume(BufWriter::new(file)))
}

fn write_rows(mut trace: TraceWriter<BufWriter<File>>, rows: &Receiver<Message>) -> io::Result<()> {
    while trace.get_mut().get_ref().metadata()?.len() < MAX_TRACE_BYTES {
        for _ in 0..QUEUED_ROWS {
            match rows.try_recv() {
                Ok(Message::Read(file, file_length, range)) => {
                    trace.write(&TraceRead {
                        file: &file,
                        file_length,
                        offset: range.start,
                        length: range.end - range.start,
                    })?;
                }
                Ok(Message::Mark(_reached)) => trace.get_mut().flush()?,
                Err(TryRecvError::Disconnected) => return trace.get_mut().flush(),
                Err(TryRecvError::Empty) => {
                    trace.get_mut().flush()?;
                    // Sleeping, not waiting on the queue, spares each reader a system call.
                    std::thread::sleep(PAUSE);
                    break;
                }
            }
        }
    }
    trace.get_mut().flush()?;
    Err(io::Error::other(format!("it has reached {MAX_TRACE_BYTES} bytes")))
}
