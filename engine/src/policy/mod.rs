//! One policy for admission, copying forward and the choice of a region to reclaim. It learns how
//! soon each class of use is followed by another, and ranks pages by that. It needs no I/O.
//!
//! | Module | Job |
//! |---|---|
//! | `admission` | What a missed page gets |
//! | `saved` | What outlasts a restart |
//! | `state` | Noting uses, and ranking pages |
//! | `budget` | The limit on writes |
//! | `forecast`, `learner` | Ranks, from life tables, from a sample of the uses |
//! | `history` | The last uses of pages that are on no disk |
//! | `passes`, `class`, `age` | What a use is, its class, and time |

mod admission;
mod age;
mod budget;
mod class;
mod forecast;
mod history;
mod learner;
mod passes;
mod saved;
mod state;

pub(crate) use self::admission::Displaced;
pub use self::admission::{Keep, Miss, Refusals};
pub(crate) use self::class::Use;
pub(crate) use self::forecast::WRITE_PRICE;
pub use self::passes::{PageRead, Passes};
pub(crate) use self::saved::SavedPolicy;
pub(crate) use self::state::{Judge, Policy, Visit};
