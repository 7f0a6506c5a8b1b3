//! The real binary, run as an unprivileged user.

mod capture;
mod devices;
mod management;
mod perf;
mod ping;
mod refusals;
mod rig;
mod run;
mod selftest;
