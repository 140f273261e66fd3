mod cluster;
mod fields;

use std::time::Duration;

use anyhow::Result;
use ringcache_client::Status;
use ringcache_protocol::status::{Disk, SharedMemory};

use crate::connect::QueryArgs;
use crate::output::{memory, print_fields, print_json, size};

pub fn run(args: QueryArgs) -> Result<()> {
    args.client.run(async |client| {
        if let Some(ring) = client.ring() {
            cluster::print(&client, &ring, args.json).await
        } else if args.json {
            print_json(&serde_json::from_str::<serde_json::Value>(&client.status_json().await?)?)
        } else {
            print_fields(&describe(&client.status().await?))
        }
    })
}

fn describe(status: &Status) -> Vec<(&'static str, String)> {
    let uptime = humantime::format_duration(Duration::from_secs(status.uptime_seconds));
    let page = size(status.page_bytes);
    let read =
        status.read_bytes.iter().map(|(from, bytes)| format!("{} from {from}", size(*bytes)));
    let mut fields = vec![
        ("node", status.node_id.clone()),
        ("version", status.version.clone()),
        ("uptime", format!("{uptime}, using {:.1} s of CPU", status.cpu_seconds)),
        ("engine", format!("{}, cores: {}, page: {page}", status.io, status.cores)),
        ("connections", status.connections.to_string()),
        ("shared memory", shared_memory(&status.shared_memory)),
        ("read", read.collect::<Vec<_>>().join(", ")),
        ("fetched", size(status.origin_bytes)),
        ("written", size(status.disk_written_bytes)),
        ("bad checksums", status.checksum_failures.to_string()),
        ("memory", memory(&status.memory)),
    ];
    let members = status.cluster.iter().flat_map(|cluster| &cluster.members);
    let own = members.filter(|member| member.id == status.node_id);
    fields.extend(own.map(|member| ("on the ring", member.state.name().into())));
    fields.extend(status.disks.iter().map(|each| ("disk", disk(each))));
    fields.extend(status.origins.iter().map(|origin| ("origin", origin.clone())));
    fields.extend(status.credentials.iter().filter_map(|it| Some(("PROBLEM", it.warning()?))));
    fields.extend(rules(status));
    fields.extend(fields::tables(&status.tables, std::slice::from_ref(status)));
    fields.extend(fields::warnings(status));
    fields
}

fn shared_memory(shared: &SharedMemory) -> String {
    let SharedMemory { windows, max_windows, .. } = shared;
    if *max_windows == 0 || shared.problem.is_some() {
        return format!(
            "not in use: {}",
            shared.problem.as_deref().unwrap_or("the server has none")
        );
    }
    let arena = if shared.shares_arena { ", and the arena" } else { "" };
    let refusal = shared.last_refusal.iter().map(|it| format!("; last on the socket as {it}"));
    let sent = size(shared.sent_bytes);
    format!("{windows} of {max_windows} windows{arena}, {sent} sent{}", String::from_iter(refusal))
}

fn rules(Status { rules, shadow, .. }: &Status) -> Vec<(&'static str, String)> {
    let mut fields = Vec::new();
    fields.extend(
        rules.source.iter().map(|source| ("rules", format!("{source}, {}", rules.summary))),
    );
    fields
        .extend(rules.problem.iter().map(|problem| ("rules", format!("NOT RELOADED: {problem}"))));
    fields.extend(rules.quotas.iter().map(|quota| {
        (
            "quota",
            format!("{}: {} of {}", quota.prefix, size(quota.used_bytes), size(quota.quota_bytes)),
        )
    }));
    if shadow.read_bytes > 0 {
        let rates = shadow
            .predictions
            .iter()
            .map(|at| format!("{:.0}% at {}", 100.0 * at.byte_hit_rate, size(at.capacity_bytes)));
        fields.push(("working set", size(shadow.working_set_bytes)));
        fields.push(("would hit", rates.collect::<Vec<_>>().join(", ")));
    }
    fields
}

fn disk(disk: &Disk) -> String {
    let Disk { directory, pages, errors, .. } = disk;
    let (used, capacity) = (size(disk.used_bytes), size(disk.capacity_bytes));
    let note = match &disk.problem {
        Some(problem) => format!(", OUT: {problem}"),
        None if !disk.healthy => ", OUT".into(),
        None if !disk.direct_io => ", without O_DIRECT".into(),
        None => String::new(),
    };
    format!("{directory}: {used} of {capacity}, pages: {pages}, errors: {errors}{note}")
}
