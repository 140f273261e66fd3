use std::fs::File;
use std::io::ErrorKind::UnexpectedEof;
use std::io::IoSliceMut;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use async_trait::async_trait;
use rustix::io::{ReadWriteFlags, preadv2};

use super::stamp::Stamp;
use super::tree::failure;
use super::workers::Workers;
use crate::{Error, FileVersion, Reader, Run};

/// The largest buffer that a worker holds.
const PIECE_BYTES: usize = 1 << 20;

pub(super) struct FileReader {
    pub name: String,
    pub file: Arc<File>,
    /// `None` for a file that is being written, of which a reader gets whatever is there.
    pub stamp: Option<Stamp>,
    pub version: FileVersion,
    pub workers: Workers,
}

impl FileReader {
    async fn read_piece(&self, offset: u64, into: &mut [u8]) -> Result<(), Error> {
        // What the page cache holds goes straight to the caller. A worker, which may outlive the
        // caller, reads the rest into a buffer of its own, and meets any error again.
        let buffers = &mut [IoSliceMut::new(into)];
        let ready = preadv2(&*self.file, buffers, offset, ReadWriteFlags::NOWAIT).unwrap_or(0);
        let (name, file, stamp) = (self.name.clone(), self.file.clone(), self.stamp);
        let missing = into.len() - ready;
        let read_rest = move || {
            let mut rest = vec![0; missing];
            let read = file.read_exact_at(&mut rest, offset + ready as u64);
            let metadata = file.metadata().map_err(|error| failure(&name, error))?;
            let is_cut = read.as_ref().is_err_and(|error| error.kind() == UnexpectedEof);
            if is_cut || stamp.is_some_and(|stamp| !stamp.still_holds(&metadata)) {
                return Err(Error::changed(&name));
            }
            read.map(|()| rest).map_err(|error| failure(&name, error))
        };
        into[ready..].copy_from_slice(&self.workers.run(&self.name, read_rest).await?);
        Ok(())
    }
}

impl Reader for FileReader {
    fn run(self: Arc<Self>, range: Range<u64>) -> Result<Box<dyn Run>, Error> {
        self.version.check_range(&self.name, &range)?;
        Ok(Box::new(FileRun { reader: self, position: range.start }))
    }
}

struct FileRun {
    reader: Arc<FileReader>,
    position: u64,
}

#[async_trait]
impl Run for FileRun {
    async fn read(&mut self, into: &mut [u8]) -> Result<(), Error> {
        for piece in into.chunks_mut(PIECE_BYTES) {
            self.reader.read_piece(self.position, piece).await?;
            self.position += piece.len() as u64;
        }
        Ok(())
    }
}
