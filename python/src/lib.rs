//! `ringcache._native`: blocking calls that a node serves, or else HDFS itself. The fsspec and
//! PyIceberg classes on top of them are in `../ringcache`.
// A test binary would need libpython.
#![cfg(not(test))]

mod bindings;
mod block;
mod error;
mod file;
mod hdfs;
mod lake;
mod memory;
mod nodes;
mod process;
mod transfer;
mod warnings;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::bindings::{Client, Stream};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
