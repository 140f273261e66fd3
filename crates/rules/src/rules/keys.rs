//! The keys of the rules format, and what each accepts.

use std::time::Duration;

use bytesize::ByteSize;
use serde::de::MapAccess;

use super::parse::{Entry, Progress, value};
use super::{Allow, Database, Document, Limits, Mode, Prefix, Table};
use crate::partition::{MAX_DEPTH, MAX_KEPT_PARTITIONS};

/// The metastore's own limit.
const MAX_NAME_BYTES: usize = 767;

impl Entry for Document {
    const EXPECTED: &str = "a rule set such as {\"allow\": [\"/warehouse\"]}";
    const KEYS: &[&str] = &["mode", "allow", "deny", "warehouse", "databases", "otherOrigins"];
    const NEEDS_FIRST_KEY: bool = false;

    fn new(_line: u32) -> Self {
        Self::default()
    }

    fn set<'de, M: MapAccess<'de>>(
        &mut self,
        key: &str,
        map: &mut M,
        progress: &Progress,
    ) -> Result<(), M::Error> {
        match key {
            "mode" => self.mode = value(key, map, mode)?,
            "allow" => self.allow = progress.list(map)?,
            "deny" => self.deny = progress.list(map)?,
            "otherOrigins" => self.other_origins = progress.list(map)?,
            "warehouse" => self.warehouse = Some(value(key, map, str::parse)?),
            _ => self.databases = progress.list(map)?,
        }
        Ok(())
    }
}

impl Entry for (Prefix, u32) {
    const EXPECTED: &str = "a path in quotes";
    const KEYS: &[&str] = &["prefix"];

    fn new(line: u32) -> Self {
        (Prefix::root(), line)
    }

    fn set_path(&mut self, path: &str) -> Result<(), String> {
        path.parse().map(|prefix| self.0 = prefix)
    }

    fn set<'de, M: MapAccess<'de>>(
        &mut self,
        key: &str,
        map: &mut M,
        _: &Progress,
    ) -> Result<(), M::Error> {
        value(key, map, |path| self.set_path(path))
    }
}

impl Entry for Allow {
    const EXPECTED: &str = "a path in quotes, or an object with a \"prefix\"";
    const KEYS: &[&str] = &["prefix", "quota", "ttl", "pin", "preload", "replicate"];

    fn new(line: u32) -> Self {
        Self { prefix: Prefix::root(), limits: Limits::default(), line }
    }

    fn set_path(&mut self, path: &str) -> Result<(), String> {
        path.parse().map(|prefix| self.prefix = prefix)
    }

    fn set<'de, M: MapAccess<'de>>(
        &mut self,
        key: &str,
        map: &mut M,
        _: &Progress,
    ) -> Result<(), M::Error> {
        value(key, map, |text| match key {
            "prefix" => self.set_path(text),
            _ => self.limits.set(key, text),
        })
    }
}

impl Entry for Database {
    const EXPECTED: &str = "a database such as {\"name\": \"trips\"}";
    const KEYS: &[&str] = &["name", "location", "tables"];

    fn new(line: u32) -> Self {
        Self { line, ..Self::default() }
    }

    fn set<'de, M: MapAccess<'de>>(
        &mut self,
        key: &str,
        map: &mut M,
        progress: &Progress,
    ) -> Result<(), M::Error> {
        match key {
            "name" => self.name = value(key, map, name)?,
            "location" => self.location = Some(value(key, map, str::parse)?),
            _ => self.tables = Some(progress.list(map)?),
        }
        Ok(())
    }
}

impl Entry for Table {
    const EXPECTED: &str = "a table such as {\"name\": \"fares\"}";
    const KEYS: &[&str] = &[
        "name",
        "location",
        "maxCachedPartitions",
        "partitionDepth",
        "quota",
        "ttl",
        "pin",
        "preload",
        "replicate",
    ];

    fn new(line: u32) -> Self {
        Self { line, ..Self::default() }
    }

    fn set<'de, M: MapAccess<'de>>(
        &mut self,
        key: &str,
        map: &mut M,
        _: &Progress,
    ) -> Result<(), M::Error> {
        value(key, map, |text| {
            match key {
                "name" => self.name = name(text)?,
                "location" => self.location = Some(text.parse()?),
                "maxCachedPartitions" => {
                    self.max_cached_partitions = Some(count(text, 0, MAX_KEPT_PARTITIONS)?);
                }
                "partitionDepth" => self.partition_depth = Some(count(text, 1, MAX_DEPTH)?),
                _ => self.limits.set(key, text)?,
            }
            Ok(())
        })
    }
}

impl Limits {
    fn set(&mut self, key: &str, text: &str) -> Result<(), String> {
        match key {
            "quota" => self.quota = Some(size(text)?),
            "ttl" => self.ttl = Some(duration(text)?),
            "pin" => self.pin = Some(switch(text)?),
            "replicate" => self.replicate = Some(switch(text)?),
            _ => self.preload = Some(switch(text)?),
        }
        Ok(())
    }
}

fn switch(text: &str) -> Result<bool, String> {
    text.to_ascii_lowercase().parse().map_err(|_| format!("{text:?} is not true or false"))
}

fn mode(text: &str) -> Result<Mode, String> {
    let found = Mode::ALL.into_iter().find(|mode| mode.name().eq_ignore_ascii_case(text));
    found.ok_or_else(|| format!("{text:?} is not on, auto, observe or off"))
}

fn name(text: &str) -> Result<String, String> {
    let odd = |letter: char| letter.is_control() || letter == '/' || letter == '*';
    if matches!(text, "" | "." | "..") || text.len() > MAX_NAME_BYTES || text.contains(odd) {
        return Err(format!("{text:?} is not a folder's name; give a path as \"location\""));
    }
    Ok(text.to_owned())
}

fn count(text: &str, least: u32, most: u32) -> Result<u32, String> {
    let number = text.parse().ok().filter(|number| (least..=most).contains(number));
    number.ok_or_else(|| format!("{text:?} is not a whole number from {least} to {most}"))
}

fn size(text: &str) -> Result<u64, String> {
    let bytes = text.parse::<ByteSize>().ok().map(|size| size.0).filter(|bytes| *bytes > 0);
    bytes.ok_or_else(|| format!("{text:?} is not a size above 0, such as \"500GB\""))
}

fn duration(text: &str) -> Result<Duration, String> {
    if text.ends_with('M') {
        return Err(format!("{text:?} could be minutes or months; write \"min\" or \"months\""));
    }
    let ttl = humantime::parse_duration(&text.to_ascii_lowercase()).ok();
    let ttl = ttl.filter(|ttl| ttl.as_secs() > 0);
    ttl.ok_or_else(|| format!("{text:?} is not a time of a second or more, such as \"6h\""))
}
