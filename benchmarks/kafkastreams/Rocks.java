import java.util.Map;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;

/** Tunes each store for point reads. Kafka Streams already gives its files a Bloom filter. */
public final class Rocks implements RocksDBConfigSetter {
    // Larger than any job's store, so no block is read twice.
    private final Cache cache = new LRUCache(256 << 20);

    @Override
    public void setConfig(String store, Options options, Map<String, Object> settings) {
        var table = (BlockBasedTableConfig) options.tableFormatConfig();
        options.setTableFormatConfig(table.setBlockCache(cache));
        // Fewer flushes, and a filter that spares a new key the search of the write buffer.
        options.setWriteBufferSize(64 << 20);
        options.setMemtablePrefixBloomSizeRatio(0.1);
        options.setMemtableWholeKeyFiltering(true);
    }

    @Override
    public void close(String store, Options options) {
        cache.close();
    }
}
