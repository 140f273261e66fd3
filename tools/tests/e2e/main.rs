//! The `ringcache` binary as users run it. One test binary, because linking is slow.

mod access;
mod admission;
mod advise;
mod bench;
mod commands;
mod demo;
mod durability;
mod faults;
mod hdfs;
mod operating;
mod reading;
mod refusals;
mod rule_sources;
mod rules;
mod settings;
mod site;
mod tailer;
mod verify;
mod versions;
mod workloads;
