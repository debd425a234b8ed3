// Calls Java methods for sagkit. `sagkit.execution.differential.calling` describes the requests and the replies.
import java.io.*;
import java.lang.management.ManagementFactory;
import java.lang.reflect.*;
import java.net.*;
import java.util.*;
import java.util.concurrent.*;

public class SagkitHarness {
    static final int MOST_PRINTED = 1 << 16;
    static final Map<Type, String> KINDS = new HashMap<>();

    static {
        for (Type type : List.of(int.class, long.class, short.class, byte.class, Integer.class, Long.class)) KINDS.put(type, "i");
        for (Type type : List.of(double.class, float.class, Double.class, Float.class)) KINDS.put(type, "d");
        for (Type type : List.of(boolean.class, Boolean.class)) KINDS.put(type, "b");
        for (Type type : List.of(char.class, Character.class)) KINDS.put(type, "c");
        for (Type type : List.of(String.class, CharSequence.class, StringBuilder.class)) KINDS.put(type, "s");
    }

    static Class<?> listClass(Type type) {
        for (Class<?> one : List.of(ArrayList.class, LinkedList.class, Vector.class))
            if (((Class<?>) ((ParameterizedType) type).getRawType()).isAssignableFrom(one)) return one;
        return null;
    }

    static Type itemOf(Type type) {
        if (type instanceof Class) return ((Class<?>) type).getComponentType();
        boolean isList = type instanceof ParameterizedType && listClass(type) != null;
        return isList ? ((ParameterizedType) type).getActualTypeArguments()[0] : null;
    }

    static String kind(Type type) {
        return KINDS.containsKey(type) ? KINDS.get(type) : itemOf(type) == null ? "?" : "[" + kind(itemOf(type));
    }

    @SuppressWarnings("unchecked")
    static Object read(Iterator<String> in, Type type) throws Exception {
        String word = in.next();
        if (type == int.class || type == Integer.class) return Integer.valueOf(word);
        if (type == long.class || type == Long.class) return Long.valueOf(word);
        if (type == short.class) return Short.valueOf(word);
        if (type == byte.class) return Byte.valueOf(word);
        if (type == float.class || type == Float.class) return Float.valueOf(word);
        if (kind(type).equals("d")) return Double.valueOf(word);
        int number = Integer.parseInt(word);
        if (kind(type).equals("b")) return number != 0;
        if (kind(type).equals("c")) return (char) number;
        if (kind(type).equals("s")) {
            StringBuilder text = new StringBuilder();
            while (number-- > 0) text.append((char) Integer.parseInt(in.next()));
            return type == StringBuilder.class ? text : text.toString();
        }
        if (type instanceof Class) {
            Object array = Array.newInstance((Class<?>) itemOf(type), number);
            for (int at = 0; at < number; at++) Array.set(array, at, read(in, itemOf(type)));
            return array;
        }
        List<Object> list = (List<Object>) listClass(type).getConstructor().newInstance();
        while (number-- > 0) list.add(read(in, itemOf(type)));
        return list;
    }

    static String json(Object value) {
        if (value instanceof Double || value instanceof Float) return Double.toString(((Number) value).doubleValue());
        if (value == null || value instanceof Number || value instanceof Boolean) return String.valueOf(value);
        if (value instanceof CharSequence || value instanceof Character) {
            StringBuilder out = new StringBuilder("\"");
            for (char one : value.toString().toCharArray())
                if (one >= 32 && one < 127 && one != '"' && one != '\\') out.append(one);
                else out.append("\\u").append(Integer.toHexString(0x10000 + one).substring(1));
            return out + "\"";
        }
        if (value instanceof Map) return json(((Map<?, ?>) value).entrySet());
        if (value instanceof Map.Entry) return json(new Object[] {((Map.Entry<?, ?>) value).getKey(), ((Map.Entry<?, ?>) value).getValue()});
        if (value instanceof Set) return "{\"unordered\":" + json(((Set<?>) value).toArray()) + "}";
        if (value instanceof Collection) return json(((Collection<?>) value).toArray());
        if (!value.getClass().isArray()) return "{\"opaque\":true}";
        StringJoiner items = new StringJoiner(",", "[", "]");
        for (int at = 0; at < Array.getLength(value); at++) items.add(json(Array.get(value, at)));
        return items.toString();
    }

    // A class with static state is loaded anew, so that no call sees what another left.
    static Class<?> loaded(String name) throws Exception {
        Class<?> owner = Class.forName(name, false, SagkitHarness.class.getClassLoader());
        for (Field field : owner.getDeclaredFields()) {
            boolean isConstant = Modifier.isFinal(field.getModifiers()) && KINDS.containsKey(field.getType());
            if (Modifier.isStatic(field.getModifiers()) && !isConstant) {
                URL folder = SagkitHarness.class.getProtectionDomain().getCodeSource().getLocation();
                return new URLClassLoader(new URL[] {folder}, ClassLoader.getPlatformClassLoader()).loadClass(name);
            }
        }
        return owner;
    }

    // An address is a class, a name, and the parameters' types, which choose among overloads.
    static Method method(String[] address) throws Exception {
        Method found = null;
        for (Method one : loaded(address[0]).getDeclaredMethods()) {
            if (!one.getName().equals(address[1]) || one.isSynthetic()) continue;
            StringJoiner types = new StringJoiner(",");
            for (Class<?> type : one.getParameterTypes()) types.add(type.getSimpleName());
            if (found == null || types.toString().equals(address[2])) found = one;
        }
        return Objects.requireNonNull(found);
    }

    static String answer(String[] words) throws Exception {
        Method method = method(words[0].split("#", -1));
        Type[] types = method.getGenericParameterTypes();
        Object[] arguments = new Object[types.length];
        Constructor<?> maker = Modifier.isStatic(method.getModifiers()) ? null : method.getDeclaringClass().getDeclaredConstructor();
        Iterator<String> in = Arrays.asList(words).listIterator(3);
        for (int at = 0; at < types.length; at++) arguments[at] = words[1].equals("0") ? kind(types[at]) : read(in, types[at]);
        if (words[1].equals("0")) return "\"types\":" + json(arguments);
        ByteArrayOutputStream printed = new ByteArrayOutputStream();
        System.setOut(new PrintStream(printed, false, "UTF-8"));
        method.setAccessible(true);
        if (maker != null) maker.setAccessible(true);
        long began = System.nanoTime();
        Object result = method.invoke(maker == null ? null : maker.newInstance(), arguments);
        double seconds = (System.nanoTime() - began) / 1e9;
        System.out.flush();
        String fields = "\"result\":" + json(result) + ",\"after\":" + json(arguments);
        if (Math.max(printed.size(), fields.length()) >= MOST_PRINTED) return "\"error\":\"its output is too long\"";
        return fields + ",\"printed\":" + json(printed.toString("UTF-8")) + ",\"seconds\":" + seconds;
    }

    public static void main(String[] unused) throws Exception {
        PrintStream replies = System.out;
        Thread[] worker = new Thread[1];
        ExecutorService pool = Executors.newSingleThreadExecutor(task -> worker[0] = new Thread(null, task, "call", 8 << 20));
        for (String line : new String(System.in.readAllBytes()).lines().toArray(String[]::new)) {
            String[] words = line.split(" ");
            Future<String> future = pool.submit(() -> answer(words));
            String fields = null;
            for (long began = -1; fields == null; ) {
                try {
                    fields = future.get(50, TimeUnit.MILLISECONDS);
                } catch (ExecutionException failure) {
                    Throwable error = failure.getCause();
                    fields = "\"error\":" + json((error instanceof InvocationTargetException ? error.getCause() : error).toString());
                } catch (TimeoutException waiting) {
                    long used = ManagementFactory.getThreadMXBean().getThreadCpuTime(worker[0].getId());
                    if (began < 0) began = used;
                    if (used - began > 1e9 * Double.parseDouble(words[2])) fields = "\"overrun\":true";
                }
            }
            replies.print("\nsagkit{" + fields + "}\n");
            replies.flush();
            if (!future.isDone()) break;
        }
        Runtime.getRuntime().halt(0);
    }
}
