//! Programs that run on any bareverbs provider.

#![no_std]
