//! Counting what is dropped.

pub(crate) const fn count(counter: &mut u64) {
    *counter = counter.wrapping_add(1);
}
