//! All that can refuse a start, short of writing to the cache disks. `serve` goes on from its
//! result, and `doctor` drops it, so the two cannot disagree.

use std::fs::File;
use std::io::{self, Read};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ringcache_auth::Authenticator;
use ringcache_origin::{Bucket, Origin};
use rustix::fs::{Access, MemfdFlags, access, memfd_create};
use tokio::runtime::{Builder, Runtime};

use crate::background::Background;
use crate::config::Config;
use crate::net::{SocketFile, TcpPort};
use crate::rules::InitialRules;
use crate::shared_memory::SharedMemory;
use crate::upstream::auth_of;
use crate::upstream::l2::L2;
use crate::{Error, config, daemon, membership};

const MAX_ORIGIN_THREADS: usize = 16;
const MAX_BLOCKING_THREADS: usize = 32;
/// Enough of a file to tell what it is.
const STAND_IN_BYTES: u64 = 4 << 10;

pub(crate) struct Prepared {
    pub origins: Vec<Arc<dyn Origin>>,
    pub authenticator: Arc<Authenticator>,
    pub l2: Option<Arc<L2>>,
    pub rules: InitialRules,
    pub rpc_port: TcpPort,
    pub http_port: TcpPort,
    pub s3_port: Option<TcpPort>,
    pub shared_memory: SharedMemory,
}

/// For origins, accepting and HTTP.
pub(crate) fn runtime(config: &Config) -> Result<Runtime, Error> {
    Builder::new_multi_thread()
        .worker_threads(config.engine().cores.clamp(2, MAX_ORIGIN_THREADS))
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        .thread_name("origin")
        .enable_all()
        .build()
        .map_err(Error::system("start a runtime"))
}

/// `connect` makes the origin for each of the configuration's URIs.
pub(crate) fn prepare(
    config: &Config,
    connect: impl Fn(&str) -> Result<Arc<dyn Origin>, ringcache_origin::Error>,
    background: &Background,
) -> Result<Prepared, Error> {
    config::check(config)?;
    daemon::prepare_process();
    let origins: Vec<_> = config.origin.iter().map(|uri| connect(uri)).collect::<Result<_, _>>()?;
    let authenticator = Arc::new(open_authenticator(config, &origins).map_err(Error::Usage)?);
    config.kerberos.log_in(origins.iter().any(|origin| origin.uses_kerberos()))?;
    let l2 = config.l2.as_ref().map(|uri| {
        L2::open(uri, config.l2_deadline, &config.origin_credentials(), background.0.clone())
    });
    let l2 = l2.transpose().map_err(bad_l2)?;
    let rules = InitialRules::load(config, &origins, background)?;
    let rpc_port = TcpPort::bind("--listen", config.listen)?;
    let http_port = TcpPort::bind("--http", config.http)?;
    let s3_port = config.s3.map(|address| TcpPort::bind("--s3", address)).transpose()?;
    // Only tried: a Unix socket listens once it is bound, and clients would meet silence.
    drop(config.socket.as_deref().map(SocketFile::bind).transpose()?);
    let shared_memory = SharedMemory::open(config)?;
    Ok(Prepared { origins, authenticator, l2, rules, rpc_port, http_port, s3_port, shared_memory })
}

/// Fails where `serve` would not start with all its disks, and changes nothing. Otherwise it
/// returns what would keep the node from its cluster. Call it outside any Tokio runtime.
pub fn rehearse(config: &Config) -> Result<Vec<String>, Error> {
    config::check(config)?;
    let (mut trial, mut is_running) = (config.clone(), false);
    for disk in &config.cache {
        is_running |= ringcache_engine::inspect(disk, config.page_size.0 as usize)?.is_in_use;
    }
    let _stand_ins = [
        stand_in("--audit-log", &mut trial.access.audit_log, Access::WRITE_OK)?,
        stand_in("--record-trace", &mut trial.record_trace, Access::WRITE_OK | Access::READ_OK)?,
    ];
    let runtime = runtime(config)?;
    let (context, background) = (runtime.enter(), Background(runtime.handle().clone()));
    if is_running {
        leave_ports_in_use(&mut trial);
    }
    let prepared = prepare(&trial, |uri| config.connect(uri), &background).map(drop);
    let obstacles = prepared.map(|()| runtime.block_on(membership::obstacles(config)));
    drop(context);
    runtime.shutdown_background();
    obstacles
}

/// For a reload: the files and names that only the next start would use. It reads, and no more.
pub(crate) fn check_for_restart(
    config: &Config,
    origins: &[Arc<dyn Origin>],
    has_other_rules: bool,
    background: &Background,
) -> Result<(), Error> {
    config.access.check().into_iter().try_for_each(|it| it.map(drop)).map_err(Error::Usage)?;
    config.own_credentials.credentials().check().map_err(Error::Usage)?;
    if let Some(uri) = &config.l2 {
        Bucket::open(uri, config.l2_deadline, &config.origin_credentials()).map_err(bad_l2)?;
    }
    if has_other_rules {
        let mut untraced = config.clone();
        untraced.record_trace = None;
        InitialRules::load(&untraced, origins, background)?;
    }
    Ok(())
}

fn bad_l2(error: ringcache_origin::Error) -> Error {
    Error::Usage(format!("--l2 {error}"))
}

fn open_authenticator(
    config: &Config,
    origins: &[Arc<dyn Origin>],
) -> Result<Authenticator, String> {
    config.own_credentials.credentials().check()?;
    let auth: Vec<_> = origins.iter().map(|origin| auth_of(&**origin)).collect();
    let authenticator = Authenticator::open(&config.access, &auth)?;
    if authenticator.authenticates() {
        origins.iter().for_each(|origin| origin.refuse_links());
    }
    Ok(authenticator)
}

/// The node that holds the volumes gives up its ports before the next one starts.
fn leave_ports_in_use(config: &mut Config) {
    let is_in_use = |error: Error| matches!(error, Error::Listen { cause, .. } if cause.kind() == io::ErrorKind::AddrInUse);
    let ports = [&mut config.listen, &mut config.http].into_iter().chain(&mut config.s3);
    ports.for_each(|address: &mut SocketAddr| {
        if TcpPort::bind("", *address).is_err_and(is_in_use) {
            address.set_port(0);
        }
    });
    config.socket.take_if(|path| SocketFile::bind(path).is_err_and(is_in_use));
}

/// If the file could be opened or made, puts a copy of its start, in memory, in its place.
fn stand_in(flag: &str, path: &mut Option<PathBuf>, needs: Access) -> Result<Option<File>, Error> {
    let Some(path) = path else { return Ok(None) };
    let copy = |path: &Path| {
        let mut copy = File::from(memfd_create("stand-in", MemfdFlags::CLOEXEC)?);
        match path.metadata() {
            Ok(found) if found.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
            Ok(found) => {
                access(path, needs)?;
                if found.is_file() && needs.contains(Access::READ_OK) {
                    io::copy(&mut File::open(path)?.take(STAND_IN_BYTES), &mut copy)?;
                }
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let parent = std::path::absolute(path)?.with_file_name("");
                access(parent, Access::WRITE_OK | Access::EXEC_OK)?;
            }
            Err(error) => return Err(error),
        }
        io::Result::Ok(copy)
    };
    let copy = copy(path).map_err(|error| Error::Usage(format!("{flag} {path:?}: {error}")))?;
    *path = format!("/proc/self/fd/{}", copy.as_raw_fd()).into();
    Ok(Some(copy))
}
