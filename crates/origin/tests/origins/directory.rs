use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use ringcache_origin::{EntryKind, ErrorKind, Options};
use ringcache_testkit::{MappedWriter, random_bytes, wait_for};
use rustix::fs::{Advice, CWD, Mode, fadvise, mkfifoat};
use tempfile::TempDir;

use crate::{MIB, PATIENT, View, assert_fails, assert_old_or_changed, path, read};

/// The root is a child of the temporary directory, which leaves room for things outside it.
fn origin() -> (TempDir, PathBuf, View) {
    let outside = tempfile::tempdir().unwrap();
    let root = outside.path().join("root");
    fs::create_dir(&root).unwrap();
    let options = Options { deadline: PATIENT, hadoop_conf_dir: None, ..Options::default() };
    let view = View::new(root.to_str().unwrap(), &options);
    (outside, root, view)
}

#[test]
fn files_of_any_size_are_read_and_cacheable_right_after_a_write() {
    let (_outside, root, view) = origin();
    for length in [0, 1, MIB - 1, MIB, 2 * MIB + 1] {
        let bytes = random_bytes(length as u64, length);
        fs::write(root.join("a b%20+é"), &bytes).unwrap();
        assert_eq!(view.version("/a b%20+é").unwrap().uncacheable, None);
        let reader = view.open("/a b%20+é");
        assert!(read(&reader, 0, length).unwrap() == bytes);
        assert_fails(read(&reader, length, 1), ErrorKind::Unsupported, "past its end");
    }
}

#[test]
fn a_file_that_is_partly_in_the_page_cache_is_read_whole() {
    let (_outside, root, view) = origin();
    let bytes = random_bytes(1, 8 * MIB);
    fs::write(root.join("a"), &bytes).unwrap();
    let file = File::open(root.join("a")).unwrap();
    file.sync_all().unwrap();
    fadvise(&file, 2 * MIB as u64, None, Advice::DontNeed).unwrap();
    assert!(read(&view.open("/a"), 12_345, 7 * MIB).unwrap() == bytes[12_345..][..7 * MIB]);
}

#[test]
fn a_rewrite_that_keeps_size_and_mtime_changes_the_version() {
    let (_outside, root, view) = origin();
    let file = File::create(root.join("a")).unwrap();
    let mut seen = std::collections::HashSet::new();
    for round in 0..20 {
        file.write_all_at(&[round], 0).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        assert!(seen.insert(view.id("/a")));
        assert!(seen.contains(&view.id("/a")));
    }
}

#[test]
fn a_bound_reader_never_gives_new_bytes() {
    let (_outside, root, view) = origin();
    let (file, other) = (root.join("a"), root.join("b"));
    let changes: [&dyn Fn(); 4] = [
        &|| fs::write(&file, "new bytes").unwrap(),
        &|| fs::write(&file, "").unwrap(),
        &|| fs::write(&other, "new bytes").and_then(|()| fs::rename(&other, &file)).unwrap(),
        &|| fs::remove_file(&file).unwrap(),
    ];
    for change in changes {
        fs::write(&file, "old bytes").unwrap();
        let (version, reader) = (view.version("/a").unwrap(), view.open("/a"));
        change();
        assert_old_or_changed(&reader, 0, b"old bytes");
        assert_fails(view.bind("/a", &version), ErrorKind::Changed, "/a changed");
    }
}

#[test]
fn links_work_inside_the_origin_and_never_lead_out() {
    let (outside, root, view) = origin();
    fs::create_dir(root.join("dir")).unwrap();
    fs::write(root.join("dir/a"), "inside").unwrap();
    fs::write(outside.path().join("secret"), "outside").unwrap();
    for (name, target) in [
        ("relative", "dir/../dir/a".into()),
        ("absolute", root.join("dir")),
        ("up", "../secret".into()),
        ("out", outside.path().into()),
        ("loop", "loop".into()),
    ] {
        symlink::<PathBuf, _>(target, root.join(name)).unwrap();
    }
    assert_eq!(view.contents("/relative"), b"inside");
    assert_eq!(view.contents("/absolute/a"), b"inside");
    assert_fails(view.version("/absolute/b"), ErrorKind::NotFound, "/absolute/b");
    for path in ["/up", "/out", "/out/secret", "/out/absent"] {
        assert_fails(view.version(path), ErrorKind::InvalidPath, "outside the origin");
        assert_fails(view.status(path), ErrorKind::InvalidPath, "outside the origin");
        assert_fails(view.page(path, ""), ErrorKind::InvalidPath, "outside the origin");
    }
    assert_fails(view.version("/loop"), ErrorKind::InvalidPath, "loop");
    assert_eq!(view.names("/"), ["absolute", "dir", "relative"]);
}

#[test]
fn what_is_not_a_file_gets_its_own_error() {
    let (_outside, root, view) = origin();
    fs::write(root.join("a"), "abc").unwrap();
    mkfifoat(CWD, root.join("pipe"), Mode::RWXU).unwrap();
    assert_fails(view.version("/pipe"), ErrorKind::Unsupported, "pipe, socket or device");
    assert_fails(view.page("/pipe", ""), ErrorKind::NotDirectory, "/pipe");
    assert_fails(view.version("/b"), ErrorKind::NotFound, "/b");
    assert_fails(view.version("/"), ErrorKind::IsDirectory, "directory");
    assert_fails(view.version("/a/b"), ErrorKind::NotDirectory, "/a/b");
    assert_fails(view.version(&format!("/{}", "x".repeat(300))), ErrorKind::InvalidPath, "long");
    let (file, directory) = (view.status("/a").unwrap(), view.status("/").unwrap());
    assert_eq!((file.name.as_str(), file.kind, file.length), ("a", EntryKind::File, 3));
    assert_eq!((directory.name.as_str(), directory.kind), ("", EntryKind::Directory));
}

#[test]
fn a_listing_reads_its_directory_once_and_a_new_listing_is_fresh() {
    let (_outside, root, view) = origin();
    let mut names: Vec<_> = (0..2500).map(|number| format!("{number:04}")).collect();
    for name in &names {
        File::create(root.join(name)).unwrap();
    }
    assert_eq!(view.page("/", "").unwrap(), (names[..1000].to_vec(), true));
    File::create(root.join("1000+")).unwrap();
    assert_eq!(view.page("/", "0999").unwrap(), (names[1000..2000].to_vec(), true));

    File::create(root.join("é")).unwrap();
    fs::remove_file(root.join("0000")).unwrap();
    names.splice(..1, ["1000+".into(), "é".into()]);
    names.sort();
    assert_eq!(view.names("/"), names);
    assert_eq!(view.page("/", "2498x").unwrap(), (vec!["2499".into(), "é".into()], false));
}

/// Stores three words through one mapping. No two may be cacheable under one version.
fn assert_mapped_writes_are_seen(root: &Path, view: &View) {
    fs::write(root.join("a"), "old").unwrap();
    let mut cacheable = HashMap::new();
    let mut look = |word: &'static str| {
        let version = view.version("/a").unwrap();
        assert_eq!(view.contents("/a"), word.as_bytes());
        if version.uncacheable.is_none() {
            assert_eq!(*cacheable.entry(version.id).or_insert(word), word);
        }
        version.uncacheable
    };
    assert_eq!(look("old"), None);
    let mut writer = MappedWriter::start(&root.join("a"));
    for word in ["one", "two", "new"] {
        writer.store(word);
        look(word);
    }
    writer.close();
    assert_eq!(look("new"), None, "a closed file is cached at once");
}

#[test]
fn writes_through_a_mapping_are_seen_on_disk_and_in_memory() {
    for parent in [env!("CARGO_TARGET_TMPDIR"), "/dev/shm"] {
        let root = tempfile::tempdir_in(parent).unwrap();
        let view = View::new(root.path().to_str().unwrap(), &Options::default());
        assert_mapped_writes_are_seen(root.path(), &view);
    }
}

#[test]
fn a_file_with_a_writer_is_passed_through_until_it_is_closed() {
    let (_outside, root, view) = origin();
    let mut writer = File::create(root.join("a")).unwrap();
    writer.write_all(b"rows").unwrap();
    let version = view.version("/a").unwrap();
    assert!(version.uncacheable.is_some());
    writer.write_all(b" and more").unwrap();
    assert_eq!(read(&view.bind("/a", &version).unwrap(), 0, 4).unwrap(), b"rows");
    drop(writer);
    // Another test's child may hold the descriptor between its fork and its exec.
    wait_for("the file to be closed", || {
        view.version("/a").unwrap().uncacheable.is_none().then_some(())
    });

    fs::write(root.join("b"), "another file").unwrap();
    fs::rename(root.join("b"), root.join("a")).unwrap();
    assert_fails(view.bind("/a", &version), ErrorKind::Changed, "/a changed");
}

#[test]
fn a_version_is_given_at_once_only_while_the_file_and_its_name_are_as_they_were() {
    let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (view, at) =
        (View::new(root.path().to_str().unwrap(), &Options::default()), |it| root.path().join(it));
    let is_ext4 = rustix::fs::statfs(root.path()).unwrap().f_type == 0xef53;
    let changes: [&dyn Fn() -> std::io::Result<()>; 5] = [
        &|| fs::write(at("d/a"), "new"),
        &|| fs::set_permissions(at("d/a"), PermissionsExt::from_mode(0o200)),
        &|| fs::hard_link(at("d/a"), at("second")),
        &|| fs::remove_file(at("d/a")),
        &|| fs::rename(at("d"), at("moved")).and_then(|()| symlink("moved", at("d"))),
    ];
    for change in changes {
        let _ = fs::remove_dir_all(at("d"));
        fs::create_dir(at("d")).and_then(|()| fs::write(at("d/a"), "old")).unwrap();
        wait_for("the same version at once", || {
            let version = view.version("/d/a").ok();
            (!is_ext4 || view.origin.version_at_once(&path("/d/a")) == version).then_some(())
        });
        change().unwrap();
        assert_eq!(view.origin.version_at_once(&path("/d/a")), None);
    }
}
