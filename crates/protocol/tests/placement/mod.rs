use std::time::Duration;

use ringcache_protocol::cluster::*;

const STRIPE_BYTES: u64 = 128 << 20;
const KEYS: u64 = 40_000;

fn member(id: &str, capacity_bytes: u64) -> Member {
    Member { id: id.into(), capacity_bytes, up: true, ..Member::default() }
}

fn ring(members: Vec<Member>) -> Ring {
    let root = "hdfs://lake/w".into();
    Ring::new(View { stripe_bytes: STRIPE_BYTES, replicas: 2, root, members, ..View::default() })
}

fn first_nodes(ring: &Ring) -> Vec<String> {
    let first = |key| ring.holders(ring.position("/f", key * STRIPE_BYTES)).next().unwrap();
    (0..KEYS).map(|key| first(key).id.clone()).collect()
}

#[test]
fn placement_matches_the_shared_vectors() {
    let lines =
        |kind| include_str!("../ring.txt").lines().filter_map(move |it| it.strip_prefix(kind));
    let members = lines("member ").map(|line| line.split_once(' ').unwrap());
    let ring = ring(members.map(|(id, bytes)| member(id, bytes.parse().unwrap())).collect());
    assert_eq!(lines("place ").count(), 40);
    for line in lines("place ") {
        let fields: Vec<_> = line.splitn(4, ' ').collect();
        let position = ring.position(&format!("hdfs://x{}", fields[3]), fields[0].parse().unwrap());
        assert_eq!(position.0.to_string(), fields[1], "{line}");
        for count in 0..8 {
            let ranked = ring.rank(position, count, |_| true);
            let ids = ranked.into_iter().map(|index| &ring.view().members[index].id);
            assert!(ids.eq(fields[2].split(',').take(count)), "{count} of {line}");
        }
    }
}

#[test]
fn every_spelling_of_a_path_has_one_position() {
    let ring = ring(Vec::new());
    for path in ["//a/./b:1/", "hdfs://lake/w/a/b:1", "HDFS://nn1:8020/w//a/b:1", "hdfs:/w/a/b:1"] {
        assert_eq!(ring.position(path, 0), ring.position("/a/b:1", 0), "{path}");
    }
    assert_eq!(ring.holders(Position(0)).count(), 0);
}

#[test]
fn a_range_is_cut_at_stripes() {
    let (ring, s) = (ring(Vec::new()), STRIPE_BYTES);
    assert!(ring.stripes(s - 1..2 * s + 1).eq([s - 1..s, s..2 * s, 2 * s..2 * s + 1]));
    assert_eq!(ring.stripes(s..s).count(), 0);
    assert_eq!(ring.stripes(u64::MAX - 1..u64::MAX).count(), 1);
}

#[test]
fn shares_follow_capacity() {
    let firsts = first_nodes(&ring(vec![member("a", 100), member("b", 200), member("c", 700)]));
    for (id, share) in [("a", 0.1), ("b", 0.2), ("c", 0.7)] {
        let held = firsts.iter().filter(|first| *first == id).count() as f64 / KEYS as f64;
        assert!((held / share - 1.0).abs() < 0.1, "{id} holds {held}");
    }
}

#[test]
fn only_the_stripes_of_a_node_that_leaves_move() {
    let five: Vec<_> = ["a", "b", "c", "d", "e"].map(|id| member(id, 500)).into();
    let whole = ring(five.clone());
    let before = first_nodes(&whole);
    for (leaver, Member { id, .. }) in five.iter().enumerate() {
        let (mut gone, mut drained) = (whole.view().clone(), whole.view().clone());
        gone.members.remove(leaver);
        drained.members[leaver].state = MemberState::Drained;
        let after = first_nodes(&whole.with(gone));
        assert!(after == first_nodes(&whole.with(drained)));
        let moved: Vec<_> = before.iter().zip(&after).filter(|(old, new)| old != new).collect();
        assert!(moved.iter().all(|(old, _)| *old == id));
        assert!(moved.len() as f64 <= 1.25 / 5.0 * KEYS as f64, "{}", moved.len());
    }
}

#[test]
fn a_stripe_that_is_read_again_and_again_is_hot_until_it_is_left_alone() {
    let (mut heat, second) = (Heat::default(), Duration::from_secs(1));
    heat.record(Position(1), STRIPE_BYTES, 2 * STRIPE_BYTES);
    heat.record(Position(2), 1 << 20, 2 * STRIPE_BYTES);
    heat.record(Position(3), 1 << 20, 8 << 20);
    assert_eq!(heat.advance(second).hot, [Position(2)]);
    assert_eq!(heat.advance(600 * second), Load::default());
}

#[test]
fn the_idler_replica_gets_more_of_a_hot_stripe() {
    let picks = (0..100).map(|it| spread(&[3_000_000, 1_000_000], (f64::from(it) + 0.5) / 100.0));
    assert_eq!(picks.sum::<usize>(), 90);
}

#[test]
fn names_in_zookeeper_keep_their_form() {
    let names = ["live1,n1", "member1,n1,[::1]:7460,500,1024,2,draining", "member2,x", "rules"];
    let [found] = &Registration::parse_all(&names.map(String::from))[..] else { panic!() };
    let expected = Member {
        address: "[::1]:7460".into(),
        state: MemberState::Draining,
        stripe_bytes: 1024,
        replicas: 2,
        ..member("n1", 500)
    };
    assert_eq!(found.0, expected);
    assert_eq!([found.live_name(), found.member_name()], names[..2]);
}
