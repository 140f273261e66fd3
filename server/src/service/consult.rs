//! Questions about paths. What a tailer vouches for is answered on the caller's own core.

use std::sync::Arc;

use ringcache_origin::{Entry, FileVersion, Listing, Origin, OriginPath};
use ringcache_protocol::{Failure, Open};

use super::{IntoFailure, Service, Upstream};
use crate::freshness::{About, Answer, Question};

impl Service {
    /// The version to open. One that is being written has all that can be read of it.
    pub(super) async fn version_of(
        &self,
        upstream: &Upstream,
        path: &OriginPath,
        request: &Open,
    ) -> Result<FileVersion, Failure> {
        let version = self.listed_version(upstream, path, request).await?;
        if !version.is_being_written() {
            return Ok(version);
        }
        if request.flags & Open::ONLY_IF_CACHED != 0 {
            return Err(super::being_written(&upstream.uri_of(path)));
        }
        let (origin, user, path) =
            (upstream.origin.clone(), request.target.user.clone(), path.clone());
        self.ask(async move { origin.readable(&user, &path, version).await }).await
    }

    async fn listed_version(
        &self,
        upstream: &Upstream,
        path: &OriginPath,
        request: &Open,
    ) -> Result<FileVersion, Failure> {
        let user = request.target.user.clone();
        let question = Question { path: path.clone(), user, about: About::Version };
        let tracker = self.freshness.tracker(&*upstream.origin);
        let fresh = request.flags & Open::FRESH != 0;
        let recalled = tracker.filter(|_| !fresh).and_then(|tracker| tracker.recall(&question));
        let answer = match (recalled, request.version) {
            (None, _) => self.put(&upstream.origin, question, fresh).await,
            (Some(outcome), None) => outcome.map_err(IntoFailure::into_failure),
            (Some(Ok(Answer::Version(it))), Some(demanded)) if it.id == demanded.0 => {
                return Ok(it);
            }
            // The client may have it from a server that heard of the change first.
            (Some(_), Some(_)) => self.put(&upstream.origin, question, true).await,
        };
        let Answer::Version(version) = answer? else { unreachable!("another question's answer") };
        Ok(version)
    }

    pub(super) async fn status_of(
        &self,
        upstream: &Upstream,
        path: OriginPath,
        user: String,
    ) -> Result<Entry, Failure> {
        let answer = self.consult(upstream, Question { path, user, about: About::Status }).await?;
        let Answer::Status(entry) = answer else { unreachable!("another question's answer") };
        Ok(entry)
    }

    pub(super) async fn listing_of(
        &self,
        upstream: &Upstream,
        path: OriginPath,
        user: String,
        after: String,
    ) -> Result<Listing, Failure> {
        let about = About::Listing { after };
        let answer = self.consult(upstream, Question { path, user, about }).await?;
        let Answer::Listing(listing) = answer else { unreachable!("another question's answer") };
        Ok(listing)
    }

    /// The next question about this file or tree goes to the origin.
    pub(super) fn doubt(&self, upstream: &Upstream, path: &OriginPath) {
        if let Some(tracker) = self.freshness.tracker(&*upstream.origin) {
            tracker.doubt(path);
        }
    }

    async fn consult(&self, upstream: &Upstream, question: Question) -> Result<Answer, Failure> {
        match self.freshness.tracker(&*upstream.origin).and_then(|it| it.recall(&question)) {
            Some(outcome) => outcome.map_err(IntoFailure::into_failure),
            None => self.put(&upstream.origin, question, false).await,
        }
    }

    async fn put(
        &self,
        origin: &Arc<dyn Origin>,
        question: Question,
        fresh: bool,
    ) -> Result<Answer, Failure> {
        let (tracker, origin) = (self.freshness.tracker(&**origin).cloned(), origin.clone());
        self.ask(async move {
            match tracker {
                Some(tracker) => tracker.ask(question, fresh).await,
                None => question.put_to(&*origin).await,
            }
        })
        .await
    }
}
