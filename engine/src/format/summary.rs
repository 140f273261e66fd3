//! A summary block lists some of its region's entries. Each block stands alone, so a torn or
//! damaged one loses only those.

use std::sync::Arc;

use bytes::{Buf, BufMut};

use super::{
    BODY_START, Magic, Stamp, TEXT_LENGTH_BYTES, VolumeId, put_text, seal, take_text, unseal,
};
use crate::{BLOCK_BYTES, File, FileId, Folder, Folders, Label};

pub(crate) const MAGIC: Magic = *b"RINGCSUM";
const HEAD_BYTES: usize = 36;
const RECORD_BYTES: usize = 40;

#[derive(Clone, Debug)]
pub struct Record {
    pub file: File,
    /// Unix seconds.
    pub cached_at: u32,
    pub page: u32,
    pub bytes: u32,
    /// Of the entry's header, from the region's start.
    pub block: u16,
}

#[derive(Debug, Default)]
pub struct SummaryBlock {
    pub stamp: Stamp,
    records: Vec<Record>,
    folders: Vec<Arc<Folder>>,
    content_bytes: usize,
}

impl SummaryBlock {
    pub fn new(stamp: Stamp) -> Self {
        Self { stamp, ..Self::default() }
    }

    /// What the block would hold with one more record in `folder`.
    pub fn bytes_with(&self, folder: &Arc<Folder>) -> usize {
        BODY_START + HEAD_BYTES + self.content_bytes + self.cost(folder)
    }

    /// Leaves the record out if it does not fit.
    pub fn push(&mut self, record: Record) {
        let folder = record.file.label.folder();
        if self.bytes_with(folder) > BLOCK_BYTES {
            return;
        }
        self.content_bytes += self.cost(folder);
        if self.number_of(folder).is_none() {
            self.folders.push(folder.clone());
        }
        self.records.push(record);
    }

    pub fn records(&self) -> &[Record] {
        &self.records
    }

    /// The block names its own `offset`, which exposes a misdirected write.
    pub fn encode(&self, volume: VolumeId, offset: u64, block: &mut [u8]) {
        seal(block, &MAGIC, |out| {
            out.put_u128_le(volume.0);
            out.put_u64_le(offset);
            out.put_u64_le(self.stamp.0);
            out.put_u16_le(self.folders.len() as u16);
            out.put_u16_le(self.records.len() as u16);
            self.folders.iter().for_each(|folder| put_text(out, folder.path()));
            for Record { file, cached_at, page, bytes, block } in &self.records {
                out.put_slice(&file.id.0);
                out.put_u64_le(file.label.path_hash);
                out.put_u16_le(self.number_of(file.label.folder()).expect("a listed folder") as u16);
                out.put_u32_le(*cached_at);
                out.put_u32_le(*page);
                out.put_u32_le(*bytes);
                out.put_u16_le(*block);
            }
        });
    }

    pub fn decode(block: &[u8], volume: VolumeId, offset: u64, known: &Folders) -> Option<Self> {
        let mut body = unseal(block, &MAGIC)?;
        let mut head = body.split_off(..HEAD_BYTES)?;
        if (head.get_u128_le(), head.get_u64_le()) != (volume.0, offset) {
            return None;
        }
        let stamp = Stamp(head.get_u64_le());
        let unread_bytes = body.len();
        let folders: Vec<_> = (0..head.get_u16_le())
            .map(|_| Some(known.intern(take_text(&mut body)?)))
            .collect::<Option<_>>()?;
        let records = (0..head.get_u16_le())
            .map(|_| decode_record(body.split_off(..RECORD_BYTES)?, &folders))
            .collect::<Option<_>>()?;
        Some(Self { stamp, records, folders, content_bytes: unread_bytes - body.len() })
    }

    fn number_of(&self, folder: &Arc<Folder>) -> Option<usize> {
        self.folders.iter().position(|listed| Arc::ptr_eq(listed, folder))
    }

    fn cost(&self, folder: &Arc<Folder>) -> usize {
        match self.number_of(folder) {
            Some(_) => RECORD_BYTES,
            None => RECORD_BYTES + TEXT_LENGTH_BYTES + folder.path().len(),
        }
    }
}

fn decode_record(mut bytes: &[u8], folders: &[Arc<Folder>]) -> Option<Record> {
    let id = FileId(bytes.get_u128_le().to_le_bytes());
    let path_hash = bytes.get_u64_le();
    let folder = folders.get(usize::from(bytes.get_u16_le()))?.clone();
    Some(Record {
        file: File::new(id, Label { folder, path_hash }),
        cached_at: bytes.get_u32_le(),
        page: bytes.get_u32_le(),
        bytes: bytes.get_u32_le(),
        block: bytes.get_u16_le(),
    })
}
