//! Several real servers as one cache.

mod commands;
mod faults;
mod identity;
mod membership;
mod reading;
mod s3;
mod views;

use std::collections::BTreeMap;
use std::net::TcpListener;

use ringcache_client::{Client, Member, Options, Ring};
use ringcache_testkit::{Serve, Server, wait_for};
use tokio::runtime::Runtime;

use crate::site::Site;

const STRIPE_BYTES: u64 = 128 << 10;

/// Nodes `n0`, `n1`… and a client that has followed them from the start.
struct Fleet<'a> {
    site: &'a Site,
    serve: Serve,
    /// For a static list. Otherwise a node has a new port after each start.
    addresses: Vec<String>,
    nodes: BTreeMap<usize, Server>,
    client: Option<Client>,
    runtime: Runtime,
}

impl<'a> Fleet<'a> {
    fn new(site: &'a Site, serve: Serve, addresses: Vec<String>, count: usize) -> Self {
        let serve = serve.set("--page-size", "128KiB").set("--stripe-size", STRIPE_BYTES);
        let (nodes, runtime) = (BTreeMap::new(), Runtime::new().unwrap());
        let mut fleet = Self { site, serve, addresses, nodes, client: None, runtime };
        (0..count).for_each(|number| fleet.start(number));
        let mut options = Options::default();
        // A busy machine must not move reads to replicas.
        options.failover_timeout = std::time::Duration::from_secs(60);
        fleet.client = Some(fleet.connect(options));
        fleet.settle(count);
        fleet
    }

    fn listed(site: &'a Site, serve: Serve, count: usize) -> Self {
        // On an address of their own, where no other test can take the ports meanwhile.
        let host = format!("127.{}.{}.1", fastrand::u8(1..), fastrand::u8(..));
        let free = || TcpListener::bind((host.as_str(), 0)).unwrap();
        let sockets: Vec<_> = (0..count).map(|_| free()).collect();
        let addresses = sockets.into_iter().map(|it| it.local_addr().unwrap().to_string());
        let addresses: Vec<_> = addresses.collect();
        Self::new(site, serve.set("--cluster", addresses.join(", ")), addresses, count)
    }

    fn start(&mut self, number: usize) {
        let id = format!("n{number}");
        let serve = self.serve.clone().set("--cache", self.site.cache(&id, "64MiB"));
        let address = self.addresses.get(number).map_or("127.0.0.1:0", String::as_str);
        let serve = serve.set("--node-id", id).set("--listen", address).set("--cores", 1);
        self.nodes.insert(number, serve.start());
    }

    fn take(&mut self, number: usize) -> Server {
        self.nodes.remove(&number).unwrap()
    }

    fn connect(&self, options: Options) -> Client {
        let any = self.nodes.values().next().unwrap().address.parse().unwrap();
        self.runtime.block_on(Client::connect_with(any, options)).unwrap()
    }

    fn client(&self) -> &Client {
        self.client.as_ref().unwrap()
    }

    fn ring(&self) -> std::sync::Arc<Ring> {
        self.client().ring().unwrap()
    }

    /// Waits until the client and every running node see this many members, and those running up.
    fn settle(&self, members: usize) {
        let running: Vec<_> = self.nodes.values().map(|node| node.address.as_str()).collect();
        let is_settled = |seen: &[Member]| {
            let up = seen.iter().filter(|member| member.up).map(|member| member.address.as_str());
            seen.len() == members && up.eq(running.iter().copied())
        };
        wait_for("the client's ring", || is_settled(&self.ring().view().members).then_some(()));
        for node in self.nodes.values() {
            wait_for("a node's ring", || {
                let cluster = node.run(&["status", "--json", "--direct"]).json()["cluster"].take();
                let seen: Vec<Member> = serde_json::from_value(cluster["members"].clone()).unwrap();
                (is_settled(&seen) && cluster["problem"].is_null()).then_some(())
            });
        }
    }

    /// By the nodes that run now, since they started.
    fn fetched(&self) -> u64 {
        self.nodes.values().map(Server::origin_bytes).sum()
    }

    /// The bytes of a file for which a node is the first holder, or with `place` 1 the second.
    fn share(&self, number: usize, place: usize, path: &str, length: usize) -> u64 {
        let ring = self.ring();
        let holds = |offset| {
            ring.holders(ring.position(path, offset)).nth(place).unwrap().id == format!("n{number}")
        };
        let stripes = ring.stripes(0..length as u64);
        stripes.filter(|part| holds(part.start)).map(|part| part.end - part.start).sum()
    }

    #[track_caller]
    fn assert_reads(&self, path: &str, content: &[u8]) {
        let read = async { self.client().open(path).await?.read_at(0, u64::MAX).await };
        crate::site::assert_same(&self.runtime.block_on(read).unwrap(), content);
    }
}
