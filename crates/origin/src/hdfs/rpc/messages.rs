//! The fields of `ClientProtocol`'s messages that are used here. Decoding skips the others.

use prost::Message;

use super::Call;

#[derive(Message)]
pub struct GetBlockLocations {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(uint64, required, tag = "2")]
    pub offset: u64,
    #[prost(uint64, required, tag = "3")]
    pub length: u64,
}

impl Call for GetBlockLocations {
    const METHOD: &'static str = "getBlockLocations";
    type Reply = BlockLocationsReply;
}

#[derive(Message)]
pub struct BlockLocationsReply {
    /// A [`LocatedBlocks`].
    #[prost(bytes, optional, tag = "1")]
    pub blocks: Option<Vec<u8>>,
}

#[derive(Message)]
pub struct GetFileInfo {
    #[prost(string, required, tag = "1")]
    pub path: String,
}

impl Call for GetFileInfo {
    const METHOD: &'static str = "getFileInfo";
    type Reply = FileInfoReply;
}

/// Since Hadoop 3.1.
#[derive(Message)]
pub struct GetLocatedFileInfo {
    #[prost(string, required, tag = "1")]
    pub path: String,
}

impl Call for GetLocatedFileInfo {
    const METHOD: &'static str = "getLocatedFileInfo";
    type Reply = FileInfoReply;
}

#[derive(Message)]
pub struct FileInfoReply {
    #[prost(message, optional, tag = "1")]
    pub status: Option<FileStatus>,
}

#[derive(Message)]
pub struct GetListing {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(bytes, required, tag = "2")]
    pub after: Vec<u8>,
    #[prost(bool, required, tag = "3")]
    pub with_blocks: bool,
}

impl Call for GetListing {
    const METHOD: &'static str = "getListing";
    type Reply = ListingReply;
}

#[derive(Message)]
pub struct ListingReply {
    #[prost(message, optional, tag = "1")]
    pub listing: Option<DirectoryListing>,
}

#[derive(Message)]
pub struct DirectoryListing {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<FileStatus>,
    #[prost(uint32, required, tag = "2")]
    pub remaining: u32,
}

pub const DIRECTORY_TYPE: i32 = 1;

/// The name is empty unless it is a directory's entry.
#[derive(Message)]
pub struct FileStatus {
    #[prost(int32, required, tag = "1")]
    pub file_type: i32,
    #[prost(bytes, required, tag = "2")]
    pub name: Vec<u8>,
    #[prost(uint64, required, tag = "3")]
    pub length: u64,
    #[prost(message, required, tag = "4")]
    pub permission: Permission,
    #[prost(string, required, tag = "5")]
    pub owner: String,
    #[prost(string, required, tag = "6")]
    pub group: String,
    #[prost(uint64, required, tag = "7")]
    pub modified_ms: u64,
    #[prost(message, optional, tag = "12")]
    pub blocks: Option<LocatedBlocks>,
    #[prost(uint64, optional, tag = "13")]
    pub file_id: Option<u64>,
}

#[derive(Message)]
pub struct Permission {
    #[prost(uint32, required, tag = "1")]
    pub bits: u32,
}

#[derive(Message)]
pub struct LocatedBlocks {
    /// Without a last block that is not complete.
    #[prost(uint64, required, tag = "1")]
    pub length: u64,
    /// Each is a [`BlockReplicas`], which few callers need.
    #[prost(bytes, repeated, tag = "2")]
    pub encoded_blocks: Vec<Vec<u8>>,
    #[prost(bool, required, tag = "3")]
    pub under_construction: bool,
    /// A [`BlockReplicas`] too.
    #[prost(bytes, optional, tag = "4")]
    pub encoded_last: Option<Vec<u8>>,
    #[prost(bool, required, tag = "5")]
    pub last_is_complete: bool,
    #[prost(message, optional, tag = "6")]
    pub encryption: Option<EncryptionInfo>,
    /// A [`StripingPolicy`].
    #[prost(bytes, optional, tag = "7")]
    pub encoded_striping: Option<Vec<u8>>,
}

/// The first field of a [`BlockReplicas`].
#[derive(Message)]
pub struct LocatedBlock {
    #[prost(message, required, tag = "1")]
    pub block: Block,
}

#[derive(Message)]
pub struct BlockReplicas {
    #[prost(message, required, tag = "1")]
    pub block: Block,
    /// In the file.
    #[prost(uint64, required, tag = "2")]
    pub offset: u64,
    #[prost(message, repeated, tag = "3")]
    pub nodes: Vec<DataNode>,
    #[prost(message, required, tag = "5")]
    pub token: Token,
    /// For an erasure-coded group: the unit on each of the nodes, and its token.
    #[prost(bytes, optional, tag = "9")]
    pub indices: Option<Vec<u8>>,
    #[prost(message, repeated, tag = "10")]
    pub tokens: Vec<Token>,
}

#[derive(Message)]
pub struct DataNode {
    #[prost(message, required, tag = "1")]
    pub id: DataNodeId,
}

#[derive(Message)]
pub struct DataNodeId {
    #[prost(string, required, tag = "1")]
    pub ip: String,
    #[prost(string, required, tag = "2")]
    pub host: String,
    #[prost(uint32, required, tag = "4")]
    pub port: u32,
    #[prost(uint32, required, tag = "6")]
    pub rpc_port: u32,
}

/// Empty where DataNodes ask for none.
#[derive(Clone, Message)]
pub struct Token {
    #[prost(bytes, required, tag = "1")]
    pub identifier: Vec<u8>,
    #[prost(bytes, required, tag = "2")]
    pub password: Vec<u8>,
    #[prost(string, required, tag = "3")]
    pub kind: String,
    #[prost(string, required, tag = "4")]
    pub service: String,
}

#[derive(Clone, Message)]
pub struct Block {
    #[prost(string, required, tag = "1")]
    pub pool: String,
    #[prost(uint64, required, tag = "2")]
    pub id: u64,
    #[prost(uint64, required, tag = "3")]
    pub generation_stamp: u64,
    #[prost(uint64, optional, tag = "4")]
    pub bytes: Option<u64>,
}

/// Asked of a DataNode.
#[derive(Message)]
pub struct GetReplicaVisibleLength {
    #[prost(message, required, tag = "1")]
    pub block: Block,
}

impl Call for GetReplicaVisibleLength {
    const PROTOCOL: &'static str = "org.apache.hadoop.hdfs.protocol.ClientDatanodeProtocol";
    const METHOD: &'static str = "getReplicaVisibleLength";
    type Reply = VisibleLengthReply;
}

#[derive(Message)]
pub struct VisibleLengthReply {
    #[prost(uint64, required, tag = "1")]
    pub length: u64,
}

#[derive(Message)]
pub struct GetServerDefaults {}

impl Call for GetServerDefaults {
    const METHOD: &'static str = "getServerDefaults";
    type Reply = ServerDefaultsReply;
}

#[derive(Message)]
pub struct ServerDefaultsReply {
    #[prost(message, required, tag = "1")]
    pub defaults: ServerDefaults,
}

#[derive(Message)]
pub struct ServerDefaults {
    #[prost(bool, optional, tag = "6")]
    pub encrypt_data_transfer: Option<bool>,
}

#[derive(Message)]
pub struct GetDataEncryptionKey {}

impl Call for GetDataEncryptionKey {
    const METHOD: &'static str = "getDataEncryptionKey";
    type Reply = EncryptionKeyReply;
}

#[derive(Message)]
pub struct EncryptionKeyReply {
    #[prost(message, optional, tag = "1")]
    pub key: Option<EncryptionKey>,
}

#[derive(Message)]
pub struct EncryptionKey {
    #[prost(uint32, required, tag = "1")]
    pub id: u32,
    #[prost(string, required, tag = "2")]
    pub pool: String,
    #[prost(bytes, required, tag = "3")]
    pub nonce: Vec<u8>,
    #[prost(bytes, required, tag = "4")]
    pub secret: Vec<u8>,
}

#[derive(Message)]
pub struct EncryptionInfo {}

/// A built-in erasure-coding policy comes as its id alone.
#[derive(Message)]
pub struct StripingPolicy {
    #[prost(message, optional, tag = "2")]
    pub schema: Option<StripingSchema>,
    #[prost(uint32, optional, tag = "3")]
    pub cell_bytes: Option<u32>,
    #[prost(uint32, required, tag = "4")]
    pub id: u32,
}

#[derive(Message)]
pub struct StripingSchema {
    #[prost(string, required, tag = "1")]
    pub codec: String,
    #[prost(uint32, required, tag = "2")]
    pub data_units: u32,
    #[prost(uint32, required, tag = "3")]
    pub parity_units: u32,
}
