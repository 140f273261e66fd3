use std::io::Read;

use super::{Feed, File, Shadow, Tap};
use crate::InputError;
use crate::partition::{Location, folder_of};
use crate::trace::TraceReader;

/// A longer read in a trace is refused.
const MAX_TRACED_READ_BYTES: u64 = 1 << 40;

impl Shadow {
    /// Takes in a whole trace, as if within one window. A row that goes on where the last one
    /// ended is of the same open file.
    pub fn play(&mut self, trace: impl Read + Send) -> Result<(), InputError> {
        let (feed, mut reader) = (Feed::new(self.config), TraceReader::new(trace)?);
        let mut path = String::new();
        let mut open: Option<(std::sync::Arc<Tap>, (u64, u64))> = None;
        while let Some(read) = reader.next_read()? {
            let (range, length) = (read.range(), read.file_length);
            let root =
                if read.file.starts_with('/') || read.file.contains("://") { "" } else { "/" };
            let goes_on = path.strip_prefix(root) == Some(read.file);
            let tap = match open {
                Some((tap, next)) if goes_on && next == (range.start, length) => tap,
                _ => {
                    path = format!("{root}{}", read.file);
                    let location = Location::guess(folder_of(&path));
                    Tap::new(File {
                        path: &path,
                        location,
                        length,
                        version: length as u32,
                        user: "",
                    })
                }
            };
            if range.end - range.start > MAX_TRACED_READ_BYTES {
                return Err(reader.refuse("the read is longer than 1 TiB"));
            }
            feed.read_into(self, &tap, range.clone());
            open = Some((tap, (range.end, length)));
        }
        Ok(())
    }
}
