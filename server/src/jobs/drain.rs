//! Leaving gently. The node goes on serving while the next node of each of its stripes loads the
//! pages that are on disk here, and only then leaves the ring.
//!
//! The disks know a file's folder but not its name, so the folders are listed at the origin.

use std::sync::Arc;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use ringcache_auth::Caller;
use ringcache_protocol::cluster::{Drain, DrainAction, DrainProgress, MemberState};
use ringcache_protocol::{Code, Failure, List, Open, Target, VersionId};

use crate::failure::is_obsolete;
use crate::membership::{Membership, runs};
use crate::service::Service;

const FILES_AT_ONCE: usize = 8;

pub(crate) struct Drainer {
    pub membership: Arc<Membership>,
    service: Arc<Service>,
    user: Mutex<String>,
    progress: Mutex<DrainProgress>,
}

impl Drainer {
    pub fn new(service: Arc<Service>, membership: Arc<Membership>) -> Self {
        Self { membership, service, user: Mutex::default(), progress: Mutex::default() }
    }

    pub fn order(
        &self,
        caller: &Caller,
        Drain { user, action }: Drain,
    ) -> Result<DrainProgress, Failure> {
        // An admin who only watches the progress would fill the audit log.
        if action != DrainAction::Ask || !caller.is_admin() {
            self.service.authenticator().require_admin(caller, "drain")?;
            caller.act_as(&user)?;
        }
        let state = self.membership.own.borrow().state;
        let next = match action {
            DrainAction::Begin if state == MemberState::Serving => MemberState::Draining,
            DrainAction::LeaveNow => MemberState::Drained,
            DrainAction::Rejoin => MemberState::Serving,
            _ => state,
        };
        if state == MemberState::Serving && next != state {
            let (ring, id) = (self.membership.ring(), self.membership.own_id());
            let mut others = ring.view().members.iter().filter(|member| member.id != id);
            if !others.any(|member| member.up && member.state == MemberState::Serving) {
                let message = "no other node is up to take over; stop this one instead";
                return Err(Failure::new(Code::Unsupported, message));
            }
            let cached_bytes =
                self.service.store.stats().disks.iter().map(|it| it.used_bytes).sum();
            *self.user.lock() = user;
            *self.progress.lock() = DrainProgress { cached_bytes, ..Default::default() };
        }
        self.enter(state, next);
        Ok(DrainProgress { state: next, ..self.progress.lock().clone() })
    }

    fn enter(&self, from: MemberState, to: MemberState) {
        self.membership.own.send_if_modified(|own| {
            let changes = own.state == from && from != to;
            if changes {
                tracing::info!("this node is now {}", to.name());
                own.state = to;
            }
            changes
        });
    }

    pub async fn run(&self) {
        let mut own = self.membership.own.subscribe();
        while own.wait_for(|own| own.state == MemberState::Draining).await.is_ok() {
            tokio::select! {
                () = self.hand_over() => self.enter(MemberState::Draining, MemberState::Drained),
                _ = own.changed() => {}
            }
        }
    }

    async fn hand_over(&self) {
        let user = self.user.lock().clone();
        self.service.store.flush().await;
        for folder in self.service.store.folders_on_disk() {
            let path = format!("{}/", folder.path().trim_end_matches('/'));
            let target = Target { user: user.clone(), path };
            self.count(&target, self.hand_over_folder(&target).await);
        }
    }

    async fn hand_over_folder(&self, folder: &Target) -> Result<(), Failure> {
        let mut after = Some(String::new());
        while let Some(last) = after {
            let list = List { target: folder.clone(), after: last };
            let page = self.service.list(&Caller::server(), list).await?;
            after = page.entries.last().filter(|_| page.more).map(|entry| entry.name.clone());
            let files =
                stream::iter(page.entries).for_each_concurrent(FILES_AT_ONCE, |entry| async move {
                    let path = format!("{}{}", folder.path, entry.name);
                    if !entry.is_directory
                        && !self.membership.own_stripes(&path, 0..entry.length).is_empty()
                    {
                        let target = Target { user: folder.user.clone(), path };
                        self.count(&target, self.hand_over_file(&target).await);
                    }
                });
            files.await;
        }
        Ok(())
    }

    async fn hand_over_file(&self, target: &Target) -> Result<(), Failure> {
        let request = Open::new(target.clone(), Open::ONLY_IF_CACHED);
        let open = self.service.open(&Caller::server(), request).await?;
        let (length, page_bytes) = (open.version.length, open.page_bytes);
        for stripe in self.membership.own_stripes(&target.path, 0..length) {
            let pages = stripe.start / page_bytes..stripe.end.div_ceil(page_bytes);
            let ranges = runs(
                pages.filter(|page| self.service.store.on_disk(open.file.key(*page as u32))),
                page_bytes,
            );
            let (ring, own_id) = (self.membership.ring(), self.membership.own_id());
            let members = &ring.view().members;
            // Not one that is on its way out too.
            let stays = |index: usize| {
                let member = &members[index];
                member.up && member.state == MemberState::Serving && member.id != own_id
            };
            let successor = ring.rank(ring.position(&target.path, stripe.start), 1, stays).pop();
            let Some(successor) =
                successor.map(|index| &members[index]).filter(|_| !ranges.is_empty())
            else {
                continue;
            };
            let version = VersionId(open.version.id);
            self.membership
                .peers
                .warm(&successor.address, target, version, &ranges)
                .await
                .map_err(|error| {
                    Failure::new(
                        error.code().unwrap_or(Code::Internal),
                        format!("{}: {error}", successor.id),
                    )
                })?;
            let bytes: u64 = ranges.iter().map(|range| range.end.min(length) - range.start).sum();
            self.progress.lock().handed_over_bytes += bytes;
        }
        Ok(())
    }

    fn count(&self, target: &Target, outcome: Result<(), Failure>) {
        if let Err(Failure { code, message }) = outcome
            && !is_obsolete(code)
        {
            let mut progress = self.progress.lock();
            if progress.failures == 0 {
                progress.first_failure = format!("{}: {message}", target.path);
            }
            progress.failures += 1;
        }
    }
}
