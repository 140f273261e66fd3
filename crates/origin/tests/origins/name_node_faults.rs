//! Stand-ins on loopback for NameNodes that hang, refuse or talk nonsense.

use std::io::Write;
use std::net::TcpListener;
use std::time::Duration;

use ringcache_origin::{ErrorKind, Options, check_namenode_reply};
use ringcache_testkit::Hdfs;

use crate::{View, assert_fails};

/// Accepts connections, in the kernel, and never answers.
fn silent() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

fn view(address: std::net::SocketAddr, deadline: Duration) -> View {
    View::new(
        &format!("hdfs://{address}"),
        &Options { deadline, hadoop_conf_dir: None, ..Options::default() },
    )
}

#[test]
fn a_hung_name_node_hits_the_deadline() {
    let hung = silent();
    let view = view(hung.local_addr().unwrap(), Duration::from_millis(200));
    assert_fails(view.version("/a"), ErrorKind::Unavailable, "within 200ms");
    assert_fails(view.status("/a"), ErrorKind::Unavailable, "within 200ms");
    assert_fails(view.page("/a", ""), ErrorKind::Unavailable, "within 200ms");
}

#[test]
fn a_refused_connection_does_not_wait_for_the_deadline() {
    // Bound but not listening, so no other process can take the port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let error = view(closed.local_addr().unwrap(), crate::PATIENT).version("/a").unwrap_err();
    assert!(!error.message.contains("within"), "{error}");
    assert_fails::<()>(Err(error), ErrorKind::Unavailable, "Connection refused");
}

#[test]
fn a_hung_name_node_is_passed_over_for_the_active_one() {
    let (hdfs, hung) = (Hdfs::shared(), silent());
    hdfs.write("/a", b"abc");
    let settings = format!(
        r#"<configuration><property name="dfs.ha.namenodes.ns" value="a,b"/>
        <property name="dfs.namenode.rpc-address.ns.a" value="{}"/>
        <property name="dfs.namenode.rpc-address.ns.b" value="{}"/></configuration>"#,
        hung.local_addr().unwrap(),
        hdfs.name_nodes()[0]
    );
    let conf = tempfile::tempdir().unwrap();
    std::fs::write(conf.path().join("hdfs-site.xml"), settings).unwrap();
    let options = Options {
        deadline: Duration::from_secs(15),
        hadoop_conf_dir: Some(conf.path().into()),
        ..Options::default()
    };
    assert_eq!(View::new(&format!("hdfs://ns{}", hdfs.root()), &options).contents("/a"), b"abc");
}

#[test]
fn nonsense_from_a_name_node_is_an_error() {
    for (reply, cause) in [
        (&b"HTTP/1.1 400 Bad Request\r\n"[..], "not its web port"),
        (b"\0\0\0\x03\xff\xff\xff", "malformed"),
        (b"\0\0\0\x06\x04\x08\x07\x10\x00\x00", "another call"),
    ] {
        let listener = silent();
        let view = view(listener.local_addr().unwrap(), crate::PATIENT);
        std::thread::spawn(move || {
            for mut peer in listener.incoming().flatten() {
                let _ = peer.write_all(reply);
                let _ = std::io::copy(&mut peer, &mut std::io::sink());
            }
        });
        assert_fails(view.version("/a"), ErrorKind::Unavailable, cause);
    }
}

#[test]
fn a_damaged_reply_never_panics() {
    // Success for call 0, and a file of 3 bytes whose last block is 7.
    let good = b"\x04\x08\x00\x10\x00\x0c\x0a\x0a\x08\x03\x22\x06\x0a\x04\x10\x07\x18\x09";
    assert!(check_namenode_reply(good));
    for index in 0..good.len() {
        assert!(!check_namenode_reply(&good[..index]));
        for byte in 0..=255 {
            let mut damaged = *good;
            damaged[index] = byte;
            check_namenode_reply(&damaged);
        }
    }
}
