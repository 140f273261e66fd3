//! Any node's S3 port serves the cluster's cache.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use ringcache_testkit::{S3, random_bytes, wait_for};

use super::{Fleet, STRIPE_BYTES};
use crate::site::{MIB, Site, assert_same, ringcache};

const FROM_PEERS: &str = "ringcache_s3_peer_bytes_total";
const FAILURES: &str = "ringcache_s3_peer_failures_total";

#[test]
fn a_stripe_is_cached_once_whichever_port_is_asked_and_outlasts_its_node() {
    let site = Site::new();
    let content = site.file("/b/f", 4 * MIB + 5);
    let mut fleet = Fleet::listed(&site, site.serve().set("--s3", "127.0.0.1:0"), 3);
    for (number, node) in &fleet.nodes {
        assert_same(&S3::of(node).get("/b/f").body, &content);
        let own = fleet.share(*number, 0, "/b/f", content.len());
        assert_eq!(node.metric(FROM_PEERS), content.len() as u64 - own);
        assert_eq!((node.origin_bytes(), node.metric(FAILURES)), (own, 0));
    }
    let (s3, mut random) = (S3::of(&fleet.nodes[&0]), fastrand::Rng::with_seed(3));
    for _ in 0..10 {
        let first = random.usize(..3 * MIB);
        let last = first + random.usize(..MIB);
        let ranged = s3.with(&["--range", &format!("{first}-{last}")]);
        assert_same(&ranged.get("/b/f").body, &content[first..=last]);
    }
    fleet.assert_reads("/b/f", &content);
    assert_eq!(fleet.fetched(), content.len() as u64);

    // A new version is read at once, though the old one is still open on the other nodes.
    let newer = random_bytes(9, content.len());
    site.write("/b/f", &newer);
    assert_same(&s3.get("/b/f").body, &newer);
    fleet.take(1).kill();
    assert_same(&s3.get("/b/f").body, &newer);
    fleet.nodes[&2].freeze();
    assert_same(&s3.get("/b/f").body, &newer);
    fleet.nodes[&2].thaw();
}

#[test]
fn a_download_never_mixes_versions_from_several_nodes() {
    let site = Site::new();
    let content = site.file("/b/f", 40 * MIB);
    let fleet = Fleet::listed(&site, site.serve().set("--s3", "127.0.0.1:0"), 3);
    let mut socket = TcpStream::connect(fleet.nodes[&0].s3_address()).unwrap();
    socket.write_all(b"GET /b/f HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
    let mut received = vec![0; 1024];
    socket.read_exact(&mut received).unwrap();
    site.write("/b/f", &random_bytes(7, content.len()));
    // It may end with a reset.
    let _ = socket.read_to_end(&mut received);
    let body = &received[received.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4..];
    assert!(body.len() < content.len());
    assert_same(body, &content[..body.len()]);
    assert!(fleet.nodes[&0].log().contains("is cut short"));
}

#[test]
fn other_nodes_are_asked_as_the_keys_user_and_a_refusal_costs_only_speed() {
    let site = Site::new();
    let content = site.file("/b/f", 4 * MIB);
    let [users, token] = ["users.toml", "node.token"].map(|it| site.path(it).display().to_string());
    let issue = |words: &[&str]| ringcache(&[&["token", "--credentials", &users], words].concat());
    std::fs::write(&token, issue(&["node", "--admin", "--acts-for", "ada"]).bytes()).unwrap();
    let [ada, bob] = ["ada", "bob"].map(|it| issue(&[it, "--s3", "--read", "/b"]).text());
    let eve = issue(&["eve", "--s3", "--read", "/elsewhere"]).text();
    // On an address of their own, where no other test can take the ports meanwhile.
    let host = format!("127.{}.{}.1", fastrand::u8(1..), fastrand::u8(..));
    let sockets = [(); 2].map(|()| TcpListener::bind((host.as_str(), 0)).unwrap());
    let addresses = sockets.map(|it| it.local_addr().unwrap().to_string());
    let serve = (site.serve().set("--cluster", addresses.join(",")).set("--s3", "127.0.0.1:0"))
        .set("--page-size", STRIPE_BYTES)
        .set("--stripe-size", STRIPE_BYTES)
        .set("--credentials", &users)
        .set("--token-file", &token);
    let [other, asked] = [0, 1].map(|number| {
        let serve = serve.clone().set("--cache", site.cache(&format!("n{number}"), "64MiB"));
        let serve = serve.set("--audit-log", site.path(&format!("audit{number}")).display());
        serve.set("--node-id", format!("n{number}")).set("--listen", &addresses[number]).start()
    });
    let get = |key: &str| S3::of(&asked).signed(key).get("/b/f");

    assert_same(&get(&ada).body, &content);
    assert!(other.origin_bytes() > 0);
    assert_eq!((asked.metric(FROM_PEERS), asked.metric(FAILURES)), (other.origin_bytes(), 0));
    let audit = || std::fs::read_to_string(site.path("audit0")).unwrap();
    wait_for("the other node's record", || audit().contains(r#""user":"ada""#).then_some(()));
    get(&eve).assert_error(403, "AccessDenied");

    // This node's token may not act for Bob.
    assert_same(&get(&bob).body, &content);
    assert_eq!((asked.metric(FROM_PEERS), asked.metric(FAILURES)), (other.origin_bytes(), 1));
    assert!(asked.log().contains("serves other nodes' stripes"));
}
