//! Host devices on the software adapter, over real sockets and in real time.

#![cfg(target_os = "linux")]

mod descriptor;
mod ibsim;
mod lanes;
mod opening;
mod rig;
mod shm;
mod soft_roce;
mod threaded;
mod vfio;
mod waits;
