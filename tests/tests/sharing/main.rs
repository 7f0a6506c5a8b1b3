//! Several clients of one device, the registry, and how programs hear of events and completions.

mod clients;
mod futures;
mod handlers;
mod registry;
mod rig;
