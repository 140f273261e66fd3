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
use std::time::Duration;

use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use crate::hdfs::rpc::messages::{Block, Token};

const READ_BLOCK: [u8; 3] = [0, 28, 81];
const SUCCESS: i32 = 0;
/// An encoded status that says that the checksums matched.
const CHECKSUM_OK: [u8; 3] = [2, 8, 6];
const MAX_REPLY_BYTES: usize = 64 << 10;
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

/// After an error the connection is of no more use.
pub(super) async fn read_block(
    node: &mut (impl AsyncRead + AsyncWrite + Unpin),
    block: &Block,
    offset: u64,
    into: &mut [u8],
    patience: Duration,
) -> io::Result<()> {
    let base = BaseHeader { block: block.clone(), token: Default::default() };
    let header = ClientHeader { base, client: "ringcache".into() };
    let request = ReadBlock { header, offset, length: into.len() as u64 };
    let request = [&READ_BLOCK[..], &request.encode_length_delimited_to_vec()].concat();
    timeout(patience, node.write_all(&request)).await??;
    let chunks = timeout(patience, read_reply(node)).await??;
    let mut packets = Packets::new(&chunks, offset, into)?;
    while timeout(patience, packets.receive(node)).await?? {}
    timeout(patience, node.write_all(&CHECKSUM_OK)).await?
}

async fn read_reply(node: &mut (impl AsyncRead + Unpin)) -> io::Result<Chunks> {
    let mut length = vec![node.read_u8().await?];
    while length.len() < 4 && length[length.len() - 1] >= 0x80 {
        length.push(node.read_u8().await?);
    }
    let length = prost::decode_length_delimiter(&length[..])?;
    ensure(length <= MAX_REPLY_BYTES, "its reply is too long")?;
    let mut body = vec![0; length];
    node.read_exact(&mut body).await?;
    let reply = Reply::decode(&body[..])?;
    let refusal = io::Error::other(format!("status {}: {:?}", reply.status, reply.message()));
    reply.chunks.filter(|_| reply.status == SUCCESS).ok_or(refusal)
}

struct Packets<'a> {
    /// `None` for a file that was written without checksums.
    crc: Option<fn(&[u8]) -> u32>,
    chunk_bytes: usize,
    /// Where the next packet must begin.
    position: u64,
    /// The bytes still to come, and where in the block they begin.
    wanted: &'a mut [u8],
    wanted_at: u64,
    /// A packet's header and checksums.
    preface: Vec<u8>,
}

impl<'a> Packets<'a> {
    fn new(chunks: &Chunks, wanted_at: u64, wanted: &'a mut [u8]) -> io::Result<Self> {
        let crc: Option<fn(&[u8]) -> u32> = match chunks.checksum.kind {
            0 => None,
            1 => Some(crc_fast::crc32_iso_hdlc),
            2 => Some(crc_fast::crc32_iscsi),
            other => return Err(io::Error::other(format!("checksum type {other} is unknown"))),
        };
        let (chunk_bytes, position) = (chunks.checksum.chunk_bytes as usize, chunks.first_offset);
        let skipped = wanted_at.checked_sub(position);
        ensure(skipped.is_some_and(|it| it < chunk_bytes as u64), "it starts at another chunk")?;
        Ok(Self { crc, chunk_bytes, position, wanted, wanted_at, preface: Vec::new() })
    }

    /// False after the last one.
    async fn receive(&mut self, node: &mut (impl AsyncRead + Unpin)) -> io::Result<bool> {
        let (data_bytes, checksums_at) = self.receive_preface(node).await?;
        ensure((data_bytes == 0) == self.wanted.is_empty(), "it sent another length")?;
        let skipped = (self.wanted_at.saturating_sub(self.position) as usize).min(data_bytes);
        let kept = (data_bytes - skipped).min(self.wanted.len());
        let destination;
        (destination, self.wanted) = std::mem::take(&mut self.wanted).split_at_mut(kept);
        if kept == data_bytes {
            node.read_exact(destination).await?;
            self.verify(destination, &self.preface[checksums_at..])?;
        } else {
            let mut data = vec![0; data_bytes];
            node.read_exact(&mut data).await?;
            self.verify(&data, &self.preface[checksums_at..])?;
            destination.copy_from_slice(&data[skipped..][..kept]);
        }
        self.position += data_bytes as u64;
        self.wanted_at += kept as u64;
        Ok(data_bytes > 0)
    }

    /// Returns the length of the data that follows, and where in the preface its checksums begin.
    async fn receive_preface(
        &mut self,
        node: &mut (impl AsyncRead + Unpin),
    ) -> io::Result<(usize, usize)> {
        let length = node.read_u32().await? as usize;
        let header_bytes = node.read_u16().await?.into();
        self.preface.resize(header_bytes, 0);
        node.read_exact(&mut self.preface).await?;
        let header = PacketHeader::decode(&self.preface[..])?;
        let data_bytes = header.data_bytes as u32 as usize;
        let checksum_bytes =
            self.crc.map_or(0, |_| CRC_BYTES) * data_bytes.div_ceil(self.chunk_bytes);
        let adds_up = length <= MAX_PACKET_BYTES && length == 4 + checksum_bytes + data_bytes;
        ensure(adds_up, "a packet's lengths are wrong")?;
        ensure(header.offset as u64 == self.position, "a packet is out of order")?;
        self.preface.resize(header_bytes + checksum_bytes, 0);
        node.read_exact(&mut self.preface[header_bytes..]).await?;
        Ok((data_bytes, header_bytes))
    }

    fn verify(&self, data: &[u8], checksums: &[u8]) -> io::Result<()> {
        let expected = checksums.as_chunks().0.iter().copied().map(u32::from_be_bytes);
        let intact = self.crc.is_none_or(|crc| data.chunks(self.chunk_bytes).map(crc).eq(expected));
        ensure(intact, "its copy fails its checksum")
    }
}

fn ensure(holds: bool, otherwise: &str) -> io::Result<()> {
    holds.then_some(()).ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, otherwise))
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

    async fn read(replies: &[u8]) -> io::Result<Vec<u8>> {
        let (mut node, mut into) = (tokio::io::join(replies, Vec::new()), vec![0; RANGE.len()]);
        let offset = RANGE.start as u64;
        read_block(&mut node, &Block::default(), offset, &mut into, Duration::MAX).await?;
        Ok(into)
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
