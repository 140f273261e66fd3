//! Changes in HDFS, from `ringcache tail`.

mod prefixes;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ringcache_protocol::{Event, Events, Poll, Reply, Request, Resync, TxId, Watching};

pub use self::prefixes::Prefixes;
use crate::connection::{Connection, establish};
use crate::error::NotConnected;
use crate::{Credentials, Error, Options, Result, Servers};

const REDIAL_PAUSE: Duration = Duration::from_millis(200);

/// What to watch. Start from the default and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WatchOptions {
    /// The URI that plain prefixes lie under. By default, the tailer's first origin.
    pub origin: Option<String>,
    /// Plain paths or full URIs, all in one nameservice.
    pub prefixes: Vec<String>,
    /// Resume after this transaction. By default, start where the tailer is.
    pub after: Option<TxId>,
    /// How long a tailer may be silent, or stuck, before the next is tried. Over a second.
    pub timeout: Duration,
    /// A tailer that has a credentials file serves only admins.
    pub credentials: Credentials,
}

impl Default for WatchOptions {
    fn default() -> Self {
        Self {
            origin: None,
            prefixes: Vec::new(),
            after: None,
            timeout: Duration::from_secs(3),
            credentials: Credentials::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    Event(Event),
    /// Follows each run of events, and comes about twice a second without any.
    Heartbeat(Heartbeat),
    /// Events up to `position` are lost: forget, or look at again, whatever depends on them.
    Resync {
        position: TxId,
        reason: Resync,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Heartbeat {
    /// Resuming after this repeats nothing and loses nothing.
    pub position: TxId,
    /// Every change that HDFS had acknowledged by then has been given out. It is the time at
    /// which this process asked, so no delay on the way back can make it look newer.
    pub current_as_of: Option<Instant>,
    /// The active one.
    pub name_node: String,
}

/// Yields the events under some prefixes, in the log's order and each once. It moves from tailer
/// to tailer as they fail.
///
/// ```no_run
/// # use ringcache_client::{Notice, WatchOptions, Watcher};
/// # async fn example() -> ringcache_client::Result<()> {
/// let mut options = WatchOptions::default();
/// options.prefixes = vec!["/warehouse/trips.db".into()];
/// let mut watcher = Watcher::connect("127.0.0.1:7462".parse()?, options).await?;
/// loop {
///     if let Notice::Event(event) = watcher.next().await? {
///         println!("{} {}", event.kind.name(), event.path);
///     }
/// }
/// # }
/// ```
#[derive(Debug)]
pub struct Watcher {
    tailers: Servers,
    next_tailer: usize,
    timeout: Duration,
    credentials: Credentials,
    connection: Option<Connection>,
    prefixes: Prefixes,
    /// As the first tailer named them.
    name_nodes: Vec<String>,
    position: TxId,
    /// Tokens count microseconds from here.
    created: Instant,
    current_as_of: Option<Instant>,
    last_progress: Instant,
    notices: VecDeque<Notice>,
}

impl Watcher {
    /// Fails if no tailer accepts the prefixes.
    pub async fn connect(tailers: Servers, options: WatchOptions) -> Result<Self> {
        let mut watcher = Self {
            tailers,
            next_tailer: 0,
            timeout: options.timeout,
            credentials: options.credentials,
            connection: None,
            prefixes: Prefixes::new(options.origin.unwrap_or_default(), options.prefixes)?,
            name_nodes: Vec::new(),
            position: TxId::default(),
            created: Instant::now(),
            current_as_of: None,
            last_progress: Instant::now(),
            notices: VecDeque::new(),
        };
        let watching = watcher.dial().await?;
        watcher.position = options.after.unwrap_or(watching.position);
        watcher.name_nodes = watching.name_nodes;
        Ok(watcher)
    }

    /// A handle by which any task can add prefixes.
    pub fn prefixes(&self) -> Prefixes {
        self.prefixes.clone()
    }

    /// The `host:port` of each NameNode of the nameservice.
    pub fn name_nodes(&self) -> &[String] {
        &self.name_nodes
    }

    /// An error means that no tailer can serve just now. Calling again goes on from the same
    /// position, and so does dropping the future.
    pub async fn next(&mut self) -> Result<Notice> {
        loop {
            if let Some(notice) = self.notices.pop_front() {
                return Ok(notice);
            }
            let Some(connection) = &self.connection else {
                tokio::time::sleep(REDIAL_PAUSE).await;
                self.dial().await?;
                continue;
            };
            let token = self.created.elapsed().as_micros() as u64;
            match connection.call(Request::Poll(Poll { after: self.position, token })).await {
                Ok(Reply::Events(events)) => self.take_in(events, token),
                _ => self.connection = None,
            }
        }
    }

    fn take_in(&mut self, reply: Events, last_token: u64) {
        let Events { position, proven, resync, name_node, events } = reply;
        let proven = proven.filter(|&token| token <= last_token);
        let as_of = proven.map(|token| self.created + Duration::from_micros(token));
        self.current_as_of = self.current_as_of.max(as_of);
        if proven.is_some() || position != self.position {
            self.last_progress = Instant::now();
        } else if self.last_progress.elapsed() > self.timeout && self.tailers.0.len() > 1 {
            // It may be just this tailer that cannot reach HDFS.
            self.connection = None;
        }
        self.position = position;
        self.notices.extend(resync.map(|reason| Notice::Resync { position, reason }));
        self.notices.extend(events.into_iter().map(Notice::Event));
        let heartbeat = Heartbeat { position, current_as_of: self.current_as_of, name_node };
        self.notices.push_back(Notice::Heartbeat(heartbeat));
    }

    /// Tries each tailer once, the one last used last.
    async fn dial(&mut self) -> Result<Watching> {
        let mut attempts = Vec::new();
        for _ in 0..self.tailers.0.len() {
            let address = self.tailers.0[self.next_tailer].clone();
            self.next_tailer = (self.next_tailer + 1) % self.tailers.0.len();
            match self.register_at(&address).await {
                Ok((connection, watching)) => {
                    (self.connection, self.last_progress) = (Some(connection), Instant::now());
                    return Ok(watching);
                }
                Err(reason) => attempts.push(format!("{address}: {reason}")),
            }
        }
        Err(Error::NoTailer { attempts: attempts.join("; ") })
    }

    async fn register_at(
        &self,
        address: &crate::address::Address,
    ) -> std::result::Result<(Connection, Watching), String> {
        let credentials = self.credentials.clone();
        let options = Options { progress_timeout: self.timeout, credentials, ..Options::default() };
        let greeted = tokio::time::timeout(self.timeout, establish(address, &options));
        let (connection, welcome) = match greeted.await {
            Ok(Ok(greeted)) => greeted,
            Ok(Err(NotConnected::Untrusted(reason))) => return Err(reason),
            Ok(Err(reason)) => return Err(format!("{reason}; check that `ringcache tail` runs")),
            Err(_) => return Err(format!("silent for {:?}", self.timeout)),
        };
        if welcome.features & ringcache_protocol::FEATURE_WATCH == 0 {
            return Err("it is a cache server, not a tailer".into());
        }
        let watching = self.prefixes.move_to(&connection).await.map_err(|it| it.to_string())?;
        let theirs = &watching.name_nodes;
        if !self.name_nodes.is_empty() && !theirs.iter().any(|it| self.name_nodes.contains(it)) {
            return Err(format!("it follows the NameNodes {theirs:?}, not {:?}", self.name_nodes));
        }
        Ok((connection, watching))
    }
}
