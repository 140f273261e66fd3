//! Helpers shared by ringcache's tests. They panic on failure, as a test would.

pub mod faults;
mod hdfs;
mod mapped_writer;
mod minio;
mod mounted;
mod program;
mod s3;
mod server;
mod zookeeper;

pub use hdfs::{FileOptions, Hdfs};
pub use mapped_writer::MappedWriter;
pub use minio::Minio;
pub use mounted::Mounted;
pub use program::{Outcome, command};
pub use s3::{S3, S3Reply};
pub use server::{Serve, Server, http_get, wait_for};
pub use zookeeper::ZooKeeper;

/// The same bytes for the same seed, with no period that could hide a misplaced page.
pub fn random_bytes(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
