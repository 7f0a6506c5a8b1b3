//! The host links, against each other, plain sockets and Linux's own network stack.

#![cfg(target_os = "linux")]

mod capture;
mod errors;
mod frames;
mod namespace;
mod node;
mod packet;
mod qemu;
mod tap;
mod udp;
mod xdp;
