//! Machines that lack something.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use ringcache_testkit::faults::{Mount, TestDisk, is_root, skip, without_io_uring};
use ringcache_testkit::{MappedWriter, Outcome, Serve, Server, command, random_bytes};

use super::{CHECKSUM_FAILURES, PAGE, assert_logged, fetched_for, small, with_on_disk};
use crate::site::{PROGRAM, Site, assert_same};

const LENGTH: usize = 9 * PAGE + 513;

/// Reads `/f` from disk, in unaligned ranges and whole.
fn served_from_disk(serve: &Serve, content: &[u8]) -> Server {
    let server = with_on_disk(serve, "/f");
    for (start, length) in [(1, 1), (PAGE - 100, 612), (3 * PAGE + 511, 4097), (LENGTH - 3, 3)] {
        let range = server.cat_range("/f", start as u64, length as u64);
        assert_same(&range, &content[start..start + length]);
    }
    fetched_for(&server, "/f", content);
    assert_eq!((server.origin_bytes(), server.metric(CHECKSUM_FAILURES)), (0, 0));
    assert_eq!(server.metric("ringcache_disk_errors_total"), 0);
    server
}

#[test]
fn without_io_uring_a_thread_pool_stands_in_and_the_server_says_so() {
    let site = Site::new();
    let content = site.file("/f", LENGTH);
    without_io_uring(|| {
        small(&site).set("--io", "uring").refusal().assert_fails(1, &["io_uring", "not permitted"]);
        let server = served_from_disk(&small(&site), &content);
        assert_logged(&server, "io_uring is NOT AVAILABLE");
        assert_eq!(server.status()["io"], "pread");
        assert_eq!(server.metric("ringcache_io_uring"), 0);
    });
}

#[test]
fn a_core_whose_ring_is_refused_later_falls_back_too() {
    // As RLIMIT_MEMLOCK does on the kernels that charge for rings.
    const FEW_RINGS: &str = r#"
        #include <dlfcn.h>
        #include <errno.h>
        #include <sys/syscall.h>
        long syscall(long call, long a, long b, long c, long d, long e, long f) {
            static _Atomic int left = 3;
            long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
            if (call != SYS_io_uring_setup || left-- > 0) return real(call, a, b, c, d, e, f);
            errno = ENOMEM;
            return -1;
        }"#;
    let site = Site::new();
    let (source, library) = (site.path("rings.c"), site.path("rings.so"));
    fs::write(&source, FEW_RINGS).unwrap();
    let flags = ["-D_GNU_SOURCE", "-shared", "-fPIC", "-o"];
    Outcome::of(command("cc").args(flags).arg(&library).arg(&source)).bytes();
    let serve = small(&site).set("--cores", 4).env("LD_PRELOAD", &library);
    let server = served_from_disk(&serve, &site.file("/f", LENGTH));
    assert_eq!(server.status()["io"], "pread");
}

#[test]
fn without_o_direct_the_page_cache_stands_in_and_the_server_says_so() {
    let (site, Some(ramfs)) = (Site::new(), Mount::ramfs()) else { return };
    let serve = small(&site).set("--cache", ramfs.cache("32MiB"));
    let server = served_from_disk(&serve, &site.file("/f", LENGTH));
    assert_logged(&server, "does not support O_DIRECT");
    assert!(server.run(&["status"]).text().contains("without O_DIRECT"));
}

#[test]
fn sectors_of_4_kib_take_direct_io() {
    let (site, Some(disk)) = (Site::new(), TestDisk::new(48 << 20, 4096)) else { return };
    // No multiple of any sector size.
    let serve = small(&site).set("--cache", disk.mount.cache("34000001"));
    let server = served_from_disk(&serve, &site.file("/f", LENGTH));
    assert_eq!(server.status()["disks"][0]["direct_io"], true);
    server.run(&["purge", "/f"]).bytes();
}

#[test]
fn an_ordinary_user_with_8_mib_of_locked_memory_runs_64_cores() {
    // The build directory may be closed to other users.
    let home = tempfile::tempdir().unwrap();
    let (program, origin) = (home.path().join("ringcache"), home.path().join("origin"));
    Outcome::of(command("install").arg(PROGRAM).arg(&program)).bytes();
    fs::create_dir(&origin).unwrap();
    let content = random_bytes(1, LENGTH);
    fs::write(origin.join("f"), &content).unwrap();
    for path in [home.path(), &origin, &origin.join("f")] {
        fs::set_permissions(path, Permissions::from_mode(0o777)).unwrap();
    }
    let mut launcher = vec!["prlimit", "--memlock=8388608:"];
    if is_root() {
        launcher.extend(["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]);
    }
    let serve = Serve::new(program)
        .through(&launcher)
        .set("--origin", origin.display())
        .set("--cache", format!("{}/cache:32MiB", home.path().display()))
        .set("--page-size", "128KiB")
        .set("--cores", 64);
    let server = served_from_disk(&serve, &content);
    let process = fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    assert!(process.contains("CapEff:\t0000000000000000"), "{process}");
    assert_eq!(server.status()["io"], small(&Site::new()).start().status()["io"]);
}

#[test]
fn without_leases_a_mapped_write_is_still_seen_and_a_closed_file_is_cached() {
    if !is_root() {
        return skip("only root can give a file to another user");
    }
    let site = Site::new();
    site.write("/f", b"old");
    std::os::unix::fs::chown(site.local("/f"), Some(65534), None).unwrap();
    let server = site.serve().through(&["setpriv", "--bounding-set=-lease"]).start();
    let mut writer = MappedWriter::start(&site.local("/f"));
    for word in ["one", "two", "new"] {
        writer.store(word);
        assert_eq!(server.cat("/f"), word.as_bytes());
    }
    writer.close();
    assert_eq!(fetched_for(&server, "/f", b"new"), 0);
}
