//! A disk that takes its time, fails and lies. A request takes effect only when it completes, so
//! requests in flight are reordered.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use fastrand::Rng;
use ringcache_engine::BLOCK_BYTES;
use ringcache_engine::format::{Geometry, Superblock, VolumeId};
use ringcache_engine::io::{Request, Transfer};
use tokio::time::Instant;

use crate::medium::{Medium, SECTOR_BYTES};
use crate::plan::{DEADLINE, FaultRates, RequestKind, chance, pick};
use crate::trace::{Event, Trace};

const DEADLINE_MS: u64 = DEADLINE.as_millis() as u64;

#[derive(Clone, Copy)]
enum Outage {
    Failing(Instant),
    Frozen(Instant),
}

pub struct Disk {
    number: u64,
    pub medium: Medium,
    pub faults: FaultRates,
    pub entries_written: u64,
    random: Rng,
    outage: Option<Outage>,
    /// Writes that were submitted and have not completed.
    in_flight: BTreeMap<u64, (usize, Vec<u8>)>,
    requests: u64,
    /// A misdirected transfer does the most harm where a structure starts.
    starts: Vec<usize>,
}

impl Disk {
    pub fn formatted(number: usize, geometry: Geometry, mut random: Rng) -> Self {
        let mut medium = Medium::new(geometry.volume_bytes as usize);
        let superblock = Superblock::new(VolumeId(random.u128(..)), 1, geometry);
        for offset in Geometry::superblock_offsets(geometry.volume_bytes) {
            superblock.encode(&mut medium.visible[offset as usize..][..BLOCK_BYTES]);
        }
        Self {
            number: number as u64,
            medium,
            faults: FaultRates::default(),
            entries_written: 0,
            random,
            outage: None,
            in_flight: BTreeMap::new(),
            requests: 0,
            starts: vec![0],
        }
    }

    pub fn destroy_superblocks(&mut self) {
        for offset in Geometry::superblock_offsets(self.medium.visible.len() as u64) {
            self.medium.write(offset as usize, &[0xff; BLOCK_BYTES]);
        }
        self.medium.sync(self.medium.mark());
    }

    /// The kernel finishes what a dead process had submitted.
    pub fn outlive_process(&mut self) {
        let mut writes: Vec<_> = std::mem::take(&mut self.in_flight).into_values().collect();
        self.random.shuffle(&mut writes);
        writes.iter().for_each(|(offset, bytes)| self.medium.write(*offset, bytes));
        self.outage = None;
    }

    pub fn is_writing(&self) -> bool {
        !self.in_flight.is_empty()
    }

    pub fn lose_power(&mut self) {
        self.medium.lose_power(&mut self.random);
    }

    /// Returns the request's number, and how long it will take.
    pub fn accept(&mut self, request: &Request, trace: &Trace) -> (u64, Duration) {
        self.requests += 1;
        if let Transfer::Write(parts) = &request.transfer {
            let bytes = parts.iter().map(|part| part.bytes()).collect::<Vec<_>>().concat();
            self.entries_written += u64::from(bytes.starts_with(b"RINGCENT"));
            let (start, end) = (request.offset as usize, request.offset as usize + bytes.len());
            let overlaps = |(at, other): &(usize, Vec<u8>)| *at < end && start < at + other.len();
            assert!(!self.in_flight.values().any(overlaps), "racing writes: two at byte {start}");
            self.in_flight.insert(self.requests, (start, bytes));
        }
        let now = Instant::now();
        if self.injects(self.faults.outage, Event::Outage, trace) {
            let until = now + Duration::from_millis(self.random.u64(..12_000));
            self.outage =
                Some(pick(&mut self.random, [Outage::Failing(until), Outage::Frozen(until)]));
        }
        let frozen = match self.outage {
            Some(Outage::Frozen(until)) => until.saturating_duration_since(now),
            _ => Duration::ZERO,
        };
        let ms = if self.injects(self.faults.stall, Event::Stall, trace) {
            self.random.u64(DEADLINE_MS..12 * DEADLINE_MS)
        } else if chance(&mut self.random, self.faults.slow) {
            self.random.u64(..DEADLINE_MS / 3)
        } else {
            self.random.u64(..4)
        };
        (self.requests, frozen + Duration::from_millis(ms))
    }

    pub fn complete(
        &mut self,
        id: u64,
        mark: usize,
        request: &mut Request,
        trace: &Trace,
    ) -> io::Result<usize> {
        let (offset, wanted) = (request.offset as usize, request.transfer.bytes());
        let in_outage = matches!(self.outage, Some(Outage::Failing(end)) if Instant::now() < end);
        let error_rate = match self.faults.weak_spot {
            Some((kind, rate)) if self.kind_of(request) == Some(kind) => rate,
            _ => self.faults.error,
        };
        let failed = in_outage || self.injects(error_rate, Event::IoError, trace);
        let moved = match wanted > 0 && self.injects(self.faults.short, Event::ShortIo, trace) {
            true => self.random.usize(..wanted / SECTOR_BYTES) * SECTOR_BYTES,
            false => wanted,
        };
        let event = match &mut request.transfer {
            Transfer::Read(buffer) => {
                if !failed {
                    self.read(offset, &mut buffer[..moved], trace);
                }
                Event::Read
            }
            Transfer::Write(_) => {
                let (_, bytes) = self.in_flight.remove(&id).expect("an accepted write");
                match failed {
                    true => self.medium.write_some_sectors(offset, &bytes, &mut self.random),
                    false => self.write(offset, &bytes[..moved], trace),
                }
                Event::Write
            }
            Transfer::Sync => {
                if !failed && !self.injects(self.faults.lost, Event::LostWrite, trace) {
                    self.medium.sync(mark);
                }
                Event::Sync
            }
        };
        trace.note(event, [self.number, request.offset, moved as u64, failed.into()]);
        if failed { Err(io::Error::other("a simulated EIO")) } else { Ok(moved) }
    }

    fn kind_of(&self, request: &Request) -> Option<RequestKind> {
        let (offset, bytes) = (request.offset as usize, request.transfer.bytes());
        let (writing, start) = match &request.transfer {
            Transfer::Sync => return Some(RequestKind::Sync),
            Transfer::Write(parts) => (true, parts[0].bytes()),
            // A summary is read from its end.
            Transfer::Read(_) => (false, &self.medium.visible[offset + bytes - BLOCK_BYTES..]),
        };
        match (writing, &start[..8]) {
            (true, b"RINGCPRG") => Some(RequestKind::PurgeTableWrite),
            (true, b"RINGCSUM" | [0, 0, 0, 0, 0, 0, 0, 0]) => Some(RequestKind::SummaryWrite),
            (false, b"RINGCSUM") if bytes != Geometry::SUMMARY_ALLOWANCE_BYTES => {
                Some(RequestKind::LongSummaryRead)
            }
            (_, b"RINGCSUM" | b"RINGCVOL" | [0, 0, 0, 0, 0, 0, 0, 0]) => None,
            _ => Some(RequestKind::Entry),
        }
    }

    fn read(&mut self, offset: usize, buffer: &mut [u8], trace: &Trace) {
        let offset = self.aim(offset, buffer.len(), trace);
        buffer.copy_from_slice(&self.medium.visible[offset..offset + buffer.len()]);
        if !buffer.is_empty() && self.injects(self.faults.flip, Event::BitFlip, trace) {
            // Most of a structure is padding, so its first bytes get more than their share.
            let reach = pick(&mut self.random, [128, buffer.len()]);
            let at = self.random.usize(..reach);
            buffer[at] ^= 1 << self.random.u8(..8);
            if self.random.bool() {
                self.medium.visible[offset + at] = buffer[at];
            }
        }
    }

    fn write(&mut self, offset: usize, bytes: &[u8], trace: &Trace) {
        let aimed = self.aim(offset, bytes.len(), trace);
        self.starts.push(offset);
        if self.injects(self.faults.torn, Event::TornWrite, trace) {
            self.medium.write_some_sectors(aimed, bytes, &mut self.random);
        } else if !self.injects(self.faults.lost, Event::LostWrite, trace) {
            self.medium.write(aimed, bytes);
        }
    }

    fn aim(&mut self, offset: usize, bytes: usize, trace: &Trace) -> usize {
        if !self.injects(self.faults.misdirected, Event::Misdirected, trace) {
            return offset;
        }
        let back = pick(&mut self.random, [4, usize::MAX]).min(self.starts.len());
        let start = self.starts[self.starts.len() - self.random.usize(1..=back)];
        start.min(self.medium.visible.len() - bytes)
    }

    fn injects(&mut self, rate: f64, fault: Event, trace: &Trace) -> bool {
        let injects = chance(&mut self.random, rate);
        if injects {
            trace.note(fault, [self.number]);
        }
        injects
    }
}
