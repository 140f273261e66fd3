use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;

/// Room for two of HDFS's longest paths, as in the audit record of a rename.
pub(crate) const MAX_LINE_BYTES: usize = 64 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The text of a file that may be gzipped and may start with a byte-order mark.
pub(crate) fn decoded<'r>(
    mut input: impl Read + Send + 'r,
) -> io::Result<Box<dyn Read + Send + 'r>> {
    let mut start = Vec::new();
    input.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut start)?;
    let gzip = start == GZIP_MAGIC;
    let whole = Cursor::new(start).chain(input);
    Ok(if gzip {
        Box::new(DecodeReaderBytes::new(MultiGzDecoder::new(whole)))
    } else {
        Box::new(DecodeReaderBytes::new(whole))
    })
}

pub(crate) enum Line<'a> {
    Text(&'a [u8]),
    /// Over [`MAX_LINE_BYTES`]. The next call skips the rest of it.
    TooLong,
}

/// Lines in bounded memory, ended by LF, CRLF or CR.
pub(crate) struct Lines<'r> {
    input: BufReader<Box<dyn Read + Send + 'r>>,
    line: Vec<u8>,
    number: u64,
    after_cr: bool,
    in_long_line: bool,
}

impl<'r> Lines<'r> {
    pub(crate) fn new(input: impl Read + Send + 'r) -> io::Result<Self> {
        let input = BufReader::with_capacity(MAX_LINE_BYTES, decoded(input)?);
        Ok(Self { input, line: Vec::new(), number: 0, after_cr: false, in_long_line: false })
    }

    /// The number of the line last returned, from 1.
    pub(crate) fn number(&self) -> u64 {
        self.number
    }

    pub(crate) fn next(&mut self) -> io::Result<Option<Line<'_>>> {
        self.line.clear();
        loop {
            let buffer = self.input.fill_buf()?;
            let Some(&first) = buffer.first() else {
                if self.line.is_empty() {
                    return Ok(None);
                }
                break;
            };
            if std::mem::take(&mut self.after_cr) && first == b'\n' {
                self.input.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let text = &buffer[..end.unwrap_or(buffer.len())];
            let skipping = self.in_long_line;
            if !skipping {
                self.line.extend_from_slice(text);
            }
            self.after_cr = end.is_some_and(|end| buffer[end] == b'\r');
            let used = text.len() + usize::from(end.is_some());
            self.input.consume(used);
            let too_long = self.line.len() > MAX_LINE_BYTES;
            self.in_long_line = (skipping || too_long) && end.is_none();
            if too_long {
                self.number += 1;
                return Ok(Some(Line::TooLong));
            }
            if end.is_some() && !skipping {
                break;
            }
        }
        self.number += 1;
        Ok(Some(Line::Text(&self.line)))
    }
}
