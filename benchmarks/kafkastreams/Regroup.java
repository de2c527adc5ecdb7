import java.util.List;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Produced;

final class Regroup implements Job {
    @Override
    public void build(StreamsBuilder builder, List<String> inputs, String output) {
        builder.stream(inputs.get(0), Consumed.with(Serdes.String(), Serdes.String()))
            // An empty value keeps the repartition topic small; count would drop a null.
            .map((key, user) -> KeyValue.pair(user, ""))
            .groupByKey(Grouped.with(Serdes.String(), Serdes.String()))
            .count()
            .toStream()
            .to(output, Produced.with(Serdes.String(), Serdes.Long()));
    }
}
