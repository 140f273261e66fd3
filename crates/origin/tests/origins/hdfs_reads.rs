use metrics_exporter_prometheus::PrometheusBuilder;
use prost::Message;
use ringcache_origin::{EntryKind, ErrorKind, Options};
use ringcache_testkit::{FileOptions, Hdfs, random_bytes};

use crate::{MIB, PATIENT, RUNTIME, View, assert_fails, path, read};

#[test]
fn replicated_and_erasure_coded_files_are_read_at_any_range() {
    let hdfs = Hdfs::shared();
    let view = View::of(&hdfs);
    let bytes = random_bytes(1, 4 * MIB + 777);
    for ec_policy in [None, Some("RS-3-2-1024k"), Some("XOR-2-1-1024k")] {
        let block_size = Some(MIB as u64);
        hdfs.write_with("/a", &bytes, FileOptions { block_size, ec_policy, ..Default::default() });
        assert!(view.contents("/a") == bytes, "{ec_policy:?}");
        let (reader, end) = (view.open("/a"), bytes.len());
        for (offset, length) in
            [(1, 1), (MIB - 1, 2), (2 * MIB - 5, MIB + 9), (end - 1, 1), (end, 0)]
        {
            assert!(read(&reader, offset, length).unwrap() == bytes[offset..][..length]);
        }
        assert_fails(read(&reader, end - 1, 2), ErrorKind::Unsupported, "past its end");
    }
}

#[test]
fn an_erasure_coded_file_costs_only_the_cells_that_are_read() {
    let hdfs = Hdfs::exclusive();
    let bytes = random_bytes(2, 6 * MIB);
    let options = FileOptions { ec_policy: Some("RS-3-2-1024k"), ..Default::default() };
    hdfs.write_with("/a", &bytes, options);
    let before = hdfs.data_node_bytes_read();
    assert!(View::of(&hdfs).contents("/a") == bytes);
    let fetched = (hdfs.data_node_bytes_read() - before) as usize;
    assert!((6 * MIB..6 * MIB * 102 / 100).contains(&fetched), "{fetched}");
    assert!(read(&View::of(&hdfs).open("/a"), MIB, MIB).unwrap() == bytes[MIB..2 * MIB]);
    let more = (hdfs.data_node_bytes_read() - before) as usize - fetched;
    assert!((MIB..MIB * 102 / 100).contains(&more), "{more}");
}

#[test]
fn empty_files_and_odd_names_are_read() {
    let hdfs = Hdfs::shared();
    let view = View::of(&hdfs);
    // In HDFS's order, in which bytes are signed.
    let names = ["данные", "数据", "100%", "a b", "a%20b", "a+b", "x?y#z*[1]"];
    for name in names {
        hdfs.write(&format!("/odd/{name}"), name.as_bytes());
        assert_eq!(view.contents(&format!("/odd/{name}")), name.as_bytes());
    }
    assert_eq!(view.names("/odd"), names);
    assert_eq!(view.page("/odd", "数据").unwrap().0, names[2..]);
    hdfs.write("/empty", b"");
    assert_eq!(view.contents("/empty"), b"");
    assert_eq!(view.version("/empty").unwrap().hdfs, Some(Default::default()));
}

#[test]
fn a_name_node_can_be_named_by_its_address() {
    let hdfs = Hdfs::shared();
    hdfs.write("/a", b"abc");
    let uri = format!("hdfs://{}{}", hdfs.name_nodes()[0], hdfs.root());
    let direct = View::new(
        &uri,
        &Options { deadline: PATIENT, hadoop_conf_dir: None, ..Options::default() },
    );
    assert_eq!(direct.contents("/a"), b"abc");
    assert_ne!(direct.id("/a"), View::of(&hdfs).id("/a"), "two origins stay distinct");
}

#[test]
fn what_cannot_be_served_gets_its_own_error() {
    let hdfs = Hdfs::shared();
    let view = View::of(&hdfs);
    hdfs.write("/a", b"abc");
    hdfs.encryption_zone("/zone");
    hdfs.write("/zone/a", b"secret");
    assert_fails(view.version("/zone/a"), ErrorKind::Unsupported, "encryption zone");
    assert_fails(view.version("/b"), ErrorKind::NotFound, "/b: no such file");
    assert_fails(view.status("/b"), ErrorKind::NotFound, "/b: no such file");
    assert_fails(view.page("/b", ""), ErrorKind::NotFound, "/b: no such file");
    assert_fails(view.version("/.snapshot/none/a"), ErrorKind::NotFound, "/none/a");
    assert_fails(view.version("/"), ErrorKind::IsDirectory, "is a directory");
    assert_fails(view.version("/a/b"), ErrorKind::NotDirectory, "not a directory");
    assert_fails(view.page("/a", ""), ErrorKind::NotDirectory, "not a directory");
    assert_fails(view.version("/a:b"), ErrorKind::NotFound, "a:b");
    let options =
        Options { deadline: PATIENT, hadoop_conf_dir: Some(hdfs.conf_dir()), ..Options::default() };
    let raw = format!("/.reserved/raw{}/zone/a", hdfs.root());
    let whole = View::new(&hdfs.cluster_uri(), &options);
    assert_fails(whole.version(&raw), ErrorKind::InvalidPath, "/.reserved is not served");
}

#[test]
fn each_user_gets_what_hdfs_allows_them() {
    let hdfs = Hdfs::shared();
    let alice = View::of(&hdfs);
    let bob = alice.as_user("bob");
    let private = FileOptions { owner: Some("alice"), mode: Some(0o600), ..Default::default() };
    hdfs.write_with("/dir/a", b"abc", private);
    assert_eq!(alice.contents("/dir/a"), b"abc");
    assert_fails(bob.version("/dir/a"), ErrorKind::PermissionDenied, "user=bob");
    hdfs.add_acl("/dir/a", "user:bob:r--");
    assert_eq!(bob.contents("/dir/a"), b"abc");
    hdfs.chmod("/dir", 0o700);
    assert_fails(bob.version("/dir/a"), ErrorKind::PermissionDenied, "user=bob");
    assert_fails(bob.page("/dir", ""), ErrorKind::PermissionDenied, "user=bob");
    assert_fails(alice.as_user("").status("/"), ErrorKind::PermissionDenied, "not a user name");
}

#[test]
fn status_and_paged_listings_match_hdfs() {
    let hdfs = Hdfs::shared();
    let view = View::of(&hdfs);
    let options = FileOptions { owner: Some("carol"), mode: Some(0o640), ..Default::default() };
    hdfs.write_with("/a", b"abc", options);
    hdfs.set_times("/a", 1_234_567);
    let file = view.status("/a").unwrap();
    assert_eq!((file.name.as_str(), file.kind, file.length), ("a", EntryKind::File, 3));
    assert_eq!((file.owner.as_str(), file.mode, file.modified_ms), ("carol", 0o640, 1_234_567));
    let root = view.status("/").unwrap();
    assert_eq!((root.name.as_str(), root.kind), ("", EntryKind::Directory));
    assert!(file.file_id > root.file_id);

    let names: Vec<_> = (0..1001).map(|number| format!("{number:04}")).collect();
    hdfs.create_empty("/many", &names);
    assert_eq!(view.names("/many"), names);
}

#[test]
fn a_known_version_is_one_call_and_the_metric_counts_every_call() {
    let hdfs = Hdfs::exclusive();
    let view = View::of(&hdfs);
    hdfs.write("/a", b"abc");
    // Finds the active NameNode.
    view.status("/").unwrap();
    let calls = || ["getBlockLocations", "getLocatedFileInfo"].map(|op| hdfs.name_node_calls(op));
    let recorder = PrometheusBuilder::new().build_recorder();
    let _recording = metrics::set_default_local_recorder(&recorder);

    let [locations, statuses] = calls();
    let version = view.version("/a").unwrap();
    assert_eq!(calls(), [locations + 1, statuses + 1]);
    assert_eq!(view.version("/a").unwrap().cache_id(), version.cache_id());
    assert_eq!(read(&view.bind("/a", &version).unwrap(), 0, 3).unwrap(), b"abc");
    assert_eq!(calls(), [locations + 2, statuses + 1]);
    let text = recorder.handle().render();
    assert!(text.contains("ringcache_origin_calls_total{op=\"getBlockLocations\"} 2\n"), "{text}");
    assert!(text.contains("ringcache_origin_calls_total{op=\"getLocatedFileInfo\"} 1\n"), "{text}");

    // Calls side by side open connections that are younger than what is known.
    let root = path("/");
    let asked = (0..8).map(|_| view.origin.status(view.user, &root));
    RUNTIME.block_on(futures::future::try_join_all(asked)).unwrap();
    let [locations, statuses] = calls();
    view.version("/a").unwrap();
    assert_eq!(calls(), [locations + 1, statuses]);
}

/// One field of `LocatedBlocksProto`.
#[derive(Message)]
struct LastBlock {
    #[prost(bytes, tag = "4")]
    encoded: Vec<u8>,
}

#[test]
fn blocks_beyond_those_of_the_open_are_found_after_a_rename_and_an_append() {
    let hdfs = Hdfs::shared();
    let view = View::of(&hdfs);
    let bytes = random_bytes(3, 3000);
    hdfs.write_with("/a", &bytes, FileOptions { block_size: Some(1024), ..Default::default() });
    let mut version = view.version("/a").unwrap();
    // An open locates over a gigabyte. This is as if it had located only the last block.
    let located = &mut version.hdfs.as_mut().unwrap().located_blocks.0;
    *located = LastBlock::decode(located.clone()).unwrap().encode_to_vec().into();
    hdfs.rename("/a", "/b");
    hdfs.write("/a", &random_bytes(4, 3000));
    let reads_all = || read(&view.bind("/a", &version).unwrap(), 0, 3000).unwrap() == bytes;
    for more in [&b"+"[..], &bytes] {
        hdfs.append_and_hold("/b", more);
        assert!(reads_all());
    }
    hdfs.close("/b");
    assert!(reads_all());
    // The same blocks in other places are another file.
    hdfs.write_with("/a", b"first", FileOptions { block_size: Some(1024), ..Default::default() });
    hdfs.concat("/a", "/b");
    assert_fails(read(&view.bind("/a", &version).unwrap(), 0, 1), ErrorKind::Changed, "/a changed");
}

#[test]
fn a_preferred_name_node_is_passed_over_once_another_answers() {
    let hdfs = Hdfs::shared();
    let (view, names) = (View::of(&hdfs), hdfs.name_nodes());
    let passed_over =
        || [&names[0], &names[1], "other:1"].map(|it| view.origin.passes_over_name_node(it));
    view.origin.prefer_name_node(&names[1]);
    assert_eq!(passed_over(), [true, false, false]);
    view.status("/").unwrap();
    assert_eq!(passed_over(), [false, true, false]);
}
