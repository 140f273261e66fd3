//! The NameNode's replies as pure functions, for fuzzing.

use prost::Message;

use super::inotify::EditsReply;
use super::messages::{BlockLocationsReply, FileInfoReply, ListingReply};
use super::sasl::Sasl;
use super::wire::reply;

/// Decodes a NameNode's frame (without its length) as each kind of reply to call 0, and tells
/// whether any made sense. It never panics.
pub fn check_namenode_reply(frame: &[u8]) -> bool {
    reply::<BlockLocationsReply>(0, frame).is_ok()
        | reply::<FileInfoReply>(0, frame).is_ok()
        | reply::<ListingReply>(0, frame).is_ok()
        | reply::<Sasl>(0, frame).is_ok()
}

/// Decodes the body of a reply to `getEditsFromTxid`, as [`EditLog::read`](crate::EditLog::read)
/// does. It never panics.
pub fn decode_edits_reply(body: &[u8], after: u64) -> Option<crate::Edits> {
    EditsReply::decode(body).ok()?.list.after(after).ok()
}
