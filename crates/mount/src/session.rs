//! Attaches the file system to a directory.

use std::io;
use std::path::Path;

use fuser::{MountOption, Session, SessionACL};
use rustix::fs::{AtFlags, CWD, StatxFlags, statx};

use crate::fuse::FuseAdapter;
use crate::namespace::Namespace;

const KERNEL_AHEAD_KIB: u32 = 1024;

pub struct Config {
    /// Those that take the kernel's requests.
    pub threads: usize,
    /// Lets other users in, each with their own permissions.
    pub shared: bool,
    pub page_cache: bool,
}

/// Call it in a Tokio runtime. Requests are answered once the session is run.
pub fn mount(
    namespace: Namespace,
    directory: &Path,
    Config { threads, shared, page_cache }: Config,
) -> io::Result<Session<FuseAdapter>> {
    let mut config = fuser::Config::default();
    config.n_threads = Some(threads);
    config.acl = if shared { SessionACL::All } else { SessionACL::Owner };
    config.mount_options = vec![
        MountOption::RO,
        MountOption::FSName("ringcache".into()),
        MountOption::Subtype("ringcache".into()),
    ];
    let session =
        Session::new(FuseAdapter::new(namespace, shared, page_cache), directory, &config)?;
    if let Err(error) = widen_read_ahead(directory) {
        tracing::debug!("the kernel's read-ahead stays at its default: {error}");
    }
    Ok(session)
}

/// The kernel asks for no more at once than it reads ahead, and lets only root raise that.
fn widen_read_ahead(directory: &Path) -> io::Result<()> {
    // The mount answers nothing yet, and this needs no answer.
    let found = statx(CWD, directory, AtFlags::STATX_DONT_SYNC, StatxFlags::empty())?;
    let device = format!("{}:{}", found.stx_dev_major, found.stx_dev_minor);
    std::fs::write(format!("/sys/class/bdi/{device}/read_ahead_kb"), KERNEL_AHEAD_KIB.to_string())
}
