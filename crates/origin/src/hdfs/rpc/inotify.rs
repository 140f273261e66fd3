//! The edit log as the NameNode translates it, with no I/O.

use prost::Message;

use super::Call;
use crate::{Edit, EditKind, Edits, OriginPath};

/// A cheap call that takes the namespace's lock and leaves no line in the audit log.
#[derive(Message)]
pub struct GetStoragePolicies {}

impl Call for GetStoragePolicies {
    const METHOD: &'static str = "getStoragePolicies";
    type Reply = ();
}

#[derive(Message)]
pub struct GetCurrentEditLogTxid {}

impl Call for GetCurrentEditLogTxid {
    const METHOD: &'static str = "getCurrentEditLogTxid";
    type Reply = TxidReply;
}

#[derive(Message)]
pub struct TxidReply {
    /// Negative unless this NameNode has the log open for writing.
    #[prost(int64, required, tag = "1")]
    pub txid: i64,
}

#[derive(Message)]
pub struct GetEditsFromTxid {
    #[prost(int64, required, tag = "1")]
    pub txid: i64,
}

impl Call for GetEditsFromTxid {
    const METHOD: &'static str = "getEditsFromTxid";
    type Reply = EditsReply;
}

#[derive(Message)]
pub struct EditsReply {
    #[prost(message, required, tag = "1")]
    pub list: EventList,
}

/// `first` and `last` count transactions that make no event too, and are -1 if none was read.
#[derive(Message)]
pub struct EventList {
    #[prost(int64, required, tag = "2")]
    first: i64,
    #[prost(int64, required, tag = "3")]
    last: i64,
    #[prost(int64, required, tag = "4")]
    synced: i64,
    #[prost(message, repeated, tag = "5")]
    transactions: Vec<Transaction>,
}

#[derive(Message)]
struct Transaction {
    #[prost(int64, required, tag = "1")]
    txid: i64,
    #[prost(message, repeated, tag = "2")]
    events: Vec<Envelope>,
}

#[derive(Message)]
struct Envelope {
    #[prost(int32, required, tag = "1")]
    kind: i32,
    #[prost(bytes, required, tag = "2")]
    contents: Vec<u8>,
}

const CREATE: i32 = 0;
const CLOSE: i32 = 1;
const APPEND: i32 = 2;
const RENAME: i32 = 3;
const METADATA: i32 = 4;
const UNLINK: i32 = 5;
const TRUNCATE: i32 = 6;

#[derive(Message)]
struct Created {
    #[prost(int32, required, tag = "1")]
    inode_type: i32,
    #[prost(string, required, tag = "2")]
    path: String,
}

const DIRECTORY_INODE: i32 = 1;

#[derive(Message)]
struct Named {
    #[prost(string, required, tag = "1")]
    path: String,
}

#[derive(Message)]
struct Resized {
    #[prost(string, required, tag = "1")]
    path: String,
    #[prost(int64, required, tag = "2")]
    length: i64,
}

#[derive(Message)]
struct Renamed {
    #[prost(string, required, tag = "1")]
    path: String,
    #[prost(string, required, tag = "2")]
    to: String,
}

#[derive(Message)]
struct Updated {
    #[prost(string, required, tag = "1")]
    path: String,
    #[prost(int32, required, tag = "2")]
    attribute: i32,
    #[prost(int64, optional, tag = "3")]
    modified_ms: Option<i64>,
}

const TIMES: i32 = 0;
const REPLICATION: i32 = 1;
const EXTENDED_ATTRIBUTES: i32 = 5;

impl EventList {
    pub fn synced(&self) -> u64 {
        self.synced.try_into().unwrap_or(0)
    }

    /// What followed transaction `after`, or why some of that is missing.
    pub fn after(&self, after: u64) -> Result<Edits, String> {
        let synced = self.synced();
        let (Ok(first), Ok(last)) = (u64::try_from(self.first), u64::try_from(self.last)) else {
            return Ok(Edits { last: after, synced, edits: Vec::new() });
        };
        if first > after.saturating_add(1) {
            return Err(format!("HDFS has purged the edits between {after} and {first}"));
        }
        let (mut edits, mut previous) = (Vec::new(), after);
        for transaction in &self.transactions {
            let txid = transaction.txid.try_into().unwrap_or(0);
            if txid <= after {
                continue;
            }
            if txid <= previous || txid > last {
                return Err(format!("transaction {txid} is out of order"));
            }
            previous = txid;
            for envelope in &transaction.events {
                let unreadable = |cause| format!("transaction {txid} is unreadable: {cause}");
                edits.extend(envelope.open(txid).map_err(unreadable)?);
            }
        }
        Ok(Edits { last: last.max(after), synced, edits })
    }
}

impl Envelope {
    /// `None` for a change that no reader can see.
    fn open(&self, txid: u64) -> Result<Option<Edit>, String> {
        let (path, kind) = match self.kind {
            CREATE => {
                let Created { inode_type, path } = self.contents()?;
                (path, EditKind::Create { directory: inode_type == DIRECTORY_INODE })
            }
            CLOSE => {
                let Resized { path, length } = self.contents()?;
                (path, EditKind::Close { length: length.try_into().ok() })
            }
            TRUNCATE => {
                let Resized { path, length } = self.contents()?;
                (path, EditKind::Truncate { length: length.try_into().ok() })
            }
            RENAME => {
                let Renamed { path, to } = self.contents()?;
                (path, EditKind::Rename { to: own_name(&to)? })
            }
            APPEND => (self.contents::<Named>()?.path, EditKind::Append),
            UNLINK => (self.contents::<Named>()?.path, EditKind::Delete),
            METADATA => match self.contents()? {
                // Reading a file sets its access time alone.
                Updated { attribute: TIMES, modified_ms: Some(-1), .. }
                | Updated { attribute: REPLICATION | EXTENDED_ATTRIBUTES, .. } => return Ok(None),
                Updated { attribute: TIMES, path, .. } => (path, EditKind::Times),
                Updated { path, .. } => (path, EditKind::Permission),
            },
            other => return Err(format!("event type {other} is unknown")),
        };
        Ok(Some(Edit { txid, path: own_name(&path)?, kind }))
    }

    fn contents<T: Message + Default>(&self) -> Result<T, String> {
        T::decode(&self.contents[..]).map_err(|error| error.to_string())
    }
}

/// The name by which readers know the path. An inode number could stand for any file.
fn own_name(logged: &str) -> Result<String, String> {
    let path = OriginPath::parse(logged).map_err(|error| error.message)?;
    match path.as_str().strip_prefix("/.reserved/") {
        None => Ok(path.as_str().into()),
        Some("raw") => Ok("/".into()),
        Some(raw) if raw.starts_with("raw/") => Ok(raw["raw".len()..].into()),
        Some(_) => Err(format!("{logged:?} does not tell which file changed")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deletes(first: i64, last: i64, deleted: &[(i64, &str)]) -> EventList {
        let transaction = |&(txid, path): &(i64, &str)| {
            let contents = Named { path: path.into() }.encode_to_vec();
            Transaction { txid, events: vec![Envelope { kind: UNLINK, contents }] }
        };
        EventList {
            first,
            last,
            synced: 99,
            transactions: deleted.iter().map(transaction).collect(),
        }
    }

    #[test]
    fn the_position_advances_over_transactions_without_events() {
        let edits = deletes(4, 9, &[(4, "/seen"), (6, "/new")]).after(4).unwrap();
        assert_eq!(edits.last, 9);
        assert_eq!(edits.edits, [Edit { txid: 6, path: "/new".into(), kind: EditKind::Delete }]);
        assert_eq!(deletes(-1, -1, &[]).after(4).unwrap().last, 4);
    }

    #[test]
    fn other_spellings_of_a_path_become_its_own() {
        for spelling in ["/a//b/", "/.reserved/raw/a/b"] {
            assert_eq!(deletes(1, 1, &[(1, spelling)]).after(0).unwrap().edits[0].path, "/a/b");
        }
    }

    #[test]
    fn whatever_could_hide_a_change_is_a_gap() {
        let mut unknown = deletes(5, 5, &[(5, "/a")]);
        unknown.transactions[0].events[0].kind = 7;
        for (list, cause) in [
            (deletes(6, 6, &[(6, "/a")]), "purged"),
            (deletes(5, 7, &[(7, "/a"), (6, "/b")]), "out of order"),
            (deletes(5, 5, &[(5, "/.reserved/.inodes/16400")]), "which file"),
            (unknown, "unknown"),
        ] {
            let gap = list.after(4).unwrap_err();
            assert!(gap.contains(cause), "{gap}");
        }
    }
}
