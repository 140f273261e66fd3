//! One connection's handles and requests in progress.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Instant;

use futures::FutureExt;
use ringcache_auth::{Caller, Peer};
use ringcache_engine::Core;
use ringcache_protocol::why::FEATURE_WHY;
use ringcache_protocol::{
    Code, FEATURE_LEASES, FEATURE_PRESIGNED, FEATURE_RELAY, Failure, Handle, HdfsVersion, Header,
    Hello, MAX_RANGES, Open, Opened, Read, Reply, Request, RequestId, VersionId,
};

use super::outbox::Outbox;
use super::reads::{OpenHandle, Reading, Reads};
use super::shared::Shared;
use super::{control, why};
use crate::budget::{Budget, Permit};
use crate::credits::Credit;
use crate::metrics::count_failure;
use crate::net::ConnectionPermit;
use crate::service::{Service, WarmUp, Work};
use crate::shared_memory::Offered;

const MAX_HANDLES: usize = 16_384;
/// A handle with a long path counts as several.
const PATH_BYTES_PER_HANDLE: usize = 256;
/// So does one with many located blocks.
const BLOCK_BYTES_PER_HANDLE: usize = 2 << 10;

/// About what a request takes on the heap, and what one of many pieces takes beyond that.
const TASK_BYTES: usize = 4 << 10;
const PLAN_BYTES: usize = 16 << 10;
/// A request with a large reply counts as this until that is known, so that few come at once.
const LISTING_BYTES: usize = 32 << 10;
/// A connection may always have one request in progress, if its body is no larger.
const SMALL_BODY_BYTES: usize = 8 << 10;

/// A request that has been let in. Its permit lasts until its reply is sent.
pub(super) struct Call {
    pub id: RequestId,
    permit: Permit,
}

pub(super) struct Session {
    core: Core,
    shared: Arc<Shared>,
    reads: Reads,
    can_splice: bool,
    /// Set by the Hello.
    identity: OnceCell<Caller>,
    /// Held if it was let in with no token.
    guest: OnceCell<Credit>,
    handles: RefCell<HashMap<Handle, (Rc<OpenHandle>, Credit)>>,
    /// Closed, with reads in progress.
    draining: RefCell<Vec<Weak<OpenHandle>>>,
    last_handle: Cell<u64>,
    offered: Cell<Option<Offered>>,
    warm_up: OnceCell<WarmUp>,
    requests: Budget,
}

impl Session {
    pub fn new(
        core: Core,
        shared: Arc<Shared>,
        permit: &ConnectionPermit,
        can_splice: bool,
    ) -> Self {
        let (service, requests) = (&shared.service, permit.new_request_budget());
        let outbox =
            Outbox::new(core.clone(), service.clone(), permit.new_data_budget(), requests.clone());
        Self {
            reads: Reads::new(core.clone(), service.clone(), outbox),
            core,
            shared,
            can_splice,
            identity: OnceCell::new(),
            guest: OnceCell::new(),
            handles: RefCell::default(),
            draining: RefCell::default(),
            last_handle: Cell::new(0),
            offered: Cell::new(None),
            warm_up: OnceCell::new(),
            requests,
        }
    }

    pub fn outbox(&self) -> &Outbox {
        &self.reads.outbox
    }

    pub fn service(&self) -> &Arc<Service> {
        &self.shared.service
    }

    pub fn caller(&self) -> &Caller {
        self.identity.get().expect("a Hello before any other request")
    }

    /// One who will prove each open to the bucket needs no token, and gets no other right.
    pub async fn identify(&self, peer: Peer, hello: &Hello) -> Result<(), Failure> {
        let (service, authenticator) = (self.service(), self.service().authenticator());
        let is_guest = self.agree_presigned(hello) != 0
            && hello.credentials.is_empty()
            && authenticator.demands_token(peer);
        let caller = if is_guest {
            let place = service.guests.try_take(1).ok_or_else(|| {
                let message = "callers with no token have half of --max-connections already";
                Failure::new(Code::LimitExceeded, message)
            })?;
            self.guest.get_or_init(|| place);
            Caller::anonymous(peer)
        } else {
            authenticator.identify(peer, &hello.credentials).await?
        };
        self.identity.get_or_init(|| caller.relaying(hello.features & FEATURE_RELAY != 0));
        Ok(())
    }

    /// The features of the Hello that depend on who calls, or that the session itself serves.
    pub fn agree(&self, hello: &Hello) -> u64 {
        (hello.features & FEATURE_WHY) | self.agree_presigned(hello) | self.agree_leases(hello)
    }

    fn agree_presigned(&self, hello: &Hello) -> u64 {
        if self.service().takes_presigned() { hello.features & FEATURE_PRESIGNED } else { 0 }
    }

    fn agree_leases(&self, hello: &Hello) -> u64 {
        let asked = hello.features & FEATURE_LEASES != 0;
        if !(asked && self.can_splice && self.caller().acts_for_everyone()) {
            return 0;
        }
        self.outbox().leases.borrow_mut().allow(self.shared.leases.clone());
        FEATURE_LEASES
    }

    /// Waits until the connection has room for the request.
    pub async fn admit(&self, header: &Header) -> Call {
        // The body is held twice while it is decoded.
        let bytes = TASK_BYTES.max(2 * header.body_bytes as usize);
        // What is in progress may be waiting for this very acknowledgement.
        let is_acknowledgement = header.kind == Request::COPIED_KIND && bytes == TASK_BYTES;
        let at_once = if is_acknowledgement {
            Some(self.requests.charge(0))
        } else {
            self.requests.try_acquire(bytes)
        };
        let permit = match at_once {
            Some(permit) => permit,
            None => {
                self.outbox().set_listening(false);
                let permit = self.requests.acquire(bytes).await;
                self.outbox().set_listening(true);
                permit
            }
        };
        Call { id: header.id, permit }
    }

    /// A request that is too large to take while so many others are in progress.
    pub fn refusal(&self, header: &Header) -> Option<Failure> {
        let is_refused =
            header.body_bytes as usize > SMALL_BODY_BYTES && self.requests.pool().is_overdrawn();
        let message = "the server is busy with too many requests: try again, or send fewer ranges";
        is_refused.then(|| Failure::new(Code::LimitExceeded, message))
    }

    pub fn has_handles(&self) -> bool {
        !self.handles.borrow().is_empty()
    }

    /// Returns once every request so far has been answered.
    pub async fn idle(&self) {
        self.outbox().set_listening(false);
        self.requests.idle().await;
    }

    /// Reads in progress stop at their next piece.
    pub fn close(&self) {
        self.offered.take();
        self.handles.take().into_values().for_each(|(handle, _)| handle.cancel());
        self.draining.take().iter().filter_map(Weak::upgrade).for_each(|it| it.cancel());
    }

    pub fn finish(&self, call: Call, result: Result<Reply, Failure>) {
        let reply = result.inspect_err(|failure| count_failure(failure.code));
        self.outbox().reply(call.id, &reply.unwrap_or_else(Reply::Failure), Some(call.permit));
    }

    /// Handles are looked up here, in the order of the requests, so a close never overtakes a read.
    pub fn dispatch(self: &Rc<Self>, mut call: Call, request: Request) {
        let session = self.clone();
        match request {
            Request::Read(read) => match self.opened(&read) {
                Err(failure) => self.finish(call, Err(failure)),
                Ok(handle) => {
                    let work = self.service().reader.begin(&handle.stream, read.ranges);
                    let reading = Reading::new(call.id, handle);
                    match work {
                        // Its task is a third the size of the general one.
                        Work::One(piece) => self.run(call, async move {
                            session
                                .reads
                                .send(&reading, piece)
                                .await
                                .map(|()| session.end(&reading))
                        }),
                        Work::Many(plan) => {
                            call.permit.grow(PLAN_BYTES);
                            self.run(call, async move {
                                let sent = session.reads.send_all(&reading, *plan).await;
                                sent.map(|()| session.end(&reading))
                            });
                        }
                    }
                }
            },
            Request::Received(bytes) => self.outbox().leases.borrow_mut().acknowledge(bytes),
            Request::Copied(bytes) => self.outbox().acknowledge(bytes),
            Request::Share => self.finish(call, self.offer()),
            Request::Attach(problem) => self.finish(call, self.attach(&problem)),
            Request::Warm(read) => {
                let handle = self.opened(&read);
                call.permit.grow(PLAN_BYTES);
                self.run(call, async move {
                    let (Session { core, warm_up, .. }, stream) = (&*session, &handle?.stream);
                    let warm_up = warm_up.get_or_init(|| WarmUp::begin(core.store()));
                    let warmer = &session.service().warmer;
                    warmer.warm_in(warm_up, core, stream, &read.ranges).await.map(Reply::Warmed)
                });
            }
            Request::Open(open) => self.run(call, async move { session.open(open).await }),
            Request::Cancel(handle) => {
                let cancelled = self.handle(handle).map(|it| it.cancel());
                self.finish(call, cancelled.map(|()| Reply::Done));
            }
            Request::Close(handle) => self.finish(call, self.close_handle(handle)),
            Request::Stat(target) => {
                let work = async move {
                    session.service().stat(session.caller(), target).await.map(Reply::Entry)
                };
                self.run(call, work);
            }
            Request::List(list) => {
                call.permit.grow(LISTING_BYTES);
                let work = async move {
                    session.service().list(session.caller(), list).await.map(Reply::Listing)
                };
                self.run(call, work);
            }
            Request::Purge(target) => {
                let work = async move {
                    let purger = &session.service().purger;
                    purger.purge(session.caller(), &session.core, target).await.map(Reply::Purged)
                };
                self.run(call, work);
            }
            Request::Status => {
                call.permit.grow(LISTING_BYTES);
                let work = async move {
                    let _turn = session.shared.statuses.acquire().await;
                    control::status(session.service().clone(), session.caller().clone()).await
                };
                self.run(call, work);
            }
            Request::GetPrefixes(_)
            | Request::Bypassed(_)
            | Request::Explain(_)
            | Request::Advise(_)
            | Request::GetRules => {
                call.permit.grow(LISTING_BYTES);
                let work = async move {
                    let _turn = session.shared.rule_queries.acquire().await;
                    control::rules(session.service(), session.caller(), request).await
                };
                self.run(call, work);
            }
            Request::Missed(_) | Request::Why(_) | Request::ListVersions(_) | Request::Probe(_) => {
                call.permit.grow(LISTING_BYTES);
                let work = async move {
                    // Clients' reports must not wait behind an admin's listings.
                    let Shared { reports, inquiries, .. } = &*session.shared;
                    let turns =
                        if matches!(request, Request::Missed(_)) { reports } else { inquiries };
                    let _turn = turns.acquire().await;
                    why::answer(session.service().clone(), session.caller(), request).await
                };
                self.run(call, work);
            }
            Request::Reload => self.run(call, async move {
                control::reload(session.service(), &session.shared.reconfigurer, session.caller())
                    .await
            }),
            Request::GetRing(_) | Request::GetLoad | Request::GetMember | Request::Drain(_) => {
                let work = async move {
                    control::cluster(session.shared.drainer.as_deref(), session.caller(), request)
                };
                self.run(call, work);
            }
            Request::Report(report) => {
                if self.caller().may_report() {
                    self.service().metrics.count_fallbacks(report);
                }
                self.finish(call, Ok(Reply::Done));
            }
            _ => self.finish(call, Err(control::unexpected())),
        }
    }

    /// Runs `work` beside the other requests.
    fn run(
        self: &Rc<Self>,
        call: Call,
        work: impl Future<Output = Result<Reply, Failure>> + 'static,
    ) {
        let session = self.clone();
        tokio::task::spawn_local(work.map(move |result| session.finish(call, result)));
    }

    fn offer(&self) -> Result<Reply, Failure> {
        if self.outbox().placer.borrow().is_some() {
            return Err(control::unexpected());
        }
        let (offer, offered) =
            self.service().shared_memory.offer(self.caller().acts_for_everyone())?;
        self.offered.set(Some(offered));
        Ok(Reply::Offer(offer))
    }

    fn attach(&self, problem: &str) -> Result<Reply, Failure> {
        let offered = self.offered.take().ok_or_else(control::unexpected)?;
        self.outbox().placer.replace(self.service().shared_memory.attach(offered, problem)?);
        Ok(Reply::Done)
    }

    fn close_handle(&self, handle: Handle) -> Result<Reply, Failure> {
        let mut handles = self.handles.borrow_mut();
        let (closed, _) = handles.remove(&handle).ok_or_else(|| bad_handle(handle))?;
        // Only open handles are counted, so the table must not keep its peak size.
        let left = handles.len();
        handles.shrink_to(2 * left + 8);
        let mut draining = self.draining.borrow_mut();
        draining.push(Rc::downgrade(&closed));
        drop(closed);
        draining.retain(|it| it.strong_count() > 0);
        Ok(Reply::Done)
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
        let permit = self.service().handles.try_take(weight);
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
            etag: open.etag.clone(),
        };
        handles.insert(opened.handle, (OpenHandle::new(open), permit));
        Ok(Reply::Opened(opened))
    }

    fn opened(&self, read: &Read) -> Result<Rc<OpenHandle>, Failure> {
        if read.ranges.len() > MAX_RANGES {
            let message = format!("a request may have at most {MAX_RANGES} ranges");
            return Err(Failure::new(Code::LimitExceeded, message));
        }
        self.handle(read.handle)
    }

    fn handle(&self, handle: Handle) -> Result<Rc<OpenHandle>, Failure> {
        self.handles.borrow().get(&handle).map(|it| it.0.clone()).ok_or_else(|| bad_handle(handle))
    }

    fn end(&self, reading: &Reading) -> Reply {
        self.service().metrics.read_seconds.record(reading.arrived.elapsed());
        Reply::Done
    }
}

fn bad_handle(handle: Handle) -> Failure {
    Failure::new(Code::BadHandle, format!("handle {} is not open on this connection", handle.0))
}
