//! The task that owns a socket. Each turn it sends every queued request with one write, then
//! reads until a request ends.

use std::future::poll_fn;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::BytesMut;
use ringcache_protocol::RequestId;
use tokio::sync::mpsc;
use tokio::time::{Instant, Interval, MissedTickBehavior};

use super::calls::Call;
use super::inbox::Inbox;
use super::transport::Transport;
use crate::{Error, Result};

/// Further calls wait their turn unsent, where one that is dropped costs the server nothing.
const MAX_IN_FLIGHT: usize = 1024;
/// The deadline is counted in ticks that really ran, so a stopped process blames no server.
const TICKS_PER_TIMEOUT: u32 = 8;

pub(crate) struct Driver {
    socket: Transport,
    server: String,
    queue: mpsc::UnboundedReceiver<Call>,
    batch: Vec<Call>,
    last_id: u64,
    output: BytesMut,
    inbox: Inbox,
    timeout: Duration,
    ticks: Interval,
    last_progress: Option<(RequestId, u64)>,
    idle_ticks: u32,
}

impl Driver {
    pub fn new(
        socket: Transport,
        server: String,
        queue: mpsc::UnboundedReceiver<Call>,
        timeout: Duration,
    ) -> Self {
        let tick = (timeout / TICKS_PER_TIMEOUT)
            .clamp(Duration::from_millis(1), Duration::from_hours(24 * 365));
        let mut ticks = tokio::time::interval_at(Instant::now() + tick, tick);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            socket,
            inbox: Inbox::new(server.clone()),
            server,
            queue,
            batch: Vec::new(),
            last_id: 0,
            output: BytesMut::new(),
            timeout,
            ticks,
            last_progress: None,
            idle_ticks: 0,
        }
    }

    pub async fn run(mut self, ended: Arc<OnceLock<Error>>) {
        if let Err(error) = poll_fn(|context| self.turn(context)).await {
            ended.get_or_init(|| error);
        }
    }

    fn turn(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.inbox.due.drain(..).for_each(|(id, request)| request.encode(id, &mut self.output));
        let abandoned = self.take_calls(context).is_ready();
        if let Poll::Ready(Err(_)) = self.socket.send(context, &mut self.output) {
            // Reading meets the same end, after whatever the server said about it.
            self.output.clear();
        }
        if abandoned {
            return Poll::Ready(Ok(()));
        }
        self.check_progress(context)?;
        ready!(self.receive(context))?;
        // Callers run next, while their bytes are in the CPU's cache, and refill the pipeline.
        context.waker().wake_by_ref();
        Poll::Pending
    }

    /// Ready once nobody can call any more.
    fn take_calls(&mut self, context: &mut Context<'_>) -> Poll<()> {
        while let room @ 1.. = MAX_IN_FLIGHT - self.inbox.in_flight() {
            if ready!(self.queue.poll_recv_many(context, &mut self.batch, room)) == 0 {
                return Poll::Ready(());
            }
            for call in self.batch.drain(..).filter(|call| !call.waiter.has_left()) {
                self.last_id += 1;
                call.request.encode(RequestId(self.last_id), &mut self.output);
                self.inbox.expect(RequestId(self.last_id), call.waiter);
            }
        }
        Poll::Pending
    }

    /// Ready when a request has ended, or one of its own is due.
    fn receive(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        let lost = |reason: String| Error::Disconnected { server: self.server.clone(), reason };
        let in_flight = self.inbox.in_flight();
        while self.inbox.in_flight() == in_flight && self.inbox.due.is_empty() {
            let received = ready!(self.socket.receive(context, &mut self.inbox.space()))
                .map_err(|error| lost(error.to_string()))?;
            if received == 0 {
                return Poll::Ready(Err(lost("the server closed it".into())));
            }
            self.inbox.advance(received)?;
        }
        Poll::Ready(Ok(()))
    }

    /// Only the oldest request is watched, as the others may be waiting behind it.
    fn check_progress(&mut self, context: &mut Context<'_>) -> Result<()> {
        while self.ticks.poll_tick(context).is_ready() {
            let progress = self.inbox.oldest();
            let stuck = progress.is_some() && progress == self.last_progress;
            self.last_progress = progress;
            self.idle_ticks = if stuck { self.idle_ticks + 1 } else { 0 };
            if self.idle_ticks == TICKS_PER_TIMEOUT {
                return Err(Error::TimedOut { server: self.server.clone(), after: self.timeout });
            }
        }
        Ok(())
    }
}
