//! The lines that a node's status and a cluster's have in common.

use ringcache_client::Status;
use ringcache_protocol::status::{Rules, Table, Unidentified};

use crate::nodes::hidden_tables;
use crate::output::{signed_size, size};

pub type Field = (&'static str, String);

/// `tables` are those of `nodes`.
pub fn tables(tables: &[Table], nodes: &[Status]) -> Vec<Field> {
    let line = |table: &Table| {
        let [hit, missed, passed, on_disk] =
            [table.hit_bytes, table.miss_bytes, table.passed_bytes, table.disk_bytes].map(size);
        let (location, saved) = (&table.location, signed_size(table.saved_bytes));
        let reads = format!("{hit} hit, {missed} missed, {passed} passed");
        ("table", format!("{location}: {reads}, {on_disk} on disk, {saved} kept off the origin"))
    };
    tables.iter().map(line).chain(hidden_tables(nodes).map(|note| ("tables", note))).collect()
}

/// What keeps some reads from the cache, though the node is well.
pub fn warnings(node: &Status) -> Vec<Field> {
    let Unidentified { refusals, users } = &node.unidentified;
    let named =
        users.iter().map(|it| format!("{}, refusals: {}: {}", it.user, it.refusals, it.reason));
    let unnamed = (*refusals > 0 && users.is_empty())
        .then(|| format!("refusals: {refusals}; an admin can see whose"));
    let Rules { missing, missing_count, .. } = &node.rules;
    let more = missing_count.saturating_sub(missing.len() as u64);
    let missing = missing.iter().map(|subject| format!("{subject} does not exist"));
    let more = (more > 0).then(|| format!("{more} not named here are for what does not exist"));
    let unidentified = named.chain(unnamed).map(|text| ("not identified", text));
    unidentified.chain(missing.chain(more).map(|text| ("idle rule", text))).collect()
}
