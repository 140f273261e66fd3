//! `ringcache mount`, through the kernel.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Seek};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ringcache_testkit::{FileOptions, Hdfs, Mounted, S3, Server, random_bytes};
use rustix::fs::{Dir, Mode, OFlags};

use super::with_s3;
use crate::site::{MIB, Site, assert_same, ringcache};

/// So that no test passes because a name was forgotten.
const REMEMBERING: &[&str] = &["--entry-timeout", "1h"];

#[test]
fn the_usual_tools_see_what_the_origin_has() {
    let site = Site::new();
    for length in [0, 1, 4097, MIB - 1, MIB, MIB + 1, 20 * MIB + 7] {
        site.file(&format!("/sizes/{length}"), length);
    }
    for name in ["a b+c%20&#?", "語é", "new\nline", "-dash", ".dot", "c:/d", &"n".repeat(255)] {
        site.file(&format!("/names/{name}"), 100);
    }
    fs::create_dir(site.local("/empty")).unwrap();
    fs::set_permissions(site.local("/sizes/1"), PermissionsExt::from_mode(0o751)).unwrap();
    let server = site.serve().start();
    let Some(mounted) = Mounted::new(&server, &[]) else { return };
    let origin = site.origin().display().to_string();
    mounted.shell("root", &format!("diff -r . '{origin}'")).bytes();
    for script in [
        "find . -type f -exec stat -c '%n %s %Y %a %u %g' {} + -o -printf '%p %m\n' | sort",
        "tar --sort=name -cf - . | cksum",
        "tail -c 1048580 sizes/20971527 | cksum",
    ] {
        let expected = mounted.shell("root", &format!("cd '{origin}' && {script}")).text();
        assert_eq!(mounted.shell("root", script).text(), expected, "{script}");
    }
    let fetched = server.origin_bytes();
    assert_eq!(server.cat("/sizes/20971527").len(), 20 * MIB + 7);
    assert_eq!(server.origin_bytes(), fetched, "the mount has cached it for the protocol");
    for script in ["echo > sizes/1", "touch new", "rm sizes/1", "mkdir new", "chmod 777 empty"] {
        assert!(mounted.shell("root", script).stderr.contains("Read-only file system"), "{script}");
    }

    let numbers = |mounted: &Mounted| {
        let script = "ls -1iR . > /dev/null; find . -exec stat -c %i {} + | sort | uniq";
        mounted.shell("root", script).text()
    };
    let again = Mounted::new(&server, &["--allow-other=false"]).unwrap();
    assert_eq!(numbers(&again), numbers(&mounted));
    assert_eq!(numbers(&again).lines().count(), 19);
    let subtree = Mounted::new(&server, &["--path", &format!("file://{origin}/sizes/")]).unwrap();
    assert_eq!(fs::read(subtree.path("4097")).unwrap().len(), 4097);
}

#[test]
fn a_large_directory_is_listed_whole_from_any_place_in_it() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let names: Vec<_> = (0..2500).map(|number| format!("part-{number:05}")).collect();
    hdfs.create_empty("/d", &names);
    let server = site.serve_hdfs(&hdfs).start();
    let Some(mounted) = Mounted::new(&server, REMEMBERING) else { return };
    assert_eq!(mounted.shell("root", "ls -l d | wc -l").text(), "2501\n");
    assert!(server.metric("ringcache_origin_calls_total") < 20, "the listing answers lookups");

    let opened = rustix::fs::open(mounted.path("d"), OFlags::DIRECTORY, Mode::empty()).unwrap();
    let mut directory = Dir::new(opened).unwrap();
    let rows: Vec<_> = directory.by_ref().map(Result::unwrap).collect();
    assert!(rows[2..].iter().map(|row| row.file_name().to_str().unwrap()).eq(&names));
    for index in [0, 1, 1700, 3, 2400] {
        let path = mounted.path("d").join(rows[index].file_name().to_str().unwrap());
        assert_eq!(rows[index].ino(), fs::metadata(path).unwrap().ino());
        directory.seek(rows[index].offset()).unwrap();
        assert_eq!(directory.read().unwrap().unwrap().file_name(), rows[index + 1].file_name());
    }
}

#[test]
fn a_change_shows_at_the_next_open_and_never_in_a_file_that_is_open() {
    let site = Site::new();
    let server = site.serve().start();
    for (number, sharing) in ["--allow-other=true", "--allow-other=false"].into_iter().enumerate() {
        let Some(mounted) = Mounted::new(&server, &[REMEMBERING, &[sharing]].concat()) else {
            return;
        };
        let name = format!("/{number}");
        let (path, local) = (mounted.path(&name), site.local(&name));
        let mut content = site.file(&name, 2 * MIB);
        let modified = fs::metadata(&local).unwrap().modified().unwrap();
        // The same size and time, then longer, then shorter.
        for (seed, length) in [(1, 2 * MIB), (2, 2 * MIB), (3, 3 * MIB), (4, 5)] {
            let (mut old, mut seen) = (File::open(&path).unwrap(), Vec::new());
            assert_same(&fs::read(&path).unwrap(), &content);
            let newer = random_bytes(seed, length);
            site.write(&name, &newer);
            File::options().write(true).open(&local).unwrap().set_modified(modified).unwrap();
            assert_same(&fs::read(&path).unwrap(), &newer);
            assert_eq!(fs::metadata(&path).unwrap().len(), length as u64);
            old.rewind().and_then(|()| old.read_to_end(&mut seen)).unwrap();
            assert_same(&seen, &std::mem::replace(&mut content, newer));
        }
        fs::remove_file(&local).unwrap();
        assert_eq!(File::open(&path).unwrap_err().kind(), ErrorKind::NotFound);
        site.file(&format!("{name}/inside"), 1);
        assert_eq!(fs::read(path.join("inside")).unwrap().len(), 1);
    }
}

#[test]
fn a_file_that_is_replaced_again_and_again_always_opens_as_one_of_its_versions() {
    let site = Site::new();
    let replace = |round: usize| {
        site.write("/next", &vec![round as u8; 1 + round % 256]);
        fs::rename(site.local("/next"), site.local("/f")).unwrap();
    };
    replace(0);
    let server = site.serve().start();
    let Some(mounted) = Mounted::new(&server, REMEMBERING) else { return };
    let done = AtomicBool::new(false);
    let reads = std::thread::scope(|scope| {
        scope.spawn(|| {
            for round in (1..).take_while(|_| !done.load(Relaxed)) {
                replace(round);
                std::thread::sleep(std::time::Duration::from_millis(15));
            }
        });
        let read = |_| {
            let (mut file, mut bytes) = (File::open(mounted.path("f"))?, Vec::new());
            match file.read_to_end(&mut bytes) {
                Err(error) if error.kind() == ErrorKind::StaleNetworkFileHandle => Ok(None),
                other => other.map(|_| Some(bytes)),
            }
        };
        let reads: Vec<_> = (0..40).map(read).collect();
        done.store(true, Relaxed);
        reads
    });
    for bytes in reads.into_iter().filter_map(Result::unwrap) {
        assert_eq!(bytes, vec![bytes[0]; 1 + usize::from(bytes[0])]);
    }
}

#[test]
fn a_renamed_name_is_gone_after_the_entry_timeout() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let owned = FileOptions { owner: Some("daemon"), mode: Some(0o640), ..Default::default() };
    hdfs.write_with("/old/f", b"moved", owned);
    hdfs.set_times("/old/f", 1_234_567_890_123);
    let server = site.serve_hdfs(&hdfs).start();
    let flags = ["--allow-other=false", "--entry-timeout", "100ms", "--user", "daemon"];
    let Some(mounted) = Mounted::new(&server, &flags) else { return };
    let described = mounted.shell("root", "stat -c '%U %a %s %.3Y' old/f").text();
    assert_eq!(described, "daemon 640 5 1234567890.123\n");
    assert!(!mounted.path("new").exists());
    hdfs.rename("/old", "/new");
    assert_eq!(fs::read(mounted.path("new/f")).unwrap(), b"moved");
    std::thread::sleep(std::time::Duration::from_millis(150));
    assert_eq!(mounted.shell("root", "ls; test ! -e old/f && test ! -e old").text(), "new\n");
}

#[test]
fn what_one_user_has_read_is_denied_to_another_on_the_mount_and_on_s3() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let owned =
        |mode| FileOptions { owner: Some("daemon"), mode: Some(mode), ..Default::default() };
    hdfs.write_with("/b/secret", b"secret", owned(0o600));
    hdfs.write_with("/b/closed/f", b"inside", owned(0o644));
    hdfs.write_with("/b/public", b"public", owned(0o644));
    hdfs.chown("/b/closed", "daemon");
    hdfs.chmod("/b/closed", 0o700);
    let server = with_s3(site.serve_hdfs(&hdfs)).start();
    let Some(mounted) = Mounted::new(&server, REMEMBERING) else { return };
    let allowed = || {
        let script = "test -r b/secret && cat b/secret b/closed/f && ls b/closed";
        assert_eq!(mounted.shell("daemon", script).text(), "secretinsidef\n");
    };
    let denied = || {
        for script in ["cat b/secret", "cat b/closed/f", "stat b/closed/f", "ls b/closed"] {
            let outcome = mounted.shell("nobody", script);
            assert!(outcome.stdout.is_empty() && outcome.stderr.contains("Permission denied"));
        }
        assert_eq!(mounted.shell("nobody", "test -r b/secret || cat b/public").text(), "public");
    };
    allowed();
    denied();
    std::thread::scope(|scope| {
        scope.spawn(|| (0..10).for_each(|_| allowed()));
        (0..4).for_each(|_| denied());
    });
    for path in ["/b/secret", "/b/closed/f", "/b?prefix=closed/"] {
        S3::of(&server).get(path).assert_error(403, "AccessDenied");
    }
    hdfs.chmod("/b/public", 0o600);
    mounted.shell("nobody", "cat b/public").assert_fails(1, &["Permission denied"]);
}

#[test]
fn it_rides_out_a_restart_of_the_server_and_unmounts_on_a_signal() {
    let site = Site::new();
    let content = site.file("/f", 4 * MIB);
    let socket = site.path("socket").display().to_string();
    let serve = site.serve().set("--socket", &socket);
    let mut server = serve.start();
    server.address = format!("unix:{socket}");
    let Some(mut mounted) = Mounted::new(&server, &["--reconnect", "2m"]) else { return };
    let (file, mut bytes) = (File::open(mounted.path("f")).unwrap(), vec![0; MIB]);
    server.kill();
    let _server = std::thread::scope(|scope| {
        let restarted = scope.spawn(|| serve.start());
        file.read_exact_at(&mut bytes, 2 * MIB as u64).unwrap();
        restarted.join().unwrap()
    });
    assert_same(&bytes, &content[2 * MIB..3 * MIB]);
    assert_same(&fs::read(mounted.path("f")).unwrap(), &content);

    mounted.ask_to_stop();
    assert_eq!((mounted.exit_code(), mounted.is_mounted()), (Some(0), false), "{file:?} is open");
    ringcache(&["mount", "/no/such/place"]).assert_fails(2, &["/no/such/place"]);
}

#[test]
fn cp_rsync_and_tar_work_right_after_a_change() {
    let site = Site::new();
    site.file("/d/f", 5000);
    let server = site.serve().start();
    let (origin, copy) = (site.origin().display().to_string(), site.path("copy"));
    let copy = copy.display();
    let changes = [
        "echo more >> d/f",
        "head -c 5005 /dev/urandom > next && touch -d 2001-01-01 next && mv next d/f",
        "echo same | dd of=d/f conv=notrunc status=none && touch -d 2002-02-02 d/f",
        "truncate -s 7 d/f && touch -d 2003-03-03 d",
        "rm d/f && mkdir d/f && echo inside > d/f/g",
        "rm -r d/f && echo again > d/f",
    ];
    // A file is named itself, so that no listing can have refreshed it.
    let copiers = [
        format!("rm -rf '{copy}/f' && cp -a d/f '{copy}'"),
        format!("rsync -a --delete --force d/f '{copy}'"),
        format!(
            "rm -rf '{copy}/f' && tar -C d -cf '{copy}.tar' f && tar -C '{copy}' -xf '{copy}.tar'"
        ),
    ];
    fs::create_dir(site.path("copy")).unwrap();
    for sharing in ["--allow-other=true", "--allow-other=false"] {
        let Some(mounted) = Mounted::new(&server, &[REMEMBERING, &[sharing]].concat()) else {
            return;
        };
        let run = |script: &str| mounted.shell("root", script).text();
        for copier in &copiers {
            run(copier);
            for change in changes {
                run(&format!("ls -l d && cd '{origin}' && {change}"));
                run(copier);
                run(&format!("diff -r '{origin}/d' '{copy}'"));
                let times = |folder: &str| run(&format!("stat -c %Y '{folder}/f'"));
                assert_eq!(times(&copy.to_string()), times(&format!("{origin}/d")), "{copier}");
                assert_eq!(run("stat -c %Y d"), run(&format!("stat -c %Y '{origin}/d'")));
            }
        }
    }
}

#[test]
fn df_lists_the_mount_even_while_its_node_is_away() {
    let site = Site::new();
    let server = site.serve().start();
    let Some(mounted) = Mounted::new(&server, &["--reconnect", "1h"]) else { return };
    let capacity = server.on_disks("capacity_bytes");
    let shown = mounted.shell("root", "df -B1 --output=size . | tail -1").text();
    assert_eq!(shown.trim(), capacity.to_string());
    server.kill();
    let shown = mounted.shell("root", "timeout 60 df --output=source . | tail -1").text();
    assert_eq!(shown, "ringcache\n");
}

#[test]
fn a_signal_ends_a_process_that_waits_for_an_absent_or_frozen_node() {
    let site = Site::new();
    site.file("/d/f", 10);
    std::thread::scope(|scope| {
        for (number, caching) in ["--threads=1", "--no-page-cache"].into_iter().enumerate() {
            let server =
                site.serve().set("--cache", site.cache(&number.to_string(), "64MiB")).start();
            let Some(mounted) = Mounted::new(&server, &["--reconnect", "1h", caching]) else {
                return;
            };
            let open = File::open(mounted.path("d/f")).unwrap();
            scope.spawn(move || {
                let mut frozen = Some(server).inspect(Server::freeze);
                frozen.take_if(|_| number > 0).into_iter().for_each(Server::kill);
                let [file, top] = ["d/f", ""].map(|it| mounted.path(it).display().to_string());
                // A lookup, a listing and a read.
                for waiter in [vec!["cat", &file], vec!["ls", &top], vec!["cat"]] {
                    for (signal, status) in [("INT", 124), ("KILL", 137)] {
                        let mut command = Command::new("timeout");
                        command.args(["--foreground", "-s", signal, "0.2"]).args(&waiter);
                        let ended = command.stdin(open.try_clone().unwrap()).status().unwrap();
                        assert_eq!(ended.code(), Some(status), "{waiter:?}");
                    }
                }
                frozen.inspect(Server::thaw);
            });
        }
    });
}

#[test]
fn a_name_that_is_too_long_says_so() {
    let site = Site::new();
    let server = site.serve().start();
    let Some(mounted) = Mounted::new(&server, &[]) else { return };
    let error = |length| fs::metadata(mounted.path(&"n".repeat(length))).unwrap_err().kind();
    assert_eq!([error(255), error(256)], [ErrorKind::NotFound, ErrorKind::InvalidFilename]);
}
