//! Opening an object by the reader's own credentials.

use std::fmt;

use bytes::{BufMut, Bytes};

use crate::DecodeError;
use crate::wire::Wire;

/// An Open may carry a [`PresignedUrl`], and the Hello then needs no token.
pub const FEATURE_PRESIGNED: u64 = 1024;

/// Whoever has it can read the object, so it is never printed.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct PresignedUrl(pub String);

impl fmt::Debug for PresignedUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} bytes", self.0.len())
    }
}

impl Wire for PresignedUrl {
    fn put(&self, out: &mut impl BufMut) {
        self.0.put(out);
    }

    fn take(input: &mut Bytes) -> Result<Self, DecodeError> {
        Wire::take(input).map(Self)
    }
}
