//! Who is kept off a ring.

use std::fs;
use std::time::Duration;

use ringcache_client::zookeeper::{Readers, Session};
use ringcache_client::{Credentials, Options};
use ringcache_testkit::{Server, ZooKeeper, wait_for};
use zookeeper_client::CreateMode;

use super::Fleet;
use crate::site::{Site, ringcache};

/// The ids on a node's ring, once it reports this problem.
fn ring_with_problem(node: &Server, problem: &str) -> Vec<String> {
    let cluster = wait_for(problem, || {
        let cluster = node.run(&["status", "--json", "--direct"]).json()["cluster"].take();
        cluster["problem"].as_str()?.contains(problem).then_some(cluster)
    });
    let members = cluster["members"].as_array().unwrap().iter();
    members.map(|member| member["id"].as_str().unwrap().into()).collect()
}

fn fill(site: &Site, content: &str) {
    (0..12).for_each(|number| site.write(&format!("/f{number}"), content.as_bytes()));
}

fn assert_serves(server: &str, content: &str) {
    for number in 0..12 {
        assert_eq!(ringcache(&["cat", &format!("/f{number}"), "--server", server]).text(), content);
    }
}

#[test]
fn a_listed_node_that_comes_back_with_another_origin_is_left_out() {
    let (prod, staging) = (Site::new(), Site::new());
    fill(&prod, "prod");
    fill(&staging, "staging");
    let mut fleet = Fleet::listed(&prod, prod.serve(), 2);
    // It still has the old ring when its next read comes.
    let asleep = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let first = fleet.nodes[&0].address.parse().unwrap();
    let client = asleep.block_on(ringcache_client::Client::connect_with(first, Options::default()));
    let client = client.unwrap();
    fleet.take(1).stop();
    fleet.serve = fleet.serve.clone().set("--origin", staging.origin().display());
    fleet.start(1);
    for number in 0..12 {
        let read = async { client.open(&format!("/f{number}")).await?.read_at(0, 99).await };
        assert_eq!(&asleep.block_on(read).unwrap()[..], b"prod");
    }
    for (number, content) in [(0, "prod"), (1, "staging")] {
        let node = &fleet.nodes[&number];
        assert_eq!(ring_with_problem(node, "other origins"), [format!("n{number}")]);
        assert!(node.log().contains("other origins"));
        assert_serves(&node.address, content);
    }
    fleet.nodes[&0].run(&["drain"]).assert_fails(1, &["no other node"]);
}

#[test]
fn one_nameservice_with_other_name_nodes_is_another_origin() {
    let site = Site::new();
    let settings = |port: u16| {
        let directory = site.path(&port.to_string());
        fs::create_dir(&directory).unwrap();
        let text = format!(
            r#"<configuration><property name="dfs.nameservices" value="lake"/>
               <property name="dfs.namenode.rpc-address.lake" value="127.0.0.1:{port}"/></configuration>"#
        );
        fs::write(directory.join("hdfs-site.xml"), text).unwrap();
        directory
    };
    let serve = site.serve().set("--origin", "hdfs://lake").env("HADOOP_CONF_DIR", settings(1));
    let mut fleet = Fleet::listed(&site, serve, 2);
    fleet.take(1).stop();
    fleet.serve = fleet.serve.clone().env("HADOOP_CONF_DIR", settings(2));
    fleet.start(1);
    let cause = "hdfs://lake (127.0.0.1:2), not hdfs://lake (127.0.0.1:1)";
    assert_eq!(ring_with_problem(&fleet.nodes[&0], cause), ["n0"]);
}

#[test]
fn zookeeper_keeps_out_other_origins_and_whoever_lacks_the_secret() {
    let (prod, staging, zookeeper) = (Site::new(), Site::new(), ZooKeeper::start());
    fill(&prod, "prod");
    fill(&staging, "staging");
    let cluster = format!("zk://{}/ring", zookeeper.address());
    let mut fleet = Fleet::new(&prod, prod.serve().set("--cluster", &cluster), Vec::new(), 1);
    let stray = staging.serve().set("--cluster", &cluster).set("--node-id", "stray").start();
    assert_eq!(ring_with_problem(&stray, "other origins"), ["stray"]);
    fleet.settle(1);
    assert_serves(&stray.address, "staging");
    assert_serves(&cluster, "prod");
    drop(stray);

    let (timeout, none) = (Duration::from_secs(60), Credentials::default());
    let stranger = fleet.runtime.block_on(Session::connect(zookeeper.address(), timeout, &none));
    let stranger = stranger.unwrap();
    let plant = |path| stranger.create_node(path, b"", CreateMode::Persistent, Readers::Anyone);
    fleet.runtime.block_on(plant("/ring/member1,evil,127.0.0.1:1,9,9,2,serving/below")).unwrap();
    fs::write(prod.path("secret"), "ringcache:hunter2hunter2").unwrap();
    fleet.serve = fleet.serve.clone().set("--zk-secret-file", prod.path("secret").display());
    fleet.start(1);
    ring_with_problem(&fleet.nodes[&0], "--zk-secret-file");
    let children = fleet.runtime.block_on(stranger.list_children("/ring")).unwrap();
    assert!(children.len() == 3 && children.iter().all(|it| it.contains(",n1")), "{children:?}");
    let refusal = fleet.runtime.block_on(plant("/ring/live1,evil"));
    assert_eq!(refusal, Err(zookeeper_client::Error::NoAuth));

    let open = staging.serve().set("--cluster", &cluster).set("--credentials", "users.toml");
    open.refusal().assert_fails(2, &["--zk-secret-file"]);
}
