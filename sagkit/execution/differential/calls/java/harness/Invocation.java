package sagkit;

import java.lang.reflect.*;
import java.util.*;

/** Makes the calls of one request, and describes the last. */
final class Invocation {
    private static final int MAX_VARIABLE = 2000, MAX_MESSAGE = 300;

    static int run;
    static Class<?> owner;
    private static long mostSteps;

    private final Unit unit;
    private final List<Unit.Callee> callees;
    private final Iterator<String> words;
    private Object receiver;

    Invocation(Unit unit, List<Unit.Callee> callees, Iterator<String> words) {
        this.unit = unit;
        this.callees = callees;
        this.words = words;
    }

    /** Sets each call's budget of steps, and starts the count anew. */
    static void allow(long maxSteps) {
        mostSteps = Probes.steps = 0;
        Probes.maxSteps = maxSteps;
    }

    /** Calls a function with a full budget of steps. */
    static Object call(Executable function, Object receiver, Object[] arguments) throws Throwable {
        mostSteps = Math.max(mostSteps, Probes.steps);
        if (mostSteps <= Probes.maxSteps) Probes.steps = 0;
        try {
            if (function instanceof Method) return ((Method) function).invoke(receiver, arguments);
            return ((Constructor<?>) function).newInstance(arguments);
        } catch (InvocationTargetException wrapper) {
            throw wrapper.getCause();
        }
    }

    static String described(Throwable error) {
        if (error == Json.TOO_LONG) return error.getMessage();
        Class<?> type = error.getClass().isAnonymousClass() ? error.getClass().getSuperclass() : error.getClass();
        String message = error.getMessage() == null ? "" : ": " + error.getMessage();
        message = message.substring(0, Math.min(message.length(), MAX_MESSAGE));
        return type.getSimpleName() + (message.contains("unit_") ? message.replaceAll("unit_\\d+\\.", "") : message);
    }

    /** The fields of the reply. */
    String outcome(int run, long maxSteps) {
        Invocation.run = run;
        SagkitExact.hasOverflowed = false;
        allow(maxSteps);
        Probes.clear();
        String fields;
        try {
            fields = calls();
        } catch (Throwable error) {
            boolean isSpent = Math.max(mostSteps, Probes.steps) > maxSteps;
            fields = isSpent ? "" : "\"error\":" + Json.quoted(described(error)) + lineOf(error) + "," + Probes.report();
        }
        long steps = Math.max(mostSteps, Probes.steps);
        allow(Long.MAX_VALUE);
        owner = null;
        return steps > maxSteps ? "\"overrun\":true,\"steps\":" + maxSteps + "," + Probes.report() : fields + ",\"steps\":" + steps;
    }

    private String calls() throws Throwable {
        Unit.Callee last = callees.get(callees.size() - 1);
        owner = last.function.getDeclaringClass();
        if (last.receiver != null) receiver = last.receiver.reader.read(words);
        for (Unit.Callee earlier : callees.subList(0, callees.size() - 1)) call(earlier.function, receiver, Shape.read(earlier.parameters, words));
        Object[] arguments = Shape.read(last.parameters, words);
        Map<Object, String> before = variables();
        Probes.clear();
        Printed.STREAM.clear();
        String ending;
        try {
            Object result = call(last.function, receiver, arguments);
            ending = "\"result\":" + Json.ofResult(result) + ",\"sharing\":" + sharing(result, arguments);
        } catch (AssertionError | VirtualMachineError | LinkageError undefined) {
            throw undefined;
        } catch (Throwable thrown) {
            ending = "\"thrown\":" + Json.quoted(described(thrown)) + lineOf(thrown);
        }
        String observed = Probes.report() + ",\"printed\":" + Json.quoted(Printed.STREAM.text()) + ",\"overflowed\":" + SagkitExact.hasOverflowed;
        return ending + "," + observed + ",\"after\":" + Json.of(arguments, Json.MAX_REPLY) + ",\"changes\":" + changes(before);
    }

    /** `Outcome.sharing` of `protocol.py`. */
    private int sharing(Object result, Object[] arguments) throws IllegalAccessException {
        boolean isPlainList = result instanceof List && !Loader.hasDefined(result.getClass());
        Object[] rows = result instanceof Object[] ? (Object[]) result : isPlainList ? ((List<?>) result).toArray() : new Object[0];
        if (repeats(Arrays.asList(rows))) return 2;
        List<Object> every = new ArrayList<>(Arrays.asList(arguments));
        for (Object owner : new Object[] {receiver, result}) {
            every.add(owner);
            if (owner != null) for (Field field : Json.FIELDS.get(owner.getClass())) every.add(field.get(owner));
        }
        return repeats(every) ? 1 : 0;
    }

    private static boolean repeats(List<Object> values) {
        Set<Object> seen = Collections.newSetFromMap(new IdentityHashMap<>());
        for (Object value : values) {
            boolean isPlain = value instanceof String || value instanceof Number || value instanceof Boolean || value instanceof Character;
            if (!(value == null || isPlain || value instanceof Enum || seen.add(value))) return true;
        }
        return false;
    }

    private String lineOf(Throwable error) {
        for (StackTraceElement frame : error.getStackTrace())
            for (Class<?> type : unit.classes)
                if (type.getName().equals(frame.getClassName()) && frame.getLineNumber() > 0) return ",\"line\":" + frame.getLineNumber();
        return "";
    }

    /** The JSON of the unit's static fields and of the receiver's fields, without those that are too long. */
    private Map<Object, String> variables() throws IllegalAccessException {
        Map<Object, String> variables = new LinkedHashMap<>();
        for (Field field : unit.statics) if (!field.isEnumConstant()) note(variables, field, field.get(null));
        if (receiver == null) return variables;
        for (Field field : Json.FIELDS.get(receiver.getClass())) note(variables, field, field.get(receiver));
        if (Json.inheritsItems(receiver)) note(variables, "items", receiver);
        return variables;
    }

    private static void note(Map<Object, String> variables, Object variable, Object value) throws IllegalAccessException {
        try {
            variables.put(variable, Json.of(value, MAX_VARIABLE));
        } catch (RuntimeException stale) {
            // A view of a collection that has since changed has no value.
        } catch (Error error) {
            if (error != Json.TOO_LONG) throw error;
        }
    }

    private String changes(Map<Object, String> before) throws IllegalAccessException {
        StringJoiner changes = new StringJoiner(",", "{", "}");
        for (Map.Entry<Object, String> variable : variables().entrySet()) {
            if (variable.getValue().equals(before.get(variable.getKey()))) continue;
            String name = variable.getKey() instanceof Field ? ((Field) variable.getKey()).getName() : (String) variable.getKey();
            changes.add(Json.quoted(name) + ":" + variable.getValue());
        }
        return changes.toString();
    }
}
