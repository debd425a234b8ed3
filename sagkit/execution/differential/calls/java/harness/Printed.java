package sagkit;

import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;

/** Standard output. There is only one, which cannot be closed, because a class may keep it in a static field. */
final class Printed extends PrintStream {
    private static final ByteArrayOutputStream BYTES = new ByteArrayOutputStream() {
        @Override public void write(int value) { if (count <= Json.MAX_REPLY) super.write(value); }
        @Override public void write(byte[] bytes, int start, int length) { if (count <= Json.MAX_REPLY) super.write(bytes, start, length); }
    };
    static final Printed STREAM = new Printed();

    private Printed() { super(BYTES, false, StandardCharsets.UTF_8); }

    @Override public void close() {}

    void clear() { BYTES.reset(); }

    String text() {
        if (BYTES.size() > Json.MAX_REPLY) throw Json.TOO_LONG;
        return BYTES.toString(StandardCharsets.UTF_8);
    }
}
