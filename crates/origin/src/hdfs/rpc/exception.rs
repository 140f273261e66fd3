use crate::ErrorKind::{
    InvalidPath, IsDirectory, Misconfigured, NotDirectory, NotFound, PermissionDenied, Unsupported,
};
use crate::hdfs::retry::Failure;

pub(crate) const NOT_ACTIVE: &str = "it is not the active NameNode";
const PROXY_REFUSALS: [&str; 2] = ["is not allowed to impersonate", "connection for super-user"];

/// Types a Java exception. `text` is its message, followed by a stack trace.
pub(crate) fn from_exception(class: &str, text: &str) -> Failure {
    let class = class.rsplit('.').next().unwrap_or(class);
    let message = text.split("\n\tat ").next().unwrap_or(text).trim();
    match class {
        "FileNotFoundException" if message.starts_with("Path is not a file") => {
            Failure::new(IsDirectory, "is a directory")
        }
        "FileNotFoundException" => Failure::new(NotFound, "no such file or directory"),
        "AccessControlException" if message.starts_with("SIMPLE authentication") => Failure::new(
            Misconfigured,
            format!(
                "the NameNode wants Kerberos: point HADOOP_CONF_DIR at its settings ({message})"
            ),
        ),
        // This is no verdict on the user, who may be free to read the file without the cache.
        "AuthorizationException" if PROXY_REFUSALS.iter().any(|text| message.contains(text)) => {
            let advice = "set hadoop.proxyuser.NAME.hosts, and .groups or .users, on the NameNodes";
            Failure::new(Misconfigured, format!("{message}: {advice}"))
        }
        "SaslException" => Failure::unavailable(format!(
            "it refuses the Kerberos ticket ({message}): check the clocks, and its own keytab"
        )),
        // What the permission check makes of a file in the middle of a path.
        "AccessControlException" if message.ends_with("is not a directory)") => {
            Failure::new(NotDirectory, message)
        }
        "AccessControlException" | "AuthorizationException" | "SnapshotAccessControlException" => {
            Failure::new(PermissionDenied, message)
        }
        "ParentNotDirectoryException" => Failure::new(NotDirectory, message),
        "InvalidPathException" | "IllegalArgumentException" | "HadoopIllegalArgumentException" => {
            Failure::new(InvalidPath, format!("HDFS refuses this name: {message}"))
        }
        "SnapshotException" | "ReplicaNotFoundException" => Failure::new(NotFound, message),
        "UnresolvedLinkException" | "UnresolvedPathException" => {
            Failure::new(Unsupported, "HDFS symbolic links are not followed")
        }
        "RpcNoSuchProtocolException" | "RpcNoSuchMethodException" | "RPC$VersionMismatch" => {
            Failure::new(Misconfigured, format!("this is not a NameNode's RPC port: {message}"))
        }
        "StandbyException" | "ObserverRetryOnActiveException" => Failure::passing(NOT_ACTIVE),
        "RetriableException" | "SafeModeException" => Failure::passing(message),
        _ => Failure::unavailable(format!("{class}: {message}")),
    }
}
