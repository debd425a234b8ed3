package sagkit;

import java.lang.reflect.Array;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.*;

/** All that some static fields lead to. Restoring it is far quicker than loading their classes again. */
final class Snapshot {
    private static final int MAX_ITEMS = 1 << 21, ITEMS_PER_OBJECT = 16;
    // The JDK's packages whose objects are restored field by field. `sources.py` opens them.
    private static final Set<String> OPENED = Set.of("java.util", "java.util.concurrent", "java.util.concurrent.atomic", "java.text");
    // The starts of the names of classes that keep nothing from one call for the next.
    private static final String[] STATELESS = {
        "java.lang.", "java.math.", "java.time.", "java.util.Locale", "java.util.regex.Pattern", "java.util.logging.",
        "java.util.function.", "java.util.concurrent.locks.", "java.nio.charset.", "java.nio.ByteOrder", "java.io.File$",
        "java.io.ObjectStreamField", "java.net.URI", "java.security.SecureRandom", "sun.nio.cs.", "sun.util.", "sun.misc.", "sagkit.",
    };

    private static final class Slot {
        final Field field;
        final Object owner, value;

        Slot(Field field, Object owner, Object value) {
            this.field = field;
            this.owner = owner;
            this.value = value;
        }
    }

    private final List<Slot> slots = new ArrayList<>();
    private final List<Object> arrays = new ArrayList<>(), copies = new ArrayList<>();
    private final List<ThreadLocal<?>> locals = new ArrayList<>();
    private final Set<Object> visited = Collections.newSetFromMap(new IdentityHashMap<>());
    private final Map<Class<?>, List<Field>> fields = new HashMap<>();
    private final Deque<Object> pending = new ArrayDeque<>();
    private long items;
    private boolean hasMissed;

    /** Whether a static field can change, or lead to something that can. */
    static boolean isState(Field field) {
        Class<?> type = field.getType();
        boolean isConstant = Modifier.isFinal(field.getModifiers()) && (type.isPrimitive() || type == String.class);
        return Modifier.isStatic(field.getModifiers()) && !field.isSynthetic() && !isConstant;
    }

    boolean isTooLarge() { return items > MAX_ITEMS; }

    /** Adds a static field. Returns false if it leads to an object that cannot be restored, such as a stream. */
    boolean add(Field field) throws IllegalAccessException {
        hasMissed = false;
        keep(field, null);
        while (!pending.isEmpty() && !isTooLarge()) visit(pending.pop());
        return !hasMissed;
    }

    private void keep(Field field, Object owner) throws IllegalAccessException {
        Object value = field.get(owner);
        if (!Modifier.isFinal(field.getModifiers())) slots.add(new Slot(field, owner, value));
        if (!field.getType().isPrimitive()) reach(value);
    }

    private void reach(Object value) {
        if (value != null && !(value instanceof String || Json.isBoxedInteger(value)) && visited.add(value)) pending.push(value);
    }

    private void visit(Object value) throws IllegalAccessException {
        Class<?> type = value.getClass();
        items += type.isArray() ? Array.getLength(value) : ITEMS_PER_OBJECT;
        if (isTooLarge()) return;
        if (type.isArray()) {
            Object copy = Array.newInstance(type.getComponentType(), Array.getLength(value));
            System.arraycopy(value, 0, copy, 0, Array.getLength(value));
            arrays.add(value);
            copies.add(copy);
            if (value instanceof Object[]) for (Object item : (Object[]) value) reach(item);
        } else if (value instanceof ThreadLocal) locals.add((ThreadLocal<?>) value);
        else for (Field field : fieldsOf(type)) keep(field, value);
    }

    private List<Field> fieldsOf(Class<?> type) {
        if (type == null) return List.of();
        if (fields.containsKey(type)) return fields.get(type);
        List<Field> found = new ArrayList<>();
        boolean isBuilder = type.getPackageName().equals("java.lang") && Appendable.class.isAssignableFrom(type);
        if (Loader.hasDefined(type) || isBuilder || (!isStateless(type) && OPENED.contains(type.getPackageName()))) {
            found.addAll(fieldsOf(type.getSuperclass()));
            for (Field field : type.getDeclaredFields())
                if (!Modifier.isStatic(field.getModifiers()) && field.trySetAccessible()) found.add(field);
        } else if (!isStateless(type)) hasMissed = true;
        fields.put(type, found);
        return found;
    }

    private static boolean isStateless(Class<?> type) {
        for (String start : STATELESS) if (type.getName().startsWith(start)) return true;
        return type.isEnum() || type.isSynthetic() || type == java.io.File.class;
    }

    void restore() throws IllegalAccessException {
        for (Slot slot : slots) slot.field.set(slot.owner, slot.value);
        for (int at = 0; at < arrays.size(); at++) System.arraycopy(copies.get(at), 0, arrays.get(at), 0, Array.getLength(copies.get(at)));
        for (ThreadLocal<?> local : locals) local.remove();
    }
}
