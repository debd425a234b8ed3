package sagkit;

import java.lang.reflect.Constructor;
import java.lang.reflect.Executable;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.*;

/** The classes of one file and of the libraries that it uses, loaded and initialised. */
final class Unit {
    /** A function that requests may call. */
    final class Callee {
        final Executable function;
        final List<Shape> parameters;
        final Shape receiver;

        Callee(Executable function) {
            this.function = function;
            function.setAccessible(true);
            parameters = shapes.parameters(function);
            boolean hasReceiver = !(function instanceof Constructor || Modifier.isStatic(function.getModifiers()));
            receiver = hasReceiver ? shapes.of(function.getDeclaringClass()) : null;
        }

        String signature() {
            Class<?> owner = function.getDeclaringClass();
            boolean isInner = owner.isMemberClass() && !Modifier.isStatic(owner.getModifiers());
            if (function instanceof Constructor && (owner.isEnum() || isInner || Modifier.isAbstract(owner.getModifiers())))
                return "\"error\":\"it is the constructor of an enum, or of an abstract or inner class\"";
            if (failures.containsKey(owner)) return "\"error\":" + Json.quoted("its class does not load: " + failures.get(owner));
            return "\"parameters\":" + Shape.json(parameters) + ",\"receiver\":" + (receiver == null ? null : receiver.json);
        }
    }

    private static String currentClasses = "";
    // Each run has its own copy, so that an unseeded random generator in a static field differs between runs.
    private static final Map<Integer, Unit> BY_RUN = new HashMap<>();
    // The libraries' classes with static state that calls have needed. They are loaded before the snapshot is taken.
    private static final Set<String> NEEDED = new LinkedHashSet<>();

    final Set<Class<?>> classes = new LinkedHashSet<>();
    final List<Field> statics = new ArrayList<>();
    private final Loader loader = new Loader();
    private final Shapes shapes = new Shapes();
    private final Snapshot snapshot = new Snapshot();
    private final Map<Integer, Executable> functions = new HashMap<>();
    private final Map<Integer, Callee> callees = new HashMap<>();
    private final Map<Class<?>, String> failures = new HashMap<>();
    private boolean isRestorable = true;
    private int checked;

    /** A unit in the state that its initialisers leave. `classes` are the file's top-level ones, with commas between. */
    static Unit fresh(String classes, int run) throws ReflectiveOperationException {
        if (!classes.equals(currentClasses)) NEEDED.clear();
        if (!classes.equals(currentClasses) || BY_RUN.size() > 3) BY_RUN.clear();
        currentClasses = classes;
        if (BY_RUN.containsKey(run) && BY_RUN.get(run).restore()) return BY_RUN.get(run);
        BY_RUN.values().removeIf(unit -> !unit.isRestorable);
        BY_RUN.put(run, new Unit(classes.split(",")));
        return BY_RUN.get(run);
    }

    private Unit(String[] names) throws ReflectiveOperationException {
        for (String name : names) addWithMembers(loader.loadClass(name));
        for (Class<?> type : classes)
            if (initialises(type)) statics.addAll(stateOf(type));
        for (String name : NEEDED) loader.loadClass(name);
        List<Field> others = new ArrayList<>();
        for (; checked < loader.defined.size(); checked++) {
            Class<?> type = loader.defined.get(checked);
            if (!classes.contains(type) && !stateOf(type).isEmpty() && initialises(type)) others.addAll(stateOf(type));
        }
        for (Field field : statics) isRestorable &= snapshot.add(field);
        for (Field field : others) snapshot.add(field);
        isRestorable &= !snapshot.isTooLarge();
    }

    private void addWithMembers(Class<?> type) {
        classes.add(type);
        List<Executable> declared = new ArrayList<>(Arrays.asList(type.getDeclaredMethods()));
        declared.addAll(Arrays.asList(type.getDeclaredConstructors()));
        for (Executable function : declared)
            if (!function.isSynthetic() && function.isAnnotationPresent(At.class)) functions.put(function.getAnnotation(At.class).value(), function);
        for (Class<?> member : type.getDeclaredClasses()) addWithMembers(member);
    }

    private boolean initialises(Class<?> type) throws ClassNotFoundException {
        try {
            Class.forName(type.getName(), true, loader);
            return true;
        } catch (Error error) {
            failures.put(type, Invocation.described(error.getCause() == null ? error : error.getCause()));
            return false;
        }
    }

    private static List<Field> stateOf(Class<?> type) {
        List<Field> state = new ArrayList<>();
        try {
            for (Field field : type.getDeclaredFields()) if (Snapshot.isState(field) && field.trySetAccessible()) state.add(field);
        } catch (LinkageError missing) {
            // A field's type is in a library that was not given, so the class is of no use.
        }
        return state;
    }

    /** False if only loading the unit again gives fresh state. */
    private boolean restore() throws IllegalAccessException {
        for (; checked < loader.defined.size(); checked++) {
            Class<?> type = loader.defined.get(checked);
            if (stateOf(type).isEmpty()) continue;
            NEEDED.add(type.getName());
            isRestorable = false;
        }
        if (isRestorable) snapshot.restore();
        return isRestorable;
    }

    Callee callee(int number) {
        if (!callees.containsKey(number)) callees.put(number, new Callee(Objects.requireNonNull(functions.get(number), "no such method")));
        return callees.get(number);
    }
}
