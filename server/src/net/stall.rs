//! When a client that does not take its bytes is cut off.

use std::time::Duration;

use crate::metrics::count_cut_off;

const LIMIT: Duration = Duration::from_secs(30);
const LIMIT_UNDER_PRESSURE: Duration = Duration::from_secs(2);
pub(crate) const STALL_CHECK: Duration = Duration::from_millis(500);

pub(crate) fn is_too_long(waited: Duration, others_wait: impl Fn() -> bool) -> bool {
    waited > LIMIT || (waited > LIMIT_UNDER_PRESSURE && others_wait())
}

/// Whether a client has kept its bytes waiting too long. If so, it is counted.
pub(crate) fn is_cut_off(stalled: Duration, others_wait: impl Fn() -> bool) -> bool {
    let too_long = is_too_long(stalled, others_wait);
    if too_long {
        count_cut_off("slow");
    }
    too_long
}
