use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use ringcache_engine::Verification;
use ringcache_engine::format::Superblock;
use serde_json::{Value, json};

use crate::output::{print_fields, print_json, printable, size};
use crate::progress;

/// `--json` has the rest.
const SHOWN_ROWS: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// A cache directory, as given to `serve --cache` but without its size
    dir: PathBuf,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<()> {
    let bar = progress::bytes("verifying", None);
    let found = Verification::with_progress(&args.dir, move |bytes| bar.inc(bytes))?;
    let printed = if args.json { print_json(&to_json(&found)) } else { print(&found) };
    let advice = match found.superblock {
        Some(_) => "A server can use it, and fetches what is damaged again",
        None => "A server would keep nothing of it",
    };
    // Damage decides the status, even if the reader of the report has left.
    ensure!(found.is_intact(), "the volume in {:?} is damaged. {advice}", args.dir);
    printed
}

fn to_json(found: &Verification) -> Value {
    let volume = found.superblock.map(|superblock @ Superblock { id, epoch, geometry, .. }| {
        json!({
            "format": superblock.version(),
            "id": format!("{:032x}", id.0),
            "starts": epoch,
            "bytes": geometry.volume_bytes,
            "capacity_bytes": geometry.capacity_bytes(),
            "page_bytes": geometry.page_bytes,
            "partitions": geometry.partitions,
            "regions_per_partition": geometry.regions,
            "region_bytes": geometry.region_bytes,
        })
    });
    let folders = found.folders.iter().map(|(path, bytes)| json!({"path": path, "bytes": bytes}));
    let damage = found.damage.iter();
    let damage =
        damage.map(|it| json!({"offset": it.offset, "problem": it.problem, "folder": it.folder}));
    json!({
        "intact": found.is_intact(),
        "volume": volume,
        "pages": found.pages,
        "bytes": found.bytes,
        "folders": folders.collect::<Value>(),
        "damaged_pages": found.damaged_pages,
        "damaged_structures": found.damaged_structures,
        "damage": damage.collect::<Value>(),
    })
}

fn print(found: &Verification) -> Result<()> {
    let mut fields = Vec::new();
    if let Some(superblock @ Superblock { id, epoch, geometry, .. }) = found.superblock {
        let (partitions, regions) = (geometry.partitions, geometry.regions);
        let region = size(geometry.region_bytes.into());
        fields.extend([
            ("format", superblock.version().to_string()),
            ("volume id", format!("{:032x}", id.0)),
            ("starts", epoch.to_string()),
            ("size", size(geometry.volume_bytes)),
            ("page size", size(geometry.page_bytes.into())),
            ("regions", format!("{partitions} × {regions} of {region}")),
            ("pages", found.pages.to_string()),
            ("cached", format!("{} of {}", size(found.bytes), size(geometry.capacity_bytes()))),
        ]);
    }
    let (pages, structures) = (found.damaged_pages, found.damaged_structures);
    fields.extend([("damaged pages", pages.to_string()), ("other damage", structures.to_string())]);
    print_fields(&fields)?;

    let usage = found.folders.iter().map(|(path, bytes)| format!("{:>10}  {path}", size(*bytes)));
    print_rows("Largest folders", usage)?;
    let damage = found.damage.iter().map(|it| {
        let folder = it.folder.as_ref().map(|path| format!(", of a file in {path}"));
        format!("  at byte {}: {}{}", it.offset, it.problem, folder.unwrap_or_default())
    });
    print_rows("Damage", damage)
}

fn print_rows(title: &str, rows: impl ExactSizeIterator<Item = String>) -> Result<()> {
    let (mut out, count) = (io::stdout().lock(), rows.len());
    if count > 0 {
        writeln!(out, "\n{title}:")?;
    }
    for row in rows.take(SHOWN_ROWS) {
        writeln!(out, "{}", printable(&row))?;
    }
    if count > SHOWN_ROWS {
        writeln!(out, "  … --json lists more")?;
    }
    Ok(())
}
