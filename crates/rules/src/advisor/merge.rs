//! One advice for a cluster, whose nodes each see their own stripes of every table.

use std::collections::BTreeMap;

use super::{Advice, TableAdvice, Verdict};

impl Advice {
    /// A rule holds on every node, so a table that only some of them chose is priced as if all
    /// had. Tables are then taken by their hits per byte while there is room.
    pub fn merge(nodes: &[Self]) -> Self {
        let mut by_location = BTreeMap::<_, Vec<_>>::new();
        for table in nodes.iter().flat_map(|node| &node.tables) {
            by_location.entry(&table.location).or_default().push(table);
        }
        let mut tables: Vec<_> = by_location.values().map(|parts| merge_table(parts)).collect();
        let worth =
            |it: &TableAdvice| it.predicted_hit_bytes as f64 / it.cached_bytes.max(1) as f64;
        tables.sort_by(|a, b| worth(b).total_cmp(&worth(a)));

        let capacity_bytes = nodes.iter().map(|node| node.capacity_bytes).sum();
        let mut room: u64 = capacity_bytes;
        for table in tables.iter_mut().filter(|table| table.verdict == Verdict::Cache) {
            if room == 0 {
                (table.verdict, table.partitions, table.quota_bytes) =
                    (Verdict::NoRoom, None, None);
                (table.cached_bytes, table.predicted_hit_bytes) = (0, 0);
            } else if table.cached_bytes > room {
                table.predicted_hit_bytes = (worth(table) * room as f64) as u64;
                // A quota is each node's own.
                (table.cached_bytes, table.quota_bytes) =
                    (room, Some(room.div_ceil(nodes.len() as u64)));
            }
            room -= table.cached_bytes;
        }
        tables.sort_by_key(|it| (it.verdict != Verdict::Cache).then_some(u64::MAX - it.read_bytes));
        let sum = |of: fn(&TableAdvice) -> u64| tables.iter().map(of).sum::<u64>() as f64;
        let predicted_hit_rate =
            sum(|it| it.predicted_hit_bytes) / sum(|it| it.read_bytes).max(1.0);
        Self { capacity_bytes, predicted_hit_rate: predicted_hit_rate.min(1.0), tables }
    }
}

fn merge_table(parts: &[&TableAdvice]) -> TableAdvice {
    let sum =
        |parts: &[&TableAdvice], of: fn(&TableAdvice) -> u64| parts.iter().map(|it| of(it)).sum();
    let read_bytes: u64 = sum(parts, |it| it.read_bytes);
    let changes: f64 = parts.iter().map(|it| it.change_share * it.read_bytes as f64).sum();
    let busiest = parts.iter().max_by_key(|it| it.read_bytes).expect("a table that was seen");
    let change_share = changes / read_bytes.max(1) as f64;
    let merged = TableAdvice { read_bytes, change_share, ..(*busiest).clone() };
    let chosen: Vec<_> = parts.iter().copied().filter(|it| it.verdict == Verdict::Cache).collect();
    if chosen.is_empty() {
        return merged;
    }
    let chosen_read_bytes: u64 = sum(&chosen, |it| it.read_bytes);
    let scaled =
        |bytes: u64| (bytes as f64 * read_bytes as f64 / chosen_read_bytes.max(1) as f64) as u64;
    let counts: Option<Vec<_>> = chosen.iter().map(|it| it.partitions).collect();
    let limited = chosen.iter().any(|it| it.quota_bytes.is_some());
    TableAdvice {
        verdict: Verdict::Cache,
        partitions: counts.and_then(|counts| counts.into_iter().max()),
        quota_bytes: chosen.iter().map(|it| it.cached_bytes).max().filter(|_| limited),
        cached_bytes: scaled(sum(&chosen, |it| it.cached_bytes)),
        predicted_hit_bytes: scaled(sum(&chosen, |it| it.predicted_hit_bytes)),
        ..merged
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each table is a location, the room that the node gave it, and its hits out of 100 bytes read.
    fn node(tables: &[(&str, u64, u64)]) -> Advice {
        let table = |&(location, room, hits): &(&str, u64, u64)| {
            json!({
                "location": location, "verdict": if room > 0 { "cache" } else { "no_room" },
                "cached_bytes": room, "read_bytes": 100, "predicted_hit_bytes": hits,
                "change_share": 0.0,
            })
        };
        let tables: Vec<_> = tables.iter().map(table).collect();
        let advice = json!({"capacity_bytes": 20, "predicted_hit_rate": 0.0, "tables": tables});
        serde_json::from_value(advice).unwrap()
    }

    #[test]
    fn nodes_that_choose_differently_do_not_overfill_the_cluster() {
        let merged = Advice::merge(&[
            node(&[("/best", 10, 90), ("/fair", 10, 50), ("/poor", 0, 0)]),
            node(&[("/best", 15, 90), ("/poor", 5, 10), ("/fair", 0, 0)]),
        ]);
        let tables =
            merged.tables.iter().map(|it| (&*it.location, it.cached_bytes, it.quota_bytes));
        assert!(tables.eq([("/best", 25, None), ("/fair", 15, Some(8)), ("/poor", 0, None)]));
        assert_eq!((merged.capacity_bytes, merged.chosen().count()), (40, 2));
        assert_eq!(merged.predicted_hit_rate, (180.0 + 75.0) / 600.0);
    }
}
