use std::fs::File;
use std::io::Read;

use crate::hdfs::retry::Failure;

/// 128 random bits, as text.
pub(super) fn secret() -> Result<String, Failure> {
    let mut bytes = [0; 16];
    let filled = File::open("/dev/urandom").and_then(|mut source| source.read_exact(&mut bytes));
    filled.map_err(|error| Failure::unavailable(format!("cannot read /dev/urandom: {error}")))?;
    Ok(hex::encode(bytes))
}
