//! FUSE requests in, replies out. No thread waits for the server, so a slow call holds up no other.
//!
//! The kernel checks no permissions here, and shares its caches between users. Its cached pages
//! are safe, since they take an open file. It keeps no attributes, and the names of directories only
//! on a mount that has one user.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Waker};
use std::time::{Duration, Instant, UNIX_EPOCH};

use fuser::{
    AccessFlags, Errno, FileAttr, FileHandle, Filesystem, FopenFlags, Generation, INodeNo,
    InitFlags, KernelConfig, LockOwner, OpenFlags, ReplyAttr, ReplyData, ReplyDirectory,
    ReplyEmpty, ReplyEntry, ReplyOpen, ReplyStatfs, Request, RequestId,
};
use parking_lot::Mutex;
use ringcache_client::Entry;
use tokio::runtime::Handle;

use crate::directory::{Directory, kind_of};
use crate::inodes::shown_number;
use crate::interrupts::Interrupts;
use crate::namespace::{Attributes, Caller, DF_TIMEOUT, Namespace, errno};
use crate::reader::{Buffers, Reader};

/// What programs that ask take as the size to read in.
const BEST_READ_BYTES: u32 = 1 << 20;
/// Reads ahead that the kernel may have in flight, over all files.
const MAX_BACKGROUND: u16 = 256;
const BLOCK_BYTES: u32 = 4096;
/// As in HDFS and most file systems. A longer name that a bucket has is served all the same.
const MAX_NAME_BYTES: u32 = 255;

pub struct FuseAdapter {
    state: Arc<State>,
    runtime: Handle,
}

struct State {
    namespace: Namespace,
    shared: bool,
    caching: FopenFlags,
    buffers: Buffers,
    interrupts: Interrupts,
    files: Handles<Reader>,
    directories: Handles<tokio::sync::Mutex<Directory>>,
}

impl FuseAdapter {
    pub fn new(namespace: Namespace, shared: bool, page_cache: bool) -> Self {
        let caching =
            if page_cache { FopenFlags::FOPEN_KEEP_CACHE } else { FopenFlags::FOPEN_DIRECT_IO };
        let (files, directories) = (Handles::new(), Handles::new());
        let state = Arc::new(State {
            namespace,
            shared,
            caching,
            buffers: Buffers::default(),
            interrupts: Interrupts::default(),
            files,
            directories,
        });
        Self { state, runtime: Handle::current() }
    }

    /// Starts on this thread, since much can be answered without a wait.
    fn run<Work>(&self, request: &Request, work: impl FnOnce(Arc<State>, Caller, RequestId) -> Work)
    where
        Work: Future<Output = ()> + Send + 'static,
    {
        // Only a mount with mapped ids, which this is not, has requests without one.
        let caller = Caller { uid: request.uid().unwrap_or(u32::MAX), thread: request.pid() };
        let (mut work, _inside) = (
            Box::pin(work(self.state.clone(), caller, request.request_id())),
            self.runtime.enter(),
        );
        if work.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            self.runtime.spawn(work);
        }
    }
}

impl Filesystem for FuseAdapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        // Both are for speed alone.
        let _ = config.add_capabilities(InitFlags::FUSE_PARALLEL_DIROPS);
        let _ = config.set_max_background(MAX_BACKGROUND);
        // Before Linux 6.6, a file that goes around the page cache has only private mappings.
        let _ = config.add_capabilities(InitFlags::FUSE_DIRECT_IO_ALLOW_MMAP);
        Ok(())
    }

    fn interrupt(&self, _: &Request, request: RequestId) -> Result<(), Errno> {
        self.state.interrupts.interrupt(request)
    }

    /// The origin has no size, so it gives the cache's. With no blocks, `df` would leave it out.
    fn statfs(&self, request: &Request, _: INodeNo, reply: ReplyStatfs) {
        self.run(request, async move |state, caller, _| {
            let client = state.namespace.client(caller);
            let status = tokio::time::timeout(DF_TIMEOUT, client.status()).await;
            let disks = status.into_iter().flatten().flat_map(|status| status.disks);
            let (all, used) =
                disks.fold((0, 0), |sum, it| (sum.0 + it.capacity_bytes, sum.1 + it.used_bytes));
            let [all, free] = [all, all.saturating_sub(used)].map(|it| it / u64::from(BLOCK_BYTES));
            reply.statfs(
                all.max(1),
                free,
                free,
                0,
                0,
                BEST_READ_BYTES,
                MAX_NAME_BYTES,
                BLOCK_BYTES,
            );
        });
    }

    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let Some(name) = name.to_str().map(str::to_owned) else {
            return reply.error(Errno::ENOENT);
        };
        self.run(request, async move |state, caller, id| {
            match state.interrupts.allow(id, state.namespace.look_up(caller, parent, &name)).await {
                Ok(Attributes { number, entry, expires }) => {
                    let left = expires.saturating_duration_since(Instant::now());
                    let name_timeout = if state.shared { Duration::ZERO } else { left };
                    let attributes = state.attributes(number, &entry);
                    reply.entry_with_ttls(
                        &Duration::ZERO,
                        &name_timeout,
                        &attributes,
                        Generation(0),
                    );
                }
                Err(Errno::ENOENT) if name.len() > MAX_NAME_BYTES as usize => {
                    reply.error(Errno::ENAMETOOLONG);
                }
                Err(errno) => reply.error(errno),
            }
        });
    }

    fn forget(&self, _: &Request, number: INodeNo, lookups: u64) {
        self.state.namespace.inodes.lock().forget(number, lookups);
    }

    fn getattr(&self, request: &Request, number: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.run(request, async move |state, caller, id| {
            match state.interrupts.allow(id, state.describe(caller, number)).await {
                Ok(attributes) => reply.attr(&Duration::ZERO, &attributes),
                Err(errno) => reply.error(errno),
            }
        });
    }

    fn access(&self, request: &Request, number: INodeNo, mask: AccessFlags, reply: ReplyEmpty) {
        self.run(request, async move |state, caller, id| {
            match state.interrupts.allow(id, state.check_access(caller, number, mask)).await {
                Ok(()) => reply.ok(),
                Err(errno) => reply.error(errno),
            }
        });
    }

    /// The mount is read-only, so the kernel has refused any open for writing.
    fn open(&self, request: &Request, number: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        self.run(request, async move |state, caller, id| {
            match state.interrupts.allow(id, state.namespace.open(caller, number)).await {
                Ok(file) => {
                    let handle = state.files.insert(Reader::new(file, state.buffers.clone()));
                    let mut flags = state.caching | FopenFlags::FOPEN_NOFLUSH;
                    if !state.namespace.inodes.lock().may_keep_pages(number) {
                        flags.remove(FopenFlags::FOPEN_KEEP_CACHE);
                    }
                    reply.opened(handle, flags);
                }
                Err(errno) => reply.error(errno),
            }
        });
    }

    fn read(
        &self,
        request: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        length: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let Some(reader) = self.state.files.get(handle) else { return reply.error(Errno::EBADF) };
        self.run(request, async move |state, _, id| {
            match state.interrupts.allow(id, reader.read(offset, length)).await {
                Ok(bytes) => reply.data_vectored(&bytes.parts()),
                Err(errno) => reply.error(errno),
            }
        });
    }

    fn release(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.state.files.remove(handle);
        reply.ok();
    }

    fn opendir(&self, request: &Request, number: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        self.run(request, async move |state, caller, id| {
            match state
                .interrupts
                .allow(id, Directory::open(&state.namespace, caller, number))
                .await
            {
                Ok(it) => reply.opened(state.directories.insert(it.into()), FopenFlags::empty()),
                Err(errno) => reply.error(errno),
            }
        });
    }

    fn readdir(
        &self,
        request: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        mut reply: ReplyDirectory,
    ) {
        let Some(directory) = self.state.directories.get(handle) else {
            return reply.error(Errno::EBADF);
        };
        self.run(request, async move |state, _, id| {
            let read =
                async { directory.lock().await.read(&state.namespace, offset, &mut reply).await };
            match state.interrupts.allow(id, read).await {
                Ok(()) => reply.ok(),
                Err(errno) => reply.error(errno),
            }
        });
    }

    fn releasedir(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        reply: ReplyEmpty,
    ) {
        self.state.directories.remove(handle);
        reply.ok();
    }
}

impl State {
    async fn describe(&self, caller: Caller, number: INodeNo) -> Result<FileAttr, Errno> {
        let entry = self.namespace.describe(caller, number).await?;
        let shown = match entry.is_directory {
            true => number,
            false => shown_number(&self.namespace.inode(number)?.path),
        };
        Ok(self.attributes(shown, &entry))
    }

    fn attributes(&self, number: INodeNo, entry: &Entry) -> FileAttr {
        let (uid, gid) = self.namespace.accounts.ids_of(&entry.owner, &entry.group);
        let since = entry.modified_ms.cast_signed();
        let distance = Duration::from_millis(since.unsigned_abs());
        let modified = if since < 0 { UNIX_EPOCH - distance } else { UNIX_EPOCH + distance };
        FileAttr {
            ino: number,
            size: entry.length,
            blocks: entry.length.div_ceil(512),
            atime: modified,
            mtime: modified,
            ctime: modified,
            crtime: modified,
            kind: kind_of(entry),
            perm: entry.mode,
            // For a directory this means "not counted", and keeps `find` from relying on it.
            nlink: 1,
            uid,
            gid,
            rdev: 0,
            blksize: BEST_READ_BYTES,
            flags: 0,
        }
    }

    /// Only the origin knows its ACLs and groups, so reading is tried.
    async fn check_access(
        &self,
        caller: Caller,
        number: INodeNo,
        mask: AccessFlags,
    ) -> Result<(), Errno> {
        let inode = self.namespace.inode(number)?;
        let is_plain_file = !inode.entry.is_directory && inode.entry.mode & 0o111 == 0;
        if mask.contains(AccessFlags::W_OK) {
            Err(Errno::EROFS)
        } else if mask.contains(AccessFlags::X_OK) && is_plain_file {
            Err(Errno::EACCES)
        } else if !mask.contains(AccessFlags::R_OK) {
            Ok(())
        } else if inode.entry.is_directory {
            Directory::open(&self.namespace, caller, number).await.map(drop)
        } else {
            let opened = self.namespace.client(caller).open(&inode.path).await;
            opened.map(drop).map_err(|error| errno(&inode.path, &error))
        }
    }
}

struct Handles<T> {
    open: Mutex<HashMap<FileHandle, Arc<T>>>,
    last: AtomicU64,
}

impl<T> Handles<T> {
    fn new() -> Self {
        Self { open: Mutex::default(), last: AtomicU64::new(0) }
    }

    fn insert(&self, opened: T) -> FileHandle {
        let handle = FileHandle(self.last.fetch_add(1, Relaxed) + 1);
        self.open.lock().insert(handle, Arc::new(opened));
        handle
    }

    fn get(&self, handle: FileHandle) -> Option<Arc<T>> {
        self.open.lock().get(&handle).cloned()
    }

    fn remove(&self, handle: FileHandle) {
        self.open.lock().remove(&handle);
    }
}
