//! The cache directories, tried with a file that has no name.

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::MetadataExt;

use ringcache_engine::{DiskConfig, VOLUME_FILE};
use rustix::fs::{Access, OFlags, access, fcntl_setfl, fstatfs, fstatvfs};
use rustix::process::{Resource, getrlimit};

use super::finding::{Check, Finding};
use crate::output::size;

const TMPFS_MAGIC: u64 = 0x0102_1994;

pub fn examine(disks: &[DiskConfig]) -> Vec<Finding> {
    if disks.is_empty() {
        return ["O_DIRECT", "free space"].map(|it| Check(it).skip("no --cache is given")).into();
    }
    let mut promised = HashMap::new();
    let findings = |disk: &DiskConfig| {
        examine_one(disk, &mut promised).unwrap_or_else(|error| {
            let (directory, user) = (&disk.directory, ringcache_client::Options::default().user);
            vec![Check("cache").fail(
                format!("{user} cannot keep a volume in {directory:?}: {error}"),
                format!(
                    "Make it a directory that {user} owns, with all in it, on a writable disk."
                ),
            )]
        })
    };
    disks.iter().flat_map(findings).collect()
}

/// `promised` has what earlier directories will take of each device's free space.
fn examine_one(disk: &DiskConfig, promised: &mut HashMap<u64, u64>) -> io::Result<Vec<Finding>> {
    let directory = &disk.directory;
    let Some(nearest) = &disk.nearest_existing() else {
        let fix = "Mount its disk, or make that directory.";
        return Ok(vec![
            Check("cache").fail(format!("the parent of {directory:?} is missing"), fix),
        ]);
    };
    let probe = tempfile::tempfile_in(nearest)?;
    let volume = directory.join(VOLUME_FILE);
    let existing = volume.metadata().ok();
    if existing.is_some() {
        access(&volume, Access::READ_OK | Access::WRITE_OK)?;
    }

    let (check, fix) = (Check("O_DIRECT"), "Put it on a local SSD with ext4 or XFS.");
    let mut findings = vec![match fcntl_setfl(&probe, OFlags::DIRECT) {
        _ if fstatfs(&probe)?.f_type as u64 == TMPFS_MAGIC => {
            check.warn(format!("{directory:?} is in memory, on a tmpfs"), fix)
        }
        Ok(()) => check.ok(format!("{directory:?} supports it")),
        Err(_) => check.warn(format!("{directory:?} lacks it, so reads cost more"), fix),
    }];

    let (check, space) = (Check("free space"), fstatvfs(&probe)?);
    let others = promised.entry(probe.metadata()?.dev()).or_default();
    let held = existing.as_ref().map_or(0, |volume| volume.blocks() * 512);
    let room = (space.f_bavail * space.f_frsize).saturating_sub(*others) + held;
    let beside = if *others > 0 { ", beside other caches on that disk" } else { "" };
    let detail = format!("{directory:?} has {} for its {}{beside}", size(room), size(disk.bytes));
    // Some file systems report no size at all.
    findings.push(if space.f_blocks > 0 && room < disk.volume_bytes() {
        check.fail(detail, "Lower the size in --cache, or free space on that disk.")
    } else {
        check.ok(detail)
    });
    *others += disk.volume_bytes().saturating_sub(held);

    if existing.is_some_and(|volume| volume.len() > disk.volume_bytes()) {
        findings.push(Check("cache").warn(
            format!("the volume in {directory:?} is larger, so it would start cold"),
            "To keep its pages, keep its size.",
        ));
    }
    if let Some(limit) = getrlimit(Resource::Fsize).current.filter(|it| *it < disk.volume_bytes()) {
        findings.push(Check("file size").fail(
            format!("the limit is {}, below the volume in {directory:?}", size(limit)),
            "Lift it with `ulimit -f unlimited`, or LimitFSIZE= in a unit.",
        ));
    }
    Ok(findings)
}
