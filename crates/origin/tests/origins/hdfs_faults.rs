//! The real cluster fails under a reader.

use std::time::Duration;

use ringcache_origin::{ErrorKind, Options};
use ringcache_testkit::{FileOptions, Hdfs, random_bytes};

use crate::{MIB, View, assert_fails, read};

#[test]
fn reads_and_opens_go_on_through_failovers() {
    let hdfs = Hdfs::exclusive();
    let view = View::of(&hdfs);
    let bytes = random_bytes(1, MIB);
    hdfs.write_with("/a", &bytes, FileOptions { block_size: Some(1 << 18), ..Default::default() });
    let (id, reader) = (view.id("/a"), view.open("/a"));
    for _ in 0..2 {
        let before = hdfs.name_nodes();
        std::thread::scope(|scope| {
            let failover = scope.spawn(|| hdfs.failover());
            while !failover.is_finished() {
                assert!(read(&reader, 1000, 1000).unwrap() == bytes[1000..2000]);
                std::thread::sleep(Duration::from_millis(20));
            }
        });
        assert_eq!(hdfs.name_nodes()[0], before[1]);
        assert!(read(&reader, 0, MIB).unwrap() == bytes);
        assert_eq!(view.id("/a"), id);
        assert!(view.contents("/a") == bytes);
    }
}

#[test]
fn a_reader_outlives_a_data_node() {
    let hdfs = Hdfs::exclusive();
    let view = View::of(&hdfs);
    let bytes = random_bytes(2, MIB + 99);
    hdfs.write("/single", &bytes);
    hdfs.write_with("/copied", &bytes, FileOptions { replication: Some(5), ..Default::default() });
    let striped = FileOptions { ec_policy: Some("RS-3-2-1024k"), ..Default::default() };
    hdfs.write_with("/striped", &bytes, striped);
    let [single, copied, striped] = ["/single", "/copied", "/striped"].map(|file| view.open(file));
    let deadline = Duration::from_secs(3);
    let hasty = View::new(
        &hdfs.uri(),
        &Options { deadline, hadoop_conf_dir: Some(hdfs.conf_dir()), ..Options::default() },
    );
    let doomed = hasty.open("/single");

    hdfs.stop_data_node("/striped");
    assert!(read(&striped, 0, bytes.len()).unwrap() == bytes, "rebuilt from parity");
    hdfs.restart_stopped_data_nodes();
    hdfs.stop_data_node("/single");
    assert!(read(&copied, 0, bytes.len()).unwrap() == bytes, "from another replica");
    assert_fails(read(&doomed, 0, 1), ErrorKind::Unavailable, "no DataNode could serve");
    hdfs.restart_stopped_data_nodes();
    assert!(read(&single, 0, bytes.len()).unwrap() == bytes, "from its new address");
}

#[test]
fn a_reader_whose_blocks_are_gone_says_that_the_file_changed() {
    let hdfs = Hdfs::exclusive();
    hdfs.write("/a", b"old");
    hdfs.write("/b", b"new");
    let reader = View::of(&hdfs).open("/a");
    hdfs.rename("/b", "/a");
    hdfs.drop_deleted_blocks();
    assert_fails(read(&reader, 0, 3), ErrorKind::Changed, "/a changed");
}
