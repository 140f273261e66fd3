use super::Ring;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IoMode {
    Uring,
    Pread,
}

impl IoMode {
    /// Says why, if this process may not use it.
    pub fn probe(self) -> std::io::Result<()> {
        match self {
            Self::Uring => Ring::probe(),
            Self::Pread => Ok(()),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Uring => "io_uring",
            Self::Pread => "pread",
        }
    }
}
