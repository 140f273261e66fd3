use std::collections::BTreeSet;
use std::convert::Infallible;

use ringcache_rules::partition::{Folder, Keep, Location, Newest, Standing};
use ringcache_rules::rules::below;

use crate::rules::rules;

/// Surveys a table that holds `files`; a name that ends in `/` is an empty folder.
pub fn survey(files: &[impl AsRef<str>], keep: Keep) -> (Newest, usize) {
    let mut listings = 0;
    let list = |folder: &str| {
        listings += 1;
        let inside = files.iter().map(AsRef::as_ref).filter_map(|file| match folder {
            "" => Some(file),
            folder => below(folder, file),
        });
        let folders: BTreeSet<_> =
            inside.clone().filter_map(|rest| Some(rest.split_once('/')?.0.to_owned())).collect();
        let mut listing = Folder { folders: folders.into_iter().collect(), has_files: false };
        let names = inside.filter(|rest| !rest.is_empty() && !rest.contains('/'));
        names.for_each(|name| listing.add(name.into(), false));
        Ok::<_, Infallible>(listing)
    };
    (Newest::survey(keep, list).unwrap(), listings)
}

fn newest(files: &str, partitions: u32) -> Newest {
    survey(&files.split_whitespace().collect::<Vec<_>>(), Keep { partitions, depth: None }).0
}

#[test]
fn the_newest_partitions_are_found_in_every_layout() {
    for (files, expected) in [
        ("dt=2024-01-09/f dt=2024-01-10/f dt=2023-12-31/f", "dt=2024-01-10 dt=2024-01-09"),
        ("v=9/f v=10/f v=2/f v=__HIVE_DEFAULT_PARTITION__/f", "v=10 v=9"),
        ("dt=2024-1-9/f dt=2024-1-10/f dt=2024-10-1/f", "dt=2024-10-1 dt=2024-1-10"),
        ("dt=1/hour=9/f dt=1/hour=23/f dt=2/hour=0/f", "dt=2/hour=0 dt=1/hour=23"),
        (
            "city=ams/dt=3/f city=ams/dt=1/f city=zrh/dt=2/f city=zrh/dt=1/f",
            "city=ams/dt=3 city=zrh/dt=2",
        ),
        (
            "city=9/p=20240101/f city=1/p=20240103/f city=1/p=20240102/f",
            "city=1/p=20240103 city=1/p=20240102",
        ),
        ("2023/12/31/f 2024/9/30/f 2024/10/1/f .hoodie/1/f", "2024/10/1 2024/9/30"),
        ("us/2024/01/f us/2024/02/f eu/2024/03/f", "eu/2024/03 us/2024/02"),
        ("data/dt=1/f data/dt=2/f data/dt=3/f metadata/f", "data/dt=3 data/dt=2"),
        ("dt=1/f dt=2/f _temporary/0/dt=3/f .hive-staging_9/f _SUCCESS zz/f", "dt=2 dt=1"),
        ("dt=1/base_1/f dt=2/delta_2_2/f dt=3/1/f", "dt=3 dt=2"),
        ("dt=1/h=1/f dt=1/h=2/f dt=1/h=3/f dt=2/", "dt=1/h=3 dt=1/h=2"),
        ("f g sub/f", ""),
    ] {
        assert_eq!(newest(files, 2).kept().join(" "), expected, "{files}");
    }
}

#[test]
fn a_path_stands_by_its_partition() {
    let table = newest("dt=1/h=1/f dt=2/h=1/f dt=2/h=5/f", 2);
    for (path, expected) in [
        ("dt=2/h=5/f", Standing::Kept { rank: 1 }),
        ("dt=2/h=1/delta_1/f", Standing::Kept { rank: 2 }),
        ("dt=1/h=1/f", Standing::Older),
        ("dt=2/h=3/f", Standing::Unlisted),
        ("dt=10/h=0/f", Standing::Unlisted),
        ("dt=2/h=5/_temporary/f", Standing::Hidden),
        ("schema.avsc", Standing::Unpartitioned),
    ] {
        assert_eq!(table.standing(path), expected, "{path}");
    }
    assert_eq!(newest("dt=5/f", 2).standing("dt=1/f"), Standing::Unlisted);
    assert_eq!(newest("", 2).standing("dt=1/f"), Standing::Unlisted);
    assert_eq!(newest("dt=1/f", 0).standing("dt=1/f"), Standing::Older);
}

#[test]
fn a_depth_counts_whole_days_and_old_days_are_never_listed() {
    let files: Vec<_> = (0..2400).map(|n| format!("dt={}/hour={}/f", n / 24, n % 24)).collect();
    let (days, listings) = survey(&files, Keep { partitions: 2, depth: Some(1) });
    assert_eq!((days.kept().join(" ").as_str(), listings), ("dt=99 dt=98", 1));
    let (hours, listings) = survey(&files, Keep { partitions: 30, depth: None });
    assert_eq!((&*hours.kept()[29], listings), ("dt=98/hour=18", 4));
}

#[test]
fn plain_prefixes_deny_old_partitions_or_else_allow_the_new() {
    let set = rules(
        r#"{"warehouse": "/w", "allow": ["/w/d.db/t/dt=0"],
            "databases": [{"name": "d", "tables": [{"name": "t", "maxCachedPartitions": 1}]}]}"#,
    );
    let plain = |days: u32| {
        let files: Vec<_> = (0..days).map(|day| format!("dt={day}/f")).collect();
        let table = survey(&files, Keep { partitions: 1, depth: None }).0;
        let plain = set.to_plain(|_| Some(&table));
        [plain.allow, plain.deny]
            .map(|list| list.iter().map(|it| it.as_str()).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(plain(3), ["/w/d.db/t /w/d.db/t/dt=0", "/w/d.db/t/dt=1"]);
    assert_eq!(plain(500), ["/w/d.db/t/dt=499 /w/d.db/t/dt=0", "/w/d.db/t"]);
}

#[test]
fn a_table_is_guessed_from_a_path() {
    for (folder, table, partition) in [
        ("/w/trips.db/fares/dt=1/h=2/delta_1", "/w/trips.db/fares", "dt=1/h=2"),
        ("/w/trips.db/2024_fares/sub", "/w/trips.db/2024_fares", ""),
        ("/lake/v2/rides/2024/01/05", "/lake/v2/rides", "2024/01/05"),
        ("hdfs://lake/t/_temporary/0", "hdfs://lake/t", ""),
        ("file:///a/b", "file:///a/b", ""),
        ("/dt=1", "/", "dt=1"),
        ("/", "/", ""),
    ] {
        assert_eq!(Location::guess(folder), Location { table, partition });
    }
}
