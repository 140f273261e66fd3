//! An `Arc` for what every request refers to. Cloning the plain one would write a count that all
//! cores share, so each core clones its own, which holds the shared one once.

use std::ops::Deref;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use thread_local::ThreadLocal;

pub(crate) type CoreArc<T> = Arc<CachePadded<Arc<T>>>;

pub(crate) struct PerCoreArc<T: Send + Sync> {
    shared: Arc<T>,
    own: ThreadLocal<CoreArc<T>>,
}

impl<T: Send + Sync> PerCoreArc<T> {
    pub fn new(shared: Arc<T>) -> Self {
        Self { shared, own: ThreadLocal::new() }
    }

    pub fn get(&self) -> &CoreArc<T> {
        self.own.get_or(|| Arc::new(self.shared.clone().into()))
    }
}

impl<T: Send + Sync> Deref for PerCoreArc<T> {
    type Target = Arc<T>;

    fn deref(&self) -> &Arc<T> {
        &self.shared
    }
}
