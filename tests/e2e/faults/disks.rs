//! Disks that are full, fail, hang or crawl.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::symlink;

use ringcache_testkit::faults::TestDisk;
use ringcache_testkit::{Serve, Server, wait_for};
use rustix::fs::{FallocateFlags, fallocate};

use super::{
    CHECKSUM_FAILURES, PAGE, assert_logged, fetched_for, pages_on, small, volume_in,
    wait_for_health, with_on_disk,
};
use crate::site::{MIB, Site, assert_same};

fn site_with_disk() -> Option<(Site, TestDisk, Serve)> {
    let (site, disk) = (Site::new(), TestDisk::new(48 << 20, 512)?);
    let serve = small(&site).set("--cache", disk.mount.cache("32MiB"));
    Some((site, disk, serve))
}

#[track_caller]
fn assert_shown_offline(server: &Server, disk: &TestDisk, cause: &str) {
    let directory = disk.mount.path().join("cache");
    let of_disk = |name| server.metric(&format!("ringcache_{name}{{disk={directory:?}}}"));
    assert_eq!(of_disk("disk_healthy"), 0);
    assert!(of_disk("disk_errors_total") > 0);
    let status = server.run(&["status"]).text();
    assert!(status.contains("OUT: ") && status.contains(cause), "{status}");
    assert_logged(server, &format!("cache disk {directory:?} is offline"));
    assert_eq!(server.get("/ready").0, 200);
}

#[test]
fn a_full_disk_changes_nothing_for_a_preallocated_volume() {
    let Some((site, disk, serve)) = site_with_disk() else { return };
    let content = site.file("/f", 12 * MIB);
    serve.start().stop();
    disk.fill();
    let server = with_on_disk(&serve, "/f");
    assert_eq!(fetched_for(&server, "/f", &content), 0);
    assert_eq!(server.metric("ringcache_disk_errors_total"), 0);
}

#[test]
fn writes_that_find_no_space_cost_only_caching() {
    let Some((site, disk, serve)) = site_with_disk() else { return };
    let (during, after) = (site.file("/during", 12 * MIB), site.file("/after", MIB));
    let server = serve.start();
    // As on a thin or copy-on-write file system, where preallocation promises nothing.
    let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    fallocate(volume_in(&disk.mount.path().join("cache")), punch, 128 << 10, 30 << 20).unwrap();
    let filler = disk.fill();
    assert_same(&server.cat("/during"), &during);
    wait_for("the disk to go offline", || server.log().contains("No space left").then_some(()));
    assert_same(&server.cat("/during"), &during);

    fs::remove_file(filler).unwrap();
    wait_for("a warm to work", || (server.run(&["warm", "/after"]).code == Some(0)).then_some(()));
    server.kill();
    let server = serve.start();
    assert_eq!(fetched_for(&server, "/after", &after), 0);
    assert_same(&server.cat("/during"), &during);
}

#[test]
fn a_disk_with_eio_goes_offline_and_comes_back_while_another_keeps_its_pages() {
    let Some((site, disk, serve)) = site_with_disk() else { return };
    let content = site.file("/f", 12 * MIB);
    let (idle, purged) = (site.file("/idle", 4 * MIB), site.file("/purged", 4 * MIB));
    let serve = serve.also("--cache", site.cache("sound", "32MiB"));
    let server = serve.start();
    server.warm("/f");
    let on_sound = pages_on(&server, 1);
    server.stop();
    let server = with_on_disk(&serve, "/");

    disk.while_failing(|| {
        assert_eq!(fetched_for(&server, "/f", &content), content.len() - on_sound * PAGE);
        assert_shown_offline(&server, &disk, "Input/output error");
        assert_eq!(server.status()["disks"][1]["healthy"], true);
        server.run(&["purge", "/purged"]).bytes();
    });
    wait_for_health(&server, 0, true);
    assert_logged(&server, "is back");
    assert_eq!(server.metric("ringcache_disk_healthy"), 2);
    assert_eq!(fetched_for(&server, "/idle", &idle), 0);
    server.kill();
    let server = serve.start();
    assert_eq!(fetched_for(&server, "/purged", &purged), purged.len());
    assert_eq!(server.metric(CHECKSUM_FAILURES), 0);
}

#[test]
fn a_new_drive_under_a_dead_one_s_directory_is_taken_into_service() {
    let Some((site, disk, serve)) = site_with_disk() else { return };
    let (content, place) = (site.file("/f", 12 * MIB), site.path("drive"));
    symlink(disk.mount.path(), &place).unwrap();
    let server = with_on_disk(&serve.set("--cache", site.cache("drive/cache", "32MiB")), "/f");
    disk.while_failing(|| {
        assert_eq!(fetched_for(&server, "/f", &content), content.len());
        wait_for_health(&server, 0, false);
        fs::remove_file(&place).unwrap();
        fs::create_dir_all(place.join("cache")).unwrap();
        wait_for_health(&server, 0, true);
        server.warm("/f");
        assert_eq!(pages_on(&server, 0), content.len() / PAGE);
    });
}

#[test]
fn with_no_disk_left_memory_and_the_origin_serve_also_after_a_restart() {
    let Some((site, disk, serve)) = site_with_disk() else { return };
    let (content, hot) = (site.file("/f", 12 * MIB), site.file("/hot", MIB));
    let assert_serves = |server: &Server| {
        assert_eq!(fetched_for(server, "/f", &content), content.len());
        assert_shown_offline(server, &disk, "");
        assert_eq!(fetched_for(server, "/hot", &hot), hot.len());
        assert_eq!(fetched_for(server, "/hot", &hot), 0);
    };
    let server = with_on_disk(&serve, "/f");
    disk.while_failing(|| {
        assert_serves(&server);
        server.stop();
        let server = serve.start();
        assert_serves(&server);
        server.run(&["warm", "/f"]).assert_fails(1, &["disk"]);
        server.stop();
    });
    assert!(fetched_for(&serve.start(), "/f", &content) < content.len());
}

#[test]
fn a_frozen_file_system_holds_up_no_read_and_no_purge() {
    for io in ["auto", "pread"] {
        let Some((site, disk, serve)) = site_with_disk() else { return };
        let (kept, purged) = (site.file("/t/kept", MIB), site.file("/t/purged", MIB));
        let cold = site.file("/cold", 16 * MIB);
        with_on_disk(&serve, "/t").stop();
        let server = serve.clone().set("--io", io).set("--disk-deadline", "500ms").start();
        wait_for_health(&server, 0, true);

        let frozen = disk.freeze();
        assert_same(&server.cat("/cold"), &cold);
        server.run(&["purge", "/t/purged"]).assert_fails(1, &["restart could bring them back"]);
        assert_shown_offline(&server, &disk, "took longer than");
        assert_eq!(fetched_for(&server, "/t/purged", &purged), purged.len());
        assert_same(&server.cat("/cold"), &cold);
        drop(frozen);

        wait_for_health(&server, 0, true);
        wait_for("a purge", || (server.run(&["purge", "/none"]).code == Some(0)).then_some(()));
        server.kill();
        let server = serve.start();
        assert_eq!(fetched_for(&server, "/t/kept", &kept), 0);
        assert_eq!(fetched_for(&server, "/t/purged", &purged), purged.len());
        assert_same(&server.cat("/cold"), &cold);
        assert_eq!(server.metric(CHECKSUM_FAILURES), 0);
    }
}

#[test]
fn sigterm_on_a_frozen_file_system_stops_all_but_the_hung_writes() {
    let Some((site, disk, serve)) = site_with_disk() else { return };
    let (kept, cold) = (site.file("/kept", MIB), site.file("/cold", MIB));
    with_on_disk(&serve, "/kept").stop();
    let server = serve.clone().set("--disk-deadline", "500ms").start();
    let frozen = disk.freeze();
    assert_same(&server.cat("/cold"), &cold);
    server.ask_to_stop();
    wait_for("the port to close", || TcpStream::connect(&server.address).err());
    wait_for("the last flush to give up", || server.log().contains("is offline").then_some(()));
    // The kernel keeps the threads that are in a write, and with them the process.
    drop(frozen);
    server.stop();
    assert_eq!(fetched_for(&serve.start(), "/kept", &kept), 0);
}

#[test]
fn a_server_starts_without_a_disk_that_hangs() {
    let Some((site, disk, serve)) = site_with_disk() else { return };
    let content = site.file("/f", MIB);
    let server;
    let _frozen = {
        let frozen = disk.freeze();
        server = serve.set("--disk-deadline", "50ms").start();
        frozen
    };
    assert_same(&server.cat("/f"), &content);
    assert_shown_offline(&server, &disk, "no answer");
}

#[test]
fn late_reads_are_answered_by_the_origin_and_their_completions_harm_nothing() {
    let Some((site, disk, serve)) = site_with_disk() else { return };
    let Some(throttle) = disk.throttle() else { return };
    let (slow, hot) = (site.file("/slow", 8 * MIB), site.file("/hot", MIB));
    let churn = site.file("/churn", 16 * MIB);
    with_on_disk(&serve, "/slow").stop();
    let server = serve.clone().set("--disk-deadline", "500ms").start();
    wait_for_health(&server, 0, true);
    throttle.add(server.pid());

    throttle.limit_reads(Some(16 << 10));
    assert_same(&server.cat("/slow"), &slow);
    assert!(server.metric("ringcache_late_disk_reads_total") > 0);
    assert_shown_offline(&server, &disk, "took longer than");
    // Every buffer that is free is used again, and some then hold pages that stay in memory.
    assert_same(&server.cat("/churn"), &churn);
    assert_same(&server.cat("/hot"), &hot);

    throttle.limit_reads(None);
    wait_for_health(&server, 0, true);
    assert_eq!(fetched_for(&server, "/hot", &hot), 0);
    assert_same(&server.cat("/slow"), &slow);
    assert_eq!(server.metric(CHECKSUM_FAILURES), 0);
    server.stop();
    assert_eq!(fetched_for(&serve.start(), "/slow", &slow), 0, "a late page is not a bad one");
}
