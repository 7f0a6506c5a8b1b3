//! The steps that destroying any object has.

use crate::failure::Result;
use crate::lock::Locked;
use crate::process::lock_when;
use crate::records::verbs::Resource;

/// Destroys an object once its events have been acknowledged, and drops those that were not read.
pub(super) fn destroy(what: Resource) -> Result<Locked> {
    let mut state = lock_when(|state| {
        state.verbs.records.get(&what).is_none_or(|record| record.unacknowledged == 0)
    });
    if let Resource::Qp(qp) = what {
        state.release_qp(qp);
    }
    state.destroy(what)?;
    state.verbs.forget(what);
    Ok(state)
}
