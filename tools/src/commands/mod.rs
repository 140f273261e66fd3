//! A module for each subcommand, with its flags and its `run`. None imports another.

pub mod advise;
pub mod bench;
pub mod cat;
pub mod completions;
pub mod demo;
pub mod doctor;
pub mod drain;
pub mod ls;
pub mod mount;
pub mod purge;
pub mod reload;
pub mod replay;
pub mod rules;
pub mod serve;
pub mod stat;
pub mod status;
pub mod tail;
pub mod token;
pub mod top;
pub mod verify;
pub mod warm;
pub mod watch;
pub mod why;
pub mod workload;
