//! RDMA verbs with no operating system and no heap.

#![no_std]
