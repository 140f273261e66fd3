//! Exit statuses: 0 success, 1 failure, 2 wrong usage.

use std::fmt;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::atomic::Ordering::Relaxed;

use crate::output::{JSON_LOGS, printable};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

/// An error that ends the program with status 2.
pub fn usage(message: impl fmt::Display) -> anyhow::Error {
    Usage(message.to_string()).into()
}

pub fn report(outcome: anyhow::Result<()>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // As in `ringcache cat … | head`: the reader has all that it wants.
    if error.downcast_ref().is_some_and(|io: &io::Error| io.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    complain(&error);
    ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
}

pub fn complain(error: &anyhow::Error) {
    if JSON_LOGS.load(Relaxed) {
        return tracing::error!("{error:#}");
    }
    let lines: Vec<_> = format!("{error:#}").lines().map(printable).collect();
    // There is nowhere left to report a failure of standard error.
    let _ = writeln!(io::stderr(), "ringcache: {}", lines.join("\n  "));
}
