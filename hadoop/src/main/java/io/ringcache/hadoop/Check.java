package io.ringcache.hadoop;

/** The jar's main class: says whether this configuration reads through the cache, or why not. */
public final class Check {
  static final String USAGE =
      "Usage: hadoop jar ringcache-hadoop.jar [-conf FILE] [-D KEY=VALUE]... [PATH]\n"
      + "Reads PATH, or a file under it, and says whether that went through ringcache.";

  private Check() {
  }

  /** Exits with 0 if reads go through the cache, 1 if they do not, and 2 on wrong usage. */
  public static void main(String[] args) {
    int status;
    try {
      status = Diagnosis.run(args, System.out);
    } catch (NoClassDefFoundError e) {
      System.err.println("Hadoop's client is not on the class path (" + e.getMessage() + ").\n"
          + USAGE + "\nWithout the hadoop command: java -cp 'ringcache-hadoop.jar:ENGINE_JARS/*' "
          + Check.class.getName());
      status = 2;
    }
    System.exit(status);
  }
}
