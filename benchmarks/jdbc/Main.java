import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicLong;

/**
 * The ledger as plain Java consumers with JDBC; process.go describes its arguments and commands.
 *
 * <p>To try a setting, pass it as a system property: JDK_JAVA_OPTIONS="-Dthreads=4 -Dpoll=10000".
 */
public final class Main {
    private static final int PARTITIONS = 4;
    private static final int THREADS = Integer.getInteger("threads", PARTITIONS);

    public static void main(String[] args) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        var commit = Duration.ofMillis(Long.parseLong(args[2]));
        var commands = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = commands.readLine()) != null; ) {
            String[] pass = line.split("\t");
            var left = new AtomicLong(Long.parseLong(pass[3]));
            var ledgers = new ArrayList<Ledger>();
            for (int i = 0; i < THREADS; i++) {
                ledgers.add(new Ledger(settings(args[1], pass[0]), pass[4], connect(pass[2]), commit, booked -> {
                    if (left.addAndGet(-booked) == 0) {
                        System.out.println("committed");
                    }
                }));
            }
            System.out.println("started");
            ledgers.forEach(Thread::start);
            commands.readLine();
            for (Ledger ledger : ledgers) {
                ledger.finish();
            }
            System.out.println("stopped");
        }
    }

    private static Properties settings(String brokers, String group) {
        var settings = new Properties();
        settings.put("bootstrap.servers", brokers);
        settings.put("group.id", group);
        settings.put("enable.auto.commit", false);
        settings.put("isolation.level", "read_committed");
        settings.put("receive.buffer.bytes", -1);
        settings.put("max.partition.fetch.bytes", 8_000_000);
        settings.put("max.poll.records", Integer.getInteger("poll", 10_000));
        return settings;
    }

    private static Connection connect(String url) throws SQLException {
        var uri = URI.create(url);
        String[] user = uri.getUserInfo().split(":", 2);
        Connection db = DriverManager.getConnection(
            "jdbc:postgresql://" + uri.getHost() + ":" + uri.getPort() + uri.getPath() + "?reWriteBatchedInserts=true",
            user[0], user[1]);
        db.setAutoCommit(false);
        return db;
    }
}
