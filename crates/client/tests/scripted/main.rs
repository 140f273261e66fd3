//! The client against a scripted server: every order, split and lie that a socket can bring.

mod connections;
mod peer;
mod reads;
