package minicluster;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedInputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.Collections;
import java.util.Map;

/**
 * Lets tests change HDFS without starting a JVM. A connection carries one line of JSON, then
 * as many bytes as its "bytes" field says. The reply is a line: {"ok": ...} or {"error": "..."}.
 */
final class ControlPort {
  private static final ObjectMapper JSON = new ObjectMapper();

  private final ServerSocket listener = new ServerSocket(0, 128, InetAddress.getLoopbackAddress());
  private final Operations operations;

  ControlPort(Operations operations) throws IOException {
    this.operations = operations;
  }

  int port() {
    return listener.getLocalPort();
  }

  void serve() throws IOException {
    while (true) {
      Socket socket = listener.accept();
      new Thread(() -> answer(socket), "control").start();
    }
  }

  private void answer(Socket socket) {
    try (socket) {
      Map<String, Object> reply;
      try {
        DataInputStream input =
            new DataInputStream(new BufferedInputStream(socket.getInputStream()));
        JsonNode request = JSON.readTree(readLine(input));
        byte[] body = new byte[request.path("bytes").asInt()];
        input.readFully(body);
        reply = Collections.singletonMap("ok", operations.run(request, body));
      } catch (Exception failure) {
        reply = Map.of("error", failure.toString());
      }
      socket.getOutputStream().write(JSON.writeValueAsBytes(reply));
      socket.getOutputStream().write('\n');
    } catch (IOException failure) {
      System.err.println("control port: " + failure);
    }
  }

  private static byte[] readLine(DataInputStream input) throws IOException {
    ByteArrayOutputStream line = new ByteArrayOutputStream();
    for (byte next = input.readByte(); next != '\n'; next = input.readByte()) {
      line.write(next);
    }
    return line.toByteArray();
  }
}
