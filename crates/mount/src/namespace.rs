//! Lookups and opens. Every answer that is remembered here belongs to the user who got it, and
//! every open is put to the server as the user who makes it.
//!
//! Attributes are remembered only for the thread that asked. So a program that starts after a change
//! sees it: `tar` and `rsync` go by a size and a time that they learn before the open.

use std::time::{Duration, Instant};

use fuser::{Errno, INodeNo};
use parking_lot::Mutex;
use ringcache_client::{Client, Code, Entry, Error, File};
use tokio::time::timeout;

use crate::accounts::Accounts;
use crate::inodes::{Inode, Inodes};
use crate::ttl_cache::TtlCache;

/// The kernel tries an open again at once, so this is only for a thread that was killed.
const RETRIED_OPEN_TTL: Duration = Duration::from_secs(1);
/// `df` opens and looks at the root of a mount, and must not hang on this one.
pub const DF_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Caller {
    pub uid: u32,
    /// 0 for all those outside the mount's PID namespace.
    pub thread: u32,
}

pub struct Namespace {
    pub accounts: Accounts,
    pub inodes: Mutex<Inodes>,
    client: Client,
    /// For other users, whom the server must not take for whoever mounted it.
    relay: Client,
    /// Whoever mounted it, and so is the client's own user.
    own_uid: u32,
    entries: TtlCache<(Caller, String), Entry>,
    /// By user. They serve to follow a path, and never as attributes.
    directories: TtlCache<(u32, String), Entry>,
    /// An open that finds a new version fails with ESTALE, and the kernel looks the name up and
    /// opens it once more. Both get what the first found, so however fast a file changes, that works.
    retried_opens: TtlCache<(Caller, String), (Entry, File)>,
}

/// What the kernel is told of an inode, and until when it may go by the name.
pub struct Attributes {
    pub number: INodeNo,
    pub entry: Entry,
    pub expires: Instant,
}

impl Namespace {
    pub fn new(
        client: Client,
        relay: Client,
        path: &str,
        root: Entry,
        entry_timeout: Duration,
    ) -> Self {
        Self {
            accounts: Accounts::new(),
            inodes: Mutex::new(Inodes::new(path, root)),
            client,
            relay,
            own_uid: rustix::process::getuid().as_raw(),
            entries: TtlCache::new(entry_timeout),
            directories: TtlCache::new(entry_timeout),
            retried_opens: TtlCache::new(RETRIED_OPEN_TTL),
        }
    }

    pub fn client(&self, caller: Caller) -> Client {
        match caller.uid {
            uid if uid == self.own_uid => self.client.clone(),
            uid => self.relay.as_user(&self.accounts.name_of(uid)),
        }
    }

    pub fn inode(&self, number: INodeNo) -> Result<Inode, Errno> {
        self.inodes.lock().get(number).cloned().ok_or(Errno::ESTALE)
    }

    pub async fn look_up(
        &self,
        caller: Caller,
        parent: INodeNo,
        name: &str,
    ) -> Result<Attributes, Errno> {
        let path = format!("{}/{name}", self.inode(parent)?.path);
        let ((entry, expires), version) = match self.retried_opens.get(&(caller, path.clone())) {
            Some(((entry, file), _)) => ((entry, Instant::now()), Some(file.version())),
            None => match self.directories.get(&(caller.uid, path.clone())) {
                Some(remembered) => (remembered, None),
                None => (self.entry(caller, &path).await?, None),
            },
        };
        Ok(Attributes {
            number: self.inodes.lock().look_up(&path, &entry, version),
            entry,
            expires,
        })
    }

    pub async fn describe(&self, caller: Caller, number: INodeNo) -> Result<Entry, Errno> {
        let Inode { path, entry, .. } = self.inode(number)?;
        // A path to a file has just been looked up, and an open one outlives its name.
        if !entry.is_directory {
            return Ok(entry);
        }
        let current = self.entry(caller, &path);
        let found = match number {
            INodeNo::ROOT => timeout(DF_TIMEOUT, current).await.unwrap_or(Err(Errno::EIO)),
            _ => current.await,
        };
        match found {
            Ok((entry, _)) if entry.is_directory => {
                self.inodes.lock().update(number, &entry);
                Ok(entry)
            }
            Ok(_) => Err(Errno::ESTALE),
            Err(Errno::EIO) if number == INodeNo::ROOT => Ok(entry),
            Err(errno) => Err(errno),
        }
    }

    pub async fn open(&self, caller: Caller, number: INodeNo) -> Result<File, Errno> {
        let (inode, client) = (self.inode(number)?, self.client(caller));
        let (key, asked) = ((caller, inode.path.clone()), Instant::now());
        let failed = |error| self.open_failed(caller, &inode.path, error);
        let file = match self.retried_opens.get(&key) {
            Some(((_, file), _)) => file,
            None => client.open(&inode.path).await.map_err(failed)?,
        };
        self.retried_opens.remove(&key);
        if inode.version == Some(file.version()) {
            return Ok(file);
        }
        let entry = client.stat(&inode.path).await.map_err(failed)?;
        let entry = Entry { length: file.length(), is_directory: false, ..entry };
        if self.inodes.lock().bind(number, &entry, file.version()) {
            return Ok(file);
        }
        self.remember(caller, inode.path, entry.clone(), asked);
        self.retried_opens.drop_expired();
        self.retried_opens.put(key, (entry, file), Instant::now());
        Err(Errno::ESTALE)
    }

    /// The name is looked up anew, since it is not what it was.
    pub fn open_failed(&self, caller: Caller, path: &str, error: Error) -> Errno {
        self.forget(caller, path);
        match error.code() {
            Some(Code::NotFound | Code::IsDirectory | Code::NotDirectory) => Errno::ESTALE,
            _ => errno(path, &error),
        }
    }

    /// Returns when it expires.
    pub fn remember(&self, caller: Caller, path: String, entry: Entry, asked: Instant) -> Instant {
        let key = (caller.uid, path.clone());
        let expires = match entry.is_directory {
            true => self.directories.put(key, entry.clone(), asked).1,
            false => {
                self.directories.remove(&key);
                asked
            }
        };
        if caller.thread != 0 {
            self.entries.put((caller, path), entry, asked);
        }
        expires
    }

    fn forget(&self, caller: Caller, path: &str) {
        self.entries.remove(&(caller, path.into()));
        self.directories.remove(&(caller.uid, path.into()));
    }

    async fn entry(&self, caller: Caller, path: &str) -> Result<(Entry, Instant), Errno> {
        let asked = Instant::now();
        if let Some((entry, expires)) = self.entries.get(&(caller, path.into())) {
            let expires = if entry.is_directory { expires } else { asked };
            return Ok((entry, expires));
        }
        let found = self.client(caller).stat(if path.is_empty() { "/" } else { path }).await;
        let entry = found.map_err(|error| {
            self.forget(caller, path);
            errno(path, &error)
        })?;
        Ok((entry.clone(), self.remember(caller, path.into(), entry, asked)))
    }
}

/// What a number cannot say goes to the log.
pub fn errno(path: &str, error: &Error) -> Errno {
    let unusual = match error.code() {
        Some(Code::NotFound | Code::InvalidPath) => return Errno::ENOENT,
        Some(Code::PermissionDenied) => return Errno::EACCES,
        Some(Code::IsDirectory) => return Errno::EISDIR,
        Some(Code::NotDirectory) => return Errno::ENOTDIR,
        Some(Code::Unauthenticated) => Errno::EACCES,
        Some(Code::FileChanged) => Errno::ESTALE,
        Some(Code::BeingWritten) => Errno::EBUSY,
        Some(Code::Unsupported) => Errno::EOPNOTSUPP,
        Some(Code::LimitExceeded) => Errno::ENFILE,
        _ => Errno::EIO,
    };
    tracing::warn!("{path:?}: {:?}", error.to_string());
    unusual
}
