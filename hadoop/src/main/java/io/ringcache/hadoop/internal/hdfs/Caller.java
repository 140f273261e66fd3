package io.ringcache.hadoop.internal.hdfs;

import io.ringcache.hadoop.internal.common.CacheException;
import io.ringcache.hadoop.internal.common.Cause;
import io.ringcache.hadoop.internal.common.HadoopVersion;
import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.Arrays;
import java.util.Collection;
import org.apache.hadoop.hdfs.protocol.LocatedBlock;
import org.apache.hadoop.hdfs.security.token.block.BlockTokenIdentifier;
import org.apache.hadoop.hdfs.security.token.delegation.DelegationTokenIdentifier;
import org.apache.hadoop.hdfs.security.token.delegation.DelegationTokenSelector;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.ipc.CallerContext;
import org.apache.hadoop.security.SecurityUtil;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.security.token.TokenIdentifier;

/** The user that the NameNode would act for, chosen as Hadoop's RPC client chooses. */
public final class Caller {
  /** The server passes on no more bytes than this. */
  private static final int MAX_CONTEXT_CHARS = 1024;

  public final String user;
  /** The calling thread's CallerContext, in which engines name their query. Empty for none. */
  public final String context = HadoopVersion.HAS_CALLER_CONTEXT ? currentContext() : "";
  /** Whether HDFS and this caller prove themselves to each other. */
  public final boolean isAuthenticated;
  /** Differs for callers that the NameNode could treat differently. Holds no secret. */
  final String identity;

  private Caller(String user, boolean isAuthenticated, String identity) {
    this.user = user;
    this.isAuthenticated = isAuthenticated;
    this.identity = identity;
  }

  /** Tokens can be added at any time, so ask for each open. {@code service} may be null. */
  public static Caller of(UserGroupInformation ugi, NameNodes nameNodes, String service)
      throws CacheException {
    // A token comes before Kerberos, and with it no other name is sent, not even a proxy user's.
    Token<?> token = selectToken(ugi.getTokens(), nameNodes, service);
    if (token == null) {
      UserGroupInformation real = ugi.getRealUser() == null ? ugi : ugi.getRealUser();
      return new Caller(ugi.getShortUserName(), UserGroupInformation.isSecurityEnabled(),
          ugi.getUserName() + '\0' + real.getUserName() + '\0' + real.getAuthenticationMethod());
    }
    DelegationTokenIdentifier identifier = new DelegationTokenIdentifier();
    try {
      identifier.readFields(identifierOf(token));
      return new Caller(identifier.getUser().getShortUserName(), true,
          identifier.getOwner() + "\0" + identifier.getSequenceNumber());
    } catch (IOException | RuntimeException e) {
      throw new CacheException(Cause.UNKNOWN_USER, "the delegation token names no user: " + e);
    }
  }

  private static String currentContext() {
    CallerContext current = CallerContext.getCurrent();
    String text = current == null || current.getContext() == null ? "" : current.getContext();
    return text.substring(0, Math.min(text.length(), MAX_CONTEXT_CHARS));
  }

  private static Token<?> selectToken(
      Collection<Token<? extends TokenIdentifier>> tokens, NameNodes nameNodes, String service) {
    if (tokens.isEmpty()) {
      return null;
    }
    DelegationTokenSelector selector = new DelegationTokenSelector();
    for (InetSocketAddress address : nameNodes.addresses) {
      Token<?> token = selector.selectToken(SecurityUtil.buildTokenService(address), tokens);
      if (token != null) {
        return token;
      }
    }
    // A nameservice's token is in use only if the client has copied it to the NameNodes' addresses.
    Token<?> logical = service == null ? null : selector.selectToken(new Text(service), tokens);
    return logical != null && tokens.stream().anyMatch(copy -> copy != logical
        && Arrays.equals(copy.getIdentifier(), logical.getIdentifier())) ? logical : null;
  }

  /**
   * A block token names the user that the NameNode acted for, by its own auth_to_local rules.
   * Throws if that is someone else.
   */
  void verifyAgainst(LocatedBlock block) throws CacheException {
    byte[] encoded = block.getBlockToken().getIdentifier();
    // The older encoding starts with a negative byte.
    if (encoded.length == 0 || encoded[0] >= 0 && !HadoopVersion.HAS_PROTOBUF_BLOCK_TOKENS) {
      return;
    }
    BlockTokenIdentifier identifier = new BlockTokenIdentifier();
    try {
      identifier.readFields(identifierOf(block.getBlockToken()));
    } catch (IOException e) {
      throw new CacheException(Cause.UNKNOWN_USER, "a block token cannot be decoded: " + e);
    }
    if (!user.equals(identifier.getUserId())) {
      throw new CacheException(Cause.UNKNOWN_USER, "the NameNode acts for "
          + identifier.getUserId() + ", whom this JVM calls " + user
          + ". Give both the same hadoop.security.auth_to_local");
    }
  }

  private static DataInputStream identifierOf(Token<?> token) {
    return new DataInputStream(new ByteArrayInputStream(token.getIdentifier()));
  }
}
