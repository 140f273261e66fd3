//! One watcher's way through a feed: which events it gets, and when it is proven current.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use metrics::counter;
use ringcache_protocol::{Event, Events, MAX_REPLY_BYTES, Poll, Resync, TxId};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::filter::Filter;
use crate::feed::backlog::{Batch, footprint};
use crate::feed::{Feed, Proof, RETRY_PAUSE};

/// A Poll with nothing to report is answered after this long, to show that the tailer lives.
const LONGEST_POLL: Duration = Duration::from_secs(1);
/// A reply ends with the transaction that takes it past this.
const REPLY_BYTES: usize = 256 << 10;
/// Bounds the work for one reply.
const BATCHES_AT_ONCE: usize = 64;
const MAX_TOKENS: usize = 8;

pub(crate) struct Cursor {
    pub feed: Arc<Feed>,
    pub filter: Filter,
    changed: watch::Receiver<()>,
    epoch: u64,
    position: TxId,
    deadline: Instant,
    /// Oldest first.
    tokens: VecDeque<Token>,
    /// At most one read from the NameNode, for a position that the backlog has left behind.
    catching_up: JoinSet<(TxId, Option<Batch>)>,
}

/// A Poll that awaits its proof. It usually outlives the Poll's own reply.
struct Token {
    poll: Poll,
    /// The last probe that had begun when the Poll arrived. Only a later one proves anything.
    round: u64,
    head: Option<TxId>,
}

impl Cursor {
    pub fn new(feed: Arc<Feed>, filter: Filter) -> Self {
        let epoch = feed.state.lock().backlog.epoch;
        Self {
            changed: feed.changed.subscribe(),
            feed,
            filter,
            epoch,
            position: TxId::default(),
            deadline: Instant::now(),
            tokens: VecDeque::new(),
            catching_up: JoinSet::new(),
        }
    }

    pub fn begin(&mut self, poll: Poll) {
        (self.position, self.deadline) = (poll.after, Instant::now() + LONGEST_POLL);
        let round = self.feed.state.lock().probes.round;
        if self.tokens.len() == MAX_TOKENS || self.tokens.back().is_some_and(|it| it.round == round)
        {
            self.tokens.pop_back();
        }
        self.tokens.push_back(Token { poll, round, head: None });
    }

    /// The reply to the Poll last begun. Dropping this future loses nothing.
    pub async fn answer(&mut self) -> Events {
        loop {
            self.changed.mark_unchanged();
            if let Some(reply) = self.step() {
                return reply;
            }
            tokio::select! {
                biased;
                Some(Ok((after, batch))) = self.catching_up.join_next() => match batch {
                    _ if after != self.position => {}
                    Some(batch) => {
                        let reach = batch.last;
                        return self.deliver(&[Arc::new(batch)], reach);
                    }
                    None => return self.resync(Resync::Gap),
                },
                () = sleep_until(self.deadline) => return self.reply(Vec::new()),
                _ = self.changed.changed() => {}
            }
        }
    }

    fn step(&mut self) -> Option<Events> {
        let (epoch, newest, proof, unread) = {
            let state = self.feed.state.lock();
            let backlog = &state.backlog;
            let unread = backlog.since(self.position, BATCHES_AT_ONCE);
            (backlog.epoch, backlog.position, state.probes.proof?, unread)
        };
        if epoch != self.epoch {
            return Some(self.resync(Resync::Gap));
        }
        if !self.take_proof(proof) {
            return Some(self.resync(Resync::UnknownPosition));
        }
        match unread {
            Some((batches, reach)) => {
                let reply = self.deliver(&batches, reach);
                let tells = !reply.events.is_empty() || reply.resync.is_some();
                (tells || reply.proven.is_some() || reach < newest).then_some(reply)
            }
            None if newest.0 - self.position.0 > self.feed.limits.catch_up_transactions => {
                Some(self.resync(Resync::TooSlow))
            }
            None => {
                if self.catching_up.is_empty() {
                    self.catching_up.spawn(catch_up(self.feed.clone(), self.position));
                }
                None
            }
        }
    }

    /// False if the watcher claimed a position that the log had not reached even afterwards.
    fn take_proof(&mut self, proof: Proof) -> bool {
        let mut proven = self.tokens.iter_mut().filter(|token| token.round < proof.round);
        proven.all(|token| token.poll.after <= *token.head.get_or_insert(proof.head))
    }

    /// `batches` hold every event after the position, up to `reach`.
    fn deliver(&mut self, batches: &[Arc<Batch>], mut reach: TxId) -> Events {
        let (mut events, mut bytes) = (Vec::<Event>::new(), 0);
        let unread = batches.iter().flat_map(|batch| {
            &batch.events[batch.events.partition_point(|event| event.txid <= self.position)..]
        });
        for event in unread.filter(|event| self.filter.matches(event)) {
            if bytes > REPLY_BYTES
                && let Some(last) = events.last().filter(|last| last.txid < event.txid)
            {
                reach = last.txid;
                break;
            }
            bytes += footprint(event);
            events.push(event.clone());
        }
        if bytes > MAX_REPLY_BYTES / 2 {
            return self.resync(Resync::Gap);
        }
        self.position = self.position.max(reach);
        self.reply(events)
    }

    fn resync(&mut self, reason: Resync) -> Events {
        counter!("ringcache_tailer_resyncs_total", "reason" => reason.name()).increment(1);
        {
            let backlog = &self.feed.state.lock().backlog;
            (self.epoch, self.position) = (backlog.epoch, backlog.position);
        }
        self.tokens.clear();
        self.catching_up = JoinSet::new();
        Events { resync: Some(reason), ..self.reply(Vec::new()) }
    }

    pub fn reply(&mut self, events: Vec<Event>) -> Events {
        let (position, mut proven) = (self.position, None);
        let is_reached = |token: &mut Token| token.head.is_some_and(|head| head <= position);
        while let Some(token) = self.tokens.pop_front_if(is_reached) {
            proven = Some(token.poll.token);
        }
        let active = self.feed.state.lock().probes.proof.map_or(0, |proof| proof.name_node);
        let name_node = self.feed.log.name_nodes()[active].clone();
        Events { position, proven, resync: None, name_node, events }
    }
}

/// No batch if those edits are lost.
async fn catch_up(feed: Arc<Feed>, after: TxId) -> (TxId, Option<Batch>) {
    let _permit = feed.catch_up_permit.acquire().await;
    let read = feed.read(after).await;
    match &read {
        // From a deposed NameNode, which the next probe will expose.
        Ok(read) if read.last == after.0 => sleep(RETRY_PAUSE).await,
        Ok(_) => {}
        Err(cause) => tracing::info!("{}: a watcher must resync: {cause}", feed.log.file_system()),
    }
    (after, read.ok().map(Batch::from))
}
