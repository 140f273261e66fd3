//! The kernel, and what it lets this process have.

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;
use std::path::Path;

use ringcache_engine::IoMode;
use ringcache_protocol::sharing::WINDOW_BYTES;
use ringcache_server::check_shared_memory;
use ringcache_server::config::{Config, host_memory, memory_limit};
use rustix::process::{Resource, getrlimit};

use super::finding::{Check, Finding};
use crate::output::size;

const HUGE_PAGES: &str = "/sys/kernel/mm/transparent_hugepage/enabled";
/// Beside clients: origins' connections, volumes, rings and the HTTP port's.
const OTHER_FILES: u64 = 1024;
/// What a node may take beyond its buffers, not counting the index.
const OTHER_MEMORY_BYTES: u64 = 100 << 20;

pub fn io_uring(wanted: Option<IoMode>) -> Finding {
    let check = Check("io_uring");
    if wanted == Some(IoMode::Pread) {
        return check.skip("--io pread does without it");
    }
    let kernel = setting("/proc/sys/kernel/osrelease").unwrap_or("of an unknown version".into());
    let Err(cause) = IoMode::Uring.probe() else {
        return check.ok(format!("available on Linux {kernel}"));
    };
    let fix = match setting("/proc/sys/kernel/io_uring_disabled").as_deref() {
        Some("1" | "2") => {
            "Run `sysctl -w kernel.io_uring_disabled=0`, and keep it in /etc/sysctl.d."
        }
        _ => {
            "Use Linux 5.6 or later. In a container, allow io_uring_setup, io_uring_enter and \
             io_uring_register in its seccomp profile."
        }
    };
    let detail = format!("not available on Linux {kernel}: {cause}");
    match wanted {
        Some(_) => check.fail(format!("{detail}, and --io uring demands it"), fix),
        None => check.warn(format!("{detail}. A slower thread pool would stand in"), fix),
    }
}

pub fn huge_pages() -> Finding {
    let check = Check("huge pages");
    let choices = setting(HUGE_PAGES).unwrap_or_default();
    match choices.split(['[', ']']).nth(1) {
        Some(mode @ ("always" | "madvise")) => check.ok(format!("transparent, in mode {mode}")),
        Some(_) => check.warn(
            "switched off, so large reads are slower",
            format!("Write madvise to {HUGE_PAGES}. It affects only programs that ask for them."),
        ),
        None => check.warn(
            "the kernel shows none, so large reads may be slower",
            "Use a kernel with CONFIG_TRANSPARENT_HUGEPAGE.",
        ),
    }
}

pub fn shared_memory(config: &Config) -> Finding {
    let (check, directory) = (Check("shared memory"), &config.shared_memory);
    let needed = WINDOW_BYTES as u64 + if config.share_arena { config.memory_bytes() } else { 0 };
    // A node that runs has taken its part, so the size counts and not what is free.
    let room = rustix::fs::statvfs(directory).map_or(0, |it| it.f_blocks * it.f_frsize);
    let usable = check_shared_memory(directory).and_then(|()| match room >= needed {
        true => Ok(()),
        false => Err(format!("{directory:?} holds only {}", size(room))),
    });
    let fix = "Give --shared-memory a large enough tmpfs, at a path where clients see it too.";
    match usable {
        Ok(()) => check.ok(format!(
            "clients that see {directory:?} read through it, and others through sockets"
        )),
        Err(problem) if config.share_arena => {
            check.fail(format!("{problem}, and --share-arena needs it"), fix)
        }
        Err(problem) if directory == Path::new("off") => check.skip(&problem),
        Err(problem) => {
            check.warn(format!("{problem}, so all clients would read through sockets"), fix)
        }
    }
}

/// A node raises its own soft limit, so only the hard one counts.
pub fn open_files(connections: u64) -> Finding {
    let (check, needed) = (Check("open files"), connections + OTHER_FILES);
    match getrlimit(Resource::Nofile).maximum {
        Some(limit) if limit < needed => check.warn(
            format!("the limit is {limit}, and {connections} clients need about {needed}"),
            "Raise the hard limit (`ulimit -Hn`, or LimitNOFILE= in a unit), or lower \
             --max-connections.",
        ),
        _ => check.ok(format!("the limit allows for {connections} clients")),
    }
}

pub fn memory(buffer_bytes: u64) -> Finding {
    let (check, needed) = (Check("memory"), buffer_bytes + OTHER_MEMORY_BYTES);
    let (Some(limit), Some(available)) = (memory_limit(), host_memory("MemAvailable:")) else {
        return check.skip("/proc/meminfo cannot be read");
    };
    let wants = format!("a node takes about {}, and its index", size(needed));
    if needed > limit {
        let fix = "Lower --memory, or raise the container's or the unit's limit.";
        check.fail(format!("{wants}, but the limit here is {}", size(limit)), fix)
    } else if needed > available {
        let fix = "Lower --memory, unless it is a running node that holds it.";
        check.warn(format!("{wants}, but only {} is available", size(available)), fix)
    } else {
        check.ok(format!("{wants}; {} is available", size(available.min(limit))))
    }
}

pub fn ports(config: &Config) -> impl Iterator<Item = Finding> {
    let check = Check("port");
    let always = [("--listen", config.listen), ("--http", config.http)];
    always.into_iter().chain(config.s3.map(|address| ("--s3", address))).map(
        move |(flag, address)| match TcpListener::bind(address) {
            Ok(_) => check.ok(format!("{address} is free for {flag}")),
            Err(error) if error.kind() == ErrorKind::AddrInUse => check.warn(
                format!("{address} is in use"),
                format!("Choose another {flag}, unless it is this node that runs there."),
            ),
            Err(error) => check.fail(
                format!("cannot listen on {address}: {error}"),
                format!("Give {flag} one of this host's addresses, and a port above 1023."),
            ),
        },
    )
}

fn setting(path: impl AsRef<Path>) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().into())
}
