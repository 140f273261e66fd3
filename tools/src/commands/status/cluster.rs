//! A cluster's status: a line for each node, and their sums.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::Result;
use ringcache_client::{Client, Status};
use ringcache_protocol::cluster::{Member, Ring};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::nodes::{Answers, ask_all};
use crate::output::{print_fields, print_json, printable, size};

#[derive(Default, Serialize)]
struct Totals {
    capacity_bytes: u64,
    used_bytes: u64,
    read_bytes: BTreeMap<String, u64>,
    origin_bytes: u64,
}

impl Totals {
    fn of<'a>(nodes: impl IntoIterator<Item = &'a Status>) -> Self {
        let mut totals = Self::default();
        for node in nodes {
            totals.capacity_bytes += node.disks.iter().map(|it| it.capacity_bytes).sum::<u64>();
            totals.used_bytes += node.disks.iter().map(|it| it.used_bytes).sum::<u64>();
            totals.origin_bytes += node.origin_bytes;
            for (source, bytes) in &node.read_bytes {
                *totals.read_bytes.entry(source.clone()).or_default() += bytes;
            }
        }
        totals
    }

    fn cells(&self) -> [String; 5] {
        let read: u64 = self.read_bytes.values().sum();
        let hit: u64 = ["memory", "disk"].iter().filter_map(|it| self.read_bytes.get(*it)).sum();
        let rate = (read > 0).then(|| format!("{:.0}%", 100.0 * hit as f64 / read as f64));
        let [used, capacity, read, fetched] =
            [self.used_bytes, self.capacity_bytes, read, self.origin_bytes].map(size);
        [used, capacity, read, rate.unwrap_or("-".into()), fetched]
    }
}

/// The JSON is still the asked node's own, with the others under further keys.
pub async fn print(client: &Client, ring: &Ring, as_json: bool) -> Result<()> {
    let Answers { reached, unreachable } =
        ask_all(client, |node| async move { node.status_json().await }).await?;
    let (mut documents, mut nodes) = (Vec::new(), Vec::new());
    for (_, text) in &reached {
        let mut document: Value = serde_json::from_str(text)?;
        nodes.push(Status::deserialize(&document)?);
        // Or the output would grow with the square of the nodes.
        document["cluster"].as_object_mut().map(|cluster| cluster.remove("members"));
        documents.push(document);
    }
    let asked = nodes.iter().position(|node| node.node_id == client.server().node_id).unwrap_or(0);
    if as_json {
        let mut document: Value = serde_json::from_str(&reached[asked].1)?;
        document["totals"] = json!(Totals::of(&nodes));
        (document["nodes"], document["unreachable"]) = (documents.into(), json!(unreachable));
        return print_json(&document);
    }
    let view = ring.view();
    let source = nodes[asked].cluster.as_ref().map(|cluster| cluster.source.clone());
    print_fields(&[
        ("cluster", source.unwrap_or_default()),
        ("ring", format!("stripes of {}, replicas: {}", size(view.stripe_bytes), view.replicas)),
    ])?;
    let by_id: BTreeMap<_, _> = reached.iter().map(|(member, _)| &member.id).zip(&nodes).collect();
    let head = ["node", "address", "state", "used", "capacity", "read", "hit", "fetched"];
    let mut rows = vec![head.map(String::from).to_vec()];
    rows.extend(view.members.iter().map(|member| row(member, by_id.get(&member.id).copied())));
    let all = ["all".into(), String::new(), format!("{} of {}", nodes.len(), view.members.len())];
    rows.push([&all[..], &Totals::of(&nodes).cells()].concat());
    print_table(&rows)?;
    print_fields(&nodes.iter().flat_map(problems).map(|it| ("PROBLEM", it)).collect::<Vec<_>>())
}

fn row(member: &Member, status: Option<&Status>) -> Vec<String> {
    let state =
        if status.is_some() || member.has_left() { member.state.name() } else { "UNREACHABLE" };
    let mut cells = vec![printable(&member.id), printable(&member.address), state.into()];
    cells.extend(status.into_iter().flat_map(|status| Totals::of([status]).cells()));
    cells
}

fn problems(node: &Status) -> impl Iterator<Item = String> {
    let disks = node.disks.iter().filter(|disk| !disk.healthy);
    let disks = disks.map(|disk| format!("disk {} is out", disk.directory));
    let ring = node.cluster.as_ref().and_then(|cluster| cluster.problem.clone());
    let rules = node.rules.problem.as_ref().map(|problem| format!("rules not reloaded: {problem}"));
    let credentials = node.credentials.as_ref().and_then(|file| file.warning());
    disks
        .chain(ring)
        .chain(rules)
        .chain(credentials)
        .map(|problem| format!("{}: {problem}", node.node_id))
}

fn print_table(rows: &[Vec<String>]) -> io::Result<()> {
    let width = |column| rows.iter().filter_map(|row| row.get(column)).map(String::len).max();
    let widths: Vec<_> = (0..).map_while(width).collect();
    let mut out = io::stdout().lock();
    writeln!(out)?;
    for row in rows {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  "));
        writeln!(out, "{}", cells.collect::<String>().trim_end())?;
    }
    Ok(())
}
