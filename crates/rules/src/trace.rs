//! Traces: CSV with the header `file,file_length,offset,length`, in bytes, one read a row.

use std::io::{self, Read, Write};
use std::ops::Range;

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
