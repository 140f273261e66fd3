//! The real cluster fails under a reader.

use std::net::TcpListener;
use std::time::Duration;

use prost::Message;
use ringcache_origin::{ErrorKind, FileVersion, Options};
use ringcache_testkit::{FileOptions, Hdfs, random_bytes};

use crate::{MIB, View, assert_fails, confirm, next, read};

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

#[test]
fn a_run_goes_on_through_a_failover_and_the_loss_of_its_data_node() {
    let hdfs = Hdfs::exclusive();
    let view = View::of(&hdfs);
    // More than a socket holds, and with a last stripe that some units have no part in.
    let bytes = random_bytes(3, 37 * MIB + 99);
    for (replication, ec_policy) in
        [(Some(2), None), (None, Some("RS-3-2-1024k")), (None, Some("XOR-2-1-1024k"))]
    {
        hdfs.write_with("/a", &bytes, FileOptions { replication, ec_policy, ..Default::default() });
        let reader = view.open("/a");
        let mut run = reader.clone().run(5..bytes.len() as u64).unwrap();
        assert!(next(&mut run, MIB).unwrap() == bytes[5..5 + MIB]);
        if ec_policy.is_none() {
            hdfs.failover();
        }
        hdfs.stop_data_node("/a");
        assert!(
            next(&mut run, bytes.len() - 5 - MIB).unwrap() == bytes[5 + MIB..],
            "{ec_policy:?}"
        );
        assert!(read(&reader, 0, bytes.len()).unwrap() == bytes, "{ec_policy:?}");
        confirm(&reader).unwrap();
        hdfs.restart_stopped_data_nodes();
    }
}

#[test]
fn an_encrypted_run_goes_on_past_its_block_tokens_expiry() {
    const LIFETIME: Duration = Duration::from_secs(3);
    let hdfs = Hdfs::own(&["dfs.block.access.token.enable=true", "dfs.encrypt.data.transfer=true"]);
    let bytes = random_bytes(4, 3 << 16);
    hdfs.write_with("/a", &bytes, FileOptions { block_size: Some(1 << 16), ..Default::default() });
    hdfs.set_block_token_lifetime(LIFETIME);
    let mut run = View::of(&hdfs).open("/a").run(0..bytes.len() as u64).unwrap();
    assert!(next(&mut run, 1 << 16).unwrap() == bytes[..1 << 16]);
    let calls = hdfs.name_node_calls("getBlockLocations");
    std::thread::sleep(LIFETIME);
    assert!(next(&mut run, 2 << 16).unwrap() == bytes[1 << 16..]);
    assert_eq!(hdfs.name_node_calls("getBlockLocations"), calls + 1);
}

/// These three lead from a `LocatedBlocksProto` to a DataNode's port.
#[derive(Message)]
struct Nodes {
    #[prost(bytes, repeated, tag = "3")]
    nodes: Vec<Vec<u8>>,
}

#[derive(Message)]
struct Blocks {
    #[prost(bytes, repeated, tag = "2")]
    blocks: Vec<Vec<u8>>,
}

#[derive(Message)]
struct Port {
    #[prost(uint32, tag = "4")]
    port: u32,
}

/// As if the DataNode that has the file's first bytes were at this port.
fn with_first_node_at(mut version: FileVersion, port: u16) -> FileVersion {
    let located = &mut version.hdfs.as_mut().unwrap().located_blocks.0;
    let block = Blocks::decode(located.clone()).unwrap().blocks.remove(0);
    let node = Nodes::decode(&block[..]).unwrap().nodes.remove(0);
    let id = node.strip_prefix(&[0x0a]).unwrap();
    let (old, new) = (Port::decode_length_delimited(id).unwrap(), Port { port: port.into() });
    let (old, new, mut bytes) = (old.encode_to_vec(), new.encode_to_vec(), located.to_vec());
    while let Some(at) = bytes.windows(old.len()).position(|it| it == old) {
        bytes[at..at + old.len()].copy_from_slice(&new);
    }
    *located = bytes.into();
    version
}

#[test]
fn a_silent_data_node_is_overtaken_once_and_then_avoided_for_every_file() {
    let hdfs = Hdfs::shared();
    let bytes = random_bytes(5, 7 * MIB);
    for (replication, ec_policy) in [(Some(2), None), (None, Some("RS-3-2-1024k"))] {
        let (view, silent) = (View::of(&hdfs), TcpListener::bind("127.0.0.1:0").unwrap());
        let options = FileOptions { replication, ec_policy, ..Default::default() };
        let readers = ["/a", "/b"].map(|file| {
            hdfs.write_with(file, &bytes, options);
            let port = silent.local_addr().unwrap().port();
            view.bind(file, &with_first_node_at(view.version(file).unwrap(), port)).unwrap()
        });
        for reader in &readers {
            assert!(read(reader, 0, MIB).unwrap() == bytes[..MIB]);
        }
        silent.set_nonblocking(true).unwrap();
        assert_eq!(silent.incoming().map_while(Result::ok).count(), 1, "{ec_policy:?}");
    }
}
