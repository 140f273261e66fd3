use std::fs;
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};

use ringcache_engine::{Engine, Error, VOLUME_FILE};
use tempfile::tempdir;

use crate::{config, hits, open, put_pages};

#[test]
fn a_strangers_file_is_never_overwritten() {
    for name in [VOLUME_FILE, "ringcache.marker"] {
        let directory = tempdir().unwrap();
        let (path, text) = (directory.path().join(name), "precious ".repeat(2000));
        fs::write(&path, &text).unwrap();
        let error = Engine::open(&config(&[directory.path()])).err();
        assert!(matches!(error, Some(Error::NotOurs(named)) if named == path));
        assert_eq!(fs::read_to_string(path).unwrap(), text);
    }
}

#[test]
fn a_link_in_place_of_the_volume_is_not_followed() {
    let directory = tempdir().unwrap();
    let target = directory.path().join("elsewhere");
    symlink(&target, directory.path().join(VOLUME_FILE)).unwrap();
    assert!(Engine::open(&config(&[directory.path()])).is_err());
    assert!(!target.exists());
}

#[test]
fn one_superblock_keeps_a_volume_warm_and_none_starts_it_cold() {
    let directory = tempdir().unwrap();
    let config = config(&[directory.path()]);
    Engine::open(&config).unwrap().block_on(async |core| {
        put_pages(&core, &open(&core, 1, "/a"), 0..5).await;
    });
    let volume = fs::File::options().write(true).open(directory.path().join(VOLUME_FILE)).unwrap();
    let metadata = volume.metadata().unwrap();
    assert_eq!(metadata.permissions().mode() & 0o777, 0o600);
    let last = metadata.len() - 4096;
    for (ruined, expected) in [(&[0][..], 5), (&[last], 5), (&[0, last], 0)] {
        ruined.iter().for_each(|&at| volume.write_all_at(&[0xff; 4096], at).unwrap());
        let engine = Engine::open(&config).unwrap();
        let found = engine.block_on(async |core| hits(&core, &open(&core, 1, "/a"), 0..5).await);
        assert_eq!(found, expected, "with {ruined:?} ruined");
    }
}

#[test]
fn a_size_that_does_not_fit_leaves_the_cache_warm() {
    let directory = tempdir().unwrap();
    let fitting = config(&[directory.path()]);
    Engine::open(&fitting).unwrap().block_on(async |core| {
        put_pages(&core, &open(&core, 1, "/a"), 0..5).await;
    });
    let mut huge = fitting.clone();
    huge.disks[0].bytes = 100 << 40;
    assert!(matches!(Engine::open(&huge).err(), Some(Error::NoSpace { .. })));
    assert_eq!(Engine::open(&fitting).unwrap().store().stats().disks[0].pages, 5);
}
