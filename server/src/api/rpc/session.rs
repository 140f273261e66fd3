//! One connection's handles and requests in progress.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use futures::{StreamExt, stream};
use ringcache_auth::Caller;
use ringcache_engine::Core;
use ringcache_protocol::{
    ByteRange, Code, DataHead, FEATURE_LEASES, Failure, Handle, HdfsVersion, Header, Hello,
    MAX_RANGES, Open, Opened, Read, Reply, Request, RequestId, VersionId,
};
use tokio::sync::Semaphore;

use super::control;
use super::outbox::Outbox;
use crate::jobs::drain::Drainer;
use crate::metrics::count_failure;
use crate::net::{Budget, LISTING_BYTES, Permit};
use crate::service::{OpenFile, Piece, Service};

const MAX_HANDLES: usize = 16_384;
/// A handle with a long path counts as several.
const PATH_BYTES_PER_HANDLE: usize = 256;
/// So does one with many located blocks.
const BLOCK_BYTES_PER_HANDLE: usize = 2 << 10;

/// About what a request, or one more piece of it, takes on the heap.
const TASK_BYTES: usize = 4 << 10;
const REQUEST_BYTES: usize = 256 * TASK_BYTES;
const PIECES_AT_ONCE: usize = 16;
const MAX_DATA_BYTES: usize = 8 << 20;
/// Sockets may refer to this fraction of the arena.
const LEASE_DIVISOR: usize = 8;

/// What all connections have in common.
pub(super) struct Shared {
    pub service: Arc<Service>,
    drainer: Option<Arc<Drainer>>,
    handles: Arc<Semaphore>,
    leases: Arc<Semaphore>,
}

impl Shared {
    pub fn new(service: Arc<Service>, drainer: Option<Arc<Drainer>>, max_handles: usize) -> Self {
        let leases = Arc::new(Semaphore::new(service.arena_bytes / LEASE_DIVISOR));
        Self { service, drainer, handles: Arc::new(Semaphore::new(max_handles)), leases }
    }
}

/// A request that has been let in. Its permits last until its reply is sent.
pub(super) struct Call {
    pub id: RequestId,
    own: Permit,
    shared: Permit,
}

pub(super) struct Session {
    core: Core,
    shared: Arc<Shared>,
    /// Of all connections on this core.
    core_requests: Budget,
    pub outbox: Outbox,
    can_splice: bool,
    /// Set by the Hello.
    pub identity: OnceCell<Caller>,
    handles: RefCell<HashMap<Handle, (Arc<OpenFile>, Permit)>>,
    last_handle: Cell<u64>,
    requests: Budget,
    hits: Budget,
    misses: Budget,
}

impl Session {
    pub fn new(core: Core, shared: Arc<Shared>, core_requests: Budget, can_splice: bool) -> Self {
        let data_bytes = MAX_DATA_BYTES.min(shared.service.arena_bytes / 6);
        Self {
            core,
            shared,
            core_requests,
            outbox: Outbox::default(),
            can_splice,
            identity: OnceCell::new(),
            handles: RefCell::default(),
            last_handle: Cell::new(0),
            requests: Budget::new(REQUEST_BYTES),
            hits: Budget::new(data_bytes),
            misses: Budget::new(data_bytes),
        }
    }

    pub fn service(&self) -> &Arc<Service> {
        &self.shared.service
    }

    pub fn caller(&self) -> &Caller {
        self.identity.get().expect("a Hello before any other request")
    }

    /// Returns the feature's bit if this client is to get leases, and else 0.
    pub fn agree_leases(&self, hello: &Hello) -> u64 {
        let asked = hello.features & FEATURE_LEASES != 0;
        if !(asked && self.can_splice && self.caller().acts_for_everyone()) {
            return 0;
        }
        self.outbox.leases.borrow_mut().allow(self.shared.leases.clone());
        FEATURE_LEASES
    }

    /// Waits until the connection and its core have room for the request.
    pub async fn admit(&self, header: &Header) -> Option<Call> {
        // The body is held twice while it is decoded.
        let bytes = TASK_BYTES.max(2 * header.body_bytes as usize);
        let own = self.requests.acquire(bytes).await?;
        Some(Call { id: header.id, own, shared: self.core_requests.acquire(bytes).await? })
    }

    /// Returns once every request so far has been answered.
    pub async fn idle(&self) {
        self.requests.acquire(REQUEST_BYTES).await;
    }

    /// Requests in progress stop at their next piece.
    pub fn close(&self) {
        [&self.requests, &self.hits, &self.misses].into_iter().for_each(Budget::close);
        self.handles.take();
    }

    pub fn finish(&self, call: Call, result: Result<Reply, Failure>) {
        let reply = result.inspect_err(|failure| count_failure(failure.code));
        let permits = [Some(call.own), Some(call.shared)];
        self.outbox.reply(call.id, &reply.unwrap_or_else(Reply::Failure), permits);
    }

    /// Handles are looked up here, in the order of the requests, so a close never overtakes a read.
    pub async fn dispatch(self: &Rc<Self>, call: Call, request: Request) {
        let (session, id) = (self.clone(), call.id);
        match request {
            Request::Read(read) => match self.opened(&read) {
                Err(failure) => self.finish(call, Err(failure)),
                Ok(open) => {
                    self.service().reader.begin(&open, &read.ranges);
                    let at_once = open.pieces(&read.ranges).take(PIECES_AT_ONCE).count();
                    let first = open.pieces(&read.ranges).next();
                    if let (1, Some(only)) = (at_once, first) {
                        return session.read_one(call, open, only);
                    }
                    let work = async move { session.read(id, &open, &read.ranges, at_once).await };
                    self.run(call, at_once * TASK_BYTES, work).await;
                }
            },
            Request::Received(bytes) => self.outbox.leases.borrow_mut().acknowledge(bytes),
            Request::Warm(read) => {
                let open = self.opened(&read);
                let work = async move {
                    session.service().warmer.warm(&open?, &read.ranges).await.map(Reply::Warmed)
                };
                self.run(call, PIECES_AT_ONCE * TASK_BYTES, work).await;
            }
            Request::Open(open) => self.run(call, 0, async move { session.open(open).await }).await,
            Request::Close(handle) => {
                let mut handles = self.handles.borrow_mut();
                let (closed, left) = (handles.remove(&handle), handles.len());
                // Only open handles are counted, so the table must not keep its peak size.
                handles.shrink_to(2 * left + 8);
                self.finish(call, closed.map(|_| Reply::Done).ok_or_else(|| bad_handle(handle)));
            }
            Request::Stat(target) => {
                let work = async move {
                    session.service().stat(session.caller(), target).await.map(Reply::Entry)
                };
                self.run(call, 0, work).await;
            }
            Request::List(list) => {
                let work = async move {
                    session.service().list(session.caller(), list).await.map(Reply::Listing)
                };
                self.run(call, LISTING_BYTES, work).await;
            }
            Request::Purge(target) => {
                let work = async move {
                    session
                        .service()
                        .purger
                        .purge(session.caller(), &session.core, target)
                        .await
                        .map(Reply::Purged)
                };
                self.run(call, 0, work).await;
            }
            Request::Status => {
                let work = control::status(self.service().clone(), self.caller().clone());
                self.run(call, LISTING_BYTES, work).await;
            }
            Request::GetPrefixes(_)
            | Request::Bypassed(_)
            | Request::Explain(_)
            | Request::Advise(_)
            | Request::GetRules => {
                let work = async move {
                    control::rules(session.service(), session.caller(), request).await
                };
                self.run(call, LISTING_BYTES, work).await;
            }
            Request::GetRing(_) | Request::GetLoad | Request::GetMember | Request::Drain(_) => {
                let work = async move {
                    control::cluster(session.shared.drainer.as_deref(), session.caller(), request)
                };
                self.run(call, 0, work).await;
            }
            Request::Report(report) => {
                self.service().metrics.count_fallbacks(report);
                self.finish(call, Ok(Reply::Done));
            }
            _ => self.finish(call, Err(control::unexpected())),
        }
    }

    /// Runs `work` beside the other requests, once the call has permits for `bytes`.
    fn run(
        self: &Rc<Self>,
        call: Call,
        bytes: usize,
        work: impl Future<Output = Result<Reply, Failure>> + 'static,
    ) -> impl Future<Output = ()> {
        // Or every connection, however idle, would keep room for the largest kind of work.
        self.run_boxed(call, bytes, Box::pin(work))
    }

    async fn run_boxed(
        self: &Rc<Self>,
        mut call: Call,
        bytes: usize,
        work: futures::future::LocalBoxFuture<'static, Result<Reply, Failure>>,
    ) {
        if bytes > call.own.num_permits() {
            // Given back first: connections that each held a part and waited for more could deadlock.
            let (id, bytes) = (call.id, bytes + call.own.num_permits());
            drop(call);
            let Some(own) = self.requests.acquire(bytes).await else { return };
            let Some(shared) = self.core_requests.acquire(bytes).await else { return };
            call = Call { id, own, shared };
        }
        let session = self.clone();
        tokio::task::spawn_local(async move { session.finish(call, work.await) });
    }

    async fn open(&self, request: Open) -> Result<Reply, Failure> {
        let (began, path_bytes) = (Instant::now(), request.target.path.len());
        let wants_locations = request.flags & Open::LOCATIONS != 0;
        let open = self.service().open(self.caller(), request).await;
        self.service().metrics.open_seconds.record(began.elapsed());
        let open = open?;
        let blocks = open.version.hdfs.as_ref().map(|it| it.located_blocks.0.clone());
        let blocks = blocks.unwrap_or_default();
        let weight = 1 + path_bytes / PATH_BYTES_PER_HANDLE + blocks.len() / BLOCK_BYTES_PER_HANDLE;
        let mut handles = self.handles.borrow_mut();
        let permit = self.shared.handles.clone().try_acquire_many_owned(weight as u32).ok();
        let Some(permit) = permit.filter(|_| handles.len() < MAX_HANDLES) else {
            let message = "too many open handles on this connection or server: close some";
            return Err(Failure::new(Code::LimitExceeded, message));
        };
        self.last_handle.update(|last| last + 1);
        let opened = Opened {
            handle: Handle(self.last_handle.get()),
            version: VersionId(open.version.id),
            length: open.version.length,
            cached: open.cached,
            hdfs: open.version.hdfs.clone().map(|fields| HdfsVersion {
                block_pool: fields.block_pool,
                last_block_id: fields.last_block_id,
                generation_stamp: fields.generation_stamp,
            }),
            located_blocks: if wants_locations { blocks } else { Default::default() },
        };
        handles.insert(opened.handle, (open, permit));
        Ok(Reply::Opened(opened))
    }

    fn opened(&self, read: &Read) -> Result<Arc<OpenFile>, Failure> {
        if read.ranges.len() > MAX_RANGES {
            let message = format!("a request may have at most {MAX_RANGES} ranges");
            return Err(Failure::new(Code::LimitExceeded, message));
        }
        let handles = self.handles.borrow();
        handles
            .get(&read.handle)
            .map(|(open, _)| open.clone())
            .ok_or_else(|| bad_handle(read.handle))
    }

    /// Most reads lie in one page. Their task is a third the size of the general one.
    fn read_one(self: Rc<Self>, call: Call, open: Arc<OpenFile>, piece: Piece) {
        let began = Instant::now();
        tokio::task::spawn_local(async move {
            let sent = self.send_piece(call.id, &open, piece).await;
            self.finish(call, sent.map(|()| self.end_read(began)));
        });
    }

    fn end_read(&self, began: Instant) -> Reply {
        self.service().metrics.read_seconds.record(began.elapsed());
        Reply::Done
    }

    async fn read(
        &self,
        id: RequestId,
        open: &Arc<OpenFile>,
        ranges: &[ByteRange],
        at_once: usize,
    ) -> Result<Reply, Failure> {
        let began = Instant::now();
        let sends = open.pieces(ranges).map(|piece| self.send_piece(id, open, piece));
        let mut sends = stream::iter(sends).buffer_unordered(at_once.max(1));
        while sends.next().await.transpose()?.is_some() {}
        Ok(self.end_read(began))
    }

    /// Each piece goes out as soon as it is ready, so none holds memory while waiting for another.
    async fn send_piece(
        &self,
        id: RequestId,
        open: &Arc<OpenFile>,
        piece: Piece,
    ) -> Result<(), Failure> {
        let closed = || Failure::new(Code::Internal, "the connection has closed");
        let mut permit =
            self.hits.acquire(piece.within.len().max(TASK_BYTES)).await.ok_or_else(closed)?;
        let (data, source) =
            match self.service().reader.read_from_cache(&self.core, open, &piece).await {
                Ok(hit) => hit,
                Err(not_here) => {
                    drop(permit);
                    permit = self
                        .misses
                        .acquire(open.page_length(piece.page))
                        .await
                        .ok_or_else(closed)?;
                    Box::pin(self.service().reader.read_from_origin(open, &piece, not_here)).await?
                }
            };
        let head = DataHead {
            range: piece.range_number,
            offset: piece.offset,
            crc32: data.crc32(),
            source,
        };
        self.outbox.data(id, head, data, permit);
        Ok(())
    }
}

fn bad_handle(handle: Handle) -> Failure {
    Failure::new(Code::BadHandle, format!("handle {} is not open on this connection", handle.0))
}
