//! What a back end supplies, so that cases can wait.

use bareverbs::Instant;

/// A back end's time, real or virtual.
pub trait Clock {
    /// The time now.
    fn now(&self) -> Instant;

    /// Lets time pass until `limit`, or until either device may have something new.
    fn sleep_until(&self, limit: Instant);
}
