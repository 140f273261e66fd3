//! The `ringcache` binary as users run it. One test binary, because linking is slow.

mod bench;
mod commands;
mod demo;
mod durability;
mod faults;
mod hdfs;
mod reading;
mod refusals;
mod settings;
mod site;
mod versions;
