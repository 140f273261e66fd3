//! Text files as people save them: any line ends, a byte-order mark, gzip.

mod lines;
mod list;
mod sheet;

pub(crate) use lines::{Line, Lines, decoded};
pub use list::List;
pub(crate) use sheet::{Column, Sheet};

/// Why a file was refused. Callers put the file's name in front.
#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("line {line}: {cause}")]
    Invalid { line: u64, cause: String },
    #[error("{0}")]
    Unreadable(#[from] std::io::Error),
}

impl InputError {
    pub(crate) fn at(line: u64, cause: impl Into<String>) -> Self {
        Self::Invalid { line, cause: cause.into() }
    }
}
