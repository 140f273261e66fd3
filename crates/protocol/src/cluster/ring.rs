//! Which nodes hold a stripe. `docs/cluster.md` defines it, and `tests/ring.txt` pins it for Java.
//!
//! Every node has the same number of points on a ring. A stripe ranks the nodes by the distance to
//! their next point, divided by their capacity. So a node's share follows its capacity, and no
//! node's coming, going or growing changes the order of the others.

use std::ops::Range;
use std::sync::Arc;

use super::{Member, View};
use crate::wire::newtypes;

/// A share deviates by 1/√this, which keeps the fullest of 2,000 nodes under 1.15 × the mean.
const POINTS_PER_MEMBER: u64 = 1024;
const POSITION_BITS: u32 = 48;
const MEMBER_BITS: u32 = 12;
pub const MAX_MEMBERS: usize = 1 << MEMBER_BITS;

newtypes! {
    /// A place on the ring. It also names the stripe that lies there.
    #[derive(PartialOrd, Ord)]
    pub struct Position(pub u64);
}

impl Position {
    /// FNV-1a of a name.
    fn seed(name: impl Iterator<Item = u8>) -> u64 {
        name.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        })
    }

    /// The top bits of SplitMix64's output number `index`.
    fn of(seed: u64, index: u64) -> Self {
        let mut z = seed.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self((z ^ (z >> 31)) >> (u64::BITS - POSITION_BITS))
    }
}

#[derive(Clone)]
pub struct Ring {
    view: View,
    /// Each is a position and then a member's index. Sorted.
    points: Arc<[u64]>,
    largest_capacity: f64,
}

impl Ring {
    /// Members past [`MAX_MEMBERS`] are left out.
    pub fn new(view: View) -> Self {
        Self { view: View::default(), points: Arc::default(), largest_capacity: 0.0 }.with(view)
    }

    /// As [`Ring::new`], but quick where the members' ids are the same.
    pub fn with(&self, mut view: View) -> Self {
        view.members.truncate(MAX_MEMBERS);
        view.stripe_bytes = view.stripe_bytes.max(1);
        view.replicas = view.replicas.max(1);
        let ids = view.members.iter().map(|member| &member.id);
        let points = if ids.clone().eq(self.view.members.iter().map(|member| &member.id)) {
            self.points.clone()
        } else {
            let mut points = Vec::with_capacity(ids.len() * POINTS_PER_MEMBER as usize);
            for (id, index) in ids.zip(0..) {
                let seed = Position::seed(id.bytes());
                let point = |number| Position::of(seed, number).0 << MEMBER_BITS | index;
                points.extend((0..POINTS_PER_MEMBER).map(point));
            }
            points.sort_unstable();
            points.into()
        };
        let largest = view.members.iter().map(|member| member.capacity_bytes).max();
        Self { largest_capacity: largest.unwrap_or(0) as f64, points, view }
    }

    pub fn view(&self) -> &View {
        &self.view
    }

    /// Where the stripe with this byte of a file lies. A path and every URI for it agree.
    pub fn position(&self, path: &str, offset: u64) -> Position {
        let root = if path.starts_with('/') { path_of(&self.view.root) } else { "" };
        let names = root.split('/').chain(path_of(path).split('/'));
        let names = names.filter(|name| !matches!(*name, "" | "."));
        let seed = Position::seed(names.flat_map(|name| [b'/'].into_iter().chain(name.bytes())));
        Position::of(seed, offset / self.view.stripe_bytes)
    }

    /// The parts of a range that lie in one stripe each.
    pub fn stripes(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
        let (stripe_bytes, mut rest) = (self.view.stripe_bytes, range);
        std::iter::from_fn(move || {
            let start = rest.start;
            rest.start = start.saturating_add(stripe_bytes - start % stripe_bytes).min(rest.end);
            (start < rest.end).then_some(start..rest.start)
        })
    }

    /// The members that hold a stripe, whether or not they are up, first node first.
    pub fn holders(&self, position: Position) -> impl Iterator<Item = &Member> {
        let ranked = self.rank(position, self.view.replicas.into(), |_| true);
        ranked.into_iter().map(|index| &self.view.members[index])
    }

    /// The best `count` members for a stripe among those that are `eligible`, as their indices.
    pub fn rank(
        &self,
        position: Position,
        count: usize,
        eligible: impl Fn(usize) -> bool,
    ) -> Vec<usize> {
        let members = &self.view.members;
        let eligible = |index: &usize| members[*index].is_placed() && eligible(*index);
        let count = (0..members.len()).filter(eligible).take(count).count();
        let next = self.points.partition_point(|point| point >> MEMBER_BITS < position.0);
        let mut best: Vec<(f64, usize)> = Vec::with_capacity(count + 1);
        for point in self.points[next..].iter().chain(&self.points[..next]) {
            let distance = (point >> MEMBER_BITS).wrapping_sub(position.0) % (1 << POSITION_BITS);
            let least_score = distance as f64 / self.largest_capacity;
            if best.len() == count && best.last().is_none_or(|(worst, _)| *worst <= least_score) {
                break;
            }
            let index = *point as usize % MAX_MEMBERS;
            if best.iter().all(|(_, ranked)| *ranked != index) && eligible(&index) {
                let score = distance as f64 / members[index].capacity_bytes as f64;
                best.insert(best.partition_point(|(other, _)| *other <= score), (score, index));
                best.truncate(count);
            }
        }
        best.into_iter().map(|(_, index)| index).collect()
    }
}

impl std::fmt::Debug for Ring {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.view.fmt(out)
    }
}

/// Without a scheme and an authority, since one NameNode goes by several names.
fn path_of(text: &str) -> &str {
    let uri = text.split_once(':').filter(|_| !text.starts_with('/'));
    let Some((_, rest)) = uri else { return text };
    rest.strip_prefix("//").map_or(rest, |rest| rest.split_once('/').map_or("", |(_, path)| path))
}
