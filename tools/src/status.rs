use std::time::Duration;

use anyhow::Result;
use ringcache_client::Status;
use ringcache_protocol::status::{Disk, Memory};

use crate::connect::ClientArgs;
use crate::output::{print_fields, print_json, size};

#[derive(clap::Args)]
pub struct Args {
    /// Print a JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: ClientArgs,
}

pub fn run(args: Args) -> Result<()> {
    args.client.run(async |client| {
        if args.json {
            print_json(&serde_json::from_str::<serde_json::Value>(&client.status_json().await?)?)
        } else {
            print_fields(&fields(&client.status().await?))
        }
    })
}

fn fields(status: &Status) -> Vec<(&'static str, String)> {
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
        ("read", read.collect::<Vec<_>>().join(", ")),
        ("fetched", size(status.origin_bytes)),
        ("written", size(status.disk_written_bytes)),
        ("bad checksums", status.checksum_failures.to_string()),
        ("memory", memory(&status.memory)),
    ];
    fields.extend(status.disks.iter().map(|each| ("disk", disk(each))));
    fields.extend(status.origins.iter().map(|origin| ("origin", origin.clone())));
    fields
}

fn memory(memory: &Memory) -> String {
    let [used, arena, cached, index] =
        [memory.used_bytes, memory.arena_bytes, memory.cached_bytes, memory.index_bytes].map(size);
    format!("{used} of {arena}, cached pages: {cached}, index: {index}")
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
