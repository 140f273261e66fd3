//! Progress on standard error. It shows only on a terminal, and is wiped when it is dropped.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

const REDRAW: Duration = Duration::from_millis(200);

/// Counts bytes, up to a total if one is known.
pub fn bytes(activity: &'static str, total: Option<u64>) -> ProgressBar {
    let template = match total {
        Some(_) => "{msg} {wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left",
        None => "{spinner} {msg}: {bytes}, {bytes_per_sec}",
    };
    start(activity, template, total)
}

/// For work that cannot say how far it has come.
pub fn waiting(activity: impl Into<String>) -> ProgressBar {
    start(activity, "{spinner} {msg}: {elapsed}", None)
}

/// Opens a file, or standard input for `-`, and shows how much of it has been read.
pub fn open(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    if path == "-" && io::stdin().is_terminal() {
        // A bar would wipe what is being typed.
        return Ok(Box::new(io::stdin()));
    }
    if path == "-" {
        return Ok(Box::new(bytes("reading", None).wrap_read(io::stdin())));
    }
    let file = File::open(path)?;
    let length = Some(file.metadata()?.len()).filter(|length| *length > 0);
    Ok(Box::new(bytes("reading", length).wrap_read(file)))
}

fn start(activity: impl Into<String>, template: &str, total: Option<u64>) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("a valid template");
    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar.with_style(style).with_message(activity.into());
    bar.tick();
    if !bar.is_hidden() {
        bar.enable_steady_tick(REDRAW);
    }
    bar
}
