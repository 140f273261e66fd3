use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::connection::Connection;
use super::uptime::Uptime;
use super::{Call, Kerberos};
use crate::KeyedLimit;
use crate::hdfs::retry::Failure;

const MAX_CALLS: usize = 64;
const MAX_CALLS_PER_USER: usize = 16;
const MAX_IDLE: usize = 64;
/// Well within the time after which firewalls silently forget a connection.
const IDLE_LIFETIME: Duration = Duration::from_secs(60);

struct Idle {
    address: String,
    user: String,
    connection: Connection,
    since: Instant,
}

/// Bounds the calls in flight, and keeps their connections for the next ones.
pub(super) struct Pool {
    pub kerberos: Option<Kerberos>,
    pub uptime: Uptime,
    slots: Semaphore,
    user_slots: KeyedLimit<String>,
    idle: Mutex<VecDeque<Idle>>,
}

impl Pool {
    pub fn new(kerberos: Option<Kerberos>) -> Self {
        let slots = Semaphore::new(MAX_CALLS);
        Self {
            kerberos,
            uptime: Uptime::default(),
            slots,
            user_slots: KeyedLimit::new(MAX_CALLS_PER_USER),
            idle: Mutex::default(),
        }
    }

    /// Waits until `user` may make a call. The turn ends when the result is dropped.
    pub async fn turn(&self, user: &str) -> impl Sized {
        (self.user_slots.acquire(user.into()).await, self.slots.acquire().await)
    }

    pub async fn call<C: Call>(
        &self,
        address: &str,
        user: &str,
        call: &C,
    ) -> Result<C::Reply, Failure> {
        // NameNodes close idle connections, so a failure on a kept one proves nothing.
        if let Some(mut connection) = self.take(address, user)
            && let Ok(answer) = self.call_on(&mut connection, call).await
        {
            self.keep(address, user, connection);
            return answer;
        }
        let mut connection = Connection::open(address, user, self.kerberos.as_ref()).await?;
        let answer = self.call_on(&mut connection, call).await?;
        self.keep(address, user, connection);
        answer
    }

    async fn call_on<C: Call>(
        &self,
        connection: &mut Connection,
        call: &C,
    ) -> Result<Result<C::Reply, Failure>, Failure> {
        let asked = Instant::now();
        let answer = connection.call(call).await?;
        connection.up_since = self.uptime.extend(connection.up_since..=asked);
        Ok(answer)
    }

    fn take(&self, address: &str, user: &str) -> Option<Connection> {
        let mut idle = self.idle.lock();
        idle.retain(|kept| kept.since.elapsed() < IDLE_LIFETIME);
        let own = idle.iter().enumerate().filter(|it| it.1.address == address && it.1.user == user);
        // Only an answer on an older connection shows that a newer one began in the same run.
        let (index, _) = own.rev().min_by_key(|(_, kept)| kept.connection.up_since)?;
        idle.remove(index).map(|kept| kept.connection)
    }

    fn keep(&self, address: &str, user: &str, connection: Connection) {
        let mut idle = self.idle.lock();
        if idle.len() == MAX_IDLE {
            idle.pop_front();
        }
        let (address, user) = (address.into(), user.into());
        idle.push_back(Idle { address, user, connection, since: Instant::now() });
    }
}
