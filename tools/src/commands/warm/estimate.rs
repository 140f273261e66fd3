//! Whether a warm-up fits each node that gets a share of it, beside what is pinned there.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};
use ringcache_client::{Member, MemberState, Ring, Status};
use ringcache_rules::rules::{ancestors, below};

use super::room::Room;
use crate::output::size;

pub(super) struct Estimate {
    ring: Option<Arc<Ring>>,
    /// In the ring's order. `None` for a node that takes no pages.
    nodes: Vec<Option<Node>>,
    first_origin: String,
}

struct Node {
    id: String,
    room: Room,
    pinned_bytes: u64,
    /// By prefix, the pinned bytes that no file has been counted against. A file under a pin may
    /// be among them, and then needs no more room.
    pins: HashMap<String, u64>,
    taken_bytes: u64,
}

impl Estimate {
    pub fn new(
        ring: Option<Arc<Ring>>,
        reached: &[(Member, Status)],
        page_bytes: u32,
    ) -> Result<Self> {
        let node = |(member, status): &(Member, Status)| {
            let disks = status.disks.iter().filter(|disk| disk.healthy);
            let capacities = Vec::from_iter(disks.map(|disk| disk.capacity_bytes));
            let mut room = Room::new(&capacities, page_bytes)?;
            let pins = status.rules.pins.iter().map(|pin| (pin.prefix.clone(), pin.disk_bytes));
            let pins: HashMap<_, _> = pins.collect();
            let pinned_bytes = pins.values().sum();
            room.reserve(pinned_bytes);
            let node = Node { id: member.id.clone(), room, pinned_bytes, pins, taken_bytes: 0 };
            (member.state != MemberState::Drained).then_some(node)
        };
        let nodes: Vec<_> = match &ring {
            None => reached.iter().map(node).collect(),
            Some(ring) => {
                let answer = |member: &Member| reached.iter().find(|(it, _)| it.id == member.id);
                ring.view().members.iter().map(|member| answer(member).and_then(node)).collect()
            }
        };
        ensure!(
            nodes.iter().any(Option::is_some),
            "the server has no working disk: see `ringcache status`"
        );
        let first_origin = reached.iter().find_map(|(_, status)| status.origins.first().cloned());
        Ok(Self { ring, nodes, first_origin: first_origin.unwrap_or_default() })
    }

    pub fn capacity_bytes(&self) -> u64 {
        self.nodes.iter().flatten().map(|node| node.room.capacity_bytes).sum()
    }

    /// Takes room for a range that starts at a page. `what` is the whole that it is a part of.
    pub fn take(&mut self, what: &str, path: &str, range: Range<u64>) -> Result<()> {
        let name = below(&self.first_origin, path).map_or(path.into(), |rest| format!("/{rest}"));
        let Some(ring) = &self.ring else {
            let mut nodes = self.nodes.iter_mut().flatten();
            return nodes
                .try_for_each(|node| node.take(what, &name, range.end - range.start, false));
        };
        for stripe in ring.stripes(range) {
            let position = ring.position(path, stripe.start);
            let first = ring.rank(position, 1, |index| self.nodes[index].is_some()).pop();
            if let Some(node) = first.and_then(|index| self.nodes[index].as_mut()) {
                node.take(what, &name, stripe.end - stripe.start, true)?;
            }
        }
        Ok(())
    }
}

impl Node {
    fn take(&mut self, what: &str, name: &str, bytes: u64, in_cluster: bool) -> Result<()> {
        let pin = ancestors(name, name.len()).find(|folder| self.pins.contains_key(*folder));
        let present = pin.and_then(|prefix| self.pins.get_mut(prefix)).map_or(0, |left| {
            let present = bytes.min(*left);
            *left -= present;
            present
        });
        self.taken_bytes = self.taken_bytes.saturating_add(bytes);
        if self.room.take(bytes - present) {
            return Ok(());
        }
        let (amount, capacity) = (size(self.taken_bytes), size(self.room.capacity_bytes));
        let (share, cache) = match in_cluster {
            true => (" on that node", format!("the cache of node {}", self.id)),
            false => ("", "the cache".into()),
        };
        let pinned = match self.pinned_bytes {
            0 => String::new(),
            bytes => format!(", of which {} is pinned", size(bytes)),
        };
        anyhow::bail!(
            "{what} (at least {amount}{share}) does not fit in {cache} ({capacity}{pinned}, and a small \
             file takes 8 KiB): warm a part of it, or give the server a larger --cache"
        )
    }
}
