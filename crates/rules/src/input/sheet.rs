//! CSV with named columns. The header line settles the separator and the columns' order.

use std::io::Read;

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use super::lines::MAX_LINE_BYTES;
use super::{InputError, Line, Lines};

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// Exports put a title or their settings above the header.
const MAX_LINES_ABOVE_HEADER: u64 = 20;
const MAX_COLUMNS: usize = 256;
/// Up to here a number in floating-point notation is exact.
const MAX_EXACT_FLOAT: f64 = (1u64 << 53) as f64;

pub(crate) struct Column {
    /// The first is the one that messages use. Case, spaces and punctuation do not matter.
    pub names: &'static [&'static str],
    pub required: bool,
}

pub(crate) struct Sheet<'r> {
    lines: Lines<'r>,
    cells: Cells,
    columns: &'static [Column],
    /// Where each of `columns` is in a row.
    places: Vec<Option<usize>>,
    header_cells: usize,
}

impl<'r> Sheet<'r> {
    pub(crate) fn open(
        input: impl Read + Send + 'r,
        columns: &'static [Column],
    ) -> Result<Self, InputError> {
        let mut lines = Lines::new(input)?;
        // The line that came nearest to being a header, and a column that it lacks.
        let mut nearest: Option<(usize, u64, &str)> = None;
        while lines.number() <= MAX_LINES_ABOVE_HEADER {
            let Some(Line::Text(line)) = lines.next()? else { break };
            let line = line.to_vec();
            for separator in SEPARATORS {
                let mut cells = Cells::new(separator);
                if cells.feed(&line) != ReadRecordResult::Record {
                    continue;
                }
                let places: Vec<_> = columns.iter().map(|column| cells.find(column)).collect();
                let found = places.iter().flatten().count();
                let lacking =
                    |(column, place): &(&Column, &Option<_>)| column.required && place.is_none();
                let Some((lacks, _)) = columns.iter().zip(&places).find(lacking) else {
                    let header_cells = cells.count;
                    return Ok(Self { lines, cells, columns, places, header_cells });
                };
                if found > nearest.map_or(0, |(found, ..)| found) {
                    nearest = Some((found, lines.number(), lacks.names[0]));
                }
            }
        }
        let required = columns.iter().filter(|column| column.required);
        let header = required.map(|column| column.names[0]).collect::<Vec<_>>().join(",");
        Err(match nearest {
            Some((_, line, lacks)) => {
                InputError::at(line, format!("the header has no {lacks} column; it needs {header}"))
            }
            None if lines.number() == 0 => {
                InputError::at(1, format!("the file is empty; it needs the header {header}"))
            }
            None => InputError::at(1, format!("there is no header; start the file with {header}")),
        })
    }

    /// Moves to the next row that is not empty. False at the end.
    pub(crate) fn advance(&mut self) -> Result<bool, InputError> {
        let mut open_quote = None;
        loop {
            let fed = match self.lines.next()? {
                Some(Line::Text(line)) => self.cells.feed(line),
                Some(Line::TooLong) => ReadRecordResult::OutputFull,
                None => match open_quote {
                    Some(line) => return Err(InputError::at(line, "a quote is never closed")),
                    None => return Ok(false),
                },
            };
            match fed {
                ReadRecordResult::Record if self.cells.blank_from(0) => open_quote = None,
                ReadRecordResult::Record if self.cells.blank_from(self.header_cells) => {
                    return Ok(true);
                }
                ReadRecordResult::Record => {
                    return Err(self.refuse(
                        "the row has more cells than the header; quote a cell that holds the \
                         separator, and write numbers without thousands separators",
                    ));
                }
                ReadRecordResult::InputEmpty if self.cells.is_empty() => {}
                ReadRecordResult::InputEmpty => {
                    open_quote.get_or_insert(self.lines.number());
                }
                _ => {
                    return Err(InputError::at(
                        open_quote.unwrap_or(self.lines.number()),
                        format!("the row is over {MAX_LINE_BYTES} bytes or {MAX_COLUMNS} cells"),
                    ));
                }
            }
        }
    }

    /// Empty if the column is absent.
    pub(crate) fn optional_text(&self, column: usize) -> Result<&str, InputError> {
        let cell = self.places[column].map_or(&[][..], |place| self.cells.get(place));
        let not_text =
            |_| self.refuse(format!("{} is not UTF-8; save it as UTF-8", self.name(column)));
        Ok(str::from_utf8(cell).map_err(not_text)?.trim())
    }

    pub(crate) fn text(&self, column: usize) -> Result<&str, InputError> {
        match self.optional_text(column)? {
            "" => Err(self.refuse(format!("{} is empty", self.name(column)))),
            text if ["total", "totals", "grand total"]
                .iter()
                .any(|t| text.eq_ignore_ascii_case(t)) =>
            {
                Err(self.refuse("this is a row of totals; remove it"))
            }
            text => Ok(text),
        }
    }

    pub(crate) fn number(&self, column: usize) -> Result<u64, InputError> {
        let text = self.text(column)?;
        text.parse().ok().or_else(|| whole_float(text)).ok_or_else(|| {
            self.refuse(format!(
                "{} is {text:?}; write a whole number, 0 or more, with no unit and no thousands \
                 separators",
                self.name(column)
            ))
        })
    }

    pub(crate) fn refuse(&self, cause: impl Into<String>) -> InputError {
        InputError::at(self.lines.number(), cause)
    }

    fn name(&self, column: usize) -> &str {
        self.columns[column].names[0]
    }
}

/// `12.0` or `1.2E+06`, but not `4.000`, which is four thousand in much of the world.
fn whole_float(text: &str) -> Option<u64> {
    let ambiguous = text.split_once('.').is_some_and(|(_, decimals)| {
        decimals.len() == 3 && decimals.bytes().all(|byte| byte.is_ascii_digit())
    });
    let number: f64 = text.parse().ok()?;
    let whole = number.fract() == 0.0 && (0.0..=MAX_EXACT_FLOAT).contains(&number);
    (whole && !ambiguous).then_some(number as u64)
}

/// One row, in buffers of a fixed size.
struct Cells {
    parser: Reader,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    length: usize,
    count: usize,
    complete: bool,
}

impl Cells {
    fn new(separator: u8) -> Self {
        Self {
            parser: ReaderBuilder::new().delimiter(separator).build(),
            bytes: vec![0; MAX_LINE_BYTES + 1],
            ends: vec![0; MAX_COLUMNS],
            length: 0,
            count: 0,
            complete: false,
        }
    }

    /// `InputEmpty` means an empty line, or a quoted cell that goes on in the next one.
    fn feed(&mut self, line: &[u8]) -> ReadRecordResult {
        if self.complete {
            (self.length, self.count) = (0, 0);
        }
        let mut result = ReadRecordResult::InputEmpty;
        // The parser takes empty input for the end of the file.
        for input in [line, b"\n"].into_iter().filter(|input| !input.is_empty()) {
            let (bytes, ends) = (&mut self.bytes[self.length..], &mut self.ends[self.count..]);
            let (state, _, written, ended) = self.parser.read_record(input, bytes, ends);
            self.length += written;
            self.count += ended;
            result = state;
            if result != ReadRecordResult::InputEmpty {
                break;
            }
        }
        self.complete = result == ReadRecordResult::Record;
        result
    }

    fn is_empty(&self) -> bool {
        self.length == 0 && self.count == 0
    }

    fn get(&self, place: usize) -> &[u8] {
        if place >= self.count {
            return &[];
        }
        let start = place.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[place]]
    }

    fn blank_from(&self, first: usize) -> bool {
        (first..self.count).all(|place| self.get(place).trim_ascii().is_empty())
    }

    fn find(&self, column: &Column) -> Option<usize> {
        fn letters(text: &[u8]) -> impl Iterator<Item = u8> {
            text.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase)
        }
        let named = |name: &&str| {
            (0..self.count).find(|&place| letters(self.get(place)).eq(letters(name.as_bytes())))
        };
        column.names.iter().find_map(named)
    }
}
