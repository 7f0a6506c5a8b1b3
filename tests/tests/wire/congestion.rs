//! Congestion control, and what loss costs. All times are the fabric's.

mod goodput;
mod incast;
mod notifications;
mod star;
