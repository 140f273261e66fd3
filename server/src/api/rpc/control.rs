//! The requests about the node itself: its status, its rules, its configuration and its cluster.

use std::sync::Arc;

use ringcache_auth::Caller;
use ringcache_protocol::cluster::View;
use ringcache_protocol::{Code, Failure, MAX_REPLY_BYTES, Reply, Request};

use crate::jobs::drain::Drainer;
use crate::jobs::reconfigure::Reconfigurer;
use crate::service::{Service, status};

/// Adding up the tables takes too long for a core that serves reads.
pub(super) async fn status(service: Arc<Service>, caller: Caller) -> Result<Reply, Failure> {
    let background = service.background.clone();
    background.run_blocking(move || Reply::Status(status::json(&service, &caller))).await
}

pub(super) async fn rules(
    service: &Service,
    caller: &Caller,
    request: Request,
) -> Result<Reply, Failure> {
    let (queries, authenticator) = (&service.rules.queries, service.authenticator());
    let json = match request {
        Request::GetPrefixes(asked) => {
            let mut prefixes = queries.prefixes(asked).await?;
            if !caller.sees_all_names() {
                // With none, a client asks about each file, which gives the same result.
                // That all is cached names nothing, and lets a job place its tasks by the ring.
                let has_no_denies = std::mem::take(&mut prefixes.deny).is_empty();
                prefixes.allow.retain(|prefix| has_no_denies && prefix == "/");
            }
            return Ok(Reply::Prefixes(prefixes));
        }
        Request::Bypassed(mut reads) => {
            reads.retain(|read| service.authorizer.may_report(caller, &read.target));
            return queries.record_bypassed(reads).await.map(|()| Reply::Done);
        }
        Request::Explain(target) => {
            authenticator.require_admin_for(caller, "explain", Some(&target))?;
            caller.act_as(&target.user)?;
            serde_json::json!(queries.explain(target).await?).to_string()
        }
        Request::Advise(asked) => {
            authenticator.require_admin(caller, "advise")?;
            queries.advice_json(asked.capacity_bytes).await?
        }
        Request::GetRules => {
            authenticator.require_admin(caller, "rules")?;
            queries.rules_json().await?
        }
        _ => return Err(unexpected()),
    };
    if json.len() + 4 > MAX_REPLY_BYTES {
        let message = "the rules are too large to send; read them at their source";
        return Err(Failure::new(Code::LimitExceeded, message));
    }
    Ok(Reply::Json(json))
}

pub(super) async fn reload(
    service: &Service,
    reconfigurer: &Arc<Reconfigurer>,
    caller: &Caller,
) -> Result<Reply, Failure> {
    service.authenticator().require_admin(caller, "reload")?;
    let reconfigurer = reconfigurer.clone();
    let reload = async move {
        reconfigurer.reload().await.map_err(|it| Failure::new(Code::Unsupported, it))
    };
    Ok(Reply::Json(serde_json::json!(service.background.run(reload).await?).to_string()))
}

pub(super) fn cluster(
    drainer: Option<&Drainer>,
    caller: &Caller,
    request: Request,
) -> Result<Reply, Failure> {
    let refusal = || Failure::new(Code::Unsupported, "this node was started without --cluster");
    let drainer = drainer.ok_or_else(refusal)?;
    let membership = &drainer.membership;
    Ok(match request {
        Request::GetRing(tag) => match membership.ring().view() {
            view if view.tag == tag => Reply::Ring(View { tag, ..View::default() }),
            view => Reply::Ring(view.clone()),
        },
        Request::GetLoad => Reply::Load(membership.meter.load()),
        Request::GetMember => Reply::Member(membership.own.borrow().clone()),
        Request::Drain(drain) => Reply::DrainProgress(drainer.order(caller, drain)?),
        _ => return Err(unexpected()),
    })
}

pub(super) fn unexpected() -> Failure {
    Failure::new(Code::Unsupported, "unexpected request")
}
