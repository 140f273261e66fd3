//! What an operator uses: `doctor`, `top`, logs, and the files in `deploy/`. The status page's
//! tests are in `server/page`.

mod deployment;
mod doctor;
mod monitoring;
mod reference;
mod service;
mod terminal;

use std::path::{Path, PathBuf};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn read(path: &str) -> String {
    std::fs::read_to_string(in_repository(path)).unwrap()
}
