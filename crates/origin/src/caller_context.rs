//! Hadoop's `CallerContext`: a job's own words for what it is doing, which the NameNode audits.

use std::sync::Arc;

tokio::task_local! {
    static CONTEXT: Option<Arc<str>>;
}

/// Every NameNode call that `work` makes carries `context`.
pub fn with_caller_context<F: Future>(
    context: Option<Arc<str>>,
    work: F,
) -> impl Future<Output = F::Output> {
    CONTEXT.scope(context, work)
}

pub(crate) fn current() -> Option<Arc<str>> {
    CONTEXT.try_with(Clone::clone).ok().flatten()
}
