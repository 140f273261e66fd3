//! The version follows the content, and a reader keeps to its version.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ringcache_origin::ErrorKind;
use ringcache_testkit::{FileOptions, Hdfs, random_bytes};

use crate::{View, assert_fails, assert_old_or_changed, confirm, read};

/// A name, what to do, and the file's bytes afterwards.
type Change<'a> = (&'a str, &'a dyn Fn(), Vec<u8>);

#[test]
fn every_change_of_content_changes_the_version_and_unbinds_readers() {
    let hdfs = Hdfs::shared();
    let view = View::of(&hdfs);
    let (old, new) = (random_bytes(1, 10_000), random_bytes(2, 10_000));
    let small_blocks = FileOptions { block_size: Some(4096), ..Default::default() };
    let write = |path, bytes| hdfs.write_with(path, bytes, small_blocks);
    let changes: [Change; 7] = [
        ("overwrite", &|| write("/a", &new), new.clone()),
        ("append", &|| hdfs.append("/a", &new), [&old[..], &new].concat()),
        ("truncate inside a block", &|| hdfs.truncate("/a", 9000), old[..9000].into()),
        ("truncate between blocks", &|| hdfs.truncate("/a", 8192), old[..8192].into()),
        (
            "truncate and append",
            &|| {
                hdfs.truncate("/a", 9000);
                hdfs.append("/a", &new[9000..]);
            },
            [&old[..9000], &new[9000..]].concat(),
        ),
        (
            "concat",
            &|| {
                write("/b", &new);
                hdfs.concat("/a", "/b");
            },
            [&old[..], &new].concat(),
        ),
        (
            "rename over",
            &|| {
                write("/b", &new);
                hdfs.rename("/b", "/a");
            },
            new.clone(),
        ),
    ];
    for (name, change, expected) in changes {
        println!("{name}");
        write("/a", &old);
        let (version, modified) = (view.version("/a").unwrap(), hdfs.modified_ms("/a"));
        let reader = view.open("/a");
        assert!(read(&reader, 0, 4096).unwrap() == old[..4096]);
        change();
        hdfs.set_times("/a", modified);
        assert_ne!(view.id("/a"), version.id);
        assert!(view.contents("/a") == expected);
        assert_old_or_changed(&reader, 4096, &old);
        assert_fails(
            confirm(&view.bind("/a", &version).unwrap()),
            ErrorKind::Changed,
            "/a changed",
        );
    }
}

#[test]
fn renames_and_metadata_keep_the_version_and_the_reader() {
    let hdfs = Hdfs::shared();
    let view = View::of(&hdfs);
    hdfs.write("/dir/a", b"abc");
    let (id, reader) = (view.id("/dir/a"), view.open("/dir/a"));
    hdfs.set_times("/dir/a", 1);
    hdfs.chmod("/dir/a", 0o444);
    hdfs.rename("/dir/a", "/dir/b");
    hdfs.rename("/dir", "/moved");
    hdfs.write("/dir/a", b"xyz");
    assert_eq!(view.id("/moved/b"), id);
    assert_eq!(read(&reader, 0, 3).unwrap(), b"abc");
    confirm(&reader).unwrap();
    hdfs.delete("/moved");
    assert_fails(view.version("/moved/b"), ErrorKind::NotFound, "/moved/b");
    assert_old_or_changed(&reader, 0, b"abc");
}

#[test]
fn a_file_being_written_is_read_as_far_as_it_is_flushed() {
    let hdfs = Hdfs::shared();
    let view = View::of(&hdfs);
    let bytes = random_bytes(1, 3000);
    let held = FileOptions { hold_open: true, block_size: Some(1024), ..Default::default() };
    hdfs.write_with("/a", b"", held);
    let mut length = 0;
    // Within a block, to its end, over several, and after the file was closed and reopened.
    for (end, close_first) in
        [(0, false), (5, false), (1024, false), (2100, false), (2100, true), (3000, false)]
    {
        if close_first {
            hdfs.close("/a");
            assert_eq!(view.version("/a").unwrap().uncacheable, None);
        }
        let before = view.open("/a");
        hdfs.append_and_hold("/a", &bytes[length..end]);
        assert!(read(&before, 0, length).unwrap() == bytes[..length]);
        assert_fails(confirm(&before), ErrorKind::Changed, "/a changed");
        assert!(view.version("/a").unwrap().is_being_written());
        assert!(view.contents("/a") == bytes[..end], "{end}");
        let entry = view.status("/a").unwrap();
        assert_eq!((entry.length, entry.being_written), (end as u64, true));
        length = end;
    }
    hdfs.close("/a");
    assert!(view.contents("/a") == bytes);
}

#[test]
fn a_snapshot_keeps_its_bytes_whatever_happens_to_the_file() {
    let hdfs = Hdfs::shared();
    let view = View::of(&hdfs);
    hdfs.write("/dir/a", b"one");
    hdfs.snapshot("/dir", "s");
    let kept = || assert_eq!(view.contents("/dir/.snapshot/s/a"), b"one");
    kept();
    hdfs.append_and_hold("/dir/a", b" two");
    kept();
    hdfs.close("/dir/a");
    kept();
    assert_ne!(view.id("/dir/a"), view.id("/dir/.snapshot/s/a"));
    hdfs.truncate("/dir/a", 1);
    hdfs.append("/dir/a", b"ff");
    kept();
    assert_eq!(view.contents("/dir/a"), b"off");
    hdfs.delete("/dir/a");
    kept();
}

#[test]
fn files_that_keep_trading_places_are_never_confused() {
    let hdfs = Hdfs::shared();
    let view = View::of(&hdfs);
    hdfs.write("/a", b"aaa");
    hdfs.write("/b", b"bbb");
    let version = view.version("/a").unwrap();
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                let reader = view.bind("/a", &version).unwrap();
                assert_eq!(read(&reader, 0, 3).unwrap(), b"aaa");
                confirm(&reader).unwrap();
            }
        });
        let swaps = scope.spawn(|| {
            for (from, to) in [("/a", "/c"), ("/b", "/a"), ("/c", "/b")].repeat(40) {
                hdfs.rename(from, to);
            }
        });
        let swapped = swaps.join();
        done.store(true, Relaxed);
        swapped.unwrap();
    });
}
