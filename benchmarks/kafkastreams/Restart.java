import java.util.Map;

final class Restart extends Count {
    @Override
    public Map<String, Object> settings() {
        return Map.of(
            // A static member need not wait for its killed self to expire.
            "group.instance.id", "only",
            // Other stores are wiped after a crash and restored from the start of the changelog.
            "enable.transactional.statestores", true);
    }
}
