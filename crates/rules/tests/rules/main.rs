mod advisor;
mod lake;
mod partitions;
mod reference;
mod rules;
mod shadow;
mod trace;
