//! Writes a synthetic audit log that is larger than each of the advisor's bounds.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use crate::Outcome;

const LINES: u32 = 10_000_000;

pub fn record(out: &mut impl Write, command: &str, path: &str) -> std::io::Result<()> {
    writeln!(
        out,
        "2024-05-01 10:00:00,123 INFO FSNamesystem.audit: allowed=true\tugi=presto (auth:SIMPLE)\t\
         ip=/127.0.0.1\tcmd={command}\tsrc={path}\tdst=null\tperm=null\tproto=rpc"
    )
}

pub fn write(file: &Path) -> Outcome {
    let mut out = BufWriter::new(File::create_new(file)?);
    let mut random = fastrand::Rng::with_seed(6);
    for line in 0..LINES {
        let table = 100_000f64.powf(random.f64()) as u32;
        let (day, part) = (2000 - 2000f64.powf(random.f64()) as u32, random.u32(..50));
        let path = format!("/warehouse/d{}.db/t{table}/day={day}/part-{part}.orc", table % 50);
        match line % 1000 {
            0 => writeln!(out, "\tat org.apache.hadoop.ipc.Server$Handler.run")?,
            1..=10 => record(&mut out, "create", &path)?,
            11..=200 => record(&mut out, "getfileinfo", &path)?,
            _ => record(&mut out, "open", &path)?,
        }
    }
    Ok(out.flush()?)
}
