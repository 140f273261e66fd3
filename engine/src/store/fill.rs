//! Putting pages in: reserve, fill the bytes, insert. The disk write follows in the background.

use std::ops::{Deref, DerefMut};

use tokio::sync::OwnedSemaphorePermit;

use crate::memory::{Buffer, Page};
use crate::{File, Keep};

/// A page on its way to disk.
pub(super) struct Fill {
    pub page: Page,
    pub _room: OwnedSemaphorePermit,
}

/// Room for one page. Write all of it, then [`insert`](crate::Store::insert) it, or drop it.
pub struct Reservation {
    pub(super) file: File,
    pub(super) page: u32,
    pub(super) buffer: Buffer,
    pub(super) bytes: usize,
    pub(super) keep: Keep,
    pub(super) room: Option<OwnedSemaphorePermit>,
}

/// A filled page that readers may have. It is cached once it is [kept](crate::Store::keep).
pub struct Sealed {
    pub page: Page,
    pub(super) file: File,
    pub(super) number: u32,
    pub(super) keep: Keep,
    pub(super) room: Option<OwnedSemaphorePermit>,
}

impl Reservation {
    /// Checksums the bytes.
    pub fn seal(self) -> Sealed {
        let Self { file, page: number, buffer, bytes, keep, room } = self;
        Sealed { page: Page::seal(buffer, bytes), file, number, keep, room }
    }
}

impl Deref for Reservation {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.buffer[..self.bytes]
    }
}

impl DerefMut for Reservation {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.buffer[..self.bytes]
    }
}
