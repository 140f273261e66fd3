//! Origin readers, each bound to a version, kept for a while since making one costs calls.
//! Handles do not own them, so idle handles hold no descriptors or block lists.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ringcache_origin::{Error, Reader};
use tokio::sync::OnceCell;

use super::OpenFile;

const MAX_READERS: usize = 512;
/// A reader keeps a deleted file's space in use.
const IDLE: Duration = Duration::from_secs(60);

/// Callers that wait for the same binding share its failure too, rather than queue up to fail.
type Binding = Arc<OnceCell<Result<Arc<dyn Reader>, Error>>>;

/// The version, the user and the path.
type Key = ([u8; 16], String, ringcache_origin::OriginPath);

#[derive(Default)]
pub(super) struct Readers(Mutex<HashMap<Key, (Binding, Instant)>>);

impl Readers {
    pub async fn read(&self, open: &OpenFile, offset: u64, into: &mut [u8]) -> Result<(), Error> {
        let key = (open.version.id, open.user.name.clone(), open.path.clone());
        let binding = self.binding(key.clone());
        let bind = || open.upstream.origin.reader(&open.user.name, &open.path, &open.version);
        let result = match binding.get_or_init(bind).await {
            Ok(reader) => reader.read(offset, into).await,
            Err(error) => Err(error.clone()),
        };
        if result.is_err() {
            let mut readers = self.0.lock();
            if readers.get(&key).is_some_and(|(held, _)| Arc::ptr_eq(held, &binding)) {
                readers.remove(&key);
            }
        }
        result
    }

    pub fn drop_idle(&self) {
        self.0.lock().retain(|_, (_, used)| used.elapsed() < IDLE);
    }

    fn binding(&self, key: Key) -> Binding {
        let mut readers = self.0.lock();
        if readers.len() >= MAX_READERS && !readers.contains_key(&key) {
            let mut times: Vec<_> = readers.values().map(|(_, used)| *used).collect();
            let median = *times.select_nth_unstable(MAX_READERS / 2).1;
            readers.retain(|_, (_, used)| *used > median);
        }
        let (binding, used) =
            readers.entry(key).or_insert_with(|| (Binding::default(), Instant::now()));
        *used = Instant::now();
        binding.clone()
    }
}
