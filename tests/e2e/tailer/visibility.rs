//! What a server with a tailer remembers, and what makes it forget.

use std::time::Duration;

use ringcache_client::{Code, OpenOptions};
use ringcache_testkit::{Hdfs, wait_for};

use super::{Node, tail, text, trusting};
use crate::site::Site;

/// Makes a change under a directory `d`, in which `d/sub/f` holds "one" and `d/g` "two".
type Change = fn(&Hdfs, &str, &str);

#[test]
fn every_kind_of_change_reaches_new_opens() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let (denied, gone) = (|| Err(Code::PermissionDenied), || Err(Code::NotFound));
    let changes: Vec<(Change, _)> = vec![
        (
            |hdfs, _, file| {
                let modified = hdfs.modified_ms(file);
                hdfs.write(file, b"uno");
                hdfs.set_times(file, modified);
            },
            text("uno"),
        ),
        (|hdfs, _, file| hdfs.append_and_hold(file, b"+"), text("one+")),
        (|hdfs, _, file| hdfs.append(file, b"+"), text("one+")),
        (|hdfs, _, file| hdfs.truncate(file, 2), text("on")),
        (|hdfs, _, file| hdfs.truncate(file, 0), text("")),
        (
            |hdfs, _, file| {
                let modified = hdfs.modified_ms(file);
                hdfs.truncate(file, 1);
                hdfs.append(file, b"ak");
                hdfs.set_times(file, modified);
            },
            text("oak"),
        ),
        (
            |hdfs, top, file| {
                hdfs.rename(&format!("{top}/g"), &format!("{top}/sub/g"));
                hdfs.concat(file, &format!("{top}/sub/g"));
            },
            text("onetwo"),
        ),
        (|hdfs, top, file| hdfs.rename(&format!("{top}/g"), file), text("two")),
        (|hdfs, top, file| hdfs.rename(file, &format!("{top}/h")), gone()),
        (|hdfs, top, _| hdfs.rename(top, &format!("{top}-old")), gone()),
        (|hdfs, _, file| hdfs.delete(file), gone()),
        (|hdfs, top, _| hdfs.delete(top), gone()),
        (|hdfs, _, file| hdfs.chmod(file, 0o600), denied()),
        (|hdfs, top, _| hdfs.chmod(top, 0o700), denied()),
        (|hdfs, _, file| hdfs.add_acl(file, "user:bob:---"), denied()),
        (|hdfs, top, _| hdfs.add_acl(top, "user:bob:---"), denied()),
        // Others may read these two, but their owner may not.
        (|hdfs, _, file| hdfs.chown(file, "bob"), denied()),
        (|hdfs, top, _| hdfs.chown(top, "bob"), denied()),
    ];
    let paths = |number| (format!("/{number}"), format!("/{number}/sub/f"));
    for (top, file) in (0..changes.len()).map(paths) {
        hdfs.write(&file, b"one");
        hdfs.write(&format!("{top}/g"), b"two");
        hdfs.chmod(&file, 0o044);
        hdfs.chmod(&top, 0o055);
    }
    // Started after those writes, so that none of their events can pass for a change's.
    let tailer = tail(&hdfs).start();
    let node = Node::start(&trusting(&site, &hdfs, &[&tailer]));
    for (number, (change, expected)) in changes.into_iter().enumerate() {
        let (top, file) = paths(number);
        assert_eq!(node.remember(|node| node.read(&file)), text("one"), "change {number}");
        change(&hdfs, &top, &file);
        node.wait_to_see(expected, |node| node.read(&file));
    }
}

#[test]
fn absence_denial_listings_and_times_are_remembered_until_they_change() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    hdfs.write("/t/day=1/a", b"a");
    hdfs.chmod("/t/day=1/a", 0o600);
    let tailer = tail(&hdfs).set("--origin", hdfs.cluster_uri()).start();
    let node = Node::start(&trusting(&site, &hdfs, &[&tailer]));

    assert_eq!(node.remember(|node| node.read("/t/day=1/a")), Err(Code::PermissionDenied));
    hdfs.chown("/t/day=1/a", "bob");
    node.wait_to_see(text("a"), |node| node.read("/t/day=1/a"));
    node.server.run(&["cat", "/t/day=1/a", "--user", "eve"]).assert_fails(1, &["denied"]);

    assert_eq!(node.remember(|node| node.read("/t/day=2/b")), Err(Code::NotFound));
    assert_eq!(node.remember(|node| node.names("/t")), ["day=1"]);
    node.remember(|node| node.modified_ms("/t"));
    hdfs.write("/staged/b", b"b");
    hdfs.rename("/staged", "/t/day=2");
    node.wait_to_see(text("b"), |node| node.read("/t/day=2/b"));
    assert_eq!(node.names("/t"), ["day=1", "day=2"]);
    assert_eq!(node.modified_ms("/t"), hdfs.modified_ms("/t"));
}

#[test]
fn a_change_above_the_origin_s_root_is_heard() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    hdfs.write("/above/root/f", b"f");
    let tailer = tail(&hdfs).start();
    let active = &hdfs.name_nodes()[0];
    let origin = format!("hdfs://{active}{}/above/root", hdfs.root());
    let node = Node::start(&trusting(&site, &hdfs, &[&tailer]).set("--origin", origin));
    assert_eq!(node.remember(|node| node.read("/f")), text("f"));
    hdfs.chmod("/above", 0o700);
    node.wait_to_see(Err(Code::PermissionDenied), |node| node.read("/f"));
}

#[test]
fn a_thousand_opens_of_hot_files_make_no_name_node_call() {
    let (site, hdfs) = (Site::new(), Hdfs::exclusive());
    let paths: Vec<_> = (0..10).map(|number| format!("/{}/{number}", number % 3)).collect();
    paths.iter().for_each(|path| hdfs.write(path, path.as_bytes()));
    let tailer = tail(&hdfs).start();
    let node = Node::start(&trusting(&site, &hdfs, &[&tailer]));
    for path in &paths {
        assert_eq!(node.remember(|node| node.read(path)), text(path));
    }
    let calls = || {
        let answered = ["getBlockLocations", "getLocatedFileInfo", "getListing"];
        (
            answered.map(|it| hdfs.name_node_calls(it)),
            node.server.metric("ringcache_origin_calls_total"),
        )
    };
    let before = calls();
    for path in paths.iter().cycle().take(1000) {
        assert_eq!(node.read(path), text(path));
    }
    assert_eq!(calls(), before);
}

#[test]
fn a_fresh_open_or_a_newer_demanded_version_needs_no_event() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    ["/f", "/g", "/h"].iter().for_each(|path| hdfs.write(path, b"old"));
    let tailer = tail(&hdfs).start();
    let node = Node::start(&trusting(&site, &hdfs, &[&tailer]));
    for path in ["/f", "/g", "/h"] {
        assert_eq!(node.remember(|node| node.read(path)), text("old"));
    }
    tailer.freeze();
    ["/f", "/g", "/h"].iter().for_each(|path| hdfs.write(path, b"new"));
    assert_eq!(node.read("/f"), text("old"));
    assert_eq!(node.read_with("/f", OpenOptions::default().fresh()), text("new"));
    assert_eq!(node.remember(|node| node.read("/f")), text("new"));

    let version = node.runtime.block_on(node.client.as_user("ann").open("/g")).unwrap().version();
    assert_eq!(node.read_with("/g", OpenOptions::default().version(version)), text("new"));

    node.server.run(&["purge", "/h"]).bytes();
    assert_eq!(node.read("/h"), text("new"));
}

#[test]
fn answers_expire_though_the_tailer_reports_nothing() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    hdfs.write("/f", b"f");
    let tailer = tail(&hdfs).start();
    let node = Node::start(&trusting(&site, &hdfs, &[&tailer]).set("--permission-ttl", "2s"));
    assert_eq!(node.remember(|node| node.read("/f")), text("f"));
    tailer.freeze();
    hdfs.chmod("/f", 0o600);
    std::thread::sleep(Duration::from_secs(2));
    assert_eq!(node.read("/f"), Err(Code::PermissionDenied));
}

#[test]
fn snapshots_are_asked_about_at_each_open() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    hdfs.write("/d/f", b"f");
    let tailer = tail(&hdfs).start();
    let node = Node::start(&trusting(&site, &hdfs, &[&tailer]));
    assert_eq!(node.remember(|node| node.read("/d/f")), text("f"));
    assert_eq!(node.read("/d/.snapshot/s/f"), Err(Code::NotFound));
    // This makes no event.
    hdfs.snapshot("/d", "s");
    assert_eq!(node.read("/d/.snapshot/s/f"), text("f"));
}

#[test]
fn a_tailer_of_another_cluster_with_the_same_name_is_not_trusted() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    hdfs.write("/f", b"f");
    let tailer = tail(&hdfs).start();
    // To this server, the tailer's nameservice means a NameNode that the tailer does not know.
    let elsewhere = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let settings = format!(
        "<configuration><property name='dfs.nameservices' value='mini'/>\
         <property name='dfs.namenode.rpc-address.mini' value='{}'/></configuration>",
        elsewhere.local_addr().unwrap()
    );
    site.write("/hdfs-site.xml", settings.as_bytes());
    let server = trusting(&site, &hdfs, &[&tailer]).env("HADOOP_CONF_DIR", site.origin()).start();
    wait_for("a warning", || server.log().contains("are not this origin's").then_some(()));
    assert_eq!(server.metric("ringcache_metadata_current"), 0);
}
