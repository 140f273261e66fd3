//! A volume written by each released format must open warm.

use std::fs;
use std::os::unix::fs::FileExt;

use ringcache_engine::format::{Found, Geometry, Superblock, VolumeId};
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

#[test]
fn a_version_2_superblock_keeps_the_first_regions_and_deals_out_the_rest() {
    let first = Geometry::plan(2 << 30, 1 << 20).unwrap();
    let geometry = first.grown(3 << 30).unwrap();
    let (superblock, mut block) = (Superblock::new(VolumeId(7), 3, geometry), [0; 4096]);
    superblock.encode(&mut block);
    let golden = "52494e4743564f4cb7a43d110200000007000000000000000000000000000000\
                  03000000000000c0000000000000100002000000da00000000b0700049000000";
    assert_eq!(hex::encode(&block[..64]), golden);
    assert_eq!(Superblock::examine([&block, &[]]), Found::Valid(superblock));

    let number = |(partition, region)| {
        (geometry.region_start(partition, region) - (128 << 10)) / u64::from(geometry.region_bytes)
    };
    let regions = [(0, 144), (1, 0), (1, 144), (0, 145), (1, 145), (0, 146)];
    assert_eq!((first.regions, regions.map(number)), (145, [144, 145, 289, 290, 291, 292]));
}
