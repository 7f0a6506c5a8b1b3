//! The interface, the link adapters and the shared MAC, against frames that are made byte by byte.

mod addresses;
mod bench;
mod decoding;
mod drivers;
mod groups;
mod junk;
mod neighbours;
mod pings;
mod shared;
mod tcp;

use bareverbs_test_frames as frames;
