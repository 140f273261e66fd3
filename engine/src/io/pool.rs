//! The stand-in where io_uring is denied: blocking calls on the core's thread pool.

use std::fs::File;
use std::io::{self, IoSlice};

use super::{Backend, Request, Transfer};

pub(crate) struct Pool;

impl Backend for Pool {
    fn submit(&self, mut request: Request) {
        tokio::task::spawn_blocking(move || {
            let result = match &request.file {
                Some(file) => perform(file, request.offset, &mut request.transfer),
                None => Err(io::ErrorKind::NotConnected.into()),
            };
            request.finish(result);
        });
    }
}

fn perform(file: &File, offset: u64, transfer: &mut Transfer) -> io::Result<usize> {
    Ok(match transfer {
        Transfer::Read(buffer) => rustix::io::pread(file, &mut **buffer, offset)?,
        Transfer::Write(parts) => {
            let slices: Vec<_> = parts.iter().map(|part| IoSlice::new(part.bytes())).collect();
            rustix::io::pwritev(file, &slices, offset)?
        }
        Transfer::Sync => file.sync_data().map(|()| 0)?,
    })
}
