//! An origin that is down, and HTTP clients that say nothing.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use ringcache_client::{Client, Code};
use ringcache_testkit::faults::Relay;
use ringcache_testkit::{Hdfs, random_bytes};

use super::{small, with_on_disk};
use crate::site::{MIB, Site, assert_same};

#[tokio::test]
async fn open_handles_read_on_while_the_name_node_is_down() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let [cached, cold] = [1, 2].map(|seed| random_bytes(seed, 2 * MIB));
    hdfs.write("/cached", &cached);
    hdfs.write("/cold", &cold);
    let name_node = Relay::to(&hdfs.name_nodes()[0]);
    let origin = format!("hdfs://{}{}", name_node.address, hdfs.root());
    let serve = small(&site).set("--origin", origin).set("--origin-deadline", "8s");
    let server = with_on_disk(&serve, "/cached");
    let client = Client::connect(&server.address).await.unwrap();
    let cached_file = client.open("/cached").await.unwrap();
    let cold_file = client.open("/cold").await.unwrap();

    name_node.cut();
    let hits = async {
        for _from_disk_then_memory in 0..2 {
            assert_same(&cached_file.read_at(0, u64::MAX).await.unwrap(), &cached);
        }
    };
    // Without the NameNode, nobody can say that a new reader may have the file.
    // An open stream goes on from its DataNodes, as HDFS's own does.
    let (miss, open, ()) = tokio::join!(cold_file.read_at(0, 9), client.open("/cached"), hits);
    assert_same(&miss.unwrap(), &cold[..9]);
    assert_eq!(open.unwrap_err().code(), Some(Code::OriginUnavailable));
    assert_same(&cached_file.read_at(0, u64::MAX).await.unwrap(), &cached);

    // An open that begins during an outage outlasts it.
    let mend = async {
        tokio::time::sleep(Duration::from_millis(200)).await;
        name_node.mend();
    };
    let reopened = tokio::join!(client.open("/cold"), mend).0.unwrap();
    assert_same(&reopened.read_at(0, u64::MAX).await.unwrap(), &cold);
}

#[test]
fn silent_http_clients_are_cut_off_and_shut_out_no_health_check() {
    let site = Site::new();
    let server = small(&site).start();
    let half_a_request = |_| {
        let mut socket = TcpStream::connect(&server.http_address).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        socket.write_all(b"GET /ready HTTP/1.1\r\nHost: ").unwrap();
        socket
    };
    let mut sockets: Vec<_> = (0..200).map(half_a_request).collect();
    assert_eq!(server.get("/ready").0, 200);
    assert!(server.metric("ringcache_clients_cut_off_total{reason=\"too_many_http\"}") > 0);
    // The newest is ended by the clock, and not by the limit.
    sockets.pop().unwrap().read_to_end(&mut Vec::new()).unwrap();
}
