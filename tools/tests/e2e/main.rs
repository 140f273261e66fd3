//! The `ringcache` binary as users run it. One test binary, because linking is slow.

mod access;
mod admission;
mod advise;
mod bench;
mod cluster;
mod commands;
mod demo;
mod durability;
mod faults;
mod fronts;
mod hdfs;
mod kerberos;
mod l2;
mod object_stores;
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
