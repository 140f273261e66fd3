//! The threads for origin calls and other slow work, which must not run beside hits.

use ringcache_protocol::{Code, Failure};
use tokio::runtime::Handle;
use tokio::task::JoinError;

use crate::failure::IntoFailure;

/// A library's panic there fails only its own call.
#[derive(Clone)]
pub(crate) struct Background(pub Handle);

impl Background {
    pub async fn run<T: Send + 'static, E: IntoFailure>(
        &self,
        call: impl Future<Output = Result<T, E>> + Send + 'static,
    ) -> Result<T, Failure> {
        self.0.spawn(call).await.map_err(ended)?.map_err(E::into_failure)
    }

    pub async fn run_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Failure> {
        self.0.spawn_blocking(work).await.map_err(ended)
    }
}

fn ended(error: JoinError) -> Failure {
    Failure::new(Code::Internal, format!("a background call ended: {error}"))
}
