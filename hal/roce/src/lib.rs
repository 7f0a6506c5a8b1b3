//! A software RoCEv2 adapter for bareverbs, over any Ethernet MAC.

#![no_std]
