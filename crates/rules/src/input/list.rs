//! Paths and tables' names, one to a line, as programs print them and as people save them.

use std::io::Read;

use super::lines::MAX_LINE_BYTES;
use super::{InputError, Line, Lines};

/// What an export calls its only column, in letters alone.
const HEADERS: [&str; 10] = [
    "path",
    "paths",
    "file",
    "files",
    "filepath",
    "location",
    "name",
    "table",
    "tables",
    "tablename",
];

pub struct List<'r> {
    lines: Lines<'r>,
    /// Whether a line is a name as it stands, with any spaces and quotes.
    verbatim: bool,
    may_be_header: bool,
}

impl<'r> List<'r> {
    pub fn new(input: impl Read + Send + 'r, verbatim: bool) -> Result<Self, InputError> {
        Ok(Self { lines: Lines::new(input)?, verbatim, may_be_header: true })
    }

    /// Skips empty lines, `#` comments and a header.
    pub fn next_name(&mut self) -> Result<Option<String>, InputError> {
        loop {
            let name = match self.lines.next()? {
                None => return Ok(None),
                Some(Line::TooLong) => Err(format!("it is over {MAX_LINE_BYTES} bytes")),
                Some(Line::Text(line)) => match str::from_utf8(line) {
                    Ok(line) if self.verbatim => Ok(line.to_owned()),
                    // Each of several files that were joined may have had a byte-order mark.
                    Ok(line) => name_in(line.trim_start_matches('\u{feff}').trim()),
                    Err(_) => Err("it is not UTF-8; save the list as UTF-8".into()),
                },
            };
            let name = name.map_err(|cause| self.refuse(cause))?;
            if !(name.is_empty() || std::mem::take(&mut self.may_be_header) && is_header(&name)) {
                return Ok(Some(name));
            }
        }
    }

    /// An error about the line last read.
    pub fn refuse(&self, cause: impl Into<String>) -> InputError {
        InputError::at(self.lines.number(), cause)
    }
}

fn is_header(name: &str) -> bool {
    let letters = name.to_lowercase().replace(['$', '_', ' '], "");
    HEADERS.contains(&letters.as_str())
}

/// Empty for a line that names nothing. What could be read in two ways is refused.
fn name_in(line: &str) -> Result<String, String> {
    if line.starts_with('#') || line.chars().all(|letter| ",;".contains(letter)) {
        return Ok(String::new());
    }
    for quote in ["\"", "'"] {
        let inside = line.strip_prefix(quote).and_then(|rest| rest.strip_suffix(quote));
        let doubled = quote.repeat(2);
        if let Some(name) = inside.filter(|it| !it.replace(&doubled, "").contains(quote)) {
            return Ok(name.replace(&doubled, quote));
        }
    }
    let has_more = line.contains(char::is_control)
        || line.ends_with([',', ';'])
        || [" /", ",/", ";/"].iter().any(|next| line.contains(next))
        || line.matches("://").count() > 1;
    if has_more {
        return Err(format!(
            "{line:?} seems to be more than one name; put one on each line, as `hdfs dfs -ls -C` \
             does, or put it in quotes"
        ));
    }
    Ok(line.into())
}
