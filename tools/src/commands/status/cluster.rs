//! A cluster's status: a line for each node, and their sums.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::Result;
use ringcache_client::{Client, Status};
use ringcache_protocol::cluster::{Member, Ring};
use ringcache_protocol::status::Totals;
use serde::Deserialize;
use serde_json::{Value, json};

use super::fields;
use crate::nodes::{Answers, ask_all};
use crate::output::{print_fields, print_json, print_table, size};

fn cells(totals: &Totals) -> [String; 5] {
    let (read, hit) = (totals.read_bytes.values().sum(), totals.hit_bytes());
    let rate = (read > 0).then(|| format!("{:.0}%", 100.0 * hit as f64 / read as f64));
    let [used, capacity, read, fetched] =
        [totals.used_bytes, totals.capacity_bytes, read, totals.origin_bytes].map(size);
    [used, capacity, read, rate.unwrap_or("-".into()), fetched]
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
    let totals = Totals::of(&nodes);
    rows.push([&all[..], &cells(&totals)].concat());
    writeln!(io::stdout())?;
    print_table(&rows)?;
    writeln!(io::stdout())?;
    let mut lines = fields::tables(&totals.tables, &nodes);
    for node in &nodes {
        let problems = node.problems().into_iter().map(|problem| ("PROBLEM", problem));
        let own = fields::warnings(node).into_iter().chain(problems);
        lines.extend(own.map(|(label, text)| (label, format!("{}: {text}", node.node_id))));
    }
    print_fields(&lines)
}

fn row(member: &Member, status: Option<&Status>) -> Vec<String> {
    let state =
        if status.is_some() || member.has_left() { member.state.name() } else { "UNREACHABLE" };
    let mut row = vec![member.id.clone(), member.address.clone(), state.into()];
    row.extend(status.into_iter().flat_map(|status| cells(&Totals::of([status]))));
    row
}
