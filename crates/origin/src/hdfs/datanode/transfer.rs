//! One read in HDFS's data transfer protocol, version 28. Numbers are big-endian.
//!
//! ```text
//! client: u16 version, u8 operation, request    DataNode: reply, packet…    client: status
//! packet = u32 length of itself, checksums and data | u16 header length | header | checksums | data
//! ```
//!
//! Packets hold whole chunks, each with a checksum, so they may begin before the range and end
//! after it. The last one is empty.

use std::io;
use std::ops::Range;
use std::time::Duration;

use bytes::{Buf, Bytes};
use prost::Message;
use tokio::time::timeout;

use super::socket::{Link, ensure, receive_message};
use crate::hdfs::rpc::messages::{Block, Token};

const READ_BLOCK: [u8; 3] = [0, 28, 81];
const SUCCESS: i32 = 0;
/// An encoded status that says that the checksums matched.
const CHECKSUM_OK: [u8; 3] = [2, 8, 6];
/// Hadoop's own limit. Packets are normally 64 KiB.
const MAX_PACKET_BYTES: usize = 16 << 20;
const CRC_BYTES: usize = 4;

#[derive(Message)]
struct ReadBlock {
    #[prost(message, required, tag = "1")]
    header: ClientHeader,
    #[prost(uint64, required, tag = "2")]
    offset: u64,
    #[prost(uint64, required, tag = "3")]
    length: u64,
}

#[derive(Message)]
struct ClientHeader {
    #[prost(message, required, tag = "1")]
    base: BaseHeader,
    #[prost(string, required, tag = "2")]
    client: String,
}

#[derive(Message)]
struct BaseHeader {
    #[prost(message, required, tag = "1")]
    block: Block,
    #[prost(message, required, tag = "2")]
    token: Token,
}

#[derive(Message)]
struct Reply {
    #[prost(int32, required, tag = "1")]
    status: i32,
    #[prost(message, optional, tag = "4")]
    chunks: Option<Chunks>,
    #[prost(string, optional, tag = "5")]
    message: Option<String>,
}

#[derive(Message)]
struct Chunks {
    #[prost(message, required, tag = "1")]
    checksum: Checksum,
    #[prost(uint64, required, tag = "2")]
    first_offset: u64,
}

#[derive(Message)]
struct Checksum {
    #[prost(int32, required, tag = "1")]
    kind: i32,
    #[prost(uint32, required, tag = "2")]
    chunk_bytes: u32,
}

#[derive(Message)]
struct PacketHeader {
    #[prost(sfixed64, required, tag = "1")]
    offset: i64,
    #[prost(sfixed32, required, tag = "4")]
    data_bytes: i32,
}

/// After an error it is of no more use, and nor is its link.
pub(super) struct Transfer {
    /// `None` for a file that was written without checksums.
    crc: Option<fn(&[u8]) -> u32>,
    chunk_bytes: usize,
    /// For each packet.
    timeout: Duration,
    /// Where the next packet must begin.
    position: u64,
    /// What the caller has yet to get.
    wanted: Range<u64>,
    /// The length of the data that comes next, if its packet's header and checksums are here.
    announced: Option<usize>,
    checksums: Vec<u8>,
    /// The first of the wanted bytes, where a packet went beyond a read.
    left_over: Bytes,
}

impl Transfer {
    pub async fn begin(
        link: &mut impl Link,
        block: &Block,
        token: &Token,
        wanted: Range<u64>,
        limit: Duration,
    ) -> io::Result<Self> {
        let base = BaseHeader { block: block.clone(), token: token.clone() };
        let header = ClientHeader { base, client: "ringcache".into() };
        let request = ReadBlock { header, offset: wanted.start, length: wanted.end - wanted.start };
        let request = [&READ_BLOCK[..], &request.encode_length_delimited_to_vec()].concat();
        link.expect(0);
        timeout(limit, link.send(&request)).await??;
        let reply: Reply = timeout(limit, receive_message(link)).await??;
        let (SUCCESS, Some(chunks)) = (reply.status, &reply.chunks) else {
            return Err(io::Error::other(format!(
                "status {}: {:?}",
                reply.status,
                reply.message()
            )));
        };
        let crc: Option<fn(&[u8]) -> u32> = match chunks.checksum.kind {
            0 => None,
            1 => Some(crc_fast::crc32_iso_hdlc),
            2 => Some(crc_fast::crc32_iscsi),
            other => return Err(io::Error::other(format!("checksum type {other} is unknown"))),
        };
        let (chunk_bytes, position) = (chunks.checksum.chunk_bytes as usize, chunks.first_offset);
        let skipped = wanted.start.checked_sub(position);
        ensure(skipped.is_some_and(|it| it < chunk_bytes as u64), "it starts at another chunk")?;
        let (announced, checksums, left_over) = Default::default();
        Ok(Self {
            crc,
            chunk_bytes,
            timeout: limit,
            position,
            wanted,
            announced,
            checksums,
            left_over,
        })
    }

    pub fn remaining(&self) -> u64 {
        self.wanted.end - self.wanted.start
    }

    /// With nothing to fill, it waits until the next bytes are coming. After the last byte the link
    /// is ready for another transfer.
    pub async fn read(&mut self, link: &mut impl Link, mut into: &mut [u8]) -> io::Result<()> {
        link.expect(into.len().saturating_sub(self.left_over.len()));
        if into.is_empty() && self.left_over.is_empty() {
            timeout(self.timeout, self.announce(link)).await??;
        }
        while !into.is_empty() {
            let bytes = timeout(self.timeout, self.receive(link, into)).await??;
            self.wanted.start += bytes as u64;
            into = &mut into[bytes..];
        }
        if self.wanted.is_empty() {
            timeout(self.timeout, self.announce(link)).await??;
            timeout(self.timeout, link.send(&CHECKSUM_OK)).await??;
        }
        Ok(())
    }

    /// Fills `into` as far as one packet goes, and returns how far that is.
    async fn receive(&mut self, link: &mut impl Link, into: &mut [u8]) -> io::Result<usize> {
        if self.left_over.is_empty() {
            let bytes = self.announce(link).await?;
            let skipped = (self.wanted.start.saturating_sub(self.position) as usize).min(bytes);
            (self.announced, self.position) = (None, self.position + bytes as u64);
            if skipped == 0 && bytes <= into.len() {
                return self.receive_data(link, &mut into[..bytes]).await.map(|()| bytes);
            }
            let mut data = vec![0; bytes];
            self.receive_data(link, &mut data).await?;
            self.left_over = Bytes::from(data).slice(skipped..);
        }
        let bytes = self.left_over.len().min(into.len());
        self.left_over.copy_to_slice(&mut into[..bytes]);
        Ok(bytes)
    }

    /// Receives what comes before the next packet's data, and returns the length of that.
    async fn announce(&mut self, link: &mut impl Link) -> io::Result<usize> {
        if let Some(bytes) = self.announced {
            return Ok(bytes);
        }
        let mut lengths = [0; 6];
        link.receive(&mut lengths).await?;
        let (length, header_bytes) = ((&lengths[..]).get_u32() as usize, (&lengths[4..]).get_u16());
        self.checksums.resize(header_bytes.into(), 0);
        link.receive(&mut self.checksums).await?;
        let header = PacketHeader::decode(&self.checksums[..])?;
        let data_bytes = header.data_bytes as u32 as usize;
        let checksum_bytes =
            self.crc.map_or(0, |_| CRC_BYTES) * data_bytes.div_ceil(self.chunk_bytes);
        let adds_up = length <= MAX_PACKET_BYTES && length == 4 + checksum_bytes + data_bytes;
        ensure(adds_up, "a packet's lengths are wrong")?;
        ensure(header.offset as u64 == self.position, "a packet is out of order")?;
        ensure((data_bytes == 0) == self.wanted.is_empty(), "it sent another length")?;
        self.checksums.resize(checksum_bytes, 0);
        link.receive(&mut self.checksums).await?;
        Ok(*self.announced.insert(data_bytes))
    }

    async fn receive_data(&self, link: &mut impl Link, data: &mut [u8]) -> io::Result<()> {
        link.receive(data).await?;
        let expected = self.checksums.as_chunks().0.iter().copied().map(u32::from_be_bytes);
        let intact = self.crc.is_none_or(|crc| data.chunks(self.chunk_bytes).map(crc).eq(expected));
        ensure(intact, "its copy fails its checksum")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHUNK_BYTES: usize = 16;
    const RANGE: std::ops::Range<usize> = 20..150;

    /// What a DataNode sends for `RANGE` of `block`.
    fn replies(block: &[u8]) -> Vec<u8> {
        let checksum = Checksum { kind: 2, chunk_bytes: CHUNK_BYTES as u32 };
        let chunks = Some(Chunks { checksum, first_offset: 16 });
        let reply = Reply { status: SUCCESS, chunks, message: None };
        let mut sent = reply.encode_length_delimited_to_vec();
        for range in [16..64, 64..112, 112..160, 160..160] {
            let header =
                PacketHeader { offset: range.start as i64, data_bytes: range.len() as i32 };
            let (header, data) = (header.encode_to_vec(), &block[range]);
            let crcs = data.chunks(CHUNK_BYTES).map(crc_fast::crc32_iscsi);
            let crcs: Vec<u8> = crcs.flat_map(u32::to_be_bytes).collect();
            sent.extend(((4 + crcs.len() + data.len()) as u32).to_be_bytes());
            sent.extend((header.len() as u16).to_be_bytes());
            sent.extend([&header, &crcs, data].concat());
        }
        sent
    }

    impl Link for &[u8] {
        async fn send(&mut self, _: &[u8]) -> io::Result<()> {
            Ok(())
        }

        async fn receive(&mut self, into: &mut [u8]) -> io::Result<()> {
            io::Read::read_exact(self, into)
        }

        fn expect(&mut self, bytes: usize) {
            assert!(bytes <= RANGE.len());
        }
    }

    /// In reads of `step` bytes.
    async fn read_by(step: usize, mut replies: &[u8]) -> io::Result<Vec<u8>> {
        let (link, mut into) = (&mut replies, vec![0; RANGE.len()]);
        let (range, (block, token)) = (RANGE.start as u64..RANGE.end as u64, Default::default());
        let mut transfer = Transfer::begin(link, &block, &token, range, Duration::MAX).await?;
        for part in into.chunks_mut(step) {
            transfer.read(link, &mut []).await?;
            transfer.read(link, part).await?;
        }
        Ok(into)
    }

    async fn read(replies: &[u8]) -> io::Result<Vec<u8>> {
        read_by(RANGE.len(), replies).await
    }

    #[tokio::test]
    async fn reads_may_end_anywhere_in_a_packet() {
        let block: Vec<u8> = (0..160).collect();
        for step in 1..=RANGE.len() {
            assert_eq!(read_by(step, &replies(&block)).await.unwrap(), block[RANGE]);
        }
    }

    #[tokio::test]
    async fn no_flipped_bit_or_early_end_gives_wrong_bytes() {
        let block: Vec<u8> = (0..160).collect();
        let sent = replies(&block);
        assert_eq!(read(&sent).await.unwrap(), block[RANGE]);
        for at in 0..sent.len() {
            assert!(read(&sent[..at]).await.is_err(), "ended at {at}");
            for bit in 0..8 {
                let mut damaged = sent.clone();
                damaged[at] ^= 1 << bit;
                let outcome = read(&damaged).await;
                assert!(outcome.is_err() || outcome.unwrap() == block[RANGE], "bit {bit} of {at}");
            }
        }
    }
}
