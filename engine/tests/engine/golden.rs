//! A volume written by each released format must open warm.

use std::fs;
use std::os::unix::fs::FileExt;

use ringcache_engine::{Engine, Tier, VOLUME_FILE};

use crate::{config, get, open};

#[test]
fn a_version_1_volume_opens_whole() {
    let directory = tempfile::tempdir().unwrap();
    let volume = fs::File::create(directory.path().join(VOLUME_FILE)).unwrap();
    for line in include_str!("volume-v1.txt").lines().filter(|line| !line.starts_with('#')) {
        let (offset, bytes) = line.split_once(' ').unwrap();
        let block = hex::decode(format!("{bytes:0<8192}")).unwrap();
        volume.write_all_at(&block, offset.parse().unwrap()).unwrap();
    }
    Engine::open(&config(&[directory.path()])).unwrap().block_on(async |core| {
        let folders = core.store().folders_on_disk();
        let mut usage: Vec<_> = folders.iter().map(|it| (it.path(), it.disk_bytes())).collect();
        usage.sort_unstable();
        assert_eq!(usage, [("file:///data", 1), ("hdfs://lake/tábla", 4200 + 100)]);
        for (version, path, page) in
            [(1, "hdfs://lake/tábla/a", 0), (1, "hdfs://lake/tábla/a", 7), (2, "file:///data/b", 0)]
        {
            assert_eq!(get(&core, &open(&core, version, path), page).await, Some(Tier::Disk));
        }
        assert_eq!(get(&core, &open(&core, 3, "/purged/c"), 0).await, None);
    });
}
