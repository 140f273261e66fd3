use std::io::Read;

use super::{Feed, File, Shadow, Tap};
use crate::InputError;
use crate::partition::{Location, folder_of};
use crate::trace::{Readers, TraceReader};

/// A longer read in a trace is refused.
const MAX_TRACED_READ_BYTES: u64 = 1 << 40;

impl Shadow {
    /// Takes in a whole trace, as if within one window.
    pub fn play(&mut self, trace: impl Read + Send) -> Result<(), InputError> {
        let (feed, mut reader) = (Feed::new(self.config), TraceReader::new(trace)?);
        let mut readers = Readers::default();
        while let Some(read) = reader.next_read()? {
            let (range, length) = (read.range(), read.file_length);
            let tap = readers.of(&read, || {
                let path = read.path();
                let location = Location::guess(folder_of(&path));
                Tap::new(File { path: &path, location, length, version: length as u32, user: "" })
            });
            if range.end - range.start > MAX_TRACED_READ_BYTES {
                return Err(reader.refuse("the read is longer than 1 TiB"));
            }
            feed.read_into(self, tap, range);
        }
        Ok(())
    }
}
