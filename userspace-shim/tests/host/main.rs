//! Host devices on the software adapter, over real sockets and in real time.

#![cfg(target_os = "linux")]

mod descriptor;
mod opening;
mod rig;
mod threaded;
mod waits;
