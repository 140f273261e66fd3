//! Traces: CSV with the header `file,file_length,offset,length`, in bytes, one read a row.

use std::io::{self, Read, Write};
use std::ops::Range;

use hashbrown::HashMap;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::InputError;
use crate::input::{Column, Sheet};

const COLUMNS: [Column; 4] = [
    Column { names: &["file"], required: true },
    Column { names: &["file_length"], required: true },
    Column { names: &["offset"], required: true },
    Column { names: &["length"], required: true },
];

/// One row, as written: the range may reach past the end of the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceRead<'a> {
    pub file: &'a str,
    pub file_length: u64,
    pub offset: u64,
    pub length: u64,
}

impl TraceRead<'_> {
    /// The bytes that a server would send: the range, cut at the end of the file.
    pub fn range(&self) -> Range<u64> {
        let end = self.offset.saturating_add(self.length).min(self.file_length);
        self.offset.min(end)..end
    }

    /// Absolute, or a URI.
    pub fn path(&self) -> String {
        let is_whole = self.file.starts_with('/') || self.file.contains("://");
        format!("{}{}", if is_whole { "" } else { "/" }, self.file)
    }

    /// A new length under the same name is a new version of the file.
    pub fn version(&self) -> u128 {
        xxh3_128_with_seed(self.file.as_bytes(), self.file_length)
    }
}

/// Tells which rows are of one open file, which a trace does not say. `T` is kept for each.
pub struct Readers<T> {
    open: HashMap<u128, Reader<T>>,
    rows: u64,
}

struct Reader<T> {
    state: T,
    last_row: u64,
    last_end: u64,
    has_read_the_end: bool,
}

impl<T> Default for Readers<T> {
    fn default() -> Self {
        Self { open: HashMap::new(), rows: 0 }
    }
}

impl<T> Readers<T> {
    /// A reader that is silent for so many rows has closed, unless it goes on where it stopped.
    const IDLE_ROWS: u64 = 256;
    /// After so many it has closed either way.
    const MAX_IDLE_ROWS: u64 = 32 << 10;

    /// Call it for each row, in order. A second read of a file's footer opens it anew.
    pub fn of(&mut self, read: &TraceRead<'_>, open: impl FnOnce() -> T) -> &mut T {
        self.rows += 1;
        if self.rows.is_multiple_of(Self::MAX_IDLE_ROWS) {
            self.open.retain(|_, reader| self.rows - reader.last_row < Self::MAX_IDLE_ROWS);
        }
        let (version, range) = (read.version(), read.range());
        let reads_the_end = range.end == read.file_length;
        let goes_on = |reader: &Reader<T>| {
            let is_near = self.rows - reader.last_row <= Self::IDLE_ROWS;
            range.start == reader.last_end || is_near && !(reader.has_read_the_end && reads_the_end)
        };
        let (state, had_read_the_end) = match self.open.remove(&version).filter(goes_on) {
            Some(reader) => (reader.state, reader.has_read_the_end),
            None => (open(), false),
        };
        let has_read_the_end = had_read_the_end || reads_the_end;
        let reader = Reader { state, last_row: self.rows, last_end: range.end, has_read_the_end };
        &mut self.open.entry(version).insert(reader).into_mut().state
    }
}

/// Streams a trace, plain or gzip, without allocating for each row.
pub struct TraceReader<'r> {
    sheet: Sheet<'r>,
}

impl<'r> TraceReader<'r> {
    pub fn new(input: impl Read + Send + 'r) -> Result<Self, InputError> {
        Ok(Self { sheet: Sheet::open(input, &COLUMNS)? })
    }

    pub fn next_read(&mut self) -> Result<Option<TraceRead<'_>>, InputError> {
        if !self.sheet.advance()? {
            return Ok(None);
        }
        Ok(Some(TraceRead {
            file: self.sheet.text(0)?,
            file_length: self.sheet.number(1)?,
            offset: self.sheet.number(2)?,
            length: self.sheet.number(3)?,
        }))
    }

    /// An error of the caller's own about the row last read, with that row's line.
    pub fn refuse(&self, cause: impl Into<String>) -> InputError {
        self.sheet.refuse(cause)
    }
}

pub struct TraceWriter<W> {
    output: W,
}

impl<W: Write> TraceWriter<W> {
    /// Writes the header. Give it a buffered writer.
    pub fn new(mut output: W) -> io::Result<Self> {
        writeln!(output, "{}", COLUMNS.map(|column| column.names[0]).join(","))?;
        Ok(Self { output })
    }

    /// Goes on with a trace that has its header.
    pub fn resume(output: W) -> Self {
        Self { output }
    }

    pub fn write(&mut self, read: &TraceRead<'_>) -> io::Result<()> {
        let TraceRead { file, file_length, offset, length } = read;
        if file.contains([',', '"', '\n', '\r']) {
            write!(self.output, "\"{}\"", file.replace('"', "\"\""))?;
        } else {
            self.output.write_all(file.as_bytes())?;
        }
        writeln!(self.output, ",{file_length},{offset},{length}")
    }

    pub fn get_mut(&mut self) -> &mut W {
        &mut self.output
    }
}
