import java.util.Map;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.*;

public final class Rocks implements RocksDBConfigSetter {
    private final Cache cache = new LRUCache((long) Integer.getInteger("r.cache", 256) << 20);

    @Override
    public void setConfig(String store, Options options, Map<String, Object> settings) {
        var table = (BlockBasedTableConfig) options.tableFormatConfig();
        table.setBlockCache(cache);
        if (Boolean.getBoolean("r.hash")) table.setDataBlockIndexType(DataBlockIndexType.kDataBlockBinaryAndHash);
        options.setTableFormatConfig(table);
        options.setWriteBufferSize((long) Integer.getInteger("r.wb", 16) << 20);
        if (Boolean.getBoolean("r.bloom")) {
            options.setMemtablePrefixBloomSizeRatio(0.1);
            options.setMemtableWholeKeyFiltering(true);
        }
    }

    @Override
    public void close(String store, Options options) {
        cache.close();
    }
}
