//! Turns received bytes into finished requests. It uses no socket: the driver fills [`Inbox::space`] and
//! calls [`Inbox::advance`].
//!
//! Small frames arrive many at a time in a staging area and are copied out. Of a large data frame
//! only the start is staged; the rest goes from the socket straight to the caller's buffer.

use std::collections::HashMap;
use std::io::IoSliceMut;
use std::mem::discriminant;
use std::ops::Range;

use bytes::Bytes;
use ringcache_protocol::sharing::{FEATURE_SHARED_MEMORY, MIN_PLACED_BYTES, Placed};
use ringcache_protocol::{
    DataHead, FEATURE_LEASES, HEADER_BYTES, Header, MAX_REPLY_BYTES, MIN_LEASE_BYTES, Reply,
    Request, RequestId,
};

use super::calls::Waiter;
use super::mapping::{self, Mappings, Room};
use crate::{Error, Result};

/// Of the requests that set up shared memory, for which no caller waits.
const SHARING_ID: RequestId = RequestId(u64::MAX);
const STAGING_BYTES: usize = 128 << 10;
/// From this size up, a frame is worth a system call of its own.
const LARGE_FRAME_BYTES: usize = 32 << 10;
/// What is staged after a large frame: enough for a few Dones and the next data frame's head.
const LOOKAHEAD_BYTES: usize = 256;
/// The most received at once, so that the CRC finds it in the CPU's cache.
const HOT_BYTES: usize = 256 << 10;

pub(crate) struct Inbox {
    server: String,
    pending: HashMap<RequestId, Pending>,
    staging: Vec<u8>,
    /// The part of `staging` that is yet to be parsed. Empty while there is a `payload`.
    staged: Range<usize>,
    payload: Option<Payload>,
    expect_large: bool,
    server_leases: bool,
    /// File bytes, up to the end of the last data frame that has begun.
    announced_bytes: u64,
    sharing: Sharing,
    placed_bytes: u64,
    /// What the server is yet to be told: acknowledgements, and the steps that set up shared memory.
    pub due: Vec<(RequestId, Request)>,
}

enum Sharing {
    Never,
    /// It is asked for once there are bytes that it would carry.
    Possible,
    Asked(Room),
    Mapped(Mappings),
}

struct Pending {
    waiter: Waiter,
    received_bytes: u64,
}

/// A data frame whose bytes have not all come.
struct Payload {
    id: RequestId,
    head: DataHead,
    missing: Range<usize>,
    leased: bool,
    crc: crc32fast::Hasher,
}

impl Inbox {
    pub fn new(server: String) -> Self {
        Self {
            server,
            pending: HashMap::new(),
            staging: vec![0; STAGING_BYTES],
            staged: 0..0,
            payload: None,
            expect_large: false,
            server_leases: false,
            announced_bytes: 0,
            sharing: Sharing::Never,
            placed_bytes: 0,
            due: Vec::new(),
        }
    }

    pub fn expect(&mut self, id: RequestId, waiter: Waiter) {
        self.pending.insert(id, Pending { waiter, received_bytes: 0 });
    }

    pub fn in_flight(&self) -> usize {
        self.pending.len()
    }

    /// The oldest request, and how much of its data has come.
    pub fn oldest(&self) -> Option<(RequestId, u64)> {
        let (id, pending) = self.pending.iter().min_by_key(|(id, _)| id.0)?;
        Some((*id, pending.received_bytes))
    }

    /// Where the next bytes from the socket go. Never empty.
    pub fn space(&mut self) -> [IoSliceMut<'_>; 2] {
        let staging = &mut self.staging[self.staged.end..];
        let wanted = if self.expect_large { LOOKAHEAD_BYTES } else { STAGING_BYTES };
        let mut staging_bytes = staging.len().min(wanted);
        let mut direct = &mut [][..];
        if let Some(payload) = &self.payload {
            if payload.missing.len() > HOT_BYTES {
                staging_bytes = 0;
            }
            direct = payload.destination(&mut self.pending, HOT_BYTES).0;
        }
        [IoSliceMut::new(direct), IoSliceMut::new(&mut staging[..staging_bytes])]
    }

    /// Takes in the first `received` bytes of [`Self::space`].
    pub fn advance(&mut self, received: usize) -> Result<()> {
        let direct = self.absorb(received)?;
        self.staged.end += received - direct;
        while self.parse_frame()? {}
        self.staging.copy_within(self.staged.clone(), 0);
        self.staged = 0..self.staged.len();
        Ok(())
    }

    /// Checksums up to `bytes` that have reached the payload's destination. Returns how many.
    fn absorb(&mut self, bytes: usize) -> Result<usize> {
        let Some(payload) = &mut self.payload else { return Ok(0) };
        let (arrived, received_bytes) = payload.destination(&mut self.pending, bytes);
        payload.crc.update(arrived);
        payload.missing.start += arrived.len();
        *received_bytes += arrived.len() as u64;
        let arrived = arrived.len();
        if let Some(whole) = self.payload.take_if(|payload| payload.missing.is_empty()) {
            if whole.crc.finalize() != whole.head.crc32 {
                return Err(Error::Checksum { offset: whole.head.offset });
            }
            if whole.leased {
                self.acknowledge(Request::Received(self.announced_bytes));
            }
        }
        Ok(arrived)
    }

    /// False when it needs more bytes.
    fn parse_frame(&mut self) -> Result<bool> {
        let Some((header, body)) = self.staging[self.staged.clone()].split_first_chunk() else {
            return Ok(false);
        };
        let header = Header::decode(header, MAX_REPLY_BYTES)?;
        let body_bytes = header.body_bytes as usize;
        let is_data = header.kind == DataHead::KIND;
        let needed = if is_data { body_bytes.min(DataHead::BYTES) } else { body_bytes };
        let Some(fields) = body.get(..needed) else {
            self.expect_large &= is_data;
            self.staging.resize(self.staging.len().max(HEADER_BYTES + needed), 0);
            return Ok(false);
        };
        let mut fields = Bytes::copy_from_slice(fields);
        self.staged.start += HEADER_BYTES + needed;
        if is_data {
            self.begin_payload(header.id, DataHead::decode(&mut fields)?, body_bytes - needed)?;
        } else if header.kind == Placed::KIND {
            self.copy_placed(header.id, &Placed::decode(&mut fields)?)?;
        } else if header.id == SHARING_ID {
            self.go_on_sharing(&Reply::decode(header.kind, fields)?);
        } else {
            self.finish(header.id, Reply::decode(header.kind, fields)?)?;
        }
        Ok(true)
    }

    fn begin_payload(&mut self, id: RequestId, head: DataHead, bytes: usize) -> Result<()> {
        let Some(Pending { waiter: Waiter::Read(buffer, _), .. }) = self.pending.get_mut(&id)
        else {
            return Err(Error::Protocol(format!("it has data for {}, which is no read", id.0)));
        };
        let missing = buffer.place(&head, bytes)?;
        let staged = &self.staging[self.staged.clone()][..self.staged.len().min(bytes)];
        buffer.span_mut(missing.clone())[..staged.len()].copy_from_slice(staged);
        self.expect_large = bytes >= LARGE_FRAME_BYTES;
        self.announced_bytes += bytes as u64;
        let leased = self.server_leases && bytes >= MIN_LEASE_BYTES;
        self.payload = Some(Payload { id, head, missing, leased, crc: crc32fast::Hasher::new() });
        if bytes >= MIN_PLACED_BYTES
            && matches!(self.sharing, Sharing::Possible)
            && let Some(room) = mapping::reserve()
        {
            self.sharing = Sharing::Asked(room);
            self.due.push((SHARING_ID, Request::Share));
        }
        self.staged.start += self.absorb(staged.len())?;
        Ok(())
    }

    fn copy_placed(&mut self, id: RequestId, placed: &Placed) -> Result<()> {
        let (
            Some(Pending { waiter: Waiter::Read(buffer, _), received_bytes }),
            Sharing::Mapped(mappings),
        ) = (self.pending.get_mut(&id), &self.sharing)
        else {
            return Err(Error::Protocol(format!("it has placed bytes for {} unasked", id.0)));
        };
        let Placed { range, offset, source, bytes, .. } = *placed;
        let span = buffer.place(&DataHead { range, offset, crc32: 0, source }, bytes as usize)?;
        if !mappings.copy(placed, buffer.span_mut(span)) {
            return Err(Error::Protocol("it has placed bytes outside its shared memory".into()));
        }
        if placed.in_arena && mappings.is_closed() {
            let reason = "the server closed it".into();
            return Err(Error::Disconnected { server: self.server.clone(), reason });
        }
        self.expect_large = false;
        *received_bytes += u64::from(bytes);
        self.placed_bytes += u64::from(bytes);
        self.acknowledge(Request::Copied(self.placed_bytes));
        Ok(())
    }

    /// A later one covers the earlier ones of its kind.
    fn acknowledge(&mut self, request: Request) {
        self.due.retain(|(_, earlier)| discriminant(earlier) != discriminant(&request));
        self.due.push((RequestId(0), request));
    }

    /// Whatever fails leaves the connection on its socket, and the server's status says why.
    fn go_on_sharing(&mut self, reply: &Reply) {
        self.sharing = match (std::mem::replace(&mut self.sharing, Sharing::Never), reply) {
            (Sharing::Asked(room), Reply::Offer(offer)) => {
                let mapped = Mappings::open(offer, room);
                let problem =
                    mapped.as_ref().err().map(|it| format!("it cannot map the window: {it}"));
                self.due.push((SHARING_ID, Request::Attach(problem.unwrap_or_default())));
                mapped.map_or(Sharing::Never, Sharing::Mapped)
            }
            (mapped @ Sharing::Mapped(_), Reply::Done) => mapped,
            _ => Sharing::Never,
        };
    }

    fn finish(&mut self, id: RequestId, reply: Reply) -> Result<()> {
        if let Reply::Welcome(welcome) = &reply {
            self.server_leases = welcome.features & FEATURE_LEASES != 0;
            if welcome.features & FEATURE_SHARED_MEMORY != 0 {
                self.sharing = Sharing::Possible;
            }
        }
        match (self.pending.remove(&id), reply) {
            (Some(pending), reply) => {
                pending.waiter.finish(reply);
                Ok(())
            }
            (None, Reply::Failure(failure)) if id.0 == 0 => {
                Err(Error::Disconnected { server: self.server.clone(), reason: failure.message })
            }
            (None, _) => Err(Error::Protocol(format!("request {} is not in progress", id.0))),
        }
    }
}

impl Payload {
    /// The place for up to `limit` more bytes, and its request's count of bytes received.
    fn destination<'a>(
        &self,
        pending: &'a mut HashMap<RequestId, Pending>,
        limit: usize,
    ) -> (&'a mut [u8], &'a mut u64) {
        let Some(Pending { waiter: Waiter::Read(buffer, _), received_bytes }) =
            pending.get_mut(&self.id)
        else {
            unreachable!("no frame can end a read in the middle of another frame");
        };
        let end = self.missing.end.min(self.missing.start + limit);
        (buffer.span_mut(self.missing.start..end), received_bytes)
    }
}
