//! An open handle. It owns what is fetched ahead of its reader, and its close lets that go.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use ringcache_engine::Passes;
use tokio::task::AbortHandle;
use tokio::time::sleep;

use super::open_file::OpenFile;
use super::unconfirmed::IDLE_AFTER;
use super::window::{MAX_WINDOW_BYTES, Window};
use crate::background::Background;

pub(crate) struct Stream {
    pub(super) open: Arc<OpenFile>,
    pub(super) window: Mutex<Window>,
    idle_watch: OnceLock<AbortHandle>,
}

impl Stream {
    pub(super) fn new(open: OpenFile) -> Arc<Self> {
        let budget = open.upstream.windows.budget(MAX_WINDOW_BYTES);
        let window = Mutex::new(Window::new(budget, Passes::new(open.page_bytes as usize)));
        Arc::new(Self { open: Arc::new(open), window, idle_watch: OnceLock::new() })
    }

    /// Stops fetching ahead, until the reader goes on.
    pub fn cancel_read_ahead(&self) {
        self.window.lock().reset();
    }

    /// From now on, the window is emptied whenever the reader stops.
    pub(super) fn watch_idleness(self: &Arc<Self>, background: &Background) {
        self.note_miss();
        self.idle_watch.get_or_init(|| {
            let stream = Arc::downgrade(self);
            let watch = async move {
                sleep(IDLE_AFTER).await;
                while let Some(stream) = stream.upgrade() {
                    let left = IDLE_AFTER.checked_sub(stream.idle_for());
                    if left.is_none() {
                        stream.window.lock().release();
                    }
                    drop(stream);
                    sleep(left.unwrap_or(IDLE_AFTER)).await;
                }
            };
            background.0.spawn(watch).abort_handle()
        });
    }
}

impl Deref for Stream {
    type Target = OpenFile;

    fn deref(&self) -> &OpenFile {
        &self.open
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.idle_watch.get().inspect(|it| it.abort());
        self.update_unconfirmed(|it| it.is_closed = true);
    }
}
