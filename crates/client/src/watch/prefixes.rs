//! A watcher's prefixes, kept so that each new tailer can be told them all.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use ringcache_protocol::{MAX_REQUEST_BYTES, Reply, Request, Watch, Watching};

use crate::connection::Connection;
use crate::{Error, Result};

const MAX_TEXT_BYTES: usize = MAX_REQUEST_BYTES / 4;

/// Adds prefixes to a [`Watcher`](crate::Watcher). Clones share it.
#[derive(Clone, Debug)]
pub struct Prefixes(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    origin: String,
    all: BTreeSet<String>,
    /// Set under the same lock as `all` is read for it, so that it misses none.
    connection: Option<Connection>,
}

impl Prefixes {
    pub(super) fn new(origin: String, prefixes: Vec<String>) -> Result<Self> {
        prefixes.iter().chain([&origin]).try_for_each(|text| check_length(text))?;
        let all = prefixes.into_iter().collect();
        Ok(Self(Arc::new(Mutex::new(State { origin, all, connection: None }))))
    }

    /// Once this returns, the watcher hears of every later change under the prefix. If the tailer
    /// refuses it, it is forgotten; after any other error it takes effect at the next tailer.
    pub async fn add(&self, prefix: &str) -> Result<()> {
        check_length(prefix)?;
        let (origin, connection, is_new) = {
            let mut state = self.0.lock();
            let connection = state.connection.clone().expect("a watcher starts connected");
            (state.origin.clone(), connection, state.all.insert(prefix.into()))
        };
        let outcome = watch(&connection, origin, vec![prefix.into()]).await;
        if is_new && matches!(outcome, Err(Error::Server(_))) {
            self.0.lock().all.remove(prefix);
        }
        outcome.map(drop)
    }

    pub(super) async fn move_to(&self, connection: &Connection) -> Result<Watching> {
        let (origin, mut unsent) = {
            let mut state = self.0.lock();
            state.connection = Some(connection.clone());
            (state.origin.clone(), state.all.clone())
        };
        let watching = watch(connection, origin, take_frameful(&mut unsent)).await?;
        while !unsent.is_empty() {
            watch(connection, watching.origin.clone(), take_frameful(&mut unsent)).await?;
        }
        self.0.lock().origin.clone_from(&watching.origin);
        Ok(watching)
    }
}

fn take_frameful(unsent: &mut BTreeSet<String>) -> Vec<String> {
    let (mut taken, mut bytes) = (Vec::new(), 0);
    while bytes < MAX_TEXT_BYTES
        && let Some(prefix) = unsent.pop_first()
    {
        bytes += size_of::<u32>() + prefix.len();
        taken.push(prefix);
    }
    taken
}

async fn watch(connection: &Connection, origin: String, prefixes: Vec<String>) -> Result<Watching> {
    match connection.call(Request::Watch(Watch { origin, prefixes })).await? {
        Reply::Watching(watching) => Ok(watching),
        _ => Err(Error::wrong_reply()),
    }
}

fn check_length(text: &str) -> Result<()> {
    Error::check_limit("the length of the path", text.len() as u64, MAX_TEXT_BYTES as u64)
}
