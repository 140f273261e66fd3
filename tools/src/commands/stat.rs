use anyhow::Result;

use crate::connect::{QueryArgs, about};
use crate::output::{entry_json, permissions, print_fields, print_json, size, time};

#[derive(clap::Args)]
pub struct Args {
    /// Absolute under the first origin, or a full URI
    path: String,
    #[command(flatten)]
    query: QueryArgs,
}

pub fn run(args: Args) -> Result<()> {
    let (entry, file) = args.query.client.run(async |client| {
        let (entry, file) = tokio::join!(client.stat(&args.path), client.open(&args.path));
        // A directory has no version, and only those who may read a file learn its version.
        Ok((entry.map_err(about(&args.path))?, file.ok()))
    })?;
    let version = file.as_ref().map(|file| hex::encode(file.version().0));
    let cacheable = file.map(|file| file.is_cached());
    if args.query.json {
        let mut json = entry_json(&entry);
        json["path"] = args.path.into();
        json["version"] = version.into();
        json["cacheable"] = cacheable.into();
        return print_json(&json);
    }
    let mut fields = vec![
        ("path", args.path),
        ("type", if entry.is_directory { "directory" } else { "file" }.into()),
        ("length", format!("{} ({})", entry.length, size(entry.length))),
        ("modified", time(entry.modified_ms)),
        ("mode", format!("{:04o} ({})", entry.mode, permissions(&entry))),
        ("owner", entry.owner),
        ("group", entry.group),
        ("file id", entry.file_id.to_string()),
    ];
    fields.extend(version.map(|version| ("version", version)));
    fields.extend(cacheable.map(|yes| ("cacheable", if yes { "yes" } else { "no" }.into())));
    print_fields(&fields)
}
