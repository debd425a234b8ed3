package sagkit;

import java.util.Iterator;
import java.util.List;
import java.util.StringJoiner;

/** A `ValueType` of `value_types.py`, with the means to read a value of it from a request's words. */
final class Shape {
    interface Reader {
        Object read(Iterator<String> words) throws Throwable;
    }

    final Reader reader;
    final boolean isKnown;
    final String json;

    /** `details` are further keys of its JSON object, each after a comma. An unknown type has no `reader`. */
    Shape(String kind, String details, List<Shape> parts, Reader reader) {
        boolean isKnown = reader != null;
        for (Shape part : parts) isKnown &= part.isKnown;
        this.reader = reader;
        this.isKnown = isKnown;
        json = "{\"kind\":\"" + kind + "\"" + details + (parts.isEmpty() ? "" : ",\"parts\":" + json(parts)) + "}";
    }

    static Shape unknown(String name) { return new Shape("unknown", named(name, List.of()), List.of(), null); }

    static String named(String name, List<String> names) {
        StringJoiner quoted = new StringJoiner(",");
        for (String each : names) quoted.add(Json.quoted(each));
        return ",\"name\":" + Json.quoted(name) + ",\"names\":[" + quoted + "]";
    }

    static String json(List<Shape> shapes) {
        StringJoiner all = new StringJoiner(",", "[", "]");
        for (Shape shape : shapes) all.add(shape.json);
        return all.toString();
    }

    static Object[] read(List<Shape> shapes, Iterator<String> words) throws Throwable {
        Object[] values = new Object[shapes.size()];
        for (int at = 0; at < values.length; at++) values[at] = shapes.get(at).reader.read(words);
        return values;
    }

    Object[] readItems(Iterator<String> words) throws Throwable {
        Object[] items = new Object[Integer.parseInt(words.next())];
        for (int at = 0; at < items.length; at++) items[at] = reader.read(words);
        return items;
    }

    Object readOrNull(Iterator<String> words) throws Throwable { return words.next().equals("0") ? null : reader.read(words); }
}
