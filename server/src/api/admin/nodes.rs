//! The other members' figures, for the status page. A browser reaches only this node, so it asks them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use ringcache_auth::Caller;
use ringcache_protocol::cluster::Member;
use ringcache_protocol::status::{Status, Totals};
use serde::Serialize;
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::membership::Membership;

/// However many pages are open, the members are asked no more often.
const KEEP: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(5);
const ASKED_AT_ONCE: usize = 16;

#[derive(Default)]
pub(super) struct Nodes(Mutex<Option<(Instant, Arc<Survey>)>>);

#[derive(Clone, Default, Serialize)]
struct Survey {
    nodes: Vec<Node>,
    totals: Totals,
}

#[derive(Clone, Default, Serialize)]
struct Node {
    id: String,
    /// Without tables. `None` if it did not answer.
    totals: Option<Totals>,
    /// It does not take this node for an admin, so its tables are left out.
    hides_tables: bool,
    problems: Vec<String>,
}

impl Nodes {
    pub async fn json(&self, membership: &Membership, caller: &Caller) -> String {
        let mut latest = self.0.lock().await;
        let survey = match &*latest {
            Some((at, survey)) if at.elapsed() < KEEP => survey.clone(),
            _ => {
                let survey = Arc::new(survey(membership).await);
                latest.insert((Instant::now(), survey)).1.clone()
            }
        };
        drop(latest);
        let mut survey = Arc::unwrap_or_clone(survey);
        if !caller.is_admin() {
            survey.totals.tables.clear();
            let problems = survey.nodes.iter_mut().flat_map(|node| &mut node.problems);
            problems.for_each(|problem| *problem = "an admin can see what is wrong".into());
        }
        serde_json::to_string(&survey).expect("it has only string keys")
    }
}

async fn survey(membership: &Membership) -> Survey {
    let members = membership.ring().view().members.clone();
    let asked = stream::iter(members.into_iter().filter(|member| member.up));
    let asked = asked.map(|member| async move { (ask(membership, &member).await, member.id) });
    let (mut answers, mut survey) = (asked.buffered(ASKED_AT_ONCE), Survey::default());
    while let Some((answer, id)) = answers.next().await {
        survey.nodes.push(match answer {
            Ok(status) => {
                survey.totals.add(&status);
                let totals = Totals { tables: Vec::new(), ..Totals::of([&status]) };
                let (hides_tables, problems) = (status.redacted, status.problems());
                Node { id, totals: Some(totals), hides_tables, problems }
            }
            Err(cause) => Node { id, problems: vec![cause], ..Node::default() },
        });
    }
    survey
}

async fn ask(membership: &Membership, member: &Member) -> Result<Status, String> {
    let ask = async { membership.peers.at(&member.address).await?.status().await };
    let answer = timeout(PATIENCE, ask).await.map_err(|_| "it does not answer")?;
    answer.map_err(|error| format!("it does not answer: {error}"))
}
