//! A rule set as it is written. `line` is 0 in one that was not read from text.

use std::io::BufWriter;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde::{Serialize, Serializer};

use super::Prefix;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Document {
    #[serde(skip_serializing_if = "is_default")]
    pub mode: Mode,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<Allow>,
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "without_lines")]
    pub deny: Vec<(Prefix, u32)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warehouse: Option<Prefix>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub databases: Vec<Database>,
    /// What only some of the nodes that share the set serve. The others accept a deny under these.
    #[serde(rename = "otherOrigins", skip_serializing_if = "Vec::is_empty")]
    #[serde(serialize_with = "without_lines")]
    pub other_origins: Vec<(Prefix, u32)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    On,
    /// As `On`, and the server adds the tables that its advisor picks.
    Auto,
    /// Nothing is cached, but the shadow cache sees every read.
    Observe,
    Off,
}

impl Mode {
    pub const ALL: [Self; 4] = [Self::On, Self::Auto, Self::Observe, Self::Off];

    pub fn name(self) -> &'static str {
        match self {
            Self::On => "on",
            Self::Auto => "auto",
            Self::Observe => "observe",
            Self::Off => "off",
        }
    }

    pub fn caches(self) -> bool {
        matches!(self, Self::On | Self::Auto)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Limits {
    /// In bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "with_units")]
    pub ttl: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pin: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preload: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicate: Option<bool>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Allow {
    pub prefix: Prefix,
    pub limits: Limits,
    pub line: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Database {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<Prefix>,
    /// `None` means the whole database.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tables: Option<Vec<Table>>,
    #[serde(skip)]
    pub line: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Table {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<Prefix>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cached_partitions: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition_depth: Option<u32>,
    #[serde(flatten)]
    pub limits: Limits,
    #[serde(skip)]
    pub line: u32,
}

impl Document {
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a document has only string keys")
    }

    /// As gzipped JSON, which [`Document::parse`] reads.
    pub fn pack(&self) -> Vec<u8> {
        let pack = || {
            let mut packer = BufWriter::new(GzEncoder::new(Vec::new(), Compression::default()));
            serde_json::to_writer(&mut packer, self)?;
            packer.into_inner()?.finish()
        };
        pack().expect("writing to memory")
    }
}

impl Serialize for Allow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct WithLimits<'a> {
            prefix: &'a Prefix,
            #[serde(flatten)]
            limits: Limits,
        }
        if is_default(&self.limits) {
            return self.prefix.serialize(serializer);
        }
        WithLimits { prefix: &self.prefix, limits: self.limits }.serialize(serializer)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn without_lines<S: Serializer>(deny: &[(Prefix, u32)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(deny.iter().map(|(prefix, _)| prefix))
}

fn with_units<S: Serializer>(ttl: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    ttl.map(|ttl| humantime::format_duration(ttl).to_string()).serialize(serializer)
}
