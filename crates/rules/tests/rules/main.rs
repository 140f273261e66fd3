mod advisor;
mod partitions;
mod rules;
mod shadow;
mod trace;
