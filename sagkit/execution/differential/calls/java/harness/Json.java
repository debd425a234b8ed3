package sagkit;

import java.io.StringWriter;
import java.lang.reflect.Array;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.time.temporal.TemporalAccessor;
import java.time.temporal.TemporalAmount;
import java.util.*;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.BaseStream;

/** Writes a value in the forms of `value_types.py`. */
final class Json {
    static final int MAX_REPLY = 1 << 16;
    private static final int MAX_DEPTH = 64;
    private static final String OPAQUE = "{\"opaque\":true}";
    // The JDK's classes whose text is their value.
    private static final Class<?>[] TEXTUAL = {
        CharSequence.class, Character.class, StringWriter.class, StringJoiner.class, UUID.class, Locale.class,
        TemporalAccessor.class, TemporalAmount.class, java.util.regex.Pattern.class, java.nio.charset.Charset.class,
        java.io.File.class, java.nio.file.Path.class, java.net.URI.class,
    };
    static final Error TOO_LONG = new VirtualMachineError("its output is too long") {};

    /** The instance fields that a class declares or inherits, other than the JDK's and the compiler's. */
    static final ClassValue<List<Field>> FIELDS = new ClassValue<List<Field>>() {
        @Override protected List<Field> computeValue(Class<?> type) {
            if (!Loader.hasDefined(type)) return List.of();
            List<Field> fields = new ArrayList<>(get(type.getSuperclass()));
            for (Field field : type.getDeclaredFields())
                if (!Modifier.isStatic(field.getModifiers()) && !field.isSynthetic() && field.trySetAccessible()) fields.add(field);
            return fields;
        }
    };

    private final StringBuilder out = new StringBuilder();
    private final List<Object> path = new ArrayList<>();
    private final int limit;

    private Json(int limit) { this.limit = limit; }

    /** Throws `TOO_LONG` past `limit` characters. */
    static String of(Object value, int limit) throws IllegalAccessException {
        Json json = new Json(limit);
        json.write(value);
        return json.out.toString();
    }

    /** A result may be lazy, and is then used up. Nothing else is, since that would change it. */
    static String ofResult(Object value) throws IllegalAccessException {
        if (value instanceof BaseStream) value = ((BaseStream<?, ?>) value).iterator();
        else if (value instanceof Iterable && isNameless(value.getClass()) && !(value instanceof Collection)) value = ((Iterable<?>) value).iterator();
        if (!(value instanceof Iterator) || isUnderTest(value.getClass())) return of(value, MAX_REPLY);
        Json json = new Json(MAX_REPLY);
        json.items("[", (Iterator<?>) value, "]");
        return json.out.toString();
    }

    static String quoted(String text) {
        Json json = new Json(Integer.MAX_VALUE);
        json.text(text);
        return json.out.toString();
    }

    static boolean isBoxedInteger(Object value) {
        return value instanceof Integer || value instanceof Long || value instanceof Short || value instanceof Byte;
    }

    private static boolean isNameless(Class<?> type) { return type.isSynthetic() || type.isAnonymousClass(); }

    private void need(long room) {
        if (out.length() + room > limit) throw TOO_LONG;
    }

    private void text(String text) {
        need(text.length());
        out.append('"');
        for (int at = 0; at < text.length(); at++) {
            char letter = text.charAt(at);
            if (letter >= 32 && letter < 127 && letter != '"' && letter != '\\') out.append(letter);
            else out.append("\\u").append(Integer.toHexString(0x10000 + letter), 1, 5);
        }
        out.append('"');
    }

    private void items(String opening, Iterator<?> items, String closing) throws IllegalAccessException {
        out.append(opening);
        for (String comma = ""; items.hasNext(); comma = ",") {
            out.append(comma);
            write(items.next());
        }
        out.append(closing);
    }

    private void write(Object value) throws IllegalAccessException {
        need(1);
        if (value == null || value instanceof Boolean || isBoxedInteger(value)) out.append(value);
        else if (value instanceof Double || value instanceof Float) out.append(((Number) value).doubleValue());
        else if (value instanceof String) text((String) value);
        else if (value instanceof Enum) constant((Enum<?>) value);
        else if (path.size() >= MAX_DEPTH || isOnPath(value)) out.append(OPAQUE);
        else {
            path.add(value);
            if (value.getClass().isArray()) array(value);
            else if (isUnderTest(value.getClass())) object(value);
            else if (!container(value)) {
                if (!Loader.hasDefined(value.getClass())) standard(value);
                else if (isNameless(value.getClass())) out.append(OPAQUE);
                else object(value);
            }
            path.remove(path.size() - 1);
        }
    }

    /** The class under test shows its fields even if it is a collection, as its own methods may be what is wrong. */
    private static boolean isUnderTest(Class<?> type) { return type == Invocation.owner; }

    private boolean isOnPath(Object value) {
        for (Object outer : path) if (outer == value) return true;
        return false;
    }

    private void constant(Enum<?> value) {
        out.append("{\"enum\":").append(quoted(value.name())).append(",\"type\":");
        text(value.getDeclaringClass().getSimpleName());
        out.append(",\"value\":").append(value.ordinal()).append('}');
    }

    private void array(Object array) throws IllegalAccessException {
        int length = Array.getLength(array);
        need(2L * length);
        out.append('[');
        for (int at = 0; at < length; at++) {
            if (at > 0) out.append(',');
            write(Array.get(array, at));
        }
        out.append(']');
    }

    private boolean container(Object value) throws IllegalAccessException {
        if (value instanceof Map) items("{\"map\":[", ((Map<?, ?>) value).entrySet().iterator(), "]}");
        else if (value instanceof Set || value instanceof PriorityQueue) items("{\"set\":[", ((Collection<?>) value).iterator(), "]}");
        else if (value instanceof Collection) items("[", ((Collection<?>) value).iterator(), "]");
        else if (value instanceof Map.Entry) array(new Object[] {((Map.Entry<?, ?>) value).getKey(), ((Map.Entry<?, ?>) value).getValue()});
        else return false;
        return true;
    }

    private void object(Object value) throws IllegalAccessException {
        String comma = "";
        out.append("{\"object\":{");
        for (Field field : FIELDS.get(value.getClass())) {
            out.append(comma).append(quoted(field.getName())).append(':');
            write(field.get(value));
            comma = ",";
        }
        if (inheritsItems(value)) {
            out.append(comma).append("\"items\":");
            container(value);
        }
        out.append("}}");
    }

    /** Whether an object keeps items in one of the JDK's collections that its class extends. */
    static boolean inheritsItems(Object value) {
        Class<?> base = value.getClass();
        while (Loader.hasDefined(base)) base = base.getSuperclass();
        return !Modifier.isAbstract(base.getModifiers()) && (Collection.class.isAssignableFrom(base) || Map.class.isAssignableFrom(base));
    }

    /** An object of one of the JDK's classes. */
    private void standard(Object value) throws IllegalAccessException {
        if (value instanceof BigInteger || value instanceof BigDecimal) {
            need((value instanceof BigInteger ? (BigInteger) value : ((BigDecimal) value).unscaledValue()).bitLength() / 3);
            out.append(value);
        } else if (value instanceof Number || value instanceof AtomicBoolean) out.append(value);
        else if (value instanceof Optional) write(((Optional<?>) value).orElse(null));
        else if (value instanceof OptionalInt) write(((OptionalInt) value).isPresent() ? ((OptionalInt) value).getAsInt() : null);
        else if (value instanceof OptionalLong) write(((OptionalLong) value).isPresent() ? ((OptionalLong) value).getAsLong() : null);
        else if (value instanceof OptionalDouble) write(((OptionalDouble) value).isPresent() ? ((OptionalDouble) value).getAsDouble() : null);
        else if (value instanceof AtomicReference) write(((AtomicReference<?>) value).get());
        else if (value instanceof BitSet) items("{\"set\":[", ((BitSet) value).stream().iterator(), "]}");
        else if (value instanceof Date) out.append(((Date) value).getTime());
        else if (isTextual(value)) text(value.toString());
        else out.append(OPAQUE);
    }

    private static boolean isTextual(Object value) {
        for (Class<?> type : TEXTUAL) if (type.isInstance(value)) return true;
        return false;
    }
}
