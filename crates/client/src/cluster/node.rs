//! One member as this client knows it. While it is in use, or failing, a task asks it for its load.
//! That is also how a frozen member is told from a slow origin, and how it is seen to be back
//! without a read paying to find out.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use ringcache_protocol::cluster::{Load, Member, Position};
use ringcache_protocol::{Reply, Request};
use tokio::sync::{OnceCell, watch};
use tokio::time::sleep;

use crate::address::Address;
use crate::link::Link;
use crate::{Error, Options, Result, Servers};

const PROBE_PAUSE: Duration = Duration::from_millis(500);
/// Silence is counted in ticks that really ran, so a stopped process blames no server.
const TICKS_PER_TIMEOUT: u32 = 8;

#[derive(Debug)]
pub(super) struct Node {
    address: String,
    options: Options,
    link: OnceCell<Arc<Link>>,
    /// Why it is being avoided. Every request in progress holds a receiver.
    trouble: watch::Sender<Option<Error>>,
    answered: AtomicBool,
    /// `None` while it is not in use.
    load: Mutex<Option<Load>>,
    watching: Once,
}

impl Node {
    pub fn new(member: &Member, options: &Options) -> Arc<Self> {
        // An address that has never answered has no id yet.
        let node_id = (member.capacity_bytes > 0).then(|| member.id.clone());
        Arc::new(Self {
            address: member.address.clone(),
            options: Options { node_id, reconnect_window: Duration::ZERO, ..options.clone() },
            link: OnceCell::new(),
            trouble: watch::Sender::new(None),
            answered: AtomicBool::new(false),
            load: Mutex::new(None),
            watching: Once::new(),
        })
    }

    pub fn is_healthy(&self) -> bool {
        self.trouble.borrow().is_none()
    }

    pub fn bytes_per_second(&self) -> Option<u64> {
        self.load.lock().as_ref().map(|load| load.bytes_per_second)
    }

    pub fn finds_hot(&self, position: Position) -> bool {
        self.load.lock().as_ref().is_some_and(|load| load.hot.contains(&position))
    }

    /// Runs `work` on the member's link, but no longer than the member shows signs of life.
    pub async fn attempt<T, F>(self: &Arc<Self>, work: impl FnOnce(Arc<Link>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        self.watching.call_once(|| drop(tokio::spawn(watch_over(Arc::downgrade(self)))));
        let mut trouble = self.trouble.subscribe();
        let new_trouble = async {
            loop {
                trouble.changed().await.expect("the node holds the sender");
                if let Some(error) = trouble.borrow().clone() {
                    return error;
                }
            }
        };
        let outcome = tokio::select! {
            biased;
            outcome = async { work(self.link().await?).await } => outcome,
            error = new_trouble => return Err(error),
        };
        match &outcome {
            Err(error) if error.blames_server() => {
                drop(self.trouble.send_replace(Some(error.clone())))
            }
            _ => self.answered.store(true, Relaxed),
        }
        outcome
    }

    async fn link(&self) -> Result<Arc<Link>> {
        let connect = || {
            let servers = Servers(vec![Address::Tcp(self.address.clone())]);
            // Boxed to keep the future of every ordinary call small.
            Box::pin(async { Link::new(servers, self.options.clone()).await.map(Arc::new) })
        };
        self.link.get_or_try_init(connect).await.cloned()
    }

    async fn probe(&self) -> Result<Load> {
        let ask = async {
            match self.link().await?.call(&Request::GetLoad).await? {
                Reply::Load(load) => Ok(load),
                _ => Err(Error::wrong_reply()),
            }
        };
        let after = self.options.failover_timeout;
        let silence = async {
            let mut ticks = 0;
            while ticks < TICKS_PER_TIMEOUT {
                sleep(after / TICKS_PER_TIMEOUT).await;
                // On a slow link the answer may be queued behind data.
                ticks = if self.answered.swap(false, Relaxed) { 0 } else { ticks + 1 };
            }
        };
        tokio::select! {
            biased;
            load = ask => load,
            () = silence => Err(Error::TimedOut { server: self.address.clone(), after }),
        }
    }
}

async fn watch_over(node: Weak<Node>) {
    loop {
        sleep(PROBE_PAUSE).await;
        let Some(node) = node.upgrade() else { return };
        let in_use = node.answered.swap(false, Relaxed) || node.trouble.receiver_count() > 0;
        let probed = if in_use || !node.is_healthy() { Some(node.probe().await) } else { None };
        *node.load.lock() = probed.clone().and_then(Result::ok);
        if let Some(probed) = probed {
            node.trouble.send_replace(probed.err());
        }
    }
}
