import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.function.LongConsumer;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** One consumer. It inserts each poll's entries, and adds the summed balances and its offsets when it commits. */
final class Ledger extends Thread implements ConsumerRebalanceListener {
    public static final class Transfer {
        public String id;
        public long amount;
    }

    private static final ObjectReader JSON = new ObjectMapper().readerFor(Transfer.class);
    private static final Duration DRY = Duration.ofMillis(20);

    private final KafkaConsumer<String, byte[]> consumer;
    private final Connection db;
    private final Duration interval;
    private final LongConsumer committed;
    private final Map<String, long[]> sums = new HashMap<>();
    private final Map<Integer, Long> offsets = new HashMap<>();
    private long pending;
    private long began;
    private volatile boolean finished;

    Ledger(Properties settings, String topic, Connection db, Duration interval, LongConsumer committed) {
        this.db = db;
        this.interval = interval;
        this.committed = committed;
        consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new ByteArrayDeserializer());
        consumer.subscribe(List.of(topic), this);
    }

    void finish() throws InterruptedException {
        finished = true;
        join();
    }

    @Override
    public void run() {
        try (db; consumer) {
            while (!finished) {
                var records = consumer.poll(DRY);
                if (pending == 0) {
                    began = System.nanoTime();
                }
                insert(records);
                if (records.isEmpty() || System.nanoTime() - began >= interval.toNanos()) {
                    commit();
                }
            }
        } catch (SQLException | IOException e) {
            throw new IllegalStateException(e);
        }
    }

    private void insert(ConsumerRecords<String, byte[]> records) throws SQLException, IOException {
        try (var entries = db.prepareStatement("INSERT INTO entries (id, account, amount) VALUES (?, ?, ?)")) {
            for (var record : records) {
                Transfer transfer = JSON.readValue(record.value());
                entries.setString(1, transfer.id);
                entries.setString(2, record.key());
                entries.setLong(3, transfer.amount);
                entries.addBatch();
                sums.computeIfAbsent(record.key(), account -> new long[1])[0] += transfer.amount;
            }
            entries.executeBatch();
        }
        records.nextOffsets().forEach((partition, next) -> offsets.put(partition.partition(), next.offset()));
        pending += records.count();
    }

    private void commit() {
        if (pending == 0) {
            return;
        }
        try (var balances = db.prepareStatement("INSERT INTO balances AS b (account, balance) VALUES (?, ?)"
                + " ON CONFLICT (account) DO UPDATE SET balance = b.balance + excluded.balance");
            var positions = db.prepareStatement("INSERT INTO offsets (part, next_offset) VALUES (?, ?)"
                + " ON CONFLICT (part) DO UPDATE SET next_offset = excluded.next_offset")) {
            for (var sum : sums.entrySet()) {
                balances.setString(1, sum.getKey());
                balances.setLong(2, sum.getValue()[0]);
                balances.addBatch();
            }
            balances.executeBatch();
            for (var offset : offsets.entrySet()) {
                positions.setInt(1, offset.getKey());
                positions.setLong(2, offset.getValue());
                positions.addBatch();
            }
            positions.executeBatch();
            db.commit();
        } catch (SQLException e) {
            throw new IllegalStateException(e);
        }
        committed.accept(pending);
        sums.clear();
        offsets.clear();
        pending = 0;
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        commit();
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        try (var query = db.prepareStatement("SELECT next_offset FROM offsets WHERE part = ?")) {
            for (TopicPartition partition : partitions) {
                query.setInt(1, partition.partition());
                try (var row = query.executeQuery()) {
                    consumer.seek(partition, row.next() ? row.getLong(1) : 0);
                }
            }
        } catch (SQLException e) {
            throw new IllegalStateException(e);
        }
    }
}
