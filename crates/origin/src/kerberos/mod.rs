//! This process's Kerberos login.
//!
//! Tickets from a keytab are kept in memory. Renewal
//! needs no timer: whenever a connection is made after half of the ticket's life, the library
//! reads the keytab and gets a new one. Connections that exist outlive their tickets.

mod gss;
mod library;

use std::ffi::CString;
use std::sync::Arc;

use tokio::sync::{Mutex, OnceCell};

use self::gss::Credential;
pub(crate) use self::gss::{Context, Refusal};
use crate::{Credentials, Error, ErrorKind};

impl Credentials {
    /// Logs in to Kerberos, and gives the principal's full name. It blocks while it asks the KDC.
    /// The error is [`Unavailable`](crate::ErrorKind::Unavailable) if none answers.
    pub fn log_in(&self) -> Result<String, Error> {
        Login::new(self).log_in()
    }
}

pub(crate) struct Login {
    keytab: Option<String>,
    /// As the operator named it.
    wanted: Option<String>,
    /// In full, once logged in.
    principal: OnceCell<String>,
    /// One thread at a time waits for the KDC, and the others find its tickets.
    turn: Arc<Mutex<()>>,
}

impl Login {
    /// Sends nothing.
    pub fn new(credentials: &Credentials) -> Self {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let host = format!("/{}", host.trim().to_lowercase());
        Self {
            keytab: credentials.keytab.as_ref().map(|path| path.to_string_lossy().into()),
            wanted: credentials.principal.as_ref().map(|name| name.replace("/_HOST", &host)),
            principal: OnceCell::new(),
            turn: Arc::default(),
        }
    }

    /// Blocks. Gives the principal's full name.
    pub fn log_in(&self) -> Result<String, Error> {
        self.credential()?.principal().map_err(|refusal| self.cannot_log_in(refusal))
    }

    pub async fn principal(self: &Arc<Self>) -> Result<&str, Error> {
        Ok(self.principal.get_or_try_init(|| self.in_turn(Self::log_in)).await?)
    }

    /// Whom HDFS is asked to act for. Anyone but the principal itself takes a proxy user's rights.
    pub async fn acting_for(self: &Arc<Self>, user: Option<&str>) -> Result<String, Error> {
        let principal = self.principal().await?;
        let is_own = |user| principal.split_once('@').is_some_and(|(name, _)| name == user);
        Ok(user.filter(|&user| !is_own(user)).unwrap_or(principal).into())
    }

    /// A context for `service` on `host`, and its first token.
    pub async fn approach(
        self: &Arc<Self>,
        service: &str,
        host: &str,
    ) -> Result<(Context, Vec<u8>), Error> {
        let (service, host) = (service.to_owned(), host.to_owned());
        self.in_turn(move |login| {
            Context::begin(login.credential()?, &format!("{service}@{host}")).map_err(|refusal| {
                let text = &refusal.text;
                error(&refusal, format!("no Kerberos ticket for {service}/{host}: {text}"))
            })
        })
        .await
    }

    /// The library's names for the keytab and for its tickets' cache.
    fn store(&self) -> Option<[String; 2]> {
        let (keytab, wanted) = (self.keytab.as_ref()?, self.wanted.as_deref().unwrap_or_default());
        Some([format!("FILE:{keytab}"), format!("MEMORY:ringcache:{wanted}:{keytab}")])
    }

    fn credential(&self) -> Result<Credential, Error> {
        let principal = self.principal.get().or(self.wanted.as_ref()).map(String::as_str);
        let acquired = match self.store().map(|names| names.map(CString::new)) {
            None => Credential::acquire(principal, &[]),
            Some([Ok(keytab), Ok(cache)]) => {
                Credential::acquire(principal, &[(c"client_keytab", &keytab), (c"ccache", &cache)])
            }
            Some(_) => Err("a name holds a NUL byte".to_owned().into()),
        };
        acquired.map_err(|refusal| self.cannot_log_in(refusal))
    }

    fn cannot_log_in(&self, refusal: Refusal) -> Error {
        let who = self.wanted.as_ref().map(|name| format!(" as {name}")).unwrap_or_default();
        let text = &refusal.text;
        let detail = match &self.keytab {
            None => format!(": {text}; give --keytab, or run kinit"),
            Some(keytab) => match std::fs::File::open(keytab) {
                Err(cause) => format!(": cannot read the keytab {keytab}: {cause}"),
                Ok(_) if refusal.has_no_cache() => {
                    format!(": the keytab {keytab} has no such key; `klist -k` lists its keys")
                }
                Ok(_) if refusal.kdc_is_away() => format!(" with the keytab {keytab}: {text}"),
                Ok(_) => format!(
                    " with the keytab {keytab}: {text}; check with `klist -k` that it holds the \
                     principal's current key"
                ),
            },
        };
        error(&refusal, format!("cannot log in to Kerberos{who}{detail}"))
    }

    async fn in_turn<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (login, turn) = (self.clone(), self.turn.clone().lock_owned().await);
        // The turn goes with the thread, which outlives a caller that gives up.
        let finished = tokio::task::spawn_blocking(move || (work(&login), turn).0).await;
        finished.unwrap_or_else(|ended| Err(Error::new(ErrorKind::Unavailable, ended.to_string())))
    }
}

fn error(refusal: &Refusal, message: String) -> Error {
    let kind =
        if refusal.kdc_is_away() { ErrorKind::Unavailable } else { ErrorKind::Misconfigured };
    Error::new(kind, message)
}
